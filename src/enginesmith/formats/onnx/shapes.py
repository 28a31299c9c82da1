"""Operations that move elements without computing."""

import math

import numpy as np

from enginesmith.formats.onnx.arithmetic import leader
from enginesmith.formats.onnx.builder import Array, Builder, handles
from enginesmith.formats.onnx.layers import RESHAPES
from enginesmith.graph.core import Node
from enginesmith.graph.layout import Labels, Layout, Placed
from enginesmith.graph.ops import indexing, joining


@handles("Input")
def model_input(out: Builder, node: Node) -> Placed:
    item = out.facts.item(node.name)
    return Placed(out.converted(node.name, out.end_type(node.name), out.dtype(node.name)), Layout.plain(item, item))


@handles(*RESHAPES)
def reshape(out: Builder, node: Node, x: str, *_: str) -> Placed | list[Array]:
    before, after = out.facts.item(x), out.facts.item(node.name)
    if x in out.shared:
        return [out.shared[x][0].reshape(after)]
    tensor, layout = out.at(x)
    if unmoved := layout.reshaped(before, after):
        return Placed(tensor, unmoved)
    shape = after or (1,)
    return Placed(out.in_order(x, shape), Layout.plain(after, shape))


@handles("Transpose")
def transpose(out: Builder, node: Node, x: str) -> Placed | list[Array]:
    order = node.attrs["permutation"]
    if x in out.shared:
        return [out.shared[x][0].transpose(order)]
    tensor, layout = out.at(x)
    return Placed(tensor, layout.renumbered([order.index(axis) for axis in range(len(order))]))


@handles("Concat")
def concat(out: Builder, node: Node, *operands: str) -> Placed | list[Array]:
    rank = len(out.facts.item(node.name))
    axis = node.attrs["axis"] % rank
    names = tuple(name for name in operands if math.prod(out.facts.item(name)))
    if all(out.known(name) is not None for name in names):
        arrays = [array for name in names for array in out.shared.get(name, [out.known(name)])]
        return [np.concatenate([array.reshape((1,) * (rank - array.ndim) + array.shape) for array in arrays], axis)]
    labels = _apart(out, out.labels(leader(out, names), axis), names)
    tensors = []
    for name in names:
        tensors.append(out.arrange(name, labels, rank))
        for port in range(1, len(out.facts[name].others) + 1):  # a plugin's further outputs lie like its first
            if name in out.shared:
                tensors.append(out.repeated(out.laid(out.shared[name][port], labels, rank)))
            else:
                tensors.append(f"{tensors[-port]}:{port}")
    return out.result(node, out.emit("Concat", *tensors, axis=labels.index(axis)), labels)


@handles("Stack")
def stack(out: Builder, node: Node, *operands: str) -> Placed:
    axis = node.attrs["axis"] % len(out.facts.item(node.name))
    labels = _apart(out, out.labels(leader(out, operands)), operands)
    labels = [None, *labels] if labels[0] is not None and labels[0] >= axis else labels
    place = next((at for at, label in enumerate(labels) if label is not None and label >= axis), len(labels))
    before, after = labels[:place], labels[place:]
    tensor = out.emit("Concat", *(out.arrange(name, [*before, None, *after]) for name in operands), axis=place)
    before, after = ([None if old is None else old + (old >= axis) for old in side] for side in (before, after))
    return out.result(node, tensor, [*before, axis, *after])


def _apart(out: Builder, labels: Labels, operands: tuple[str, ...]) -> Labels:
    """Constants are repeated along the batch, so it needs its place to itself."""
    constant = any(out.known(name) is not None for name in operands)
    return [None, *labels] if constant and labels[0] is not None else labels


@handles("Pad")
def pad(out: Builder, node: Node, x: str, _: str) -> Placed:
    amounts = joining.Pad().amounts(node, out.facts)
    if not amounts:
        return out.at(x)
    labels = out.labels(x, *amounts)
    for reader in out.readers[node.name] if len(out.facts.item(x)) == 4 else ():
        planar: Labels = [0, 3, 1, 2] if reader.attrs.get("inputs_orders", [""])[0] == "N+C" else [0, 1, 2, 3]
        if reader.op in ("Conv", "Pool") and set(amounts) <= set(planar[2:]):
            labels = planar  # so that the padding can become the layer's own
    pairs = [amounts.get(-1 if axis is None else axis, (0, 0)) for axis in labels]
    return out.result(node, out.emit("Pad", out.arrange(x, labels), out.ints(np.transpose(pairs).ravel())), labels)


@handles("StridedSlice")
def strided_slice(out: Builder, node: Node, x: str, *bounds: str) -> Placed:
    facts, item = out.facts, out.facts.item(x)
    picks = indexing.StridedSlice().picks(node, facts[x].shape, *(facts.ints(node, name, "bounds") for name in bounds))
    if facts.batch > 1:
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
    layout = Layout.of(sliced, labels).reshaped(sliced, facts.item(node.name))
    assert layout  # only axes of size 1 went
    return Placed(tensor, layout)


@handles("Gather", "GatherV2")
def gather(out: Builder, node: Node, x: str, indices: str) -> Placed:
    facts, axis, item = out.facts, node.attrs.get("axis", 0) % len(out.facts.item(x)), out.facts.item(node.name)
    if facts[x].constant:
        if out.dtype(indices) == "float32":
            raise TypeError("its indices are not whole numbers")
        rows = facts.item(indices)
        tensor = out.emit("Gather", out.constant(out.known(x), out.dtype(x)), out.in_order(indices, rows), axis=0)
        return Placed(tensor, Layout.plain(item, item))
    chosen, labels = facts.tensor(indices).array(), out.labels(x, axis)
    tensor, place, size = out.arrange(x, labels), labels.index(axis), facts.item(x)[axis]
    factor = chosen.size // size
    repeats = chosen.ndim == 1 and factor > 1 and np.array_equal(chosen, np.arange(size).repeat(factor))
    if repeats and len(labels) == 4 and place > 1 and out.dtype(x) == "float32":
        tensor = enlarge(out, tensor, [factor if at == place else 1 for at in range(4)])
    else:
        tensor = out.emit("Gather", tensor, out.ints(chosen), axis=place)
    moved: Labels = [None if old is None else old + (chosen.ndim - 1) * (old > axis) for old in labels]
    return out.result(node, tensor, [*moved[:place], *range(axis, axis + chosen.ndim), *moved[place + 1 :]])


def enlarge(out: Builder, tensor: str, factors: list[int]) -> str:
    """Repeat each pixel."""
    settings = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return out.emit("Resize", tensor, out.constant([]), out.constant(factors), **settings)
