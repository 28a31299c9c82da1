"""Arithmetic on whole numbers, with TensorFlow's truncation and wrapping. Only ONNX has it.

Types narrower than 32 bits are computed in int32, and each result is wrapped into its type's range.
"""

import math

from enginesmith.graph.core import Node
from enginesmith.graph.shape_inference import mixes_batch
from enginesmith.graph.tensor import INTEGER_RANGES, NARROW_INTEGERS, Tensor
from enginesmith.lowering.core import Lowering


def applies(node: Node) -> bool:
    return node.attrs.get("T") in INTEGER_RANGES


def operands(low: Lowering, *names: str) -> list[str]:
    """The current node's operands, in the type that it computes in."""
    dtype = low.node.attrs["T"]
    if not all(low[name].constant for name in names):
        low.require_onnx(f"computes with {dtype} values")
        sizes = [name for name in names if low[name].constant and low.counts_images(low.array(name))]
        if sizes and any(node.op == "Shape" for node in low.graph):
            raise mixes_batch(low.node)
    return [low.convert(name, held_as(low, dtype)) for name in names]


def held_as(low: Lowering, dtype: str) -> str:
    if dtype in ("uint32", "uint64"):
        raise low.refusal(f"computes with {dtype} values, which TensorRT lacks")
    return "int64" if dtype == "int64" and not low.inferred.for_uff else "int32"


def number(low: Lowering, value: int, like: str) -> str:
    return low.step("Const", value=Tensor.of([value], low[like].dtype, ()))


def wrap(low: Lowering, x: str, dtype: str) -> str:
    if dtype not in NARROW_INTEGERS:
        return x
    low.must_rewrite = True  # a UFF file gets here with constants alone, and must hold the result
    least, end = INTEGER_RANGES[dtype]
    span = number(low, end - least, x)
    rest = remainder(low, low.binary("sub", x, number(low, least, x)) if least else x, span)
    rest = low.apply("Where", low.apply("Less", rest, number(low, 0, x)), low.binary("add", rest, span), rest)
    return low.binary("add", rest, number(low, least, x)) if least else rest


def remainder(low: Lowering, a: str, b: str) -> str:
    """With the sign of `a`."""
    return low.binary("sub", a, low.binary("mul", low.binary("div", a, b), b))


def binary(low: Lowering, function: str, a: str, b: str) -> str:
    a, b = operands(low, a, b)
    if function in ("min", "max"):  # opset 11 has these for floats alone
        return low.apply("Where", low.apply("Less" if function == "min" else "Greater", a, b), a, b)
    return wrap(low, low.binary(function, a, b), low.node.attrs["T"])


def unary(low: Lowering, function: str, x: str) -> str:
    (x,) = operands(low, x)
    if function in ("relu", "relu6"):
        x = binary(low, "max", x, number(low, 0, x))
        return binary(low, "min", x, number(low, 6, x)) if function == "relu6" else x
    if function not in ("neg", "abs", "square"):
        raise low.refusal("is not defined for whole numbers")
    return wrap(low, low.unary(function, x), low.node.attrs["T"])


def power(low: Lowering, base: str, exponent: str) -> str:
    """By repeated squaring, since a float's power is not exact."""
    counts = low.array(exponent, "exponent")
    if counts.size != 1 or counts.item() < 1 or counts.ndim > len(low[base].shape):
        raise low.refusal("needs a single positive exponent for whole numbers")
    result = base
    for bit in f"{int(counts.item()):b}"[1:]:
        result = binary(low, "mul", result, result)
        if bit == "1":
            result = binary(low, "mul", result, base)
    return result


def reduce(low: Lowering, function: str, x: str, axes: list[int], keep: bool) -> str:
    (x,) = operands(low, x)
    axes, dtype = sorted({low.axis(x, axis) for axis in axes}), low[x].dtype
    count = math.prod(low[x].shape[axis] for axis in axes)
    if function in ("min", "max"):
        return low.step("Reduce", x, func=function, axes=axes, keepdims=keep)
    # onnxruntime's sums and products go through doubles, and stop at the end of the type where TensorFlow's wrap.
    if function == "prod" or dtype == "int64":
        for axis in axes:
            x = _pairwise(low, "mul" if function == "prod" else "add", x, axis)
        total = x if keep or not axes else low.step("Squeeze", x, axes=axes)
    else:
        wide = low.step("Reduce", low.convert(x, "int64"), func="sum", axes=axes, keepdims=keep)
        total = low.convert(wide, dtype)
    total = wrap(low, total, low.node.attrs["T"])
    return low.binary("div", total, number(low, count, total)) if function == "mean" else total


def _pairwise(low: Lowering, function: str, x: str, axis: int) -> str:
    """Combine one half of an axis with the other, until one element is left."""
    while (size := low[x].shape[axis]) > 1:
        half = size // 2
        paired = low.binary(function, low.gather(x, axis, range(half)), low.gather(x, axis, range(half, 2 * half)))
        x = low.step("Concat", paired, low.gather(x, axis, [size - 1]), axis=axis) if size % 2 else paired
    return x
