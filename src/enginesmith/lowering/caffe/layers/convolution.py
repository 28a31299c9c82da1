"""Convolutions and dense layers."""

import math
from typing import Any

from enginesmith.formats.caffe.settings import Settings
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering.caffe.blob_lookup import FILLER, Need, fixed_by
from enginesmith.lowering.caffe.builder import MANY, PLUGIN_OR_CUT, Builder, handles, require, require_room

LEARNED = {"num_output": 0, "bias_term": True, "weight_filler": FILLER, "bias_filler": FILLER, "axis": 1}
SIDES = dict.fromkeys(("kernel_h", "kernel_w", "stride_h", "stride_w", "pad_h", "pad_w"), int)
CONVOLUTION: dict[str, Any] = {
    **LEARNED, **SIDES, "kernel_size": [int], "stride": [int], "pad": [int], "dilation": [int], "group": 1,
    "force_nd_im2col": None, "cudnn_convolution_algo_seeker": None, "conv_algos_override": None,
}  # fmt: skip


def pair(settings: Settings, name: str, default: int) -> list[int]:
    """A setting for the height and the width. One with a default of 0 may be 0."""
    both = getattr(settings, "kernel_size" if name == "kernel" else name)
    values = both if isinstance(both, list) else [] if both is None else [both]
    if f"{name}_h" in settings or f"{name}_w" in settings:
        require(not values, f"gives its {name} both for each side and for both", "Keep one")
        values = [getattr(settings, f"{name}_{side}") or 0 for side in "hw"]
    require(len(values) < 3, f"has a {name} for {len(values)} axes, and only images are supported", PLUGIN_OR_CUT)
    values = ((values or [default]) * 2)[:2]
    require(min(values) >= (name != "pad"), f"needs a {name} of at least {int(name != 'pad')} in height and width")
    return values


def _weights(net: Builder, settings: Settings, shape: tuple[int, ...], fan_in: int) -> list[Tensor]:
    require(settings.num_output > 0, "needs a num_output above 0")
    needs = [Need(shape, "kernel", fixed_by(settings.weight_filler), fan_in)]
    if settings.bias_term:
        offset = settings.bias_filler.value if settings.bias_filler.type == "constant" else None
        needs.append(Need((settings.num_output,), "offset", offset))
    return net.learned(*needs)


def _biased(net: Builder, x: str, bias: list[Tensor], axis: int = 1) -> str:
    return net.binary("add", x, net.spread(bias[0], x, axis)) if bias else x


def _channels(net: Builder, settings: Settings, x: str, groups: int | None = None) -> tuple[int, int, int]:
    """Inputs, outputs and groups."""
    inputs, outputs, groups = net.image(x)[0], settings.num_output, groups or settings.group
    require(net.along(x, settings.axis) == 1, "has its channels on another axis than 1", PLUGIN_OR_CUT)
    divides = groups > 0 and not inputs % groups and not outputs % groups
    require(divides, f"cannot divide {inputs} channels and {outputs} outputs into {groups} groups")
    return inputs, outputs, groups


def slide(net: Builder, x: str, kernel: Tensor, groups: int = 1, **attrs: Any) -> str:
    """A convolution with a kernel in Caffe's layout."""
    attrs = {"strides": [1, 1], **attrs, **({"number_groups": groups} if groups > 1 else {})}
    return net.step("Conv", x, net.constant(kernel), inputs_orders=["NC+", "KC+"], **attrs)


