import gzip
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from enginesmith import toolchains
from enginesmith.catalogue import plugin_limits
from enginesmith.contract import compare
from enginesmith.formats.tensorflow import reader, writer
from enginesmith.formats.uff import reader as uff_reader
from enginesmith.formats.uff import writer as uff_writer
from enginesmith.graph.tensor import Tensor
from tests.detectors import arithmetic
from tests.services.originals import tensorflow_samples
from tests.services.parser import layers, recorder

EXPORTS = Path(__file__).parents[1] / "detectors" / "exports"
EXACT = {"tensors": 1e-3, "scores": 1e-4, "boxes": 1e-4, "matched": 1.0}


@pytest.fixture(scope="session")
def model(request, tmp_path_factory):
    """The path of a model, unpacked: one of the exports here, or "ssd/NAME.pb" or the like from the shared ones."""
    folder = tmp_path_factory.mktemp("models")

    def unpack(name):
        home = request.getfixturevalue("shared") / "models" if "/" in name else EXPORTS
        path = folder / Path(name).name
        if not path.exists():
            with gzip.open(home / f"{name}.gz") as packed, open(path, "wb") as plain:
                shutil.copyfileobj(packed, plain)
        return path

    yield unpack
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def seeder(shared):
    return runpy.run_path(shared / "tools" / "seed_weights.py")


@pytest.fixture
def seeded(seeder, tmp_path):
    """A copy of a frozen graph with repeatable stand-in weights."""

    def seed(path):
        graph = reader.read(path)
        for node in graph:
            if node.op == "Const" and node.name.rpartition("/")[2] in seeder["VARIABLES"]:
                node.attrs["value"] = Tensor.from_array(seeder["seeded"](node.name, node.attrs["value"].shape))
        writer.write(graph, tmp_path / "seeded.pb")
        return tmp_path / "seeded.pb"

    return seed


@pytest.fixture
def verdict(tensorrt_folder, monkeypatch):
    """Compare a UFF, as TensorRT's real parser reads it, with the original graph in TensorFlow."""

    def judge(pb, uff, signature, toolchain=toolchains.DEFAULT, count=2):
        samples = tensorflow_samples(pb, plugin_limits.applied(signature), toolchain, count=count)
        graph = uff_reader.read(uff)
        if "GridAnchor" in graph:  # it can't be made without a GPU
            priors = np.concatenate(arithmetic.grid_anchor(graph["GridAnchor"].attrs["fields"]), 1)
            (joined,) = graph.consumers()["GridAnchor"]
            assert (joined.op, joined.inputs, joined.attrs["axis"]) == ("Concat", ["GridAnchor"], 2)
            joined.become("Const", value=Tensor.from_array(priors))
            graph.prune()
            uff_writer.write(graph, uff := uff.with_suffix(".cpu.uff"))
        monkeypatch.setattr(layers, "plugin", _with_detection_plugins(graph, layers.plugin))
        (image,) = signature["inputs"]
        name, order = image["name"], image["register"]["permutation"] or range(3)
        feeds = {name: samples[f"input/{name}"].transpose(0, *(axis + 1 for axis in order))}
        outputs = [output["name"] for output in signature["outputs"]]
        found, _ = recorder.Parser(tensorrt_folder).run(uff, {name: image["register"]}, outputs, feeds)
        return compare.compare(signature, {name: samples[f"output/{name}"] for name in outputs}, found, EXACT)

    return judge


def _with_detection_plugins(graph, others):
    def plugin(name, values, shapes):
        if name not in arithmetic.PLUGINS:
            return others(name, values, shapes)
        nodes = [node.attrs["fields"] for node in graph if node.attrs.get("plugin") == name]
        fields = next(fields for fields in nodes if fields.get("pooled_size", shapes[0][-1]) == shapes[0][-1])
        images = [arithmetic.PLUGINS[name](fields, *inputs) for inputs in zip(*layers.same_batch(values), strict=True)]
        assert [output.shape for output in images[0]] == shapes
        return [np.stack(outputs) for outputs in zip(*images, strict=True)]

    return plugin
