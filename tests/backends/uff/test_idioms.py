"""Ways of writing a TensorFlow model that involve its batch, its flags or its inputs."""

import numpy as np
import pytest

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import ModelError, UnsupportedByUff
from enginesmith.lowering import dispatch
from tests.backends.uff.support import Sketch, X, assert_same, run_converted, sketch

BOOL, FLOAT, INT = map(DType, ("bool", "float32", "int32"))


def test_the_batch_size_as_a_number_is_that_of_one_image(compute, convert):
    graph = sketch()
    count = graph.node("count", "GatherV2", graph.node("shape", "Shape", "x"), graph.value(0, "int32"))
    graph.node("y", "RealDiv", "x", graph.node("number", "Cast", count, SrcT=INT, DstT=FLOAT))
    assert_same(compute(graph)[0], X)
    assert "each image alone" in convert(graph)["notes"][0]


def test_zeros_join_a_tensor_whose_rows_are_in_the_batch(compute):
    graph = sketch()
    rows = graph.node("rows", "Reshape", "x", graph.value([-1, 5], "int32"))
    spaced = graph.node("spaced", "Pack", rows, graph.node("zeros", "ZerosLike", rows), axis=2)
    padded = graph.node("padded", "PadV2", spaced, graph.value([[0, 0], [0, 0], [1, 0]], "int32"), graph.value(7))
    graph.node("y", "Reshape", padded, graph.value([-1, 3, 4, 5, 3], "int32"))
    assert_same(compute(graph)[0], np.stack([X * 0 + 7, X, X * 0], -1))


@pytest.mark.parametrize("axis", [1, 2, 3])
@pytest.mark.parametrize("pattern", ["cx", "xc", "cxc", "xccx", "ccxxc", "0x0"])
@pytest.mark.parametrize("pooled", [False, True])
def test_a_joined_constant_reaches_every_image(pooled, pattern, axis, compute):
    """On a GPU, TensorRT 8.5's concatenation gave it to the first image, and zeros to the second."""
    graph = sketch(batch=1)
    x = pool(graph, "x") if pooled else "x"
    blocks = [(kind == "c") * (at + X[:1].take([0, 1], axis)) for at, kind in enumerate(pattern)]
    names = [x if kind == "x" else graph.value(block) for kind, block in zip(pattern, blocks, strict=True)]
    joined = graph.node("joined", "ConcatV2", *names, graph.value(axis, "int32"))
    graph.node("y", "MaxPool", joined, ksize=[1, 2, 1, 1], strides=[1] * 4, padding="VALID")
    parts = [X if kind == "x" else block.repeat(2, 0) for kind, block in zip(pattern, blocks, strict=True)]
    expected = np.concatenate(parts, axis)
    assert_same(compute(graph)[0], np.maximum(expected[:, 1:], expected[:, :-1]))


def test_a_constant_joined_to_integers_is_left_to_onnx(convert):
    graph = Sketch()
    ids = graph.placeholder(3, dtype="int32", batch=1)
    joined = graph.node("joined", "ConcatV2", graph.value([[2]], "int32"), ids, graph.value(1, "int32"))
    graph.node("y", "GatherV2", graph.value(X[0, 0]), joined)
    with pytest.raises(UnsupportedByUff, match="joins a constant to integers"):
        convert(graph)


def test_a_constant_may_repeat_for_a_fixed_batch(compute, convert):
    graph = sketch(batch=8)
    graph.node("y", "Pack", "x", graph.value(np.ones((8, 3, 4, 5))), axis=1)
    assert_same(compute(graph)[0], np.stack([X, X * 0 + 1], 1))
    graph.node("y", "Add", "x", graph.value(np.arange(8).reshape(8, 1, 1, 1)))
    with pytest.raises(UnsupportedByUff, match="across the batch"):
        convert(graph, outputs=graph.outputs)


@pytest.mark.parametrize(
    ("op", "operands", "words"),
    [
        ("Transpose", ["x", "order"], "across the batch"),
        ("Pow", ["x", "x"], "power that depends on the input"),
        ("AvgPool", ["mask"], "slides over a constant"),
    ],
)
def test_a_sound_model_is_left_to_onnx(op, operands, words):
    graph = sketch(batch=8)
    graph.value([1, 0, 2, 3], "int32", "order"), graph.value(X[:1], name="mask")
    graph.node("y", "Mul", "x", graph.node("part", op, *operands))
    with pytest.raises(UnsupportedByUff, match=words):
        dispatch.lowered(graph, for_uff=True)


@pytest.mark.parametrize(("name", "value"), [("phase_train", False), ("is_training", False), ("is_test", True)])
def test_a_flag_is_set_as_in_a_checkpoint(name, value, compute, convert):
    graph = sketch()
    graph.node("switch", "Switch", "x", graph.node(name, "Placeholder", dtype=BOOL, shape=None))
    graph.node("y", "Merge", graph.node("if_false", "Neg", "switch"), graph.node("if_true", "Abs", "switch:1"))
    assert_same(compute(graph)[0], abs(X) if value else -X)
    assert convert(graph)["reference"]["settings"] == {name: value}


