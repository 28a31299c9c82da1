"""Plugins that stand for a single layer."""

import math
from collections.abc import Sequence

from enginesmith.catalogue.spec import Field, Fields, Plugin, Shape, require, require_positive, require_shape


def _same(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    return [inputs[0]]


def _flatten_concat(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    axis = fields["axis"] - 1
    require(0 <= axis <= 2, f"has axis = {fields['axis']}, but it must be 1, 2 or 3")
    require(inputs, "has no input")
    for position, shape in enumerate(inputs):
        require_shape(f"input {position}", shape, "CHW")
        wanted: list[int | str] = [*inputs[0][:axis], "any", *inputs[0][axis + 1 :]]
        require_shape(f"input {position}", shape, wanted, ", like the first")
    return [tuple(sum(map(math.prod, inputs)) if index == axis else 1 for index in range(3))]


def _normalize(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    require_shape("input", inputs[0], "CHW")
    require(fields["nbWeights"] == 1, "needs nbWeights = 1, which counts lists of weights")
    wanted, count = 1 if fields["channelShared"] else inputs[0][0], len(fields["weights"])
    require(count == wanted, f"has {count} weights, but its channels-first input {list(inputs[0])} needs {wanted}")
    return [inputs[0]]


def _resize_nearest(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    require_positive(fields, "scale")
    require_shape("input", inputs[0], "CHW")
    channels, height, width = inputs[0]
    return [(channels, int(height * fields["scale"]), int(width * fields["scale"]))]


def _batch_tile(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    require_shape("constant", inputs[1], (1, *"CHW"))
    return [inputs[1][1:]]


PLUGINS = (
    Plugin(
        "FlattenConcat_TRT", {"axis": Field("int", 1), "ignoreBatch": Field("int", 0)}, None, _flatten_concat, "5.1"
    ),
    Plugin(
        "Normalize_TRT",
        {
            "weights": Field("floats"),
            "nbWeights": Field("int", 1),
            "acrossSpatial": Field("int", 0),
            "channelShared": Field("int", 0),
            "eps": Field("float"),
        },
        ("input",),
        _normalize,
        "5.1",
    ),
    Plugin("ResizeNearest_TRT", {"scale": Field("float")}, ("input",), _resize_nearest, "6.0"),
    Plugin("LReLU_TRT", {"negSlope": Field("float")}, ("input",), _same, "7.2"),
    Plugin("BatchTilePlugin_TRT", {}, ("batch", "constant"), _batch_tile, "5.1"),
)
