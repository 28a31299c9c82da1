"""Graphs as people really freeze them, and ones that must be refused."""

import numpy as np
import pytest

from enginesmith.backends.uff import conversion
from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.formats.tensorflow import reader as pb_reader
from enginesmith.formats.uff import reader
from enginesmith.graph.core import Node
from enginesmith.graph.request import Request
from tests.backends.uff.support import GOLDEN, Sketch, X, assert_same, run_converted, sketch


def test_a_training_switch_takes_the_inference_branch(compute, convert):
    graph = sketch()
    flag = graph.node("keras_learning_phase", "Placeholder", dtype=DType("bool"), shape=Dims())
    graph.node("switch", "Switch", "x", flag)
    graph.node("noise", "RandomUniform", graph.node("shape", "Shape", "switch:1"))
    graph.node("merge", "Merge", graph.node("inference", "Tanh", "switch"), "noise")
    assert_same(compute(graph)[0], np.tanh(X))
    assert convert(graph)["reference"]["settings"] == {"keras_learning_phase": False}


@pytest.mark.parametrize("old", [True, False])
def test_dropout_with_a_fed_rate_keeps_everything(old, compute, convert):
    graph = sketch()
    keep = graph.node("keep_prob", "Placeholder", dtype=DType("float32"), shape=None)
    noise = graph.node("dropout/random_uniform", "RandomUniform", graph.node("shape", "Shape", "x"))
    if old:
        mask = graph.node("mask", "Floor", graph.node("add", "Add", keep, noise))
    else:
        mask = graph.node("kept", "GreaterEqual", noise, graph.node("rate", "Sub", graph.value(1), keep))
        mask = graph.node("mask", "Cast", mask, SrcT=DType("bool"), DstT=DType("float32"))
    graph.node("y", "Mul", graph.node("scaled", "RealDiv", "x", keep), mask)
    assert_same(compute(graph)[0], X)
    assert convert(graph)["reference"]["settings"] == {"keep_prob": 1}


def test_a_further_result_is_an_output_under_a_name_of_its_own(compute, convert):
    graph = sketch()
    graph.node("split", "Split", graph.value(2, "int32"), "x", num_split=2)
    for found, expected in zip(compute(graph, outputs=["split:1", "split:0"]), (X[:, :, 2:], X[:, :, :2]), strict=True):
        assert_same(found, expected)
    assert convert(graph, outputs=["split:1"])["reference"]["tensors"] == {"split_1": "split:1"}


def test_time_may_come_first(compute):
    graph = sketch()
    graph.node("steps", "Unpack", graph.node("turned", "Transpose", "x", graph.value([1, 0, 2, 3], "int32")), axis=0)
    graph.node("y", "Sub", "steps:2", "steps")
    assert_same(compute(graph)[0], X[:, 2] - X[:, 0])


def test_a_fixed_batch_is_still_one_image_at_a_time(compute, convert):
    graph = sketch(batch=8)
    graph.node("y", "Softmax", graph.node("rows", "Reshape", "x", graph.value([8, 60], "int32")))
    raised = np.exp(X.reshape(2, 60))
    assert_same(compute(graph)[0], raised / raised.sum(1, keepdims=True))
    assert convert(graph)["reference"]["batch"] == 8


def test_a_graph_can_start_at_any_node(convert):
    graph = sketch()
    graph.node("y", "Relu", graph.node("decoded", "DecodeJpeg", "x"))
    assert [(each["name"], each["shape"]) for each in convert(graph, inputs={"decoded": [7]})["inputs"]] == [
        ("decoded", [7])
    ]


def test_a_long_chain_needs_no_recursion(convert):
    graph = sketch()
    for index in range(5000):
        graph.node(f"n{index}", "Tanh", graph.outputs[0])
    assert convert(graph)["nodes"] == 5002


def test_the_structure_digest_ignores_weights_and_node_digests_do_not(convert, tmp_path):
    seen = []
    for scale, op in ((2, "Mul"), (3, "Mul"), (3, "Add")):
        graph = sketch()
        graph.node("y", op, "x", graph.value(scale))
        seen.append((convert(graph)["structure"], conversion.node_digests(tmp_path / "model.uff")))
    assert seen[0][0] == seen[1][0] != seen[2][0]
    assert [name for name in seen[0][1] if seen[0][1][name] != seen[1][1][name]] == ["constant"]


