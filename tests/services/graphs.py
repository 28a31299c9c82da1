"""Random graphs, made and run by real TensorFlow once for the session."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from enginesmith import toolchains
from enginesmith.runners import local
from enginesmith.toolchains import environment


class RandomGraph(NamedTuple):
    pb: Path
    inputs: dict  # arrays by name
    outputs: dict


@pytest.fixture(scope="session")
def random_graphs(tmp_path_factory):
    """Layers and changes of shape, on ordinary inputs."""
    return make("make_graphs.py", tmp_path_factory.mktemp("graphs"), 150)


@pytest.fixture(scope="session")
def arithmetic_graphs(tmp_path_factory):
    """Arithmetic in every type, on hard inputs."""
    return make("make_arithmetic.py", tmp_path_factory.mktemp("arithmetic"), 300)


def make(script, folder, count):
    prefix = environment.ensure(toolchains.load(toolchains.DEFAULT))
    command = [prefix / "bin" / "python", Path(__file__).parents[1] / "backends/uff" / script, folder, "0", str(count)]
    done = subprocess.run(command, env=local.search_paths(prefix), capture_output=True, text=True)
    assert not done.returncode, done.stderr[-2000:]
    return [read(folder / str(seed)) for seed in range(count)]


def read(folder):
    with np.load(folder / "io.npz") as arrays:
        sides = [{key.split(" ")[1]: arrays[key] for key in arrays if key[0] == side} for side in "io"]
    return RandomGraph(folder / "model.pb", *sides)
