"""Convolutions, pools, normalisation, dense layers and resizing."""

from collections.abc import Sequence
from typing import Any

from enginesmith.graph.core import Graph, Node
from enginesmith.graph.tensor import NARROW_INTEGERS, Tensor
from enginesmith.lowering.core import Lowering, handles
from enginesmith.lowering.tensorflow import integers

NEVER_NEGATIVE = "relu", "relu6", "sigmoid", "softplus", "abs", "exp", "square", "sqrt"


def never_negative(graph: Graph, name: str) -> bool:
    while graph[name].op in ("Pool", "Identity"):
        name = graph[name].inputs[0]
    return graph[name].attrs.get("func") in NEVER_NEGATIVE


def data_order(low: Lowering, node: Node) -> str:
    layout = node.attrs.get("data_format", "NHWC")
    if layout not in ("NHWC", "NCHW"):
        raise low.refusal(f"uses the layout {layout}", "Export the model with NHWC or NCHW")
    return "N+C" if layout == "NHWC" else "NC+"


def _spatial(low: Lowering, node: Node, values: Sequence[Any], neutral: Any = 1) -> list[Any]:
    """The height and width entries of a setting that has one for each axis."""
    first = 1 if data_order(low, node) == "N+C" else 2
    if any(value != neutral for value in (*values[:first], *values[first + 2 :])):
        raise low.refusal("has a window, stride or padding across the batch or the channels")
    return list(values[first : first + 2])


def _padded(low: Lowering, node: Node, x: str, pairs: list[Any]) -> tuple[str, dict[str, Any]]:
    """Even padding is a field, and uneven padding a node."""
    if all(before == after for before, after in pairs):
        return x, {"padding": [before for before, _ in pairs]}
    spatial = [amount for pair in pairs for amount in pair]
    flat = [0, 0, *spatial, 0, 0] if data_order(low, node) == "N+C" else [0, 0, 0, 0, *spatial]
    return low.step("Pad", x, low.constant(Tensor.of(flat, shape=(4, 2)))), {}


def _padding(low: Lowering, node: Node, x: str) -> tuple[str, dict[str, Any]]:
    """The operand and the padding fields, with an even Pad before the node folded in where that changes nothing."""
    if all(low[low.tensors[name]].constant for name in node.inputs):
        raise low.refusal("slides over a constant, which UFF cannot", "Store its result in the model, or use ONNX")
    if node.attrs["padding"] == "SAME":
        return x, {"implicit_padding": "same"}
    if node.attrs["padding"] == "EXPLICIT":
        return _padded(low, node, x, _spatial(low, node, _pairs(node.attrs["explicit_paddings"]), (0, 0)))
    pad = low.graph[x]
    if pad.op == "Pad" and len(low[x].shape) == 4:
        pairs = _pairs(low.ints(pad.inputs[1], "amounts"))
        even = all(before == after for before, after in pairs)
        if even and not any(pairs[0] + pairs[3 if data_order(low, node) == "N+C" else 1]):
            spatial = _spatial(low, node, pairs, (0, 0))
            if "Pool" not in node.op or _pool_may_pad(low, node, pad.inputs[0], spatial):
                return _padded(low, node, pad.inputs[0], spatial)
    return x, {}


def _pool_may_pad(low: Lowering, node: Node, x: str, pairs: list[Any]) -> bool:
    """A max pool leaves its own padding out, while real zeros count."""
    window = _spatial(low, node, node.attrs["ksize"])
    narrow_enough = all(before < span for (before, _), span in zip(pairs, window, strict=True))
    return narrow_enough and (node.op == "AvgPool" or never_negative(low.graph, x))


def _require_floats(low: Lowering, node: Node) -> None:
    if integers.applies(node):
        raise low.refusal(f"computes with {node.attrs['T']} values, and TensorRT's layer only has floats")


def _pairs(flat: Sequence[int]) -> list[tuple[int, int]]:
    return list(zip(flat[::2], flat[1::2], strict=True))


