"""Freezing a model and running the result, through the real stages and toolchains."""

import functools
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from enginesmith import runners, sources, toolchains
from enginesmith.base.files import hash_file
from enginesmith.formats.tensorflow import reader
from enginesmith.recipe.settings import Recipe
from enginesmith.runners.base import ENVIRONMENT
from enginesmith.runners.local import search_paths
from enginesmith.sources.base import Context
from enginesmith.store.cache import Store
from enginesmith.store.location import Location
from enginesmith.toolchains import environment
from tests.services.originals import tensorflow_samples


@functools.cache
def made(mktemp, toolchain, script, *words):
    """The folder that one of the scripts here has filled."""
    folder, prefix = mktemp("models"), environment.ensure(toolchains.load(toolchain))
    command = [prefix / "bin" / "python", Path(__file__).with_name(script), *words, folder]
    env = ENVIRONMENT | search_paths(prefix) | {"HOME": str(folder)}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def frozen(kind, section, outputs=(), runner=None, **settings):
    """Freeze a model whose recipe has this section, with a Path for each file."""
    files = {}

    def keyed(value, key):
        if isinstance(value, Path):
            files[key] = value
            return key
        return (
            {name: keyed(item, f"{key}.{name}") for name, item in value.items()} if isinstance(value, dict) else value
        )

    settings |= {"source": {kind: keyed(section, f"source.{kind}")}, "outputs": list(outputs)}
    recipe = Recipe(settings, {key: Location.of(path) for key, path in files.items()})
    result = sources.of_kind(kind)(Context(Store(), runner or runners.choose("local"), recipe, files)).frozen
    return SimpleNamespace(
        **result._asdict(), original=result.model, folder=result.path.parent, digest=hash_file(result.path)
    )


def frozen_keras(path, companion=None, *arguments, **options):
    return frozen("keras", sources.of_kind("keras").parts(path, companion, {}), *arguments, **options)


def frozen_python(weights, definition, toolchain=None, **arguments):
    return frozen(
        "keras", {"weights": weights, "architecture": {"python": definition, **arguments}}, toolchain=toolchain
    )


def computed(model, inputs, outputs, scratch, toolchain=toolchains.DEFAULT, **original):
    """What TensorFlow gives for each output, from {input: samples}. `model` is an original or a frozen graph."""
    np.savez(scratch / "inputs.npz", **inputs)
    described = [{"name": name, "shape": None, "compare": {"kind": "tensor"}} for name in outputs]
    signature = {"family": None, "inputs": [], "outputs": described, "reference": original}
    samples = tensorflow_samples(model, signature, toolchain, inputs=scratch / "inputs.npz")
    return [samples[f"output/{name}"] for name in outputs]


def inputs_of(entry):
    return [node.name for node in reader.read(entry.path) if node.op == "Placeholder"]


def assert_computes(entry, saved, scratch, toolchain=toolchains.DEFAULT):
    """The frozen graph gives the outputs in the .npz file `saved` for its inputs."""
    wanted, names = np.load(saved), inputs_of(entry)
    assert len(names) + len(entry.outputs) == len(wanted)
    inputs = {name: wanted[f"input{number}"] for number, name in enumerate(names)}
    for number, values in enumerate(computed(entry.path, inputs, entry.outputs, scratch, toolchain)):
        np.testing.assert_allclose(values, wanted[f"output{number}"], rtol=1e-4, atol=1e-5)


def ops(entry):
    return {node.op for node in reader.read(entry.folder / "model.pb")}
