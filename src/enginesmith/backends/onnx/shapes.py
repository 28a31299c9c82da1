"""Operations that move elements without computing."""

import math

import numpy as np

from enginesmith.backends.onnx.arithmetic import leader
from enginesmith.backends.onnx.builder import Array, Builder, handles
from enginesmith.backends.onnx.layers import RESHAPES
from enginesmith.graph.core import Node
from enginesmith.graph.layout import AxisMap, EmittedTensor, Layout
from enginesmith.graph.ops import indexing, joining


@handles("Input")
def model_input(out: Builder, node: Node) -> EmittedTensor:
    item = out.inferred.item(node.name)
    return EmittedTensor(
        out.converted(node.name, out.end_type(node.name), out.dtype(node.name)), Layout.plain(item, item)
    )


@handles(*RESHAPES)
def reshape(out: Builder, node: Node, x: str, *_: str) -> EmittedTensor | list[Array]:
    before, after = out.inferred.item(x), out.inferred.item(node.name)
    if x in out.shared:
        return [out.shared[x][0].reshape(after)]
    tensor, layout = out.at(x)
    if unmoved := layout.reshaped(before, after):
        return EmittedTensor(tensor, unmoved)
    shape = after or (1,)
    return EmittedTensor(out.in_order(x, shape), Layout.plain(after, shape))


@handles("Transpose")
def transpose(out: Builder, node: Node, x: str) -> EmittedTensor | list[Array]:
    order = node.attrs["permutation"]
    if x in out.shared:
        return [out.shared[x][0].transpose(order)]
    tensor, layout = out.at(x)
    return EmittedTensor(tensor, layout.renumbered([order.index(axis) for axis in range(len(order))]))


@handles("Concat")
def concat(out: Builder, node: Node, *operands: str) -> EmittedTensor | list[Array]:
    rank = len(out.inferred.item(node.name))
    axis = node.attrs["axis"] % rank
    names = tuple(name for name in operands if math.prod(out.inferred.item(name)))
    if all(out.known(name) is not None for name in names):
        arrays = [array for name in names for array in out.shared.get(name, [out.known(name)])]
        return [np.concatenate([array.reshape((1,) * (rank - array.ndim) + array.shape) for array in arrays], axis)]
    labels = _apart(out, out.labels(leader(out, names), axis), names)
    tensors = []
    for name in names:
        tensors.append(out.arrange(name, labels, rank))
        for port in range(1, len(out.inferred[name].others) + 1):  # a plugin's further outputs lie like its first
            if name in out.shared:
                tensors.append(out.repeated(out.laid(out.shared[name][port], labels, rank)))
            else:
                tensors.append(f"{tensors[-port]}:{port}")
    return out.result(node, out.emit("Concat", *tensors, axis=labels.index(axis)), labels)


@handles("Stack")
def stack(out: Builder, node: Node, *operands: str) -> EmittedTensor:
    axis = node.attrs["axis"] % len(out.inferred.item(node.name))
    labels = _apart(out, out.labels(leader(out, operands)), operands)
    labels = [None, *labels] if labels[0] is not None and labels[0] >= axis else labels
    place = next((at for at, label in enumerate(labels) if label is not None and label >= axis), len(labels))
    before, after = labels[:place], labels[place:]
    tensor = out.emit("Concat", *(out.arrange(name, [*before, None, *after]) for name in operands), axis=place)
    before, after = ([None if old is None else old + (old >= axis) for old in side] for side in (before, after))
    return out.result(node, tensor, [*before, axis, *after])


def _apart(out: Builder, labels: AxisMap, operands: tuple[str, ...]) -> AxisMap:
    """Constants are repeated along the batch, so it needs its place to itself."""
    constant = any(out.known(name) is not None for name in operands)
    return [None, *labels] if constant and labels[0] is not None else labels


@handles("Pad")
def pad(out: Builder, node: Node, x: str, _: str) -> EmittedTensor:
    amounts = joining.Pad().amounts(node, out.inferred)
    if not amounts:
        return out.at(x)
    labels = out.labels(x, *amounts)
    for reader in out.readers[node.name] if len(out.inferred.item(x)) == 4 else ():
        planar: AxisMap = [0, 3, 1, 2] if reader.attrs.get("inputs_orders", [""])[0] == "N+C" else [0, 1, 2, 3]
        if reader.op in ("Conv", "Pool") and set(amounts) <= set(planar[2:]):
            labels = planar  # so that the padding can become the layer's own
    pairs = [amounts.get(-1 if axis is None else axis, (0, 0)) for axis in labels]
    return out.result(node, out.emit("Pad", out.arrange(x, labels), out.ints(np.transpose(pairs).ravel())), labels)


@handles("StridedSlice")
def strided_slice(out: Builder, node: Node, x: str, *bounds: str) -> EmittedTensor:
    inferred, item = out.inferred, out.inferred.item(x)
    picks = indexing.StridedSlice().picks(
        node, inferred[x].shape, *(inferred.ints(node, name, "bounds") for name in bounds)
    )
    if inferred.batch > 1:
        picks[0] = range(item[0])
    cuts = {axis: pick for axis, pick in enumerate(picks) if pick != range(item[axis])}
    labels = out.labels(x, *cuts)
    tensor = out.arrange(x, labels)
    if forward := [(p.start, p.stop, labels.index(axis), p.step) for axis, p in cuts.items() if p.step > 0]:
        tensor = out.emit("Slice", tensor, *map(out.ints, zip(*forward, strict=True)))
    for axis, pick in cuts.items():
        if pick.step < 0:
            tensor = out.emit("Gather", tensor, out.ints(pick), axis=labels.index(axis))
    sliced = tuple(map(len, picks))
    layout = Layout.of(sliced, labels).reshaped(sliced, inferred.item(node.name))
    assert layout  # only axes of size 1 went
    return EmittedTensor(tensor, layout)


@handles("Gather", "GatherV2")
def gather(out: Builder, node: Node, x: str, indices: str) -> EmittedTensor:
    inferred, axis, item = (
        out.inferred,
        node.attrs.get("axis", 0) % len(out.inferred.item(x)),
        out.inferred.item(node.name),
    )
    if inferred[x].constant:
        if out.dtype(indices) == "float32":
            raise TypeError("its indices are not whole numbers")
        rows = inferred.item(indices)
        tensor = out.emit("Gather", out.constant(out.known(x), out.dtype(x)), out.in_order(indices, rows), axis=0)
        return EmittedTensor(tensor, Layout.plain(item, item))
    chosen, labels = inferred.tensor(indices).array(), out.labels(x, axis)
    tensor, place, size = out.arrange(x, labels), labels.index(axis), inferred.item(x)[axis]
    factor = chosen.size // size
    repeats = chosen.ndim == 1 and factor > 1 and np.array_equal(chosen, np.arange(size).repeat(factor))
    if repeats and len(labels) == 4 and place > 1 and out.dtype(x) == "float32":
        tensor = enlarge(out, tensor, [factor if at == place else 1 for at in range(4)])
    else:
        tensor = out.emit("Gather", tensor, out.ints(chosen), axis=place)
    moved: AxisMap = [None if old is None else old + (chosen.ndim - 1) * (old > axis) for old in labels]
    return out.result(node, tensor, [*moved[:place], *range(axis, axis + chosen.ndim), *moved[place + 1 :]])


def enlarge(out: Builder, tensor: str, factors: list[int]) -> str:
    """Repeat each pixel."""
    settings = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return out.emit("Resize", tensor, out.constant([]), out.constant(factors), **settings)