@handles("Conv2D", "DepthwiseConv2dNative", operands=2)
def conv(low: Lowering, node: Node, x: str, kernel: str) -> str:
    x, fields = _padding(low, node, x)
    if "dilations" in node.attrs:
        fields["dilation"] = _spatial(low, node, node.attrs["dilations"])
    return _conv(low, node, x, kernel, node.op != "Conv2D", fields)


@handles("DilatedConv", operands=5)
def dilated_conv(low: Lowering, node: Node, x: str, kernel: str, block: str, paddings: str, crops: str) -> str:
    rates = low.ints(block, "dilation")
    amounts = [pad - crop for pad, crop in zip(low.ints(paddings, "padding"), low.ints(crops, "crops"), strict=True)]
    if len(rates) == 3 and data_order(low, node) == "NC+":  # the block also covers the channels
        rates, amounts = rates[1:], amounts[2:]
    if len(rates) == 1:  # a convolution in one dimension, done on a single row
        rates, amounts = [1, *rates], [0, 0, *amounts]
    if node.attrs["padding"] != "VALID" or min(amounts) < 0 or set(node.attrs["strides"]) != {1}:
        raise low.refusal("lies between SpaceToBatchND and BatchToSpaceND, but is no plain dilated convolution")
    x, fields = _padded(low, node, x, _pairs(amounts))
    return _conv(low, node, x, kernel, node.attrs["depthwise"], {**fields, "dilation": rates})


def _conv(low: Lowering, node: Node, x: str, kernel: str, depthwise: bool, fields: dict[str, Any]) -> str:
    _require_floats(low, node)
    if depthwise:
        fields["number_groups"] = low[kernel].shape[2]
    strides = _spatial(low, node, node.attrs["strides"])
    return low.emit("Conv", x, kernel, strides=strides, inputs_orders=[data_order(low, node), "+CK"], **fields)


@handles("Conv2DBackpropInput", operands=3)
def conv_transpose(low: Lowering, node: Node, sizes: str, kernel: str, x: str) -> str:
    if node.attrs["padding"] == "EXPLICIT":
        raise low.refusal("has explicit padding", "Use VALID padding and crop the result")
    down, across = _spatial(low, node, node.attrs.get("dilations", [1] * 4))
    if (down, across) != (1, 1):  # UFF's has no dilation, so the kernel gets the gaps
        import numpy as np

        dense = low.array(kernel, "kernel")
        spread = np.zeros(((len(dense) - 1) * down + 1, (dense.shape[1] - 1) * across + 1, *dense.shape[2:]), "float32")
        spread[::down, ::across] = dense
        kernel = low.constant(Tensor.from_array(spread))
    fields = {"implicit_padding": "same"} if node.attrs["padding"] == "SAME" else {}
    strides, orders = _spatial(low, node, node.attrs["strides"]), [data_order(low, node), "+KC"]
    return low.emit("ConvTranspose", x, kernel, sizes, strides=strides, inputs_orders=orders, **fields)


@handles("MaxPool", "AvgPool")
def pool(low: Lowering, node: Node, x: str) -> str:
    if node.attrs.get("T") in NARROW_INTEGERS:  # floats hold these exactly
        x = low.convert(x, "float32")
    else:
        _require_floats(low, node)
    x, fields = _padding(low, node, x)
    window, strides = (_spatial(low, node, node.attrs[name]) for name in ("ksize", "strides"))
    fields |= {"func": node.op[:3].lower(), "kernel": window, "strides": strides}
    return low.emit("Pool", x, inputs_orders=[data_order(low, node)], **fields)


@handles("MatMul", operands=2)
def matmul(low: Lowering, node: Node, x: str, weights: str) -> str:
    _require_floats(low, node)
    if node.attrs.get("transpose_a"):
        x = low.step("Transpose", x, permutation=[1, 0])
    return low.emit("FullyConnected", x, weights, inputs_orders=["NC", "KC" if node.attrs.get("transpose_b") else "CK"])


