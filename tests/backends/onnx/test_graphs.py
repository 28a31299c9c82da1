import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from enginesmith.backends.onnx import emission
from enginesmith.backends.uff import conversion
from enginesmith.base.attribute_types import Dims
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.formats.uff import reader, writer
from enginesmith.graph import request
from enginesmith.graph.core import Graph
from enginesmith.graph.shape_inference import ANY_BATCH, ShapeInference
from enginesmith.graph.tensor import Tensor
from tests.backends.onnx.conftest import load
from tests.services.originals import tensorflow_samples

TESTS = Path(__file__).parents[2]
GOLDEN = TESTS / "golden"
REFUSED = {
    "bug_batchnorm_training/expected.uff": "lost its values",
    "bug_deconv_dilation/expected.uff": "drops a transposed convolution's dilation",
    "bug_float64/expected.uff": "lost its values",
    "bug_half_scalar_const/expected.uff": "lost its values",
    "bug_int64_scalar_axis/expected.uff": "lost its axes",
    "bug_split_output_index/expected.uff": "does not say which",
    "plugin_all_field_types/expected.uff": "uses Demo_TRT",
}
# NVIDIA's converter wrote another graph, which is well formed.
ALTERED = {"bug_control_input/expected.uff", "bug_unflatten_scope/expected.uff"}
FILES = sorted(f"{path.parent.name}/{path.name}" for path in GOLDEN.glob("*/*") if path.suffix in (".pb", ".uff"))
CONVERTIBLE = [name for name in FILES if name not in REFUSED and name not in ALTERED]


def golden(folder):
    case, arrays = json.loads((folder / "case.json").read_text()), dict(np.load(folder / "io.npz"))
    feeds = {entry["name"]: arrays.pop(entry["name"]) for entry in case["inputs"]}
    return case, feeds, arrays


def assert_close(found, expected):
    assert [value.shape for value in found] == [value.shape for value in expected]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", CONVERTIBLE)
def test_a_golden_case_gives_tensorflows_results(name, exported):
    case, feeds, expected = golden((GOLDEN / name).parent)
    made = exported(GOLDEN / name, case["outputs"])
    found = made.run({entry["name"]: feeds[entry["name"]].astype(entry["dtype"]) for entry in made.signature["inputs"]})
    assert list(found) == case["outputs"]
    if expected:
        assert_close(list(found.values()), list(expected.values()))
    assert {value.type.tensor_type.shape.dim[0].dim_param for value in made.graph.input} == {"batch"}


@pytest.mark.parametrize(("name", "said"), REFUSED.items())
def test_a_file_that_lost_its_meaning_is_refused(name, said, exported, tmp_path):
    with pytest.raises(ModelError, match=said):
        exported(GOLDEN / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("net_lenet", "Reshape Conv Relu MaxPool Conv Relu MaxPool Reshape Gemm Relu Gemm Softmax"),
        ("net_tiny_mobilenet", f"Transpose {'Conv Clip ' * 7} GlobalAveragePool Conv Reshape Softmax"),
        ("conv_pad_asymmetric", "Transpose Conv Transpose"),
        ("conv_nchw_bias", "Conv"),
        ("custom_resize_nearest", "Transpose Conv Resize Transpose"),
        ("leaky_relu_as_maximum", "Transpose Conv LeakyRelu Transpose"),
        ("unfused_batchnorm", "Transpose Conv Relu Transpose"),
    ],
)
def test_the_result_is_clean_from_the_graph_and_from_our_uff(name, ops, exported, tmp_path):
    conversion.convert(GOLDEN / name / "model.pb", tmp_path / "ours.uff", request.Request())
    assert exported(GOLDEN / name / "model.pb").ops == ops.split()
    assert exported(tmp_path / "ours.uff").ops == ops.split()


@pytest.mark.parametrize(("least", "most"), [(0, 6), (-1, 0.5), (2, 1)])
def test_limits_in_a_row_become_one_clip(least, most, tmp_path):
    graph = Graph(outputs=["max"])
    graph.add("x", "Input", dtype="float32", shape=Dims([-1, 9]))
    tensor = graph.add("relu", "Activation", ["x"], func="relu")
    for function, value in ("min", most), ("max", least):
        limit = graph.add_constant("limit", Tensor.of([value], "float32", ()))
        tensor = graph.add(function, "Binary", [tensor, limit], func=function)
    emission.write(ShapeInference.of(graph, ANY_BATCH), tmp_path / "model.onnx")
    made, x = load(tmp_path / "model.onnx"), np.linspace(-8, 8, 18, dtype="float32").reshape(2, 9)
    assert made.ops == ["Clip"]
    np.testing.assert_array_equal(made.run({"x": x})["max"], np.maximum(np.minimum(np.maximum(x, 0), most), least))


