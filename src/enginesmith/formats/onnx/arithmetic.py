"""Element-wise operations and reductions. They work on a tensor as it lies."""

import math

from enginesmith.formats.onnx.builder import Builder, handles, with_axes
from enginesmith.graph.core import Node
from enginesmith.graph.layout import Labels, Layout, Placed, long_axes
from enginesmith.graph.ops.onnx_only import LOGIC, PREDICATES
from enginesmith.graph.ops.reduction import Softmax

REDUCTIONS = {"sum": "ReduceSum", "prod": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin", "mean": "ReduceMean"}


@handles("Activation", "Unary")
def unary(out: Builder, node: Node, x: str) -> Placed:
    (tensor, layout), function = out.at(x), node.attrs["func"]
    if function == "relu6":
        return Placed(out.emit("Clip", tensor, out.constant(0), out.constant(6)), layout)
    if function == "square":
        return Placed(out.emit("Mul", tensor, tensor), layout)
    if function == "rsqrt":
        return Placed(out.emit("Reciprocal", out.emit("Sqrt", tensor)), layout)
    return Placed(out.emit(function.capitalize(), tensor), layout)


@handles("LeakyRelu")
def leaky_relu(out: Builder, node: Node, x: str) -> Placed:
    tensor, layout = out.at(x)
    return Placed(out.emit("LeakyRelu", tensor, alpha=float(node.attrs["alpha"])), layout)


def leader(out: Builder, names: tuple[str, ...]) -> str:
    """The operand that the others are arranged like: the largest or, of equals, one that a convolution has laid out."""
    tensors = [name for name in names if not out.facts[name].constant]
    return max(tensors, key=lambda name: (math.prod(out.facts.item(name)), not out.at(name).layout.in_order))


@handles("Binary")
def binary(out: Builder, node: Node, *operands: str) -> Placed:
    tensors, layout = _broadcast(out, node, operands)
    return Placed(out.emit(node.attrs["func"].capitalize(), *tensors), layout)


@handles("Elementwise")
def elementwise(out: Builder, node: Node, *operands: str) -> Placed:
    (tensors, layout), function = _broadcast(out, node, operands), node.attrs["func"]
    if function == "Where":
        made = out.emit("Where", out.cast(tensors[0], "bool"), *tensors[1:])
    elif function in LOGIC:
        made = out.emit(function, *(out.cast(tensor, "bool") for tensor in tensors))
    elif function == "NotEqual":
        made = out.emit("Not", out.emit("Equal", *tensors))
    elif function in ("GreaterEqual", "LessEqual"):  # negating the opposite would be wrong for NaN
        made = out.emit("Or", out.emit(function.removesuffix("Equal"), *tensors), out.emit("Equal", *tensors))
    else:
        made = out.emit(function, *tensors, **({"fmod": 1} if function == "Mod" else {}))
    return Placed(out.cast(made, "float32") if function in PREDICATES else made, layout)


@handles("Cast")
def cast(out: Builder, node: Node, x: str) -> Placed:
    (tensor, layout), dtype = out.at(x), node.attrs["to"]
    return Placed(out.converted(out.cast(tensor, dtype), dtype, out.dtype(node.name)), layout)


@handles("Quantize")
def quantize(out: Builder, node: Node, x: str) -> Placed:
    return out.at(x)


@handles("BatchReduce")
def reduce_batch(out: Builder, node: Node, x: str) -> Placed:
    item = out.facts.item(x)
    shape = item[0], math.prod(item[1:])
    rows = out.in_order(x, shape)
    reduced = out.emit(REDUCTIONS[node.attrs["func"]], rows, axes=[0], keepdims=1)
    return Placed(out.emit("Expand", reduced, out.emit("Shape", rows)), Layout.plain(item, shape))


def _broadcast(out: Builder, node: Node, operands: tuple[str, ...]) -> tuple[list[str], Layout]:
    """The operands of an element-wise operation, arranged alike, and the layout of its result."""
    facts, main, item = out.facts, leader(out, operands), out.facts.item(node.name)
    constants = {name: out.known(name).astype(out.dtype(name), copy=False) for name in operands if facts[name].constant}
    others = [name for name in operands if name != main]
    is_scalar = [name in constants and constants[name].size == 1 for name in others]
    if constants and all(is_scalar) and item == facts.item(main):
        tensor, layout = out.at(main)
        made = {name: out.constant(value.reshape(()), out.dtype(name)) for name, value in constants.items()}
        return [made.get(name, tensor) for name in operands], layout

    def varying(name: str) -> set[int]:
        return {axis + len(item) - len(facts.item(name)) for axis in long_axes(facts.item(name))}

    shift = len(item) - len(facts.item(main))
    labels: Labels = [None if axis is None else axis + shift for axis in out.labels(main)]
    if labels[0] is not None and any((labels[0] in varying(name)) == facts[name].constant for name in operands):
        labels = [None, *labels]  # the axis that shares the batch's place is broadcast
    labels = with_axes(labels, [axis for axis in long_axes(item) if axis not in labels])
    tensors = [
        out.constant(out.laid(constants[name], labels, len(item)), out.dtype(name))
        if name in constants
        else out.arrange(name, labels, len(item))
        for name in operands
    ]
    return tensors, Layout.of(item, labels)


def _without(labels: Labels, gone: list[int]) -> Labels:
    return [None if axis is None or axis in gone else axis - sum(other < axis for other in gone) for axis in labels]


@handles("Reduce")
def reduce(out: Builder, node: Node, x: str) -> Placed:
    axes = sorted({axis % len(out.facts.item(x)) for axis in node.attrs["axes"]})
    labels = out.labels(x, *axes)
    tensor, places = out.arrange(x, labels), sorted(map(labels.index, axes))
    if node.attrs["func"] == "mean" and places == [2, 3] and len(labels) == 4:
        tensor = out.emit("GlobalAveragePool", tensor)
    elif axes:
        tensor = out.emit(REDUCTIONS[node.attrs["func"]], tensor, axes=places, keepdims=1)
    return out.result(node, tensor, labels if node.attrs.get("keepdims") else _without(labels, axes))


@handles("ArgMax", "ArgMin")
def arg_extreme(out: Builder, node: Node, x: str) -> Placed:
    axis = node.attrs["axis"] % len(out.facts.item(x))
    labels = out.labels(x, axis)
    found = out.emit(node.op, out.arrange(x, labels), axis=labels.index(axis), keepdims=1)
    return out.result(node, out.cast(found, "int32"), _without(labels, [axis]))


@handles("Softmax")
def softmax(out: Builder, node: Node, x: str) -> Placed:
    """In this opset, Softmax works on all the axes from the given one on."""
    item, axis = out.facts.item(x), Softmax().axis(node, out.facts)
    labels = out.labels(x, axis)
    after = labels[labels.index(axis) + 1 :]
    if item[axis] == 1 or any(other is not None for other in after):
        labels = [*(other for other in labels if other != axis), axis]
    elif after:
        labels = labels[: -len(after)]
    return out.result(node, out.emit("Softmax", out.arrange(x, labels), axis=len(labels) - 1), labels)
