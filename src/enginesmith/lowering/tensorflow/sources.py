"""Inputs, constants, and ops that only exist to make constants."""

import math
from collections.abc import Sequence
from typing import Any

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.graph.core import PASS_THROUGH, Node, source
from enginesmith.graph.shape_inference import MAX_ELEMENTS, moves_batch
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering.core import Lowering, handles

INPUT_TYPES = {"float16": "float32", "float32": "float32", "float64": "float32", "int32": "int32", "int64": "int32"}
MOVES = "Reshape", "Squeeze", "ExpandDims", "Transpose", "StridedSlice", "Slice", "ConcatV2", "Pack", "Unpack", "Split"
GATHERS = "Gather", "GatherV2", "ResourceGather"


@handles("Placeholder", operands=0)
def placeholder(low: Lowering, node: Node) -> str:
    given = node.attrs["dtype"]
    dtype = INPUT_TYPES.get(given, "float32")  # pixels and truth values are held as floats
    if given in ("uint32", "uint64"):
        raise low.refusal(f"takes {given} values, which TensorRT lacks")
    if given == "int64" and not _only_indices(low, node):
        low.require_onnx("takes int64 values that are more than indices")
        dtype = given
    made = low.emit("Input", shape=Dims(node.attrs["shape"]), dtype=DType(dtype))
    low.declare(made, given)
    if dtype != given and (low.inferred.for_uff or made not in low.inferred.declared):
        low.notes.append(f"The model takes {node.name!r} as {given}, which UFF lacks. The engine takes it as {dtype}.")
    return made


def _only_indices(low: Lowering, start: Node) -> bool:
    """Whether an input is only moved about and then looked up in a table, or cast to int32."""
    consumers, waiting, seen = low.source.consumers(), [start], set()
    ends = set(map(source, low.source.outputs))
    while waiting:
        node = waiting.pop()
        if node.name in ends:
            return False
        for reader in consumers[node.name]:
            looks_up = reader.op in GATHERS and source(reader.inputs[0]) != node.name
            if looks_up or reader.op == "Shape" or reader.attrs.get("DstT") == "int32" or reader.name in seen:
                continue
            if reader.op not in (*PASS_THROUGH, *MOVES):
                return False
            seen.add(reader.name)
            waiting.append(reader)
    return True


@handles("Const", operands=0)
def const(low: Lowering, node: Node) -> str:
    if not isinstance(node.attrs["value"], Tensor):
        raise low.refusal("holds text or another type that UFF lacks")
    return low.emit("Const", value=low.storable(node.attrs["value"]))


@handles("Identity")
def identity(low: Lowering, node: Node, x: str) -> str:
    return low.emit("Identity", x)


@handles(*PASS_THROUGH - {"Identity"}, "PlaceholderWithDefault", "ReadVariableOp")
def same(low: Lowering, node: Node, x: str) -> str:
    return x


@handles("IdentityN", operands=None)
def all_same(low: Lowering, node: Node, *operands: str) -> list[str]:
    return list(operands)


@handles("Plugin", operands=None)
def plugin(low: Lowering, node: Node, *operands: str) -> str:
    return low.emit("Plugin", *operands, **node.attrs)


@handles("Shape")
def shape(low: Lowering, node: Node, x: str) -> str:
    return low.emit("Shape", x)


@handles("Rank")
def rank(low: Lowering, node: Node, x: str) -> str:
    return low.emit("Const", value=Tensor.of([len(low[x].shape)], shape=()))


@handles("Size")
def size(low: Lowering, node: Node, x: str) -> str:
    return low.emit("Reduce", low.step("Shape", x), func="prod", axes=[0], keepdims=False)


@handles("Fill", operands=2)
def fill(low: Lowering, node: Node, sizes: str, value: str) -> str:
    return _filled(low, low.ints(sizes, "shape"), low.array(value, "value"))


@handles("ZerosLike", "OnesLike")
def like(low: Lowering, node: Node, x: str) -> str:
    return _filled(low, low[x].shape, Tensor.of([int(node.op == "OnesLike")], low[x].dtype, ()).array())


def _filled(low: Lowering, sizes: Sequence[int], value: Any) -> str:
    import numpy as np

    return low.folded(np.full(for_one_image(low, sizes), value))


def for_one_image(low: Lowering, sizes: Sequence[int]) -> list[int]:
    """A constant that is the same for each image is kept once."""
    if sizes and sizes[0] != low.inferred.batch and low.counts_images(sizes[:1]):
        raise moves_batch(low.node)
    sizes = [1 if not axis and size == low.inferred.batch else size for axis, size in enumerate(sizes)]
    if math.prod(sizes) > MAX_ELEMENTS // 4:
        raise low.refusal("would make a constant of more than 2 GB", "Check the input sizes")
    return sizes


@handles("Range", operands=3)
def range_(low: Lowering, node: Node, *operands: str) -> str:
    import numpy as np

    start, limit, step = map(low.array, operands)
    for_one_image(low, [1, int((limit.item() - start.item()) / step.item())])
    return low.folded(np.arange(start, limit, step, dtype=start.dtype))


@handles("ListDiff", operands=2)
def list_diff(low: Lowering, node: Node, x: str, y: str) -> str:
    import numpy as np

    return low.folded(low.array(x)[~np.isin(low.array(x), low.array(y))])
