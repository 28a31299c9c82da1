"""Pooling. Caffe rounds the output's size up, so the last window may hang over the edge, which UFF's never does."""

from typing import Any, NamedTuple

from enginesmith.formats.caffe.settings import Choice, Settings
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering.caffe.builder import PLUGIN_OR_CUT, Builder, handles, require, require_room
from enginesmith.lowering.caffe.layers.convolution import SIDES, pair

POOLING: dict[str, Any] = {
    **SIDES, "pool": Choice("MAX AVE STOCHASTIC", "MAX"), "kernel_size": int, "stride": int, "pad": int,
    "global_pooling": False, "round_mode": Choice("CEIL FLOOR", "CEIL"), "ceil_mode": True, "torch_pooling": False,
}  # fmt: skip
LARGEST_WINDOW = 100_000  # TensorRT's limit


class Side(NamedTuple):
    """The height or the width."""

    size: int
    window: int
    stride: int
    pad: int
    places: int

    @property
    def overhang(self) -> int:
        """How far the last window reaches beyond the padding."""
        return max((self.places - 1) * self.stride + self.window - self.size - 2 * self.pad, 0)

    @property
    def is_same_padding(self) -> bool:
        """Whether TensorFlow's "same", which UFF has, puts the windows in these places."""
        total = max((self.places - 1) * self.stride + self.window - self.size, 0)
        return self.places == -(-self.size // self.stride) and total // 2 == self.pad

    def shares(self) -> list[float]:
        """For each place, the whole window over the part that an average counts: the padding, not the overhang."""
        return [1.0] * (self.places - 1) + [self.window / (self.window - self.overhang)]


def rounds_up(settings: Settings) -> bool:
    """Forks have their own names for this."""
    return bool(settings.round_mode == "CEIL" and settings.ceil_mode and not settings.torch_pooling)


def _sides(net: Builder, settings: Settings, x: str) -> list[Side]:
    sizes, pads = net.image(x)[1:], pair(settings, "pad", 0)
    windows = sizes if settings.global_pooling else pair(settings, "kernel", 0)
    sides = []
    for size, window, stride, pad in zip(sizes, windows, pair(settings, "stride", 1), pads, strict=True):
        require(pad < window, f"has a pad of {pad}, which must be less than its kernel of {window}")
        room = size + 2 * pad - window
        places = (-(-room // stride) if rounds_up(settings) else room // stride) + 1
        places -= any(pads) and (places - 1) * stride >= size + pad
        require(places > 0, f"has a kernel of {window}, too large for {net.show(x)}", "Check the input sizes")
        require(
            (places - 1) * stride < size + pad,
            f"has its last window wholly outside {net.show(x)}, for which Caffe gives no usable number",
            "Choose another input size, or add `round_mode: FLOOR`",
        )
        sides.append(Side(size, window, stride, pad, places))
    return sides


@handles("Pooling", block="pooling_param", schema=POOLING)
def pooling(net: Builder, settings: Settings, x: str) -> str:
    require(settings.pool != "STOCHASTIC", "pools stochastically, which TensorRT cannot", PLUGIN_OR_CUT)
    sides, is_max = _sides(net, settings, x), settings.pool == "MAX"
    down, across = sides
    is_whole = all(side.places == 1 and side.window >= side.size and not side.pad for side in sides)
    if is_whole and (down.overhang or across.overhang or down.size * across.size >= LARGEST_WINDOW):
        return net.reduce("max" if is_max else "mean", x, [2, 3])
    fits = down.window * across.window < LARGEST_WINDOW
    require(fits, f"has a kernel of {LARGEST_WINDOW} pixels or more, which TensorRT cannot pool", "Check its sizes")
    attrs: dict[str, Any] = {"func": "max" if is_max else "avg", "inputs_orders": ["NC+"]}
    attrs |= {"kernel": [down.window, across.window], "strides": [down.stride, across.stride]}
    padding = {"padding": [down.pad, across.pad]} if down.pad or across.pad else {}
    if not down.overhang and not across.overhang:
        return net.step("Pool", x, **attrs, **padding)
    if down.is_same_padding and across.is_same_padding and (is_max or not padding):
        return net.step("Pool", x, **attrs, implicit_padding="same")
    if is_max and net.graph[x].attrs.get("func") != "relu":  # zeros could win, but copies of the edge cannot
        for axis, side in enumerate(sides, 2):
            if side.overhang:
                edge = net.cut(x, {axis: range(side.size - 1, side.size)})
                x = net.step("Concat", x, *[edge] * side.overhang, axis=axis)
        return net.step("Pool", x, **attrs, **padding)
    x = net.step("Pool", net.pad(x, {2: (0, down.overhang), 3: (0, across.overhang)}), **attrs, **padding)
    if is_max:
        return x
    import numpy as np

    require_room(down.places, across.places)
    shares = np.outer(down.shares(), across.shares()).astype("float32")
    return net.binary("mul", x, net.constant(Tensor.from_array(shares)))
