"""Element-wise ops and reductions."""

import math

from enginesmith.graph.core import Node
from enginesmith.graph.ops.elementwise import ACTIVATIONS, UNARY
from enginesmith.graph.tensor import NARROW_INTEGERS
from enginesmith.lowering.core import Lowering, handles
from enginesmith.lowering.tensorflow import integers

UNARY_OPS = {name.capitalize(): name for name in (*UNARY, "rsqrt")} | {"Negative": "neg"}
BINARY_OPS = {
    "Add": "add", "AddV2": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "RealDiv": "div", "TruncateDiv": "div",
    "Minimum": "min", "Maximum": "max",
}  # fmt: skip
REDUCTIONS = {"Sum": "sum", "Prod": "prod", "Min": "min", "Max": "max", "Mean": "mean", "All": "min", "Any": "max"}


def _on_integers(low: Lowering, *operands: str) -> bool:
    """Whether the current node needs `integers`. Sizes and other constants that cannot wrap do not."""
    if low.node.attrs.get("T") in NARROW_INTEGERS:
        return True
    return integers.applies(low.node) and not all(low[name].constant for name in operands)


def _combine(low: Lowering, function: str, a: str, b: str) -> str:
    return integers.binary(low, function, a, b) if _on_integers(low, a, b) else low.binary(function, a, b)


@handles(*map(str.capitalize, ACTIVATIONS))
def activation(low: Lowering, node: Node, x: str) -> str:
    if _on_integers(low, x):
        return integers.unary(low, node.op.lower(), x)
    return low.emit("Activation", x, func=node.op.lower())


@handles("LeakyRelu")
def leaky_relu(low: Lowering, node: Node, x: str) -> str:
    """TensorFlow 1 computes max(x, alpha * x), which is the usual function only for a slope up to 1."""
    alpha = node.attrs.get("alpha", 0.2)
    if alpha > 1:
        return low.emit("Binary", x, low.binary("mul", x, alpha), func="max")
    return low.emit("LeakyRelu", x, alpha=alpha)


@handles("swish_f32")  # tf.nn.swish calls a function of this name
def swish(low: Lowering, node: Node, x: str) -> str:
    return low.emit("Binary", x, low.step("Activation", x, func="sigmoid"), func="mul")


@handles(*UNARY_OPS)
def unary(low: Lowering, node: Node, x: str) -> str:
    if _on_integers(low, x):
        return integers.unary(low, UNARY_OPS[node.op], x)
    return low.emit("Unary", x, func=UNARY_OPS[node.op])


@handles(*BINARY_OPS, operands=2)
def binary(low: Lowering, node: Node, a: str, b: str) -> str:
    if _on_integers(low, a, b):
        return integers.binary(low, BINARY_OPS[node.op], a, b)
    return low.emit("Binary", a, b, func=BINARY_OPS[node.op])


@handles("BiasAdd", operands=2)
def bias_add(low: Lowering, node: Node, x: str, bias: str) -> str:
    stored = low.graph[bias]
    if node.attrs.get("data_format") == "NCHW" and len(low[x].shape) > 2:
        shape = (math.prod(low[bias].shape), *(1,) * min(len(low[x].shape) - 2, 2))
        if stored.op == "Const" and low.only_a_bias(bias):
            stored.attrs["value"] = stored.attrs["value"]._replace(shape=shape)
            low.inferred.add(stored)
        else:
            bias = low.reshape(bias, shape)
    if _on_integers(low, x, bias):
        return integers.binary(low, "add", x, bias)
    if low.graph[bias].op == "Const":
        low.biases.add(node.name)
    return low.emit("Binary", x, bias, func="add")


@handles("AddN", operands=None)
def add_n(low: Lowering, node: Node, total: str, *others: str) -> str:
    for other in others:
        total = _combine(low, "add", total, other)
    return total


@handles("Pow", operands=2)
def power(low: Lowering, node: Node, base: str, exponent: str) -> str:
    if _on_integers(low, base, exponent):
        return integers.power(low, base, exponent)
    if not low[exponent].constant:
        low.require_onnx("raises to a power that depends on the input")
    elif not low[base].constant and sum(size > 1 for size in low[exponent].shape) > 1:
        low.require_onnx("has exponents that vary along several axes")
    return low.emit("Binary", base, exponent, func="pow")


@handles("SquaredDifference", operands=2)
def squared_difference(low: Lowering, node: Node, a: str, b: str) -> str:
    return low.unary("square", _combine(low, "sub", a, b))