@handles("Convolution", block="convolution_param", schema=CONVOLUTION, bottoms=(1, MANY))
def convolution(net: Builder, settings: Settings, *bottoms: str, groups: int | None = None) -> list[str]:
    inputs, outputs, groups = _channels(net, settings, bottoms[0], groups)
    window, pad, gaps = pair(settings, "kernel", 0), pair(settings, "pad", 0), pair(settings, "dilation", 1)
    shape = (outputs, inputs // groups, *window)
    kernel, *bias = _weights(net, settings, shape, math.prod(shape[1:]))
    attrs = {"strides": pair(settings, "stride", 1), "padding": pad} | ({"dilation": gaps} if max(gaps) > 1 else {})
    return [_biased(net, slide(net, x, kernel, groups, **attrs), bias) for x in bottoms]


@handles("ConvolutionDepthwise", "DepthwiseConvolution", block="convolution_param", schema=CONVOLUTION)
def depthwise(net: Builder, settings: Settings, x: str) -> str | list[str]:
    return convolution(net, settings, x, groups=settings.group if "group" in settings else net.image(x)[0])


@handles("Deconvolution", block="convolution_param", schema=CONVOLUTION, bottoms=(1, MANY))
def deconvolution(net: Builder, settings: Settings, *bottoms: str) -> list[str]:
    """UFF's has neither groups nor dilation. Of the two ways round that, take the one with fewer multiplications."""
    import numpy as np

    inputs, outputs, groups = _channels(net, settings, bottoms[0])
    window, strides = pair(settings, "kernel", 0), pair(settings, "stride", 1)
    pad, gaps = pair(settings, "pad", 0), pair(settings, "dilation", 1)
    fan_in = max(inputs // groups * math.prod(window) // math.prod(strides), 1)
    kernel, *bias = _weights(net, settings, (inputs, outputs // groups, *window), fan_in)
    spans = [(size - 1) * gap + 1 for size, gap in zip(window, gaps, strict=True)]
    require(max(spans) < 2**10, f"has a kernel that spans {max(spans)} pixels", "Check its dilation")
    method = _scatter if groups <= math.prod(strides) else _spread_and_slide
    require_room(inputs, outputs if method is _scatter else outputs // groups, *spans)
    grouped = np.zeros((groups, inputs // groups, outputs // groups, *spans), "float32")
    grouped[..., :: gaps[0], :: gaps[1]] = kernel.array().reshape(*grouped.shape[:3], *window)
    return [_biased(net, method(net, x, grouped, strides, pad), bias) for x in bottoms]


def _scatter(net: Builder, x: str, grouped: Any, strides: list[int], pad: list[int]) -> str:
    """A transposed convolution whose kernel has zeros between the groups."""
    import numpy as np

    groups, inputs, outputs, *spans = grouped.shape
    dense = np.zeros((*spans, groups, outputs, groups, inputs), "float32")
    for group in range(groups):
        dense[:, :, group, :, group] = grouped[group].transpose(2, 3, 1, 0)
    kernel = net.constant(Tensor.from_array(dense.reshape(*spans, groups * outputs, groups * inputs)))
    full = [(size - 1) * step + span for size, step, span in zip(net.image(x)[1:], strides, spans, strict=True)]
    sizes = [size - 2 * amount for size, amount in zip(full, pad, strict=True)]
    shape = net.constant([1, groups * outputs, *sizes])
    attrs = {"padding": pad} if any(pad) else {}
    return net.step("ConvTranspose", x, kernel, shape, strides=strides, inputs_orders=["NC+", "+KC"], **attrs)


def _spread_and_slide(net: Builder, x: str, grouped: Any, strides: list[int], pad: list[int]) -> str:
    """Zeros between the pixels, then a grouped convolution with the kernel turned round."""
    groups, inputs, outputs, *spans = grouped.shape
    batch, channels, height, width = net.shape(x)
    down, across = strides
    if across > 1:
        x = net.pad(net.reshape(x, (batch, channels, height * width, 1)), {3: (0, across - 1)})
    x = net.pad(net.reshape(x, (batch, channels, height, width * across)), {3: (0, width * across * (down - 1))})
    x = net.reshape(x, (batch, channels, height * down, width * across))
    margins, kept = {}, {}
    for axis, step, span, amount in zip((2, 3), strides, spans, pad, strict=True):
        before, after = span - 1 - amount, span - amount - step  # the last pixel has its zeros already
        margins[axis] = max(before, 0), max(after, 0)
        kept[axis] = range(max(-before, 0), net.shape(x)[axis] + sum(margins[axis]) + min(after, 0))
    turned = grouped[..., ::-1, ::-1].transpose(0, 2, 1, 3, 4).reshape(groups * outputs, inputs, *spans)
    return slide(net, net.cut(net.pad(x, margins), kept), Tensor.from_array(turned), groups)


@handles("InnerProduct", block="inner_product_param", schema={**LEARNED, "transpose": False})
def inner_product(net: Builder, settings: Settings, x: str) -> str:
    shape, axis = net.shape(x), net.along(x, settings.axis)
    inputs, outputs, rows = math.prod(shape[axis:]), settings.num_output, shape[:axis] or (1,)
    matrix, *bias = _weights(net, settings, (inputs, outputs) if settings.transpose else (outputs, inputs), inputs)
    x = net.reshape(x, (math.prod(rows), inputs))
    x = net.step("FullyConnected", x, net.constant(matrix), inputs_orders=["NC", "CK" if settings.transpose else "KC"])
    return net.reshape(_biased(net, x, bias), (*rows, outputs))
