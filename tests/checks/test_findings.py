"""From a small model with a reported fault to the finding."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from enginesmith.base import paths
from enginesmith.base.attribute_types import Dims, DType
from enginesmith.checks.findings import KINDS
from enginesmith.graph.tensor import Tensor
from tests.backends.uff.support import GOLDEN, Sketch


def convolution(sizes, order="N+C", channels=3, weight=1.0):
    graph = Sketch()
    x = graph.placeholder(*sizes, op="Input")
    if not sizes:
        graph[x].attrs["shape"] = Dims()
    kernel = graph.value(np.full((3, 7, channels, 2), weight), name="kernel")
    graph.node("conv", "Conv", x, kernel, strides=[1, 1], inputs_orders=[order, "+CK"])
    return graph


@pytest.mark.parametrize("stored", [(), (1, 40, 256)])
def test_sizes_in_the_wrong_order_get_the_right_ones(stored, check):
    done = check(convolution(stored, "NC+", 1), "--input", "x=40x256x1")
    assert done.errors == {"input-order"} and "--input x=1x40x256" in done.found["input-order"][0]["fix"]
    assert done.result["inputs"] == {"x": {"shape": [1, 40, 256], "order": "NCHW", "permutation": None}}


def test_planar_sizes_that_work_are_no_error(check):
    done = check(convolution((9, 8, 3)), "--input", "x=3x9x8")
    assert not done.errors and "9x8x3" in done.found["input-order"][0]["cause"]


def test_other_sizes_than_the_files_are_checked_if_the_layers_fit_them(check):
    done = check(convolution((9, 8, 3)), "--input", "x=12x10x3")
    assert not done.errors and done.result["outputs"] == {"conv": [10, 4, 2]}
    assert check(convolution((9, 8, 3)), "--input", "x=12x10x4").errors == {"input-order"}


def test_a_file_with_no_sizes_is_not_called_right(check):
    assert check(convolution(())).result["verdict"] == "unknown"
    assert check(convolution(()), "--input", "x=9x8x3").result["outputs"] == {"conv": [7, 2, 2]}


def test_all_faults_are_reported_at_once(check):
    graph = convolution((9, 8, 5))
    sum_ = graph.node("sum", "Binary", "x", func="add")
    cast = graph.node("cast", "Plugin", "gone", plugin="Cast", fields={})
    short = graph.add_constant("short", Tensor("float32", (9,), bytes(8)))
    graph.outputs = ["conv", sum_, cast, graph.node("scaled", "Binary", "x", short, func="mul"), "con"]
    done = check(graph, "--input", "X=9x8x5")
    assert {code: [finding["node"] for finding in done.found[code]] for code in done.errors} == {
        "input-name": ["X"],
        "output-name": ["con"],
        "weight-size": ["conv", "short"],
        "operand-count": ["sum"],
        "dangling-input": ["cast"],
        "unsupported-op": ["cast"],
    }
    assert "Did you mean 'conv'" in done.found["output-name"][0]["cause"]


@pytest.mark.parametrize("op", ["Cast", "FusedBatchNormV3", "AddV2", "ResizeNearestNeighbor", "Fill"])
def test_an_op_written_as_a_plugin(op, check):
    graph = convolution((9, 8, 3))
    graph.node("y", "Plugin", "conv", plugin=op, fields={})
    assert check(graph).found["unsupported-op"][0]["tensorrt_message"].endswith(f"y: Unsupported operation _{op}")


@pytest.mark.parametrize(
    ("plugin", "release", "code"),
    [
        ("BatchedNMS_TRT", "8.2", "plugin-unchecked"),
        ("GenerateDetection_TRT", "6.0", "plugin-missing"),
        ("MyClipPlugin", "8.2", "plugin-missing"),
        ("Switch", "8.2", "training-mode"),
    ],
)
def test_a_plugin_that_the_catalogue_lacks(plugin, release, code, check):
    graph = convolution((9, 8, 3))
    graph.node("y", "Plugin", "conv", plugin=plugin, fields={})
    assert check(graph, "--tensorrt", release).found.keys() == {code}


def test_the_other_names_of_inputs_and_outputs(check):
    assert not check(convolution((9, 8, 3)), "--input", "x:0=9x8x3", "--output", "MarkOutput_0").found
    assert check(convolution((9, 8, 3)), "--output", "MarkOutput_1").errors == {"output-name"}


def test_sizes_with_the_batch_are_put_right_for_a_frozen_graph(check):
    (found,) = check(GOLDEN / "net_lenet" / "model.pb", "--input", "input=1x28x28x1").found["input-order"]
    assert found["node"] == "input" and "--input input=28x28x1" in found["fix"]


def test_only_the_outer_keras_model_has_inputs(check, task, tmp_path):
    def start(name, *sizes):
        return {"class_name": "InputLayer", "config": {"name": name, "batch_input_shape": [None, *sizes]}}

    base = {"class_name": "Model", "config": {"name": "base", "layers": [start("inner", None, None, 3)]}}
    with h5py.File(path := tmp_path / "nested.h5", "w") as file:
        model = {"class_name": "Sequential", "config": {"layers": [start("image", 9, 8, 3), base]}}
        file.attrs.update(model_config=json.dumps(model), keras_version="2.2.4", backend="tensorflow")
        file.create_group("model_weights").attrs["layer_names"] = []
    assert check(path).found.keys() == {"layers-only"}
    assert "--input image=9x8x3" in check(path, "--input", "image=3x9x8").found["input-order"][0]["fix"]
    assert [each["name"] for each in task("inspect", path, "--json").result["inputs"]] == ["image"]


def test_a_reshape_with_two_open_sizes(check):
    graph = convolution((9, 8, 3))
    graph.node("y", "Reshape", "conv", graph.value([-1, -1, -1], "int32"))
    assert check(graph).found["shape"][0]["node"] == "y"


def test_weights_beyond_a_precision(check):
    assert check(convolution((9, 8, 3), weight=-1e5)).found["fp16-overflow"][0]["node"] == "kernel"
    assert check(convolution((9, 8, 3), weight=np.nan)).errors == {"bad-weights"}
    assert not check(convolution((9, 8, 3), weight=6e4)).found


def test_an_op_that_came_later(check):
    path = GOLDEN / "act_elu" / "expected.uff"
    assert check(path, "--jetpack", "4.2").found.keys() == {"op-too-new"}
    assert not check(path, "--jetpack", "4.2.1").found


def test_frozen_graphs(check):
    assert not check(GOLDEN / "bug_batchnorm_training" / "model.pb").errors
    assert check(GOLDEN / "net_lenet" / "model.pb", "--output", "nothing").errors == {"output-name"}
    assert check(GOLDEN / "net_lenet" / "model.pb", "--input", "input=1x28x28").errors == {"input-order"}
    assert "AddV2" in check(GOLDEN / "later_add_v2" / "model.pb").found["rewritten"][0]["cause"]
    assert not check(GOLDEN / "net_lenet" / "model.pb", "--jetpack", "6.1").errors
    graph = Sketch()
    graph.node("y", "Merge", graph.node("switch", "Switch", graph.placeholder(4), graph.placeholder(name="flag")))
    assert check(graph, suffix=".pb").errors == {"training-mode"}
    graph.node("y2", "Erf", "x")
    assert check(graph, "--output", "y2", suffix=".pb").found["onnx-only"][0]["node"] == "y2"


def test_a_recipe_whose_surgery_names_a_node_that_the_graph_lacks(check, tmp_path):
    source = json.dumps(str(GOLDEN / "net_lenet" / "model.pb"))
    text = f"format: 1\nname: m\nsource: {{frozen: {{graph: {source}}}}}\n"
    (tmp_path / "m.yaml").write_text(text)
    assert check(tmp_path / "m.yaml").result["verdict"] == "right"
    (tmp_path / "m.yaml").write_text(text + "surgery: [{bypass: [mrcnn_mask_bn4/batchnorm/mul_1]}]\n")
    assert "mrcnn_mask_bn4/batchnorm/mul_1" in check(tmp_path / "m.yaml").found["conversion"][0]["cause"]


def test_a_recipe_that_is_not_frozen_starts_no_toolchain(check, fresh_cache):
    assert check("digits").found.keys() == {"layers-only"}
    assert not list(fresh_cache.rglob("*.pb"))


def test_a_keras_files_layers(check, tmp_path):
    layers = [
        ("Lambda", {"function": ["4wEAAAA=", None, None], "batch_input_shape": [None, None, 3]}),
        ("Bidirectional", {"layer": {"class_name": "LSTM", "config": {}}}),
        ("GRU", {"unroll": True}),
        ("GarNet", {}),
    ]
    config = [{"class_name": kind, "config": {"name": kind.lower(), **settings}} for kind, settings in layers]
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.attrs["layer_names"] = np.array([], "S")
    assert check(tmp_path / "m.h5").errors == {"no-architecture"}
    with h5py.File(tmp_path / "m.h5", "a") as file:
        file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": config})
    assert {code: found[0]["node"] for code, found in check(tmp_path / "m.h5").found.items()} == {
        "input-sizes": "lambda",
        "lambda-layer": "lambda",
        "onnx-only": "bidirectional",
        "custom-layer": "garnet",
        "layers-only": None,
    }


def test_a_caffe_model_needs_no_weights(check, shared):
    assert check(shared / "public/caffe_lenet/lenet.prototxt").result["verdict"] == "right"


def test_build_stops_at_a_finding_before_any_engine(task, tmp_path):
    graph = Sketch()
    graph.node("y", "MatMul", graph.placeholder(2), graph.value([[1, np.inf], [0, 1]], name="w"), T=DType("float32"))
    graph.save(tmp_path / "m.pb")
    (tmp_path / "m.yaml").write_text("format: 1\nname: m\nsource: {frozen: {graph: m.pb}}\n")
    done = task("build", tmp_path / "m.yaml", "--runner", "local", "--out", tmp_path)
    assert done.status == 1 and "[bad-weights] w" in done.text


def test_absurd_files_are_refused(task, check, tmp_path):
    graph = convolution((1 << 20, 1 << 20, 3))
    assert "TensorRT needs 1 to" in check(graph).found["shape"][0]["cause"]
    graph["conv"].inputs[0] = "conv"
    assert "part of a loop" in task("check", graph.save(tmp_path / "loop.uff")).text
    (tmp_path / "cut.uff").write_bytes((tmp_path / "loop.uff").read_bytes()[:-5])
    assert "truncated" in task("check", tmp_path / "cut.uff").text


@pytest.mark.parametrize(
    "words", [["--tensorrt", "latest"], ["--jetpack", "9"], ["--tensorrt", "8", "--jetpack", "4.6"], ["--fix", "SELF"]]
)
def test_a_bad_call(words, task, tmp_path):
    path = convolution((9, 8, 3)).save(tmp_path / "m.uff")
    assert task("check", path, *(path if word == "SELF" else word for word in words)).status == 2


def test_every_code_is_in_the_manual():
    manual = Path(paths.shipped("tests").parent, "docs", "findings.md")
    if not manual.exists():
        pytest.skip("the manual is not installed")
    assert not [code for code in KINDS if f"| `{code}` |" not in manual.read_text()]
