"""The worker under Python 3.6, against each release's API as the stand-in offers it."""

import numpy as np
import pytest

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import HostError, ModelError, UsageError
from enginesmith.formats.uff import writer
from enginesmith.graph.core import Graph
from enginesmith.targets.local import Local
from tests.services.onnx_models import HEADER, parsed

SHAPE = [6, 5, 4]


def signature(registered=SHAPE, to_parser=None, output=SHAPE, plugins=()):
    register = {"shape": registered, "order": "NCHW", "permutation": to_parser}
    return {
        "plugins": list(plugins),
        "inputs": [{"name": "x", "shape": SHAPE, "layout": "NHWC", "register": register}],
        "outputs": [{"name": "y", "shape": output, "compare": {"kind": "tensor"}}],
    }


def write_relu(path, model_format, batch, registered):
    if model_format == "onnx":
        sizes = ", ".join(map(str, [batch if batch > 0 else "N", *SHAPE]))
        model = parsed(f"{HEADER} (float[{sizes}] x) => (float[{sizes}] y) {{ y = Relu (x) }}")
        path.write_bytes(model.SerializeToString())
    else:
        graph = Graph(outputs=["y"])
        graph.add("x", "Input", dtype=DType("float32"), shape=Dims([-1, *registered]))
        graph.add("y", "Activation", ["x"], func="relu")
        writer.write(graph, path)


@pytest.fixture
def attempt(board, tmp_path):
    """Build and verify. Returns both results."""
    values = np.random.RandomState(0).randn(3, *SHAPE).astype(np.float32)
    np.savez(tmp_path / "calibration.npz", **{f"{index}/x": value for index, value in enumerate(values)})

    def attempt(version, model_format="uff", model=None, first=-1, libraries=(), **settings):
        path, model = tmp_path / "model", model or signature()
        order = model["inputs"][0]["register"]["permutation"] or range(3)  # the file never transposes back
        expected = values.clip(0).transpose(0, *(axis + 1 for axis in order))
        np.savez(tmp_path / "samples.npz", **{"input/x": values, "output/y": expected})
        write_relu(path, model_format, first, model["inputs"][0]["register"]["shape"])
        target = Local("board", libraries, board(tensorrt=version))
        job = {"model_format": model_format, "signature": model, "settings": {"batch": 2} | settings}
        files = {"model": path, "calibration": tmp_path / "calibration.npz"}
        built = target.run(job | {"task": "build"}, files, tmp_path)
        files = {"engine": tmp_path / "model.engine", "samples": tmp_path / "samples.npz"}
        return built, target.run(job | {"task": "verify", "bindings": built["bindings"]}, files, tmp_path)

    return attempt


@pytest.mark.parametrize(
    ("version", "model_format", "precision"),
    [
        ("5.0.6.3", "uff", "int8"),
        ("5.1.6.1", "uff", "fp16"),
        ("6.0.1.10", "uff", "int8"),
        ("7.1.3.0", "uff", "fp32"),
        ("7.1.3.0", "onnx", "fp16"),
        ("8.0.1.6", "uff", "fp16"),
        ("8.6.2.3", "uff", "int8"),
        ("8.6.2.3", "onnx", "int8"),
        ("10.3.0", "onnx", "int8"),
        ("11.0.0", "onnx", "fp32"),
    ],
)
def test_each_release_builds_and_runs(attempt, tmp_path, version, model_format, precision):
    _, report = attempt(version, model_format, precision=precision, input_layout="planar", cuda_graph=True)
    assert report["passed"], report
    assert (report["outputs"]["y"]["error"] == 0) == (precision == "fp32")
    assert (tmp_path / "timing.cache").exists() == (int(version.split(".")[0]) >= 8)


@pytest.mark.parametrize(
    ("version", "model_format", "settings", "said"),
    [
        ("6.0.1.10", "onnx", {}, "too old for ONNX"),
        ("10.3.0", "uff", {}, "no UFF parser"),
        ("11.0.0", "onnx", {"precision": "fp16"}, "takes precisions from the model"),
    ],
)
def test_what_a_release_lacks_is_named(attempt, version, model_format, settings, said):
    with pytest.raises(HostError, match=said):
        attempt(version, model_format, **settings)


def test_an_onnx_model_fixed_at_another_batch_is_refused(attempt):
    with pytest.raises(UsageError, match="fixed at batch 1"):
        attempt("8.5.2.2", "onnx", first=1)


@pytest.mark.parametrize("layout", ["original", "planar"])
@pytest.mark.parametrize(
    "model",
    [
        signature([4, 6, 5], [2, 0, 1], [4, 6, 5]),
        signature([5, 1, 4, 6], [1, 2, 0], [5, 4, 6]),
        signature([6, 5, 4, 1]),
    ],
)
def test_the_engine_takes_and_gives_the_models_tensors_whatever_the_parser_wants(attempt, model, layout):
    built, report = attempt("8.2.1.8", model=model, input_layout=layout)
    shapes = [[4, 6, 5] if layout == "planar" else SHAPE, model["outputs"][0]["shape"]]
    assert [binding["shape"] for binding in built["bindings"]] == shapes
    assert report["outputs"]["y"]["error"] == 0


def test_a_release_that_cannot_add_a_transpose_records_the_parsers_layout(attempt):
    built, report = attempt("5.1.6.1", model=signature([4, 6, 5], [2, 0, 1], [4, 6, 5]))
    assert (built["bindings"][0]["layout"], report["passed"]) == ("NCHW", True)
    assert "cannot add a transpose" in built["notes"][0]


def test_an_output_in_another_order_is_never_just_reshaped(attempt):
    with pytest.raises(ModelError, match=r"shape \[4, 6, 5\], where the model has \[6, 5, 4\]"):
        attempt("8.2.1.8", model=signature([4, 6, 5], [2, 0, 1]))


def test_a_missing_plugin_is_named_until_its_library_is_loaded(attempt, stand_ins):
    model = signature(plugins=["MyPlugin", "NMS_TRT"])
    with pytest.raises(HostError, match=r"has no plugin named MyPlugin\."):
        attempt("8.2.1.8", model=model)
    with pytest.raises(HostError, match="A plugin library does not load"):
        attempt("8.2.1.8", model=model, libraries=[str(stand_ins / "tensorrt.py")])
    assert attempt("8.2.1.8", model=model, libraries=[str(stand_ins / "my_plugin.so")])[1]["passed"]