def test_random_graphs_give_tensorflows_results_directly_and_through_our_uff(random_graphs, exported, tmp_path):
    for graph in random_graphs:
        conversion.convert(graph.pb, tmp_path / "ours.uff", request.Request(list(graph.outputs)))
        for path, outputs in (graph.pb, list(graph.outputs)), (tmp_path / "ours.uff", ()):
            made = exported(path, outputs)
            found = made.run({value.name: graph.inputs[value.name] for value in made.graph.input})
            assert_close([each.ravel() for each in found.values()], [each.ravel() for each in graph.outputs.values()])


@pytest.mark.parametrize(
    ("uff", "pb"),
    [
        ("uff_keras_cnn_a/lenet5.uff", "lenet5.pb"),
        ("uff_keras_mlp_trt5/model.uff", "model.pb"),
        ("uff_ppo_policy/model.uff", "model.pb"),
    ],
)
def test_a_public_uff_matches_the_graph_that_it_was_made_from(uff, pb, shared, exported):
    made = exported(shared / "public" / uff)
    samples = tensorflow_samples((shared / "public" / uff).with_name(pb), made.signature)
    found = made.run({value.name: samples[f"input/{value.name}"] for value in made.graph.input})
    assert_close(list(found.values()), [samples[f"output/{name}"] for name in found])


@pytest.mark.parametrize(
    ("uff", "name"), [("uff_lenet_nvidia_sample/lenet5.uff", "in"), ("uff_all_cnn/all_cnn.uff", "input_layer_1")]
)
def test_an_old_file_takes_its_sizes_in_either_layout(uff, name, shared, exported):
    with pytest.raises(UsageError, match=f"--input {name}="):
        exported(shared / "public" / uff)
    images = np.random.RandomState(0).rand(3, 28, 28, 1).astype("float32")
    (last,) = exported(shared / "public" / uff, inputs={name: [28, 28, 1]}).run({name: images}).values()
    made = exported(shared / "public" / uff, inputs={name: [1, 28, 28]})
    assert made.signature["inputs"][0]["layout"] == "NCHW"
    assert last.shape == (3, 10) and last.std() > 0
    assert_close(list(made.run({name: images.transpose(0, 3, 1, 2)}).values()), [last])


def test_nvidias_trained_lenet_reads_a_drawn_one(shared, exported):
    image = np.zeros((1, 28, 28, 1), "float32")
    image[0, 4:24, 13:16] = 1
    made = exported(shared / "public/uff_lenet_nvidia_sample/lenet5.uff", inputs={"in": [28, 28, 1]})
    assert made.run({"in": image})["out"].argmax() == 1


@pytest.mark.parametrize(
    ("name", "said"), [("modelATTNMMHP", "BatchMatMulV2, MatrixBandPart"), ("modelImageClassi", "holds no model")]
)
def test_an_unsound_public_file_is_refused(name, said, shared, exported):
    with pytest.raises(ModelError, match=said):
        exported(shared / "public" / "uff_misc" / f"{name}.uff")


def test_a_uff_can_be_cut_at_both_ends(exported):
    _, feeds, expected = golden(GOLDEN / "net_lenet")
    uff = GOLDEN / "net_lenet" / "expected.uff"
    (middle,) = [node.name.rpartition("/")[0] for node in exported(uff).graph.node if node.op_type == "MaxPool"][:1]
    (features,) = exported(uff, [middle]).run(feeds).values()
    found = exported(uff, inputs={middle: features.shape[1:]}).run({middle: features})
    assert_close(list(found.values()), list(expected.values()))


@pytest.mark.parametrize("damage", [{"dilation": [0, 0]}, {"strides": [1]}, {"padding": [-1, -1]}])
def test_a_damaged_field_is_refused_by_its_node(damage, exported, tmp_path):
    graph = reader.read(GOLDEN / "conv_valid" / "expected.uff")
    (conv,) = (node for node in graph if node.op == "Conv")
    conv.attrs.update(damage)
    writer.write(graph, tmp_path / "damaged.uff")
    with pytest.raises(ModelError, match=f"{conv} has operands or attributes that do not fit"):
        exported(tmp_path / "damaged.uff")


def test_sizes_that_contradict_the_file_are_refused(exported):
    with pytest.raises(UsageError, match="Give its own sizes"):
        exported(GOLDEN / "net_lenet" / "expected.uff", inputs={"input": [9, 9, 1]})


def test_the_opset_is_one_that_tensorrt_7_reads(exported):
    (opset,) = onnx.load(exported(GOLDEN / "net_lenet" / "model.pb").path).opset_import
    assert (opset.domain, opset.version) == ("", 11)
