"""Caffe's layers that OpenCV lacks or computes differently, in numpy, straight from their definitions."""

from typing import Any, Callable, Dict, List

import numpy as np

Array = Any
Settings = Dict[str, Any]
Forward = Callable[[List[Array], Settings, List[Array]], Array]
Condition = Callable[[Settings, List[Any]], Any]


class Layer:
    def __init__(self, forward: Forward, is_needed: Condition) -> None:
        self.forward, self.is_needed = forward, is_needed


LAYERS = {}  # type: Dict[str, Layer]


def layer(name: str, when: Condition = lambda *_: True) -> Callable[[Forward], Forward]:
    """`when` takes the settings and the bottoms' shapes, and tells whether OpenCV's own layer will not do."""

    def register(forward: Forward) -> Forward:
        LAYERS[name] = Layer(forward, when)
        return forward

    return register


@layer("Clip")
def clip(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    return np.clip(bottoms[0], settings["min"], settings["max"])


@layer("Log")
def log(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    base = np.e if settings["base"] == -1 else settings["base"]
    return np.log(settings["shift"] + settings["scale"] * bottoms[0]) / np.log(base)


@layer("Swish")
def swish(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    return bottoms[0] / (1 + np.exp(-settings["beta"] * bottoms[0]))


@layer("Reduction")
def reduction(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    rows = bottoms[0].reshape((*bottoms[0].shape[: settings["axis"]], -1)).astype("float64")
    terms = {"SUM": rows, "ASUM": abs(rows), "SUMSQ": rows**2, "MEAN": rows / rows.shape[-1]}
    return settings["coeff"] * terms[settings["operation"]].sum(-1)


@layer("Tile")
def tile(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    return np.concatenate(bottoms * settings["tiles"], settings["axis"])


@layer("Upsample")
def upsample(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    down, across = (int(settings[side] or settings["scale"]) for side in ("scale_h", "scale_w"))
    return bottoms[0].repeat(down, 2).repeat(across, 3)


@layer("Bias")
def bias(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    return bottoms[0] + lined_up([*bottoms, *blobs][1], bottoms[0], settings["axis"])


def lined_up(values: Array, x: Array, axis: int) -> Array:
    """With its first axis at `axis`."""
    rank = x.ndim - axis % x.ndim
    return values.reshape((values.shape + (1,) * rank)[:rank])


@layer("Normalize", lambda settings, _: settings["across_spatial"] and not settings["channel_shared"])
def normalize(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    x = bottoms[0]
    return x / np.sqrt((x.astype("float64") ** 2).sum() + settings["eps"]) * lined_up(blobs[0], x, 1)


def is_unusual(settings: Settings, shapes: List[Any]) -> bool:
    """OpenCV counts other places where only one side is padded, or the window is larger than the image."""
    if "kernel_h" not in settings:
        return False
    room = [size + 2 * settings["pad_" + side] - settings["kernel_" + side] for size, side in zip(shapes[0][2:], "hw")]
    return min(room) < 0 or bool(settings["pad_h"]) != bool(settings["pad_w"])


@layer("Pooling", is_unusual)
def pooling(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    x = bottoms[0]
    for axis, side in ((2, "h"), (3, "w")):  # a maximum and an average over a rectangle are both separable
        size, (window, stride, pad) = x.shape[axis], (settings[key + side] for key in ("kernel_", "stride_", "pad_"))
        count = int((np.ceil if settings["ceil_mode"] else np.floor)((size + 2 * pad - window) / stride)) + 1
        if (settings["pad_h"] or settings["pad_w"]) and (count - 1) * stride >= size + pad:
            count -= 1
        results = []
        for start in range(-pad, count * stride - pad, stride):
            end = min(start + window, size + pad)
            part = x.take(range(max(start, 0), min(end, size)), axis)
            results.append(part.max(axis) if settings["pool"] == "MAX" else part.sum(axis) / (end - start))
        x = np.stack(results, axis)
    return x


@layer("Scale", lambda settings, shapes: len(shapes) > 1 or (settings["axis"], settings["num_axes"]) != (1, 1))
def scale(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    x, *operands = [*bottoms, *blobs]
    factors, *offsets = (lined_up(operand, x, settings["axis"]) for operand in operands)
    return x * factors + sum(offsets)


@layer("Axpy")
def axpy(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    return lined_up(bottoms[0], bottoms[1], 0) * bottoms[1] + bottoms[2]


@layer("BatchNorm", lambda settings, _: not settings["use_global_stats"])
def batch_norm(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    x, axes = bottoms[0], tuple(range(2, bottoms[0].ndim))
    x = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + settings["eps"])
    return x * lined_up(blobs[3], x, 1) + lined_up(blobs[4], x, 1) if blobs[3:] else x


@layer("LRN", lambda settings, _: settings["k"] != 1 and settings["norm_region"] == "ACROSS_CHANNELS")
def lrn(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    x, size = bottoms[0], settings["local_size"]
    sums = [(x[:, max(at - size // 2, 0) : at + size // 2 + 1] ** 2).sum(1) for at in range(x.shape[1])]
    return x / (settings["k"] + settings["alpha"] / size * np.stack(sums, 1)) ** settings["beta"]


@layer("InnerProduct", lambda settings, _: settings["transpose"])
def inner_product(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    return bottoms[0].reshape(-1, len(blobs[0])) @ blobs[0] + sum(blobs[1:])


@layer("Deconvolution", lambda settings, shapes: max(settings["dilation"]) > 1 or len(shapes) > 1)
def deconvolution(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    kernel = blobs[0].reshape((settings["group"], -1, *blobs[0].shape[1:]))
    (down, across), (top, left) = ([settings[key + side] for side in "hw"] for key in ("stride_", "pad_"))
    gaps, results = np.array(settings["dilation"]), []
    for x in bottoms:
        height, width = x.shape[2:]
        sizes = np.array([(height - 1) * down, (width - 1) * across]) + gaps * (np.array(kernel.shape[3:]) - 1) + 1
        full = np.zeros((len(kernel), kernel.shape[2], *sizes))
        for tap in np.ndindex(*kernel.shape[3:]):
            row, column = gaps * tap
            part = np.einsum(
                "gchw,gck->gkhw", x.reshape(len(kernel), -1, height, width), kernel[(Ellipsis,) + tuple(tap)]
            )
            full[..., row::down, column::across][..., :height, :width] += part
        y = full.reshape(1, -1, *sizes)[..., top : sizes[0] - top, left : sizes[1] - left]
        results.append(y + sum(lined_up(offsets, y, 1) for offsets in blobs[1:]))
    return results


def has_unusual_boxes(settings: Settings, shapes: List[Any]) -> Any:
    is_plain = settings["share_location"] and not settings["variance_encoded_in_target"]
    return not is_plain or settings["code_type"] == "CORNER_SIZE" or settings["background_label_id"] < 0


@layer("DetectionOutput", has_unusual_boxes)
def detection_output(bottoms: List[Array], settings: Settings, blobs: List[Array]) -> Array:
    priors, variances = bottoms[2].reshape(2, -1, 1, 4)
    offsets = bottoms[0].reshape(len(priors), -1, 4) * (1 if settings["variance_encoded_in_target"] else variances)
    sizes = priors[..., 2:] - priors[..., :2]
    if settings["code_type"] == "CENTER_SIZE":
        centres, halves = priors[..., :2] + sizes * (0.5 + offsets[..., :2]), sizes * np.exp(offsets[..., 2:]) / 2
        boxes = np.concatenate([centres - halves, centres + halves], -1)
    else:
        boxes = priors + offsets * (np.tile(sizes, 2) if settings["code_type"] == "CORNER_SIZE" else 1)
    rows = []
    for label, scores in enumerate(bottoms[1].reshape(len(priors), -1).T):
        own = boxes[:, label % boxes.shape[1]]
        waiting = np.argsort(-scores, kind="stable")[: settings["nms_param"]["top_k"]]
        waiting = waiting[scores[waiting] > settings["confidence_threshold"]]
        while len(waiting) and label != settings["background_label_id"]:
            best, waiting = waiting[0], waiting[1:]
            rows.append([0, label, scores[best], *own[best]])
            waiting = waiting[overlaps(own[best], own[waiting]) <= settings["nms_param"]["nms_threshold"]]
    keep = settings["keep_top_k"]
    return np.array([*sorted(rows, key=lambda row: -row[2]), *[[0] * 7] * keep][:keep])


def overlaps(box: Array, others: Array) -> Array:
    def area(low: Array, high: Array) -> Array:
        return (high - low).clip(0).prod(-1)

    shared = area(np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:]))
    return shared / np.maximum(area(box[:2], box[2:]) + area(others[:, :2], others[:, 2:]) - shared, 1e-30)
