"""Element-wise ops and reductions."""

import math

from enginesmith.formats.uff.lowering.core import Lowering, handles
from enginesmith.graph.core import Node
from enginesmith.graph.facts import mixes_batch, moves_batch
from enginesmith.graph.ops.elementwise import ACTIVATIONS, UNARY
from enginesmith.graph.tensor import Tensor

UNARY_OPS = {name.capitalize(): name for name in (*UNARY, "rsqrt")} | {"Negative": "neg"}
BINARY_OPS = {
    "Add": "add", "AddV2": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "RealDiv": "div",
    "Minimum": "min", "Maximum": "max", "LogicalAnd": "min", "LogicalOr": "max",
}  # fmt: skip
REDUCTIONS = {"Sum": "sum", "Prod": "prod", "Min": "min", "Max": "max", "Mean": "mean", "All": "min", "Any": "max"}
COMPARISONS = {
    "Greater": "greater", "Less": "less", "GreaterEqual": "greater_equal", "LessEqual": "less_equal",
    "Equal": "equal", "NotEqual": "not_equal",
}  # fmt: skip


@handles(*map(str.capitalize, ACTIVATIONS))
def activation(low: Lowering, node: Node, x: str) -> str:
    return low.emit("Activation", x, func=node.op.lower())


@handles("LeakyRelu")
def leaky_relu(low: Lowering, node: Node, x: str) -> str:
    return low.emit("LeakyRelu", x, alpha=node.attrs.get("alpha", 0.2))


@handles("swish_f32")  # tf.nn.swish calls a function of this name
def swish(low: Lowering, node: Node, x: str) -> str:
    return low.emit("Binary", x, low.step("Activation", x, func="sigmoid"), func="mul")


@handles(*UNARY_OPS)
def unary(low: Lowering, node: Node, x: str) -> str:
    return low.emit("Unary", x, func=UNARY_OPS[node.op])


@handles(*BINARY_OPS, operands=2)
def binary(low: Lowering, node: Node, a: str, b: str) -> str:
    if node.op == "Div" and "int" in node.attrs.get("T", "") and not (low[a].constant and low[b].constant):
        return _truncate(low, low.binary("div", *_as_floats(low, a, b)))
    return low.emit("Binary", *_as_floats(low, a, b), func=BINARY_OPS[node.op])


def _as_floats(low: Lowering, *names: str) -> list[str]:
    """A tensor that was cast to integers is still held as floats, so the constants that it meets must be too."""
    if all(low[name].constant or low[name].dtype != "float32" for name in names):
        return list(names)
    whole = [low[name].constant and low[name].dtype != "float32" for name in names]
    return [
        low.constant(Tensor.from_array(low.array(name).astype("float32"))) if convert else name
        for name, convert in zip(names, whole, strict=True)
    ]


@handles("BiasAdd", operands=2)
def bias_add(low: Lowering, node: Node, x: str, bias: str) -> str:
    stored = low.graph[bias]
    if node.attrs.get("data_format") == "NCHW" and len(low[x].shape) > 2:
        shape = (math.prod(low[bias].shape), *(1,) * min(len(low[x].shape) - 2, 2))
        if stored.op == "Const" and low.only_a_bias(bias):
            stored.attrs["value"] = stored.attrs["value"]._replace(shape=shape)
            low.facts.add(stored)
        else:
            bias = low.reshape(bias, shape)
    if low.graph[bias].op == "Const":
        low.biases.add(node.name)
    return low.emit("Binary", x, bias, func="add")


@handles("AddN", operands=None)
def add_n(low: Lowering, node: Node, total: str, *others: str) -> str:
    for other in others:
        total = low.binary("add", total, other)
    return total


@handles("Pow", operands=2)
def power(low: Lowering, node: Node, base: str, exponent: str) -> str:
    if low[exponent].constant:
        return low.emit("Binary", base, exponent, func="pow")
    if low[base].constant and (low.array(base) > 0).all():
        return low.unary("exp", low.binary("mul", exponent, low.unary("log", base)))
    raise low.refusal(
        "needs an exponent that is constant", "If the base is positive, write it as exp(exponent * log(base))"
    )


@handles("SquaredDifference", operands=2)
def squared_difference(low: Lowering, node: Node, a: str, b: str) -> str:
    return low.unary("square", low.binary("sub", a, b))


@handles("Reciprocal", "Inv")
def reciprocal(low: Lowering, node: Node, x: str) -> str:
    return low.binary("div", 1.0, x)


