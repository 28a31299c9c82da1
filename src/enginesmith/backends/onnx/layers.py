"""Convolutions, pools, normalisation and dense layers."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from enginesmith.backends.onnx.builder import Array, Builder, handles
from enginesmith.base.errors import ModelError
from enginesmith.graph.core import Node
from enginesmith.graph.layout import EmittedTensor, Layout, long_axes
from enginesmith.graph.shape_inference import Shape

RESHAPES = "Reshape", "Flatten", "Squeeze", "ExpandDims", "Identity"


def _planes(out: Builder, node: Node, name: str) -> Layout:
    """An image as ONNX's layers take it. A stack of images becomes part of the batch."""
    item = out.inferred.item(name)
    layout = Layout.of(item, [0, 3, 1, 2] if node.attrs["inputs_orders"][0] == "N+C" else range(len(item)))
    return layout._replace(shape=(math.prod(layout.shape[:-3]), *layout.shape[-3:]))


def _layer(out: Builder, node: Node, make: Callable[[str, Shape, Shape], str]) -> EmittedTensor:
    """`make` takes the operand, its height and width, and those of the result."""
    x = node.inputs[0]
    before, after = _planes(out, node, x), _planes(out, node, node.name)
    channels_last = node.attrs["inputs_orders"][0] == "N+C"
    tensor = out.arrange(x, [0, 3, 1, 2]) if channels_last else out.in_order(x, before.shape)
    return EmittedTensor(make(tensor, before.shape[2:], after.shape[2:]), after)


def _pads(node: Node, before: Shape, after: Shape, window: Sequence[int]) -> list[int]:
    if min(*window, *node.attrs.get("dilation", ())) < 1 or min(node.attrs.get("padding", (0,))) < 0:
        raise ValueError("its window, dilation or padding is out of range")
    if node.attrs.get("implicit_padding") != "same":
        return [*node.attrs.get("padding", (0, 0))] * 2
    settings = zip(before, after, window, node.attrs["strides"], node.attrs.get("dilation", (1, 1)), strict=True)
    totals = [max((new - 1) * stride + (span - 1) * gap + 1 - old, 0) for old, new, span, stride, gap in settings]
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]


