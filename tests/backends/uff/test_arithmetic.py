"""Random graphs of arithmetic in every type against TensorFlow, on negatives, zeros, and tiny and large values."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from enginesmith import toolchains
from enginesmith.backends.onnx import export
from enginesmith.backends.uff import conversion
from enginesmith.base.errors import UnsupportedByUff
from enginesmith.formats.tensorflow import reader
from enginesmith.graph.request import Request
from enginesmith.runners import local
from enginesmith.runners.base import WORKERS
from enginesmith.toolchains import environment
from tests.backends.uff.support import run_converted

SUMMING = {"ResizeBicubic", "ResizeBilinear", "FusedBatchNorm"}  # their error goes with their largest operand
NEAR_ZERO = {"Elu", "Softplus", "Sin"}  # TensorFlow's own error does not shrink with the result


def assert_equal(found, graph):
    """Each element is held to its own size, and whole numbers exactly."""
    (expected,), ops = graph.outputs.values(), {node.op for node in reader.read(graph.pb)}
    found, context = found.reshape(expected.shape), f"{graph.pb}: {sorted(ops)}"
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected, context)
        return
    slack = 2e-6 * abs(expected).max() if ops & SUMMING else 1e-6 if ops & NEAR_ZERO else 1e-36
    np.testing.assert_allclose(found, expected, rtol=2e-6, atol=slack, err_msg=context)


def run_onnx(path, graph):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    (entry,) = session.get_inputs()
    dtype = entry.type[len("tensor(") : -1].replace("float", "float32")
    return session.run(None, {"x": graph.inputs["x"].astype(dtype)})[0]


def test_onnx_gives_tensorflows_results(arithmetic_graphs, tmp_path):
    for graph in arithmetic_graphs:
        export.convert(export.Job(graph.pb, Request(["y"])), tmp_path / "model.onnx")
        found = run_onnx(tmp_path / "model.onnx", graph)
        assert found.dtype.kind == graph.outputs["y"].dtype.kind, graph.pb
        assert_equal(found, graph)


def test_a_uff_file_gives_them_too_or_the_onnx_says_why_there_is_none(arithmetic_graphs, parser, tmp_path):
    written = 0
    for graph in arithmetic_graphs:
        try:
            signature = conversion.convert(graph.pb, tmp_path / "model.uff", Request(["y"]))
        except UnsupportedByUff as error:
            notes = export.read(export.Job(graph.pb, Request(["y"])))[1].notes
            assert f"{str(error).partition('. ')[0]}. The model has only ONNX." in notes, graph.pb
            continue
        inputs = {"x": graph.inputs["x"].astype(signature["inputs"][0]["dtype"])}
        with np.errstate(all="ignore"):
            assert_equal(run_converted(parser, tmp_path / "model.uff", signature, inputs)[0], graph)
        written += 1
    assert written > len(arithmetic_graphs) / 8


def test_tf2onnx_gives_them_too_or_refuses(arithmetic_graphs, subtests):
    prefix = environment.ensure(toolchains.load("tf2onnx"))
    script, folders = Path(__file__).with_name("run_tf2onnx.py"), [graph.pb.parent for graph in arithmetic_graphs]
    subprocess.run([prefix / "bin" / "python", script, WORKERS, *folders], env=local.search_paths(prefix), check=True)
    written = [graph for graph in arithmetic_graphs if graph.pb.with_suffix(".onnx").exists()]
    for graph in written:
        with subtests.test(graph.pb.parent.name):
            assert_equal(run_onnx(graph.pb.with_suffix(".onnx"), graph), graph)
    assert len(written) > 0.8 * len(arithmetic_graphs)