@pytest.mark.parametrize(
    ("op", "operands", "words"),
    [
        ("Erf", ["x"], r"(?s)no form for these ops.*Erf: 'y'.*plugin"),
        ("FakeQuantWithMinMaxVars", ["x"], "'y' rounds to quantisation levels.*Convert the model to ONNX"),
        ("MyPlugin_TRT", ["x"], "MyPlugin_TRT: 'y'"),
        ("Mean", ["x", "zero"], "'y' works across the batch"),
        ("Add", ["x", "three"], r"Add|Binary 'y' combines tensors of shapes \[batch, 3, 4, 5\] and \[3\]"),
        ("Add", ["x"], "has 1 operands, and needs 2"),
        ("Relu", ["gone"], "reads 'gone', which is not in the graph"),
        ("Add", ["x", "y"], "part of a loop"),
    ],
)
def test_a_refusal_names_the_node_and_writes_nothing(op, operands, words, convert, tmp_path):
    graph = sketch()
    graph.value(0, "int32", "zero"), graph.value([1, 2, 3], name="three")
    graph.node("y", op, *operands)
    with pytest.raises(ModelError, match=words):
        convert(graph, outputs=["y"])
    assert [path.name for path in tmp_path.iterdir()] == ["model.pb"]


def test_sizes_must_be_known_and_be_the_graphs(convert):
    graph = Sketch()
    graph.node("y", "Relu", graph.placeholder(-1, -1, 3))
    with pytest.raises(UsageError, match="--input x=224x224x3"):
        convert(graph)
    with pytest.raises(UsageError, match=r"is \?x\?x3, not 3x8x8"):
        convert(graph, inputs={"x": [3, 8, 8]})
    with pytest.raises(UsageError, match="Did you mean 'y'"):
        convert(graph, outputs=["Y"])


@pytest.mark.parametrize(("read", "name"), [(pb_reader.read, "model.pb"), (reader.read, "expected.uff")])
def test_a_file_cut_within_a_field_is_named_as_such(read, name, tmp_path):
    whole = (GOLDEN / "net_lenet" / name).read_bytes()
    for size in (1, 5, len(whole) // 3, len(whole) - 9):
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(ModelError, match="is truncated"):
            read(tmp_path / name)


def test_two_nodes_of_one_name_are_refused(tmp_path):
    graph = sketch()
    graph.nodes["other"] = Node("x", "Relu", ["x"])
    with pytest.raises(ModelError, match="two nodes named 'x'"):
        pb_reader.read(graph.save(tmp_path / "model.pb"))


@pytest.mark.parametrize(
    ("folder", "pb", "uff"),
    [
        ("uff_keras_cnn_a", "lenet5", "lenet5"),
        ("uff_keras_mlp_trt5", "model", "model"),
        ("uff_ppo_policy", "model", "model"),
    ],
)
def test_a_public_graph_gives_the_nodes_that_its_author_got(folder, pb, uff, shared, tmp_path):
    conversion.convert(shared / "public" / folder / f"{pb}.pb", tmp_path / "ours.uff", Request())
    ours, theirs = reader.read(tmp_path / "ours.uff"), reader.read(shared / "public" / folder / f"{uff}.uff")
    assert [(node.name, node.op, node.inputs) for node in ours] == [
        (node.name, node.op, node.inputs) for node in theirs
    ]


def test_a_public_graph_whose_softmax_tensorrt_misreads_is_rewritten(shared, parser, tmp_path):
    signature = conversion.convert(shared / "public/uff_all_cnn/all_cnn3.pb", tmp_path / "ours.uff", Request())
    image = np.random.default_rng(0).random((2, 28, 28, 1), "float32")
    (scores,) = run_converted(parser, tmp_path / "ours.uff", signature, {"input_layer_1": image})
    assert_same(scores.reshape(2, 10).sum(1), [1, 1])
