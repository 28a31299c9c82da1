"""Ops that move elements without computing."""

import itertools
import math

from enginesmith.graph.core import Node
from enginesmith.graph.ops.indexing import gather_fields
from enginesmith.graph.shape_inference import mixes_batch
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering.core import Lowering, handles
from enginesmith.lowering.tensorflow.sources import for_one_image


@handles("Reshape", operands=2)
def reshape(low: Lowering, node: Node, x: str, shape: str) -> str:
    name = low.emit("Reshape", x, shape)
    scope = node.name.split("/")[-2:-1]
    if scope and "flatten" in scope[0].lower() and low[name].shape == (*low[x].shape[:1], math.prod(low[x].shape[1:])):
        return low.emit("Flatten", x)
    return name


@handles("Transpose", operands=2)
def transpose(low: Lowering, node: Node, x: str, permutation: str) -> str:
    return low.emit("Transpose", x, permutation=low.ints(permutation, "permutation"))


@handles("Squeeze")
def squeeze(low: Lowering, node: Node, x: str) -> str:
    return low.emit("Squeeze", x, axes=node.attrs.get("squeeze_dims", []))


@handles("ExpandDims", operands=2)
def expand_dims(low: Lowering, node: Node, x: str, axis: str) -> str:
    return low.emit("ExpandDims", x, axis=low.ints(axis, "axis")[0])


@handles("ConcatV2", operands=None)
def concat(low: Lowering, node: Node, *operands: str) -> str:
    if "axis" in node.attrs:  # as graphsurgeon scripts write it
        return low.emit("Concat", *operands, axis=node.attrs["axis"])
    return low.emit("Concat", *operands[:-1], axis=low.ints(operands[-1], "axis")[0])


@handles("Concat", operands=None)
def old_concat(low: Lowering, node: Node, axis: str, *operands: str) -> str:
    return low.emit("Concat", *operands, axis=low.ints(axis, "axis")[0])


@handles("Pack", operands=None)
def pack(low: Lowering, node: Node, *operands: str) -> str:
    return low.emit("Stack", *operands, axis=node.attrs.get("axis", 0))


@handles("StridedSlice", operands=4)
def strided_slice(low: Lowering, node: Node, x: str, *bounds: str) -> str:
    masks = {
        name: node.attrs.get(f"{name}_mask", 0) for name in ("begin", "end", "shrink_axis", "ellipsis", "new_axis")
    }
    if not masks["ellipsis"] and not masks["new_axis"]:
        return low.emit("StridedSlice", x, *bounds, **{f"{name}_mask": masks[name] for name in list(masks)[:3]})
    entries = list(zip(*(low.ints(name, "bounds") for name in bounds), strict=True))
    cuts: list[slice] = []
    kept: list[int | None] = []  # the result's axes; None is a new one
    for index, (first, last, step) in enumerate(entries):
        flags = {name for name, mask in masks.items() if mask >> index & 1}
        if "ellipsis" in flags:
            skipped = len(low[x].shape) - (len(entries) - 1 - masks["new_axis"].bit_count())
            kept += range(len(cuts), len(cuts) + skipped)
            cuts += [slice(None)] * skipped
        elif "new_axis" in flags:
            kept.append(None)
        elif "shrink_axis" in flags:
            cuts.append(slice(first, first + 1 or None))
        else:
            kept.append(len(cuts))
            cuts.append(slice(None if "begin" in flags else first, None if "end" in flags else last, step))
    kept += range(len(cuts), len(low[x].shape))
    cut = _slice(low, x, dict(enumerate(cuts)))
    if kept[:1] != [0] and not low[x].constant and low.inferred.batch > 1:
        raise mixes_batch(node)
    return low.reshape(cut, [1 if axis is None else low[cut].shape[axis] for axis in kept])


def _slice(low: Lowering, x: str, cuts: dict[int, slice]) -> str:
    parts = [cuts.get(axis, slice(None)) for axis in range(len(low[x].shape))]
    begin, end = [part.start for part in parts], [part.stop for part in parts]
    masks = [sum(1 << axis for axis, bound in enumerate(side) if bound is None) for side in (begin, end)]
    bounds = [bound or 0 for bound in begin], [bound or 0 for bound in end], [part.step or 1 for part in parts]
    fields = {"begin_mask": masks[0], "end_mask": masks[1], "shrink_axis_mask": 0}
    return low.step("StridedSlice", x, *map(low.constant, bounds), **fields)


@handles("Slice", operands=3)
def slice_(low: Lowering, node: Node, x: str, begin: str, size: str) -> str:
    spans = zip(low.ints(begin, "start"), low.ints(size, "size"), low[x].shape, strict=True)
    cuts = [slice(first, None if count in (-1, whole - first) else first + count) for first, count, whole in spans]
    return _slice(low, x, dict(enumerate(cuts)))


