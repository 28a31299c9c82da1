"""Layers that work on each element alone. Activations are spelt with the operations that TensorRT 5 has."""

import math
from functools import reduce

from enginesmith.formats.caffe.settings import Choice, Settings
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering.caffe.blob_lookup import FILLER, Need, fixed_by
from enginesmith.lowering.caffe.builder import MANY, Builder, handles, require

BROADCAST = {"axis": 1, "num_axes": 1, "filler": FILLER}


def _below_zero(net: Builder, x: str) -> str:
    """How far each element is below zero."""
    return net.relu(net.unary("neg", x))


@handles("ReLU", block="relu_param", schema={"negative_slope": 0.0})
def relu(net: Builder, settings: Settings, x: str) -> str:
    slope = settings.negative_slope
    return net.binary("max" if slope < 1 else "min", x, net.binary("mul", x, slope)) if slope else net.relu(x)


@handles("ReLU6")
def relu6(net: Builder, settings: Settings, x: str) -> str:
    return net.step("Activation", x, func="relu6")


@handles("PReLU", block="prelu_param", schema={"filler": FILLER, "channel_shared": False})
def prelu(net: Builder, settings: Settings, x: str) -> str:
    count = 1 if settings.channel_shared else net.shape(x)[net.along(x, 1)]
    (slopes,) = net.learned(Need((count,), "offset"))
    return net.binary("sub", net.relu(x), net.binary("mul", _below_zero(net, x), net.spread(slopes, x)))


@handles("ELU", block="elu_param", schema={"alpha": 1.0})
def elu(net: Builder, settings: Settings, x: str) -> str:
    raised = net.unary("exp", net.unary("neg", _below_zero(net, x)))
    return net.binary("add", net.relu(x), net.affine(raised, settings.alpha, -settings.alpha))


@handles("Sigmoid", block="sigmoid_param")
def sigmoid(net: Builder, settings: Settings, x: str) -> str:
    return net.step("Activation", x, func="sigmoid")


@handles("TanH", block="tanh_param")
def tanh(net: Builder, settings: Settings, x: str) -> str:
    return net.step("Activation", x, func="tanh")


@handles("Swish", block="swish_param", schema={"beta": 1.0})
def swish(net: Builder, settings: Settings, x: str) -> str:
    return net.binary("mul", x, net.step("Activation", net.affine(x, settings.beta), func="sigmoid"))


@handles("BNLL")
def bnll(net: Builder, settings: Settings, x: str) -> str:
    raised = net.unary("exp", net.unary("neg", net.unary("abs", x)))
    return net.binary("add", net.relu(x), net.unary("log", net.affine(raised, 1, 1.0)))


@handles("Clip", block="clip_param", schema={"min": float, "max": float})
def clip(net: Builder, settings: Settings, x: str) -> str:
    require("min" in settings and "max" in settings, "needs both min and max")
    return net.binary("max", net.binary("min", x, settings.max), settings.min)


@handles("AbsVal")
def absolute(net: Builder, settings: Settings, x: str) -> str:
    return net.unary("abs", x)


@handles("Power", block="power_param", schema={"power": 1.0, "scale": 1.0, "shift": 0.0})
def power(net: Builder, settings: Settings, x: str) -> str:
    x = net.affine(x, settings.scale, settings.shift)
    if settings.power in (2, 0.5):
        return net.unary("square" if settings.power == 2 else "sqrt", x)
    return x if settings.power == 1 else net.binary("pow", x, settings.power)


def _log_of_base(settings: Settings) -> float:
    require(settings.base == -1 or settings.base > 0, "needs a base above 0, or -1 for e")
    return 1.0 if settings.base == -1 else math.log(settings.base)


@handles("Exp", block="exp_param", schema={"base": -1.0, "scale": 1.0, "shift": 0.0})
def exp(net: Builder, settings: Settings, x: str) -> str:
    return net.unary("exp", net.affine(net.affine(x, settings.scale, settings.shift), _log_of_base(settings)))


@handles("Log", block="log_param", schema={"base": -1.0, "scale": 1.0, "shift": 0.0})
def log(net: Builder, settings: Settings, x: str) -> str:
    require(settings.base != 1, "cannot have the base 1")
    return net.affine(net.unary("log", net.affine(x, settings.scale, settings.shift)), 1 / _log_of_base(settings))