@handles("Log1p")
def log1p(low: Lowering, node: Node, x: str) -> str:
    return low.unary("log", low.binary("add", x, 1.0))


@handles("Expm1")
def expm1(low: Lowering, node: Node, x: str) -> str:
    return low.binary("sub", low.unary("exp", x), 1.0)


@handles("ClipByValue", operands=3)
def clip(low: Lowering, node: Node, x: str, least: str, most: str) -> str:
    return low.binary("max", low.binary("min", x, most), least)


@handles("FloorDiv", "FloorMod", operands=2)
def floor_division(low: Lowering, node: Node, a: str, b: str) -> str:
    if low[a].constant and low[b].constant:
        return low.folded(divmod(low.array(a), low.array(b))[node.op == "FloorMod"])
    a, b = _as_floats(low, a, b)
    quotient = low.unary("floor", low.binary("div", a, b))
    return quotient if node.op == "FloorDiv" else low.binary("sub", a, low.binary("mul", quotient, b))


@handles("Cast")
def cast(low: Lowering, node: Node, x: str) -> str:
    target, source = node.attrs["DstT"], node.attrs.get("SrcT", "")
    if low[x].constant:
        values = low.array(x)
        if "int" in source and "float" in target and low.counts_images(values):
            raise moves_batch(node)
        return low.folded(values.astype(target))
    if low[x].dtype == "int32":
        if "int" not in target:
            raise low.refusal("turns integers into another type, which UFF cannot", low.cut_at(node.name, x))
        return x
    if target == "bool":
        return _positive(low, low.unary("abs", x))
    return _truncate(low, x) if "int" in target and "float" in source else x


def _truncate(low: Lowering, x: str) -> str:
    def whole_part(tensor: str) -> str:
        return low.unary("floor", low.step("Activation", tensor, func="relu"))

    return low.binary("sub", whole_part(x), whole_part(low.unary("neg", x)))


def _positive(low: Lowering, x: str) -> str:
    """1.0 where x > 0, and 0.0 elsewhere."""
    return low.unary("ceil", low.binary("min", low.step("Activation", x, func="relu"), 1.0))


@handles("Sign")
def sign(low: Lowering, node: Node, x: str) -> str:
    return low.binary("sub", _positive(low, x), _positive(low, low.unary("neg", x)))


@handles(*COMPARISONS, operands=2)
def compare(low: Lowering, node: Node, a: str, b: str) -> str:
    if low[a].constant and low[b].constant:
        import numpy as np

        return low.folded(getattr(np, COMPARISONS[node.op])(low.array(a), low.array(b)))
    a, b = _as_floats(low, a, b)
    gap = low.binary("sub", *((b, a) if node.op in ("Less", "GreaterEqual") else (a, b)))
    mask = _positive(low, low.unary("abs", gap) if node.op in ("Equal", "NotEqual") else gap)
    return mask if node.op in ("Greater", "Less", "NotEqual") else low.binary("sub", 1.0, mask)


@handles("LogicalNot")
def logical_not(low: Lowering, node: Node, x: str) -> str:
    return low.binary("sub", 1.0, x)


@handles("Select", "SelectV2", operands=3)
def select(low: Lowering, node: Node, condition: str, a: str, b: str) -> str:
    if all(low[name].constant for name in (condition, a, b)):
        import numpy as np

        return low.folded(np.where(*map(low.array, (condition, a, b))))
    if low[condition].constant and not low[condition].shape:
        return a if low.array(condition) else b
    if node.op == "Select" and len(low[condition].shape) != len(low[a].shape):
        raise mixes_batch(node)

    def masked(x: str, mask: str) -> str:
        """Clamping, unlike multiplying, also clears an infinity in the side that is not chosen."""
        limit = low.binary("mul", mask, 3e38)
        return low.binary("max", low.binary("min", x, limit), low.unary("neg", limit))

    return low.binary("add", masked(a, condition), masked(b, low.binary("sub", 1.0, condition)))


@handles(*REDUCTIONS, operands=2)
def reduce(low: Lowering, node: Node, x: str, axes: str) -> str:
    keep = node.attrs.get("keep_dims", False)
    return low.emit("Reduce", x, func=REDUCTIONS[node.op], axes=low.ints(axes, "axes"), keepdims=keep)


@handles("ArgMax", "ArgMin", operands=2)
def arg_extreme(low: Lowering, node: Node, x: str, axis: str) -> str:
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