@handles("LRN")
def lrn(low: Lowering, node: Node, x: str) -> str:
    """TensorFlow gives a radius and scales each square; TensorRT takes a width and scales their mean."""
    radius, bias = node.attrs.get("depth_radius", 5), node.attrs.get("bias", 1.0)
    alpha, beta, width = node.attrs.get("alpha", 1.0), node.attrs.get("beta", 0.5), 2 * radius + 1
    if width <= 15 and 0.01 <= beta <= 1e5 and 1e-5 <= bias <= 1e10:  # TensorRT's limits
        return low.emit("LRN", x, window_size=width, alpha=alpha * width, beta=beta, k=bias, inputs_orders=["N+C"])
    channels = range(low[x].shape[3])
    band = [alpha * (abs(row - column) <= radius) for row in channels for column in channels]
    kernel = low.constant(Tensor.of(band, "float32", (1, 1, len(channels), len(channels))))
    total = low.step("Conv", low.unary("square", x), kernel, strides=[1, 1], inputs_orders=["N+C", "+CK"])
    return low.binary("mul", x, low.binary("pow", low.binary("add", total, bias), -beta))


@handles("ResizeNearestNeighbor", "ResizeBilinear", "ResizeBicubic", operands=2)
def resize(low: Lowering, node: Node, x: str, sizes: str) -> str:
    """As gathers, which need no plugin and take any factor. Positions are computed in float32, as TensorFlow does."""
    import numpy as np

    corners, centres = node.attrs.get("align_corners"), node.attrs.get("half_pixel_centers")
    if node.op != "ResizeNearestNeighbor":
        x = low.convert(x, "float32")
    for axis, new in zip((1, 2), low.ints(sizes, "size"), strict=True):
        old = low[x].shape[axis]
        if old == new:
            continue
        scale = np.float32(old - 1) / np.float32(new - 1) if corners and new > 1 else np.float32(old) / np.float32(new)
        at = (np.arange(new, dtype="float32") + np.float32(0.5 if centres else 0)) * scale
        if node.op == "ResizeNearestNeighbor":
            x = low.gather(x, axis, np.floor(at + 0.5 if corners else at).clip(0, old - 1).astype(int).tolist())
            continue
        at -= np.float32(0.5 if centres else 0)
        if node.op == "ResizeBicubic":
            x = _cubic(low, x, axis, at, bool(centres))
            continue
        below, above = (
            low.gather(x, axis, side(at).clip(0, old - 1).astype(int).tolist()) for side in (np.floor, np.ceil)
        )
        share = low.constant(Tensor.from_array((at - np.floor(at)).reshape(new, *(1,) * (3 - axis))))
        x = low.binary("add", below, low.binary("mul", low.binary("sub", above, below), share))
    return x


def _cubic(low: Lowering, x: str, axis: int, at: Any, centres: bool) -> str:
    """The weighted sum of the four pixels around each position. TensorFlow rounds positions to 1024ths."""
    import numpy as np

    size, offsets = low[x].shape[axis], np.arange(-1, 3)[:, None]
    pixels = np.floor(at).astype(int) + offsets
    gap, a = abs(np.rint((at - np.floor(at)) * 1024) / 1024 - offsets), -0.5 if centres else -0.75
    weights = np.where(gap <= 1, ((a + 2) * gap - a - 3) * gap**2 + 1, a * (gap - 1) * (gap - 2) ** 2)
    if centres:  # pixels beyond the edge are left out, where otherwise the edge is repeated
        weights *= (pixels >= 0) & (pixels < size)
        weights /= weights.sum(0)
    terms = []
    for indices, shares in zip(pixels.clip(0, size - 1), weights.astype("float32"), strict=True):
        share = low.constant(Tensor.from_array(shares.reshape(-1, *(1,) * (3 - axis))))
        terms.append(low.binary("mul", low.gather(x, axis, indices.tolist()), share))
    return low.binary("add", low.binary("add", *terms[:2]), low.binary("add", *terms[2:]))