@handles("Dropout", block="dropout_param", schema={"dropout_ratio": 0.5, "scale_train": True})
def dropout(net: Builder, settings: Settings, x: str) -> str:
    return x if settings.scale_train else net.affine(x, 1 - settings.dropout_ratio)


@handles(
    "Eltwise",
    block="eltwise_param",
    schema={"operation": Choice("PROD SUM MAX", "SUM"), "coeff": [float], "stable_prod_grad": None},
    bottoms=(2, MANY),
)
def eltwise(net: Builder, settings: Settings, *bottoms: str) -> str:
    shapes = list(dict.fromkeys(map(net.show, bottoms)))
    require(len(shapes) == 1, f"needs bottoms of one shape, but gets {' and '.join(shapes)}", "Check the input sizes")
    require(len(settings.coeff) in (0, len(bottoms)), "needs one coeff for each bottom, or none")
    if settings.coeff and settings.operation == "SUM":
        bottoms = tuple(map(net.affine, bottoms, settings.coeff))
    function = {"PROD": "mul", "SUM": "add", "MAX": "max"}[settings.operation]
    return reduce(lambda a, b: net.binary(function, a, b), bottoms)


def _covered(net: Builder, settings: Settings, x: str, other: str | None) -> tuple[int, tuple[int, ...]]:
    """The first axis of `x` that a Scale's or a Bias's operand lies along, and the sizes from there."""
    shape = net.shape(x)
    require(-len(shape) <= settings.axis < len(shape), f"names axis {settings.axis} of a blob of shape {net.show(x)}")
    axis = settings.axis % len(shape)
    if other is None:
        count = len(shape) - axis if settings.num_axes == -1 else settings.num_axes
        require(0 <= count <= len(shape) - axis, f"has a num_axes that does not fit {net.show(x)}")
        return net.along(x, axis) if count else 1, shape[axis : axis + count]
    sizes = net.shape(other)
    while len(sizes) > 1 and sizes[-1] == 1 and sizes != shape[axis : axis + len(sizes)]:
        sizes = sizes[:-1]  # as in a squeeze-and-excitation block that was written for a fork
    fits = sizes == shape[axis : axis + len(sizes)]
    require(fits, f"cannot lay {net.show(other)} along {net.show(x)} from axis {axis}", "Check its axis")
    return axis, sizes


def _lined_up(net: Builder, other: str, x: str, axis: int, sizes: tuple[int, ...]) -> str:
    return net.reshape(other, (*(1,) * axis, *sizes, *(1,) * (len(net.shape(x)) - axis - len(sizes))))


def _apply(net: Builder, function: str, x: str, values: Tensor, axis: int) -> str:
    return net.binary(function, x, net.spread(values, x, axis))


@handles("Scale", block="scale_param", schema={**BROADCAST, "bias_term": False, "bias_filler": FILLER}, bottoms=(1, 2))
def scale(net: Builder, settings: Settings, x: str, other: str | None = None) -> str:
    axis, sizes = _covered(net, settings, x, other)
    offset = [Need(sizes, "offset", fixed_by(settings.bias_filler))] * settings.bias_term
    if other is None:
        factors, *offsets = net.learned(Need(sizes, "factor", fixed_by(settings.filler)), *offset)
        x = _apply(net, "mul", x, factors, axis)
    else:
        require(
            not offset or axis or net.inferred.batch == 1, "has a bias for each image of a batch", "Use a batch of 1"
        )
        offsets = net.learned(*offset) if offset else []
        x = net.binary("mul", x, _lined_up(net, other, x, axis, sizes))
    return _apply(net, "add", x, offsets[0], axis) if offsets else x


@handles("Bias", block="bias_param", schema=BROADCAST, bottoms=(1, 2))
def bias(net: Builder, settings: Settings, x: str, other: str | None = None) -> str:
    axis, sizes = _covered(net, settings, x, other)
    if other is None:
        return _apply(net, "add", x, net.learned(Need(sizes, "offset", fixed_by(settings.filler)))[0], axis)
    return net.binary("add", x, _lined_up(net, other, x, axis, sizes))


@handles("Axpy", bottoms=3)
def axpy(net: Builder, settings: Settings, factors: str, x: str, y: str) -> str:
    factors = net.reshape(factors, (net.shape(x)[0], net.image(x)[0], 1, 1))
    return net.binary("add", net.binary("mul", x, factors), y)