def test_dropout_whose_rate_follows_the_flag_keeps_everything(compute):
    graph = sketch()
    flag = graph.node("training", "Placeholder", dtype=BOOL, shape=Dims())
    rate = graph.node("rate", "Select", flag, graph.value(0.5), graph.value(0))
    noise = graph.node("dropout/random_uniform", "RandomUniform", graph.node("shape", "Shape", "x"))
    mask = graph.node("mask", "Cast", graph.node("kept", "GreaterEqual", noise, rate), SrcT=BOOL, DstT=FLOAT)
    graph.node("y", "Mul", "x", mask)
    assert_same(compute(graph)[0], X)


def test_a_print_is_left_out(compute):
    graph = sketch()
    graph.node("y", "Neg", graph.node("print", "Print", "x", graph.node("text", "AsString", "x")))
    assert_same(compute(graph)[0], -X)


def test_the_only_input_may_have_a_default(compute):
    graph = Sketch()
    graph.node("x", "PlaceholderWithDefault", graph.value(X), dtype=FLOAT, shape=Dims((-1, 3, 4, 5)))
    graph.node("y", "swish_f32", "x")
    assert_same(compute(graph)[0], X / (1 + np.exp(-X)))


def test_an_image_with_no_batch_axis_is_told_where_to_start(compute, convert):
    graph = Sketch()
    image = graph.placeholder(4, 5, name="image", batch=3)
    graph.node("y", "Neg", graph.node("x", "ExpandDims", image, graph.value(0, "int32")))
    with pytest.raises(ModelError, match=r"no batch axis.*--input x=3x4x5"):
        convert(graph)
    assert_same(compute(graph, inputs={"x": [3, 4, 5]})[0], -X)


def test_a_squeeze_may_follow_a_constant_on_the_left(compute):
    graph = sketch()
    mean = graph.node("mean", "Mean", "x", graph.value([3], "int32"), keep_dims=True)
    graph.node("y", "Squeeze", graph.node("twice", "Mul", graph.value(2), mean), squeeze_dims=[3])
    assert_same(compute(graph)[0], 2 * X.mean(3))


@pytest.mark.parametrize("pooled", [True, False])
def test_an_embedded_grid_is_an_image(pooled, convert, parser, tmp_path):
    graph, table, ids = Sketch(), X[0, 0], np.random.default_rng(0).integers(4, size=(2, 3, 2, 2))
    if pooled:
        graph.node("rows", "GatherV2", graph.value(table[:, 0]), graph.placeholder(3, 2, 2, dtype="int32"))
        most = graph.node("most", "MaxPool", "rows", ksize=[1, 3, 1, 1], strides=[1] * 4, padding="VALID")
        graph.node("y", "Sub", graph.value(0), most)
    else:
        graph.node("rows", "GatherV2", graph.value(table), graph.placeholder(3, 2, 2, dtype="int32"))
        graph.node("y", "Mean", "rows", graph.value([1], "int32"))
    (found,) = run_converted(parser, tmp_path / "model.uff", convert(graph), {"x": ids})
    assert_same(found, -table[ids, 0].max(1) if pooled else table[ids].mean(1))


def pool(graph, x):
    return graph.node("pool", "MaxPool", x, ksize=[1] * 4, strides=[1] * 4, padding="SAME")


def pad(graph, x, channels=0):
    return graph.node("pad", "Pad", x, graph.value([[0, 0], [0, 0], [0, 0], [0, channels]], "int32"))


def test_an_empty_pad_may_follow_a_constant_on_the_left(compute):
    graph = sketch()
    pad(graph, graph.node("twice", "Mul", graph.value(2), pool(graph, "x")))
    assert_same(compute(graph)[0], 2 * X)


def test_both_sides_of_an_empty_pad_may_be_outputs(compute):
    graph = sketch()
    pad(graph, pool(graph, "x"))
    for found in compute(graph, outputs=["pad", "pool"]):
        assert_same(found, X)


def test_a_tensor_may_be_read_beside_an_empty_pad(compute):
    graph = sketch()
    pool(graph, pad(graph, "x"))
    graph.node("mean", "Mean", "x", graph.value([1], "int32"))
    for found, expected in zip(compute(graph, outputs=["mean", "pool"]), (X.mean(1), X), strict=True):
        assert_same(found, expected)


def test_a_mean_may_follow_a_pad_of_the_channels(compute):
    graph = sketch()
    graph.node("y", "Mean", pad(graph, pool(graph, "x"), channels=1), graph.value([1, 2, 3], "int32"))
    assert_same(compute(graph)[0], X.sum((1, 2, 3)) / 72)


def test_a_channels_first_batch_norm_may_follow_a_transpose(compute):
    graph, scale = sketch(), np.arange(1, 6)
    graph.node("planes", "Transpose", "x", graph.value([0, 3, 1, 2], "int32"))
    statistics = map(graph.value, (scale, 0 * scale, 0 * scale, scale**0))
    graph.node("y", "FusedBatchNorm", "planes", *statistics, is_training=False, epsilon=0.0, data_format="NCHW")
    assert_same(compute(graph)[0], (X * scale).transpose(0, 3, 1, 2))
