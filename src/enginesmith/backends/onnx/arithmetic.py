"""Element-wise operations and reductions. They work on a tensor as it lies."""

import math

from enginesmith.backends.onnx.builder import Builder, handles, with_axes
from enginesmith.graph.core import Node
from enginesmith.graph.layout import AxisMap, EmittedTensor, Layout, long_axes
from enginesmith.graph.ops.onnx_only import LOGIC, PREDICATES
from enginesmith.graph.ops.reduction import Softmax

REDUCTIONS = {"sum": "ReduceSum", "prod": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin", "mean": "ReduceMean"}


@handles("Activation", "Unary")
def unary(out: Builder, node: Node, x: str) -> EmittedTensor:
    (tensor, layout), function = out.at(x), node.attrs["func"]
    if function == "relu6":
        return EmittedTensor(out.emit("Clip", tensor, out.constant(0), out.constant(6)), layout)
    if function == "square":
        return EmittedTensor(out.emit("Mul", tensor, tensor), layout)
    if function == "rsqrt":
        return EmittedTensor(out.emit("Reciprocal", out.emit("Sqrt", tensor)), layout)
    return EmittedTensor(out.emit(function.capitalize(), tensor), layout)


@handles("LeakyRelu")
def leaky_relu(out: Builder, node: Node, x: str) -> EmittedTensor:
    tensor, layout = out.at(x)
    return EmittedTensor(out.emit("LeakyRelu", tensor, alpha=float(node.attrs["alpha"])), layout)


def leader(out: Builder, names: tuple[str, ...]) -> str:
    """The operand that the others are arranged like: the largest or, of equals, one that a convolution has laid out."""
    tensors = [name for name in names if not out.inferred[name].constant]
    return max(tensors, key=lambda name: (math.prod(out.inferred.item(name)), not out.at(name).layout.in_order))


@handles("Binary")
def binary(out: Builder, node: Node, *operands: str) -> EmittedTensor:
    tensors, layout = _broadcast(out, node, operands)
    return EmittedTensor(out.emit(node.attrs["func"].capitalize(), *tensors), layout)


@handles("Elementwise")
def elementwise(out: Builder, node: Node, *operands: str) -> EmittedTensor:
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
    return EmittedTensor(out.cast(made, "float32") if function in PREDICATES else made, layout)


@handles("Cast")
def cast(out: Builder, node: Node, x: str) -> EmittedTensor:
    (tensor, layout), dtype = out.at(x), node.attrs["to"]
    return EmittedTensor(out.converted(out.cast(tensor, dtype), dtype, out.dtype(node.name)), layout)


@handles("Quantize")
def quantize(out: Builder, node: Node, x: str) -> EmittedTensor:
    return out.at(x)


@handles("BatchReduce")
def reduce_batch(out: Builder, node: Node, x: str) -> EmittedTensor:
    item = out.inferred.item(x)
    shape = item[0], math.prod(item[1:])
    rows = out.in_order(x, shape)
    reduced = out.emit(REDUCTIONS[node.attrs["func"]], rows, axes=[0], keepdims=1)
    return EmittedTensor(out.emit("Expand", reduced, out.emit("Shape", rows)), Layout.plain(item, shape))


def _broadcast(out: Builder, node: Node, operands: tuple[str, ...]) -> tuple[list[str], Layout]:
    """The operands of an element-wise operation, arranged alike, and the layout of its result."""
    inferred, main, item = out.inferred, leader(out, operands), out.inferred.item(node.name)
    constants = {
        name: out.known(name).astype(out.dtype(name), copy=False) for name in operands if inferred[name].constant
    }
    others = [name for name in operands if name != main]
    is_scalar = [name in constants and constants[name].size == 1 for name in others]
    if constants and all(is_scalar) and item == inferred.item(main):
        tensor, layout = out.at(main)
        made = {name: out.constant(value.reshape(()), out.dtype(name)) for name, value in constants.items()}
        return [made.get(name, tensor) for name in operands], layout

    def varying(name: str) -> set[int]:
        return {axis + len(item) - len(inferred.item(name)) for axis in long_axes(inferred.item(name))}

    shift = len(item) - len(inferred.item(main))
    labels: AxisMap = [None if axis is None else axis + shift for axis in out.labels(main)]
    if labels[0] is not None and any((labels[0] in varying(name)) == inferred[name].constant for name in operands):
        labels = [None, *labels]  # the axis that shares the batch's place is broadcast
    labels = with_axes(labels, [axis for axis in long_axes(item) if axis not in labels])
    tensors = [
        out.constant(out.laid(constants[name], labels, len(item)), out.dtype(name))
        if name in constants
        else out.arrange(name, labels, len(item))
        for name in operands
    ]
    return tensors, Layout.of(item, labels)


def _without(labels: AxisMap, gone: list[int]) -> AxisMap:
    return [None if axis is None or axis in gone else axis - sum(other < axis for other in gone) for axis in labels]


@handles("Reduce")
def reduce(out: Builder, node: Node, x: str) -> EmittedTensor:
    axes = sorted({axis % len(out.inferred.item(x)) for axis in node.attrs["axes"]})
    labels = out.labels(x, *axes)
    tensor, places = out.arrange(x, labels), sorted(map(labels.index, axes))
    if node.attrs["func"] == "mean" and places == [2, 3] and len(labels) == 4:
        tensor = out.emit("GlobalAveragePool", tensor)
    elif axes:
        tensor = out.emit(REDUCTIONS[node.attrs["func"]], tensor, axes=places, keepdims=1)
    return out.result(node, tensor, labels if node.attrs.get("keepdims") else _without(labels, axes))


@handles("ArgMax", "ArgMin")
def arg_extreme(out: Builder, node: Node, x: str) -> EmittedTensor:
    axis = node.attrs["axis"] % len(out.inferred.item(x))
    labels = out.labels(x, axis)
    found = out.emit(node.op, out.arrange(x, labels), axis=labels.index(axis), keepdims=1)
    return out.result(node, out.cast(found, "int32"), _without(labels, [axis]))


@handles("Softmax")
def softmax(out: Builder, node: Node, x: str) -> EmittedTensor:
    """In this opset, Softmax works on all the axes from the given one on."""
    item, axis = out.inferred.item(x), Softmax().axis(node, out.inferred)
    labels = out.labels(x, axis)
    after = labels[labels.index(axis) + 1 :]
    if item[axis] == 1 or any(other is not None for other in after):
        labels = [*(other for other in labels if other != axis), axis]
    elif after:
        labels = labels[: -len(after)]
    return out.result(node, out.emit("Softmax", out.arrange(x, labels), axis=len(labels) - 1), labels)
