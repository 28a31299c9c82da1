"""Comparisons, logic, selection, rounding and changes of type."""

import math

from enginesmith.graph.core import Node
from enginesmith.graph.ops.onnx_only import COMPARISONS
from enginesmith.graph.shape_inference import moves_batch
from enginesmith.graph.tensor import CODES, INTEGER_RANGES, NARROW_INTEGERS
from enginesmith.lowering.core import Lowering, handles
from enginesmith.lowering.tensorflow import integers, masks

EXACT_IN_FP16 = "uint8", "int8"


def _as_masks(low: Lowering, *operands: str) -> bool:
    return low.inferred.for_uff and not all(low[name].constant for name in operands)


def _typed(low: Lowering, node: Node, *operands: str) -> list[str]:
    """The operands in the node's type. UFF holds 8-bit numbers as floats, which compare and select alike."""
    if not integers.applies(node) or (node.attrs["T"] in EXACT_IN_FP16 and _as_masks(low, *operands)):
        return list(operands)
    return integers.operands(low, *operands)


def _compare(low: Lowering, kind: str, a: str, b: str) -> str:
    return masks.compare(low, kind, a, b) if _as_masks(low, a, b) else low.apply(kind, a, b)


@handles(*COMPARISONS, operands=2)
def compare(low: Lowering, node: Node, a: str, b: str) -> str:
    return _compare(low, node.op, *_typed(low, node, a, b))


@handles("IsNan")
def is_nan(low: Lowering, node: Node, x: str) -> str:
    return low.apply("Not", low.apply("LessEqual", x, low.constant(math.inf)))


@handles("IsInf", "IsFinite")
def is_infinite(low: Lowering, node: Node, x: str) -> str:
    return low.apply("Equal" if node.op == "IsInf" else "Less", low.unary("abs", x), low.constant(math.inf))


@handles("Sign")
def sign(low: Lowering, node: Node, x: str) -> str:
    (x,) = _typed(low, node, x)
    zero = integers.number(low, 0, x)
    return low.binary("sub", _compare(low, "Greater", x, zero), _compare(low, "Less", x, zero))


@handles("LogicalAnd", "LogicalOr", operands=2)
def logical(low: Lowering, node: Node, a: str, b: str) -> str:
    if low.inferred.for_uff:
        return low.emit("Binary", a, b, func="min" if node.op == "LogicalAnd" else "max")
    return low.apply(node.op.removeprefix("Logical"), a, b)


@handles("LogicalNot")
def logical_not(low: Lowering, node: Node, x: str) -> str:
    return low.binary("sub", 1.0, x) if low.inferred.for_uff else low.apply("Not", x)


@handles("Select", "SelectV2", operands=3)
def select(low: Lowering, node: Node, condition: str, a: str, b: str) -> str:
    if low[condition].constant and not low[condition].shape and low[a].shape == low[b].shape:
        return a if low.array(condition) else b
    missing = len(low[a].shape) - len(low[condition].shape)
    if node.op == "Select" and low[condition].shape and missing:  # a vector chooses whole rows
        condition = low.reshape(condition, (*low[condition].shape, *(1,) * missing))
    if not _as_masks(low, condition, a, b):
        return low.apply("Where", condition, *_typed(low, node, a, b))
    if integers.applies(node) and node.attrs["T"] not in EXACT_IN_FP16:
        low.require_onnx(f"selects {node.attrs['T']} values")
    return masks.select(low, condition, low.convert(a, "float32"), low.convert(b, "float32"))


@handles("DivNoNan", operands=2)
def divide_unless_by_zero(low: Lowering, node: Node, a: str, b: str) -> str:
    zero = low.constant(0.0)
    return low.apply("Where", low.apply("Equal", b, zero), zero, low.binary("div", a, b))


@handles("Round", "Rint")
def round_half_to_even(low: Lowering, node: Node, x: str) -> str:
    return x if integers.applies(node) else low.apply("Round", x)


@handles("Cast")
def cast(low: Lowering, node: Node, x: str) -> str:
    target, source = node.attrs["DstT"], node.attrs.get("SrcT") or low[x].dtype
    if target not in CODES:
        raise low.refusal(f"gives {target} values, which TensorRT lacks")
    if low[x].constant:
        values = low.array(x)
        if "int" in source and "float" in target and low.counts_images(values):
            raise moves_batch(node)
        return low.folded(values.astype(target))
    if target == source:
        return x
    if target == "bool":
        return _compare(low, "NotEqual", low.convert(x, "float32"), low.constant(0.0))
    if target in INTEGER_RANGES:
        return _to_integers(low, x, source, target)
    x = low.convert(x, "float32")
    if target == "float16" and source not in ("bool", *EXACT_IN_FP16):
        low.require_onnx("rounds to float16")
        return low.step("Cast", x, to="float16")
    return x


def _to_integers(low: Lowering, x: str, source: str, target: str) -> str:
    (least, most), (start, end) = _bounds(low, x, source), INTEGER_RANGES[target]
    wraps = target in NARROW_INTEGERS and not (start <= least and most < end)
    if wraps:
        low.require_onnx(f"wraps values into {target}")
    if not low.inferred.for_uff:
        indices = source == "int32" and target == "int64"  # arithmetic widens them if it needs to
        x = x if indices else low.convert(x, integers.held_as(low, target))
        return integers.wrap(low, x, target) if wraps else x
    if "float" not in source:
        return x
    above = low.unary("floor", low.step("Activation", x, func="relu"))
    below = low.unary("floor", low.step("Activation", low.unary("neg", x), func="relu"))
    return low.binary("sub", above, below)  # whole numbers, held as floats


def _bounds(low: Lowering, x: str, dtype: str) -> tuple[float, float]:
    """The least and the most that a tensor holds, by its type or by the clipping that gave it."""
    if dtype == "bool" or dtype in NARROW_INTEGERS:
        start, end = INTEGER_RANGES.get(dtype, (0, 2))
        return start, end - 1
    limits: dict[str, float] = {}
    while (node := low.graph[x]).op == "Binary" and node.attrs["func"] in {"min", "max"} - limits.keys():
        x, limit = sorted(node.inputs, key=lambda name: low[name].constant)
        if not low[limit].constant or math.prod(low[limit].shape) != 1:
            break
        limits[node.attrs["func"]] = low.array(limit).item()
    least, most = sorted(limits.values()) if len(limits) == 2 else (-math.inf, math.inf)
    return least, most