@handles("Conv")
def conv(out: Builder, node: Node, x: str, kernel: str) -> EmittedTensor:
    weights, groups = out.weights(kernel), node.attrs.get("number_groups", 1)
    if node.attrs["inputs_orders"][1] == "+CK":  # a depthwise kernel holds the outputs for each input
        weights = weights.reshape(*weights.shape[:2], weights.shape[2] // groups, -1).transpose(3, 2, 0, 1)
    window = weights.shape[2:]
    is_dense = math.prod(out.inferred.item(x)) == weights[0].size == weights.shape[1] and groups == 1
    if is_dense and not any(node.attrs.get("padding", ())) and not out.at(_unflattened(out, x)).layout.in_order:
        return _dense(out, node, x, weights[:, :, 0, 0].T)

    def make(tensor: str, before: Shape, after: Shape) -> str:
        return out.emit(
            "Conv",
            tensor,
            out.constant(weights),
            kernel_shape=window,
            strides=node.attrs["strides"],
            dilations=node.attrs.get("dilation", (1, 1)),
            pads=_pads(node, before, after, window),
            group=groups,
        )

    return _layer(out, node, make)


@handles("ConvTranspose")
def conv_transpose(out: Builder, node: Node, x: str, kernel: str, _: str) -> EmittedTensor:
    weights, strides = out.weights(kernel).transpose(3, 2, 0, 1), node.attrs["strides"]

    def make(tensor: str, before: Shape, after: Shape) -> str:
        settings = zip(before, after, weights.shape[2:], strides, strict=True)
        excess = [(old - 1) * stride + span - new for old, new, span, stride in settings]
        start = node.attrs.get("padding", [0, 0])
        if node.attrs.get("implicit_padding") == "same":
            start = [max(amount, 0) // 2 for amount in excess]
        end = [amount - first for amount, first in zip(excess, start, strict=True)]
        if any(-amount >= stride for amount, stride in zip(end, strides, strict=True)):
            raise ModelError(
                f"{node} cannot make {list(after)} pixels of {list(before)} with its kernel. NVIDIA's converter drops "
                "a transposed convolution's dilation, so convert the frozen graph instead."
            )
        return out.emit(
            "ConvTranspose",
            tensor,
            out.constant(weights),
            kernel_shape=weights.shape[2:],
            strides=strides,
            pads=[*start, *(max(amount, 0) for amount in end)],
            output_padding=[max(-amount, 0) for amount in end],
        )

    return _layer(out, node, make)


@handles("Pool")
def pool(out: Builder, node: Node, x: str) -> EmittedTensor:
    window, strides = node.attrs["kernel"], node.attrs["strides"]
    if {*window, *strides} == {1} and out.inferred.item(x) == out.inferred.item(node.name):
        return out.at(x)

    def make(tensor: str, before: Shape, after: Shape) -> str:
        pads = _pads(node, before, after, window)
        if any(pad >= span for pad, span in zip(pads, [*window] * 2, strict=True)):  # a window of padding alone
            tensor, pads = out.emit("Pad", tensor, out.ints([0, 0, *pads[:2], 0, 0, *pads[2:]])), [0] * 4
        if node.attrs["func"] == "max":
            return out.emit("MaxPool", tensor, kernel_shape=window, strides=strides, pads=pads)
        if tuple(window) == before and not any(pads):
            return out.emit("GlobalAveragePool", tensor)
        zeros = node.attrs.get("implicit_padding") != "same"
        return out.emit("AveragePool", tensor, kernel_shape=window, strides=strides, pads=pads, count_include_pad=zeros)

    return _layer(out, node, make)


@handles("LRN")
def lrn(out: Builder, node: Node, x: str) -> EmittedTensor:
    attrs = {name: float(node.attrs[key]) for name, key in (("alpha", "alpha"), ("beta", "beta"), ("bias", "k"))}
    if min(attrs["alpha"], attrs["beta"], node.attrs["window_size"]) <= 0:
        raise ValueError("its window, alpha and beta must be above 0")
    return _layer(out, node, lambda tensor, *_: out.emit("LRN", tensor, size=node.attrs["window_size"], **attrs))


@handles("BatchNorm")
def batch_norm(out: Builder, node: Node, x: str, *statistics: str) -> EmittedTensor:
    operands = [out.constant(np.ravel(out.weights(name))) for name in statistics]
    epsilon = float(node.attrs["epsilon"])
    return _layer(out, node, lambda tensor, *_: out.emit("BatchNormalization", tensor, *operands, epsilon=epsilon))


@handles("FullyConnected")
def fully_connected(out: Builder, node: Node, x: str, weights: str) -> EmittedTensor:
    matrix = out.weights(weights)
    return _dense(out, node, x, matrix if node.attrs["inputs_orders"][1] == "CK" else matrix.T)


def _dense(out: Builder, node: Node, x: str, matrix: Array) -> EmittedTensor:
    """A flattened image stays as it lies, and the weights are put in its order."""
    item, (inputs, outputs) = out.inferred.item(node.name), matrix.shape
    rows, source = math.prod(item) // outputs, _unflattened(out, x)
    tensor, layout = out.at(source)
    if rows == 1 and not layout.in_order:
        axes, sizes = long_axes(out.inferred.item(source)), out.inferred.item(source)
        order = [*map(axes.index, layout.memory), len(axes)]
        matrix = matrix.reshape(*(sizes[axis] for axis in axes), outputs).transpose(order).reshape(inputs, outputs)
        tensor = out.reshape(tensor, (1, inputs))
    else:
        tensor = out.in_order(x, (rows, inputs))
    turned = not matrix.flags.c_contiguous  # saves copying it
    product = out.emit("Gemm", tensor, out.constant(matrix.T if turned else matrix), transB=turned)
    return EmittedTensor(product, Layout.plain(item, (rows, outputs)))


def _unflattened(out: Builder, name: str) -> str:
    """The first tensor that has the same elements in the same order."""
    while out.inferred.graph[name].op in RESHAPES:
        name = out.inferred.graph[name].inputs[0]
    return name
