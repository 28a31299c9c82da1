"""Freezing a model and running the result, through the real stages and toolchains."""

import functools
import subprocess
from pathlib import Path

import numpy as np

from enginesmith import runners, toolchains
from enginesmith.evaluation import reference
from enginesmith.runners.base import ENVIRONMENT
from enginesmith.runners.local import search_paths
from enginesmith.sources.keras import freezing
from enginesmith.sources.tensorflow.original import TensorFlowModel
from enginesmith.store.cache import Store
from enginesmith.toolchains import environment


@functools.cache
def made(mktemp, toolchain, script, *words):
    """The folder that one of the scripts here has filled."""
    folder, prefix = mktemp("models"), environment.ensure(toolchains.load(toolchain))
    command = [prefix / "bin" / "python", Path(__file__).with_name(script), *words, folder]
    env = ENVIRONMENT | search_paths(prefix) | {"HOME": str(folder)}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def frozen(*arguments, **options):
    return both(*arguments, **options).entry


def both(files, source, *arguments, toolchain=None, runner=None, **options):
    """The frozen graph's entry, and the original model."""
    store = Store()
    chosen = toolchains.load(toolchain or freezing.toolchain_name(store, files, source))
    return freezing.freeze(store, runner or runners.choose("local"), chosen, files, source, *arguments, **options)


def frozen_keras(path, companion=None, *arguments, **options):
    return frozen(*freezing.source_of(path, companion), *arguments, **options)


def frozen_python(weights, definition, toolchain=None, **arguments):
    source = {"keras": {"weights": "weights", "architecture": {"python": "python", **arguments}}}
    return frozen({"weights": weights, "python": definition}, source, toolchain=toolchain)


def computed(model, inputs, outputs, scratch, toolchain=toolchains.DEFAULT, **original):
    """What TensorFlow gives for each output, from {input: samples}. `model` is an original or a frozen graph."""
    model = TensorFlowModel(model) if isinstance(model, Path) else model
    np.savez(scratch / "inputs.npz", **inputs)
    described = [{"name": name, "shape": None, "compare": {"kind": "tensor"}} for name in outputs]
    signature = {"family": None, "inputs": [], "outputs": described, "reference": original}
    stage = Store(), runners.choose("local"), toolchains.load(toolchain)
    samples = np.load(reference.reference(*stage, model, signature, scratch / "inputs.npz").folder / "samples.npz")
    return [samples[f"output/{name}"] for name in outputs]


def assert_computes(entry, saved, scratch, toolchain=toolchains.DEFAULT):
    """The frozen graph gives the outputs in the .npz file `saved` for its inputs."""
    wanted, result = np.load(saved), entry.result
    assert len(result["inputs"]) + len(result["outputs"]) == len(wanted)
    inputs = {name: wanted[f"input{number}"] for number, name in enumerate(result["inputs"])}
    for number, values in enumerate(computed(entry.folder / "model.pb", inputs, result["outputs"], scratch, toolchain)):
        np.testing.assert_allclose(values, wanted[f"output{number}"], rtol=1e-4, atol=1e-5)


def ops(entry):
    from enginesmith.formats.tensorflow import reader

    return {node.op for node in reader.read(entry.folder / "model.pb")}
