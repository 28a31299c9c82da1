"""Layers that move or repeat elements."""

import itertools
import math

from enginesmith.formats.caffe.settings import SHAPE, Settings
from enginesmith.graph.core import Node
from enginesmith.lowering.caffe.builder import MANY, PLUGIN_OR_CUT, Builder, handles, require
from enginesmith.lowering.tensorflow.layers import resize

UPSAMPLE = {"scale": float, "scale_h": float, "scale_w": float}
INTERP = dict.fromkeys(("height", "width", "zoom_factor", "shrink_factor", "pad_beg", "pad_end"), 0)
MAX_FACTOR = 1024


@handles("Split")
def split(net: Builder, settings: Settings, x: str) -> list[str]:
    return [x] * len(net.layer.tops)


@handles("Concat", block="concat_param", schema={"axis": 1, "concat_dim": int}, bottoms=(1, MANY))
def concat(net: Builder, settings: Settings, *bottoms: str) -> str:
    axis = net.along(bottoms[0], settings.concat_dim if "concat_dim" in settings else settings.axis)
    return net.step("Concat", *bottoms, axis=axis) if len(bottoms) > 1 else bottoms[0]


@handles("Slice", block="slice_param", schema={"axis": 1, "slice_dim": int, "slice_point": [int]})
def slice_(net: Builder, settings: Settings, x: str) -> list[str]:
    axis = net.along(x, settings.slice_dim if "slice_dim" in settings else settings.axis)
    size, count = net.shape(x)[axis], len(net.layer.tops)
    require(settings.slice_point or not size % count, f"cannot divide {size} evenly among {count} tops")
    points = [0, *(settings.slice_point or range(size // count, size, size // count)), size]
    spans = list(itertools.starmap(range, itertools.pairwise(points)))
    require(len(spans) == count, f"has {count} tops, so it needs {count - 1} slice points")
    require(all(spans) and min(points) == 0, f"needs slice points that rise from 1 to at most {size - 1}")
    return [net.cut(x, {axis: span}) for span in spans]


@handles("Crop", block="crop_param", schema={"axis": 2, "offset": [int]}, bottoms=2)
def crop(net: Builder, settings: Settings, x: str, model: str) -> str:
    shape, sizes = net.shape(x), net.shape(model)
    fits = len(shape) == len(sizes) and -len(shape) <= settings.axis < len(shape)
    require(fits, f"cannot crop {net.show(x)} like {net.show(model)} from axis {settings.axis}")
    axes = range(settings.axis % len(shape), len(shape))
    require(len(settings.offset) in (0, 1, len(axes)), f"needs one offset, or {len(axes)}")
    offsets = (settings.offset or [0]) * len(axes)
    spans = {axis: range(offset, offset + sizes[axis]) for axis, offset in zip(axes, offsets, strict=False)}
    fits = all(span.start >= 0 and span.stop <= shape[axis] for axis, span in spans.items())
    require(fits, f"cannot crop {net.show(model)} out of {net.show(x)} at its offset", "Check the input sizes")
    return net.cut(x, spans)


@handles("Flatten", block="flatten_param", schema={"axis": 1, "end_axis": -1})
def flatten(net: Builder, settings: Settings, x: str) -> str:
    shape = net.shape(x)
    inside = all(-len(shape) <= axis < len(shape) for axis in (settings.axis, settings.end_axis))
    first, last = settings.axis % len(shape), settings.end_axis % len(shape)
    require(inside and first <= last, f"cannot flatten axes {settings.axis} to {settings.end_axis} of {net.show(x)}")
    return net.reshape(x, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


@handles("Reshape", block="reshape_param", schema={"shape": SHAPE, "axis": 0, "num_axes": -1})
def reshape(net: Builder, settings: Settings, x: str) -> str:
    shape, dims = net.shape(x), list(settings.shape.dim)
    problem = f"cannot give {net.show(x)} the shape {dims}"
    first = settings.axis if settings.axis >= 0 else len(shape) + settings.axis + 1
    last = len(shape) if settings.num_axes == -1 else first + settings.num_axes
    require(0 <= first <= last <= len(shape) and 0 not in dims[len(shape) - first :], problem)
    target = [*shape[:first], *(size or shape[first + place] for place, size in enumerate(dims)), *shape[last:]] or [1]
    if first == 0 and dims and dims[0] > 0 and not net[x].constant and not dims[0] % net.declared_batch:
        target[0] = dims[0] // net.declared_batch * net.inferred.batch  # the file's own batch size, written out
    known = math.prod(size for size in target if size != -1)
    sizes = [math.prod(shape) // known if size == -1 else size for size in target]
    fits = math.prod(sizes) == math.prod(shape) and min(sizes) > 0 and target.count(-1) < 2
    require(fits, problem, "Check the input sizes")
    return net.reshape(x, sizes)


@handles("Permute", block="permute_param", schema={"order": [int]})
def permute(net: Builder, settings: Settings, x: str) -> str:
    axes = list(range(len(net.shape(x))))
    order = [*settings.order, *(axis for axis in axes if axis not in settings.order)]
    require(sorted(order) == axes, f"cannot put the axes of {net.show(x)} in the order {settings.order}")
    return x if order == axes else net.step("Transpose", x, permutation=order)


@handles("Tile", block="tile_param", schema={"axis": 1, "tiles": 0})
def tile(net: Builder, settings: Settings, x: str) -> str:
    axis = net.along(x, settings.axis)
    require(0 < settings.tiles * net.shape(x)[axis] < 2**20, "needs tiles above 0, for an axis below a million")
    return net.gather(x, axis, list(range(net.shape(x)[axis])) * settings.tiles)


@handles("ShuffleChannel", block="shuffle_channel_param", schema={"group": 1})
def shuffle_channel(net: Builder, settings: Settings, x: str) -> str:
    (channels, height, width), groups = net.image(x), settings.group
    require(groups > 0 and not channels % groups, f"cannot divide {channels} channels into {groups} groups")
    grouped = net.reshape(x, (net.shape(x)[0], groups, channels // groups, height * width))
    return net.reshape(net.step("Transpose", grouped, permutation=[0, 2, 1, 3]), net.shape(x))


@handles("Upsample", block="upsample_param", schema=UPSAMPLE)
def upsample(net: Builder, settings: Settings, x: str) -> str:
    """The layer of the YOLO forks, which repeats each pixel."""
    factors = [settings.scale_h or settings.scale, settings.scale_w or settings.scale]
    require(all(factors), "gives no scale, and forks differ on the default", "Add `upsample_param { scale: 2 }`")
    for axis, size, factor in zip((2, 3), net.image(x)[1:], factors, strict=True):
        require(1 <= factor <= MAX_FACTOR and factor.is_integer(), f"scales by {factor:g}", PLUGIN_OR_CUT)
        require(size * factor < 2**20, "would give a side of over a million pixels", "Check its scale")
        if factor > 1:
            x = net.gather(x, axis, [place for place in range(size) for _ in range(int(factor))])
    return x


@handles("Interp", block="interp_param", schema=INTERP, bottoms=(1, 2))
def interp(net: Builder, settings: Settings, x: str, model: str | None = None) -> str:
    """DeepLab's and PSPNet's bilinear resizing, which keeps the corners in place."""
    require(not settings.pad_beg and not settings.pad_end, "crops before it resizes", PLUGIN_OR_CUT)
    shrink, zoom = settings.shrink_factor or 1, settings.zoom_factor or 1
    sizes = [(size - 1) // shrink * zoom + 1 for size in net.image(x)[1:]]
    if "shrink_factor" not in settings and "zoom_factor" not in settings:
        sizes = list(net.image(model)[1:]) if model else [settings.height, settings.width]
    require(0 < min(sizes) <= max(sizes) < 2**16, "needs a factor, a height and width, or a second bottom")
    resizing = Node(net.node.name, "ResizeBilinear", attrs={"align_corners": True})
    resized = resize(net, resizing, net.step("Transpose", x, permutation=[0, 2, 3, 1]), net.constant(sizes))
    return net.step("Transpose", str(resized), permutation=[0, 3, 1, 2])