@handles("Reciprocal", "Inv")
def reciprocal(low: Lowering, node: Node, x: str) -> str:
    return _combine(low, "div", integers.number(low, 1, x), x)


@handles("Log1p")
def log1p(low: Lowering, node: Node, x: str) -> str:
    """As asinh((x + x / (1 + x)) / 2), which loses no digits near 0.

    The ratio is 1 from 4096 on, as far as the sum can tell, and the square roots make it NaN below -1.
    """
    capped = low.binary("min", x, 4096.0)
    root = low.unary("sqrt", low.binary("add", capped, 1.0))
    ratio = low.binary("div", low.binary("div", capped, root), root)
    return low.unary("asinh", low.binary("mul", low.binary("add", x, ratio), 0.5))


@handles("Expm1")
def expm1(low: Lowering, node: Node, x: str) -> str:
    """As tanh(x / 2) * (exp(x) + 1), which loses no digits near 0."""
    half = low.step("Activation", low.binary("mul", x, 0.5), func="tanh")
    return low.binary("mul", half, low.binary("add", low.unary("exp", x), 1.0))


@handles("ClipByValue", operands=3)
def clip(low: Lowering, node: Node, x: str, least: str, most: str) -> str:
    return _combine(low, "max", _combine(low, "min", x, most), least)


@handles("FloorDiv", "FloorMod", "Mod", "TruncateMod", operands=2)
def divide_with_remainder(low: Lowering, node: Node, a: str, b: str) -> str:
    floors = node.op.startswith("Floor")
    if low[a].constant and low[b].constant and floors:
        return low.folded(divmod(low.array(a), low.array(b))[node.op == "FloorMod"])
    if integers.applies(node):
        a, b = integers.operands(low, a, b)
        rest = integers.remainder(low, a, b)
    elif floors and _divides_exactly(low, b):
        quotient = low.unary("floor", low.binary("div", a, b))
        return quotient if node.op == "FloorDiv" else low.binary("sub", a, low.binary("mul", quotient, b))
    elif node.op == "FloorDiv":
        low.require_onnx("rounds a quotient down")  # the parser multiplies by the divisor's rounded reciprocal
        return low.unary("floor", low.binary("div", a, b))
    else:
        rest = low.apply("Mod", a, b)
    if not floors:
        return rest
    zero = integers.number(low, 0, b)
    overshoots = low.apply("Less", low.apply("Where", low.apply("Less", b, zero), low.unary("neg", rest), rest), zero)
    if node.op == "FloorMod":
        return low.apply("Where", overshoots, low.binary("add", rest, b), rest)
    return integers.wrap(low, low.binary("sub", low.binary("div", a, b), overshoots), node.attrs["T"])


def _divides_exactly(low: Lowering, divisor: str) -> bool:
    """Whether it holds only powers of two, from 1 to what FP16 can invert."""
    return low[divisor].constant and set(low.inferred.tensor(divisor).values()) <= {2**power for power in range(15)}


@handles(*REDUCTIONS, operands=2)
def reduce(low: Lowering, node: Node, x: str, axes: str) -> str:
    keep = node.attrs.get("keep_dims", False)
    if _on_integers(low, x):
        return integers.reduce(low, REDUCTIONS[node.op], x, low.ints(axes, "axes"), keep)
    return low.emit("Reduce", x, func=REDUCTIONS[node.op], axes=low.ints(axes, "axes"), keepdims=keep)


@handles("ArgMax", "ArgMin", operands=2)
def arg_extreme(low: Lowering, node: Node, x: str, axis: str) -> str:
    if node.attrs.get("T") in NARROW_INTEGERS:  # floats hold these exactly, and TensorRT searches no others
        x = low.convert(x, "float32")
    elif _on_integers(low, x):
        (x,) = integers.operands(low, x)
    return low.emit(node.op, x, axis=low.ints(axis, "axis")[0])


@handles("Softmax", operands=None)
def softmax(low: Lowering, node: Node, x: str, axis: str | None = None) -> str:
    order = "NC+" if node.attrs.get("data_format") == "NCHW" else "N+C"
    return low.emit("Softmax", x, axis=low.ints(axis, "axis")[0] if axis else 0, inputs_orders=[order])


@handles("LogSoftmax")
def log_softmax(low: Lowering, node: Node, x: str) -> str:
    last = {"axes": [len(low[x].shape) - 1], "keepdims": True}
    shifted = low.binary("sub", x, low.step("Reduce", x, func="max", **last))
    total = low.step("Reduce", low.unary("exp", shifted), func="sum", **last)
    return low.binary("sub", shifted, low.unary("log", total))
