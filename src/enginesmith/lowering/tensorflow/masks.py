"""Comparisons and selection in UFF, which has to do them by arithmetic on masks of 0.0 and 1.0.

That is exact only where no operand can be NaN or infinite, in FP16 too. Anything else is left to ONNX.
"""

from enginesmith.graph.core import Node
from enginesmith.lowering.core import Lowering

FP16_MAX = 65504
# Functions that can give NaN or an infinity for operands of ordinary size.
UNBOUNDED = (
    "log", "sqrt", "rsqrt", "exp", "square", "pow", "prod", "tan", "sinh", "cosh", "asin", "acos", "acosh", "atanh",
)  # fmt: skip
# Functions and operations whose results are no larger than their operands, or than a small number.
NOT_GROWING = (
    "relu", "relu6", "elu", "sigmoid", "tanh", "softsign", "neg", "abs", "sin", "cos", "floor", "ceil", "min", "max",
    "Identity", "Reshape", "Flatten", "Squeeze", "ExpandDims", "Transpose", "StridedSlice", "Concat", "Pad", "Input",
)  # fmt: skip


def positive(low: Lowering, x: str) -> str:
    """1.0 where x > 0, and 0.0 elsewhere."""
    return low.unary("ceil", low.binary("min", low.step("Activation", x, func="relu"), 1.0))


def compare(low: Lowering, kind: str, a: str, b: str) -> str:
    for node in low.graph.ordered([a, b]):
        if _may_not_be_finite(low, node):
            low.require_onnx(f"compares values that may be NaN or infinite after {node.name!r}")
    gap = low.binary("sub", *((b, a) if kind in ("Less", "GreaterEqual") else (a, b)))
    mask = positive(low, low.unary("abs", gap) if kind in ("Equal", "NotEqual") else gap)
    return mask if kind in ("Greater", "Less", "NotEqual") else low.binary("sub", 1.0, mask)


def select(low: Lowering, condition: str, a: str, b: str) -> str:
    compared = {node.name for node in low.graph.ordered([condition])}  # `compare` has found these finite
    opposite = low.binary("sub", 1.0, condition)
    if (factor := _factor(low, b, a)) and _stays_finite(low, a, compared):  # as in Keras's ELU and SELU
        return low.binary("mul", a, low.binary("add", condition, low.binary("mul", opposite, factor)))
    for side in a, b:
        if not _stays_finite(low, side, compared):
            low.require_onnx(f"must ignore {side!r} where it is not chosen, even if it is NaN or infinite")
    return low.binary("add", low.binary("mul", a, condition), low.binary("mul", b, opposite))


def _largest(low: Lowering, constant: str) -> float:
    return float(abs(low.array(constant)).max(initial=0))


def _may_not_be_finite(low: Lowering, node: Node) -> bool:
    if low[node.name].constant:
        return False
    floats = [name for name in node.inputs if low[name].constant and low[name].dtype == "float32"]
    if not all(_largest(low, name) <= FP16_MAX for name in floats):
        return True
    if node.attrs.get("func") == "div":
        return node.inputs[1] not in floats or abs(low.array(node.inputs[1])).min() * FP16_MAX < 1
    return node.attrs.get("func") in UNBOUNDED


def _factor(low: Lowering, product: str, x: str) -> str | None:
    """The constant that `product` is `x` times, if it is that."""
    node = low.graph[product]
    if node.op != "Binary" or node.attrs["func"] != "mul" or x not in node.inputs:
        return None
    factor = node.inputs[node.inputs[0] == x]
    return factor if low[factor].constant and _largest(low, factor) <= FP16_MAX else None


def _stays_finite(low: Lowering, side: str, finite: set[str]) -> bool:
    """Whether `side` is finite wherever the model's inputs and the tensors in `finite` are."""
    waiting, seen = [side], set(finite)
    while waiting:
        node = low.graph[waiting.pop()]
        if node.name in seen:
            continue
        seen.add(node.name)
        if low[node.name].constant:
            if low[node.name].dtype == "float32" and not _largest(low, node.name) <= FP16_MAX:
                return False
            continue
        kind = node.attrs.get("func", node.op)
        shrinks = kind == "mul" and any(low[name].constant and _largest(low, name) <= 1 for name in node.inputs)
        if kind not in NOT_GROWING and not shrinks:
            return False
        waiting += node.inputs
    return True
