from types import SimpleNamespace

import onnx
import onnxruntime
import pytest

from enginesmith.backends.onnx import export
from enginesmith.graph.request import Request


def load(path):
    """A file that ONNX's own checker accepts: its operations, and a function that runs it on a whole batch."""
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph

    def compute(feeds):
        session = onnxruntime.InferenceSession(path)
        return dict(zip((value.name for value in graph.output), session.run(None, dict(feeds)), strict=True))

    return SimpleNamespace(path=path, graph=graph, ops=[node.op_type for node in graph.node], run=compute)


@pytest.fixture
def exported(tmp_path):
    def convert(source, outputs=(), inputs=None, **settings):
        job = export.Job(source, Request(outputs, inputs or {}), source.suffix == ".uff", **settings)
        signature = export.convert(job, tmp_path / "model.onnx")
        return SimpleNamespace(signature=signature, **vars(load(tmp_path / "model.onnx")))

    yield convert
    (tmp_path / "model.onnx").unlink(missing_ok=True)