@handles("Split", operands=2)
def split(low: Lowering, node: Node, axis: str, x: str) -> list[str]:
    along, count = low.axis(x, low.ints(axis, "axis")[0]), node.attrs["num_split"]
    return _pieces(low, x, along, [low[x].shape[along] // count] * count)


@handles("SplitV", operands=3)
def split_unevenly(low: Lowering, node: Node, x: str, sizes: str, axis: str) -> list[str]:
    along, given = low.axis(x, low.ints(axis, "axis")[0]), low.ints(sizes, "sizes")
    return _pieces(low, x, along, [low[x].shape[along] - sum(given) - 1 if size == -1 else size for size in given])


@handles("Unpack")
def unpack(low: Lowering, node: Node, x: str) -> list[str]:
    axis, shape = low.axis(x, node.attrs.get("axis", 0)), low[x].shape
    return [low.reshape(piece, shape[:axis] + shape[axis + 1 :]) for piece in _pieces(low, x, axis, [1] * shape[axis])]


def _pieces(low: Lowering, x: str, axis: int, sizes: list[int]) -> list[str]:
    if sum(sizes) != low[x].shape[axis]:
        raise low.refusal(f"cannot split axis {axis} of {low.inferred.show(low[x])} that way", "Check the input sizes")
    ends = itertools.accumulate(sizes)
    return [_slice(low, x, {axis: slice(end - size, end)}) for end, size in zip(ends, sizes, strict=True)]


@handles("Pad", operands=2)
def pad(low: Lowering, node: Node, x: str, amounts: str) -> str:
    return low.emit("Pad", x, amounts)


@handles("PadV2", operands=3)
def pad_with(low: Lowering, node: Node, x: str, amounts: str, value: str) -> str:
    import numpy as np

    filler = low.array(value, "value")
    if not filler:
        return low.emit("Pad", x, amounts)
    for axis, pair in enumerate(low.array(amounts, "amounts")):
        if pair.any():
            item = low.inferred.item(x)
            shapes = [(*item[: low.axis(x, axis)], int(size), *item[axis + 1 :]) for size in pair]
            before, after = (low.constant(Tensor.from_array(np.full(shape, filler))) for shape in shapes)
            x = low.step("Concat", before, x, after, axis=axis)
    return x


@handles("MirrorPad", operands=2)
def mirror_pad(low: Lowering, node: Node, x: str, amounts: str) -> str:
    import numpy as np

    for axis, pair in enumerate(low.array(amounts, "amounts")):
        if pair.any():
            x = low.gather(x, axis, np.pad(np.arange(low[x].shape[axis]), pair, node.attrs["mode"].lower()).tolist())
    return x


@handles("Tile", operands=2)
def tile(low: Lowering, node: Node, x: str, multiples: str) -> str:
    counts = low.ints(multiples, "multiples")
    for axis, count in enumerate(for_one_image(low, counts) if low[x].constant else counts):
        if count != 1:
            x = low.gather(x, axis, list(range(low[x].shape[axis])) * count)
    return x


@handles("ReverseV2", operands=2)
def reverse(low: Lowering, node: Node, x: str, axes: str) -> str:
    return _slice(low, x, {low.axis(x, axis): slice(None, None, -1) for axis in low.ints(axes, "axes")})


@handles("DepthToSpace", "SpaceToDepth")
def move_blocks(low: Lowering, node: Node, x: str) -> str:
    block, first = node.attrs["block_size"], node.attrs.get("data_format", "NHWC") == "NCHW"
    x = low.step("Transpose", x, permutation=[0, 2, 3, 1]) if first else x
    batch, height, width, channels = low[x].shape
    if node.op == "DepthToSpace":
        blocks, result = (
            (height, width, block, channels // block),
            (height * block, width * block, channels // block**2),
        )
    else:
        blocks = height // block, block, width // block, block * channels
        result = height // block, width // block, channels * block**2
    x = low.reshape(
        low.step("Transpose", low.reshape(x, (batch, *blocks)), permutation=[0, 1, 3, 2, 4]), (batch, *result)
    )
    return low.step("Transpose", x, permutation=[0, 3, 1, 2]) if first else x


@handles("Gather", "GatherV2", "ResourceGather", operands=None)
def gather(low: Lowering, node: Node, x: str, indices: str, axis: str | None = None) -> str:
    if node.attrs.get("batch_dims"):
        raise low.refusal("has batch_dims, which UFF lacks")
    if low[indices].dtype == "float32":
        indices = low.convert(indices, "int32")
    return low.emit("GatherV2", x, indices, **gather_fields(low.ints(axis, "axis")[0] if axis else 0, low[x].dtype))
