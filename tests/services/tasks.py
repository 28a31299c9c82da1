import json
import signal
from types import SimpleNamespace

import h5py
import pytest

from enginesmith.base import paths, progress
from enginesmith.base.attribute_types import Dims, DType
from enginesmith.formats.tensorflow import writer
from enginesmith.graph.core import Graph
from enginesmith.graph.tensor import Tensor
from enginesmith.tasks import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in `tmp_path`. Quicker than `cli`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def call(*words, status=0):
        found = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(stdout=out, stderr=err, json=json.loads(out) if "--json" in words else None)

    return call


@pytest.fixture
def digits_weights(tmp_path):
    """weights.h5, as the demo model's `save_weights` would write it."""
    with h5py.File(paths.shipped("models") / "digits.h5") as whole, h5py.File(tmp_path / "weights.h5", "w") as weights:
        weights.attrs.update(whole["model_weights"].attrs)
        for layer in whole["model_weights"].values():
            whole.copy(layer, weights)
    return tmp_path / "weights.h5"


@pytest.fixture
def write_graph(tmp_path):
    """Write a frozen graph: image -> conv -> relu."""

    def write(name="net.pb", weight=0.5, activation="Relu", size=4, extra=False):
        graph, real = Graph(), DType("float32")
        graph.add("image", "Placeholder", dtype=real, shape=Dims([-1, size, size, 1]))
        graph.add_constant("kernel", Tensor.of([weight, 1.0], "float32", (1, 1, 1, 2)))
        graph.add("conv", "Conv2D", ["image", "kernel"], T=real, strides=[1] * 4, padding="SAME", data_format="NHWC")
        graph.add("scores", activation, [graph.add("extra", "Tanh", ["conv"], T=real) if extra else "conv"], T=real)
        writer.write(graph, tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def write_recipe(tmp_path, write_graph):
    """Write net.yaml, for net.pb unless told otherwise."""
    write_graph()

    def write(more="", source="{frozen: {graph: net.pb}}"):
        (tmp_path / "net.yaml").write_text(f"format: 1\nsource: {source}\n{more}\n")
        return tmp_path / "net.yaml"

    write()
    return write


@pytest.fixture
def shown():
    """Progress goes to standard error, as it does for a task."""
    with progress.shown():
        yield


@pytest.fixture
def local(monkeypatch):
    monkeypatch.setenv("ENGINESMITH_RUNNER", "local")
