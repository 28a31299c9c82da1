"""The plugins of single-shot detectors."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from enginesmith.backends.onnx.builder import Array
from enginesmith.backends.onnx.plugins import boxes as box
from enginesmith.backends.onnx.plugins.expressions import Fields, Operand, Term, form, join

CORNER, CENTER_SIZE, CORNER_SIZE, TF_CENTER = range(4)  # NMS_TRT's codeType


def _corners(rows: Array, columns: Array, sizes: Sequence[tuple[float, float]]) -> Array:
    """For each row, column and (width, height): xmin, ymin, xmax, ymax."""
    centres, halves = np.stack(np.meshgrid(columns, rows), -1)[:, :, None], np.array(sizes) / 2
    return np.concatenate([centres - halves, centres + halves], -1).reshape(-1, 4)


def _priors(corners: Array, fields: Fields) -> Array:
    return np.stack([corners, np.broadcast_to(fields["variance"], corners.shape)]).astype("float32")


def _stretched(side: float, ratio: float) -> tuple[float, float]:
    return side * math.sqrt(ratio), side / math.sqrt(ratio)


@form("GridAnchor_TRT", "GridAnchorRect_TRT")
def grid_anchor(fields: Fields, *_: Operand) -> list[Array]:
    count, ratios, sides = fields["numLayers"], fields["aspectRatios"], fields["featureMapShapes"]
    scales, layers = [*np.linspace(fields["minSize"], fields["maxSize"], count), 1], []
    for layer, (height, width) in enumerate(np.broadcast_to(np.reshape(sides, (count, -1)), (count, 2))):
        if layer:
            shapes = [*((scales[layer], ratio) for ratio in ratios), (math.sqrt(scales[layer] * scales[layer + 1]), 1)]
        else:
            shapes = list(zip((0.1, scales[0], scales[0]), ratios, strict=False))
        rows, columns = ((np.arange(size) + 0.5) / size for size in (height, width))
        layers.append(_priors(_corners(rows, columns, list(itertools.starmap(_stretched, shapes))), fields))
    return layers


@form("PriorBox_TRT")
def prior_box(fields: Fields, features: Operand, image: Operand) -> list[Array]:
    ratios, sizes = [1.0], []
    for ratio in fields["aspectRatios"]:
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio] if fields["flip"] else [ratio]
    for small, large in itertools.zip_longest(fields["minSize"], fields.get("maxSize", ())):
        sizes += [_stretched(small, 1), *([_stretched(math.sqrt(small * large), 1)] if large else [])]
        sizes += [_stretched(small, ratio) for ratio in ratios[1:]]
    height, width = (fields["imgH"], fields["imgW"]) if fields["imgH"] and fields["imgW"] else image.shape[1:]
    steps = fields["stepH"], fields["stepW"]
    if not all(steps):
        steps = height / features.shape[1], width / features.shape[2]
    rows, columns = ((np.arange(features.shape[axis + 1]) + fields["offset"]) * steps[axis] for axis in (0, 1))
    corners = _corners(rows, columns, sizes) / ([width, height] * 2)
    return [_priors(corners.clip(0, 1) if fields["clip"] else corners, fields)]


@form("NMS_TRT")
def nms(fields: Fields, *operands: Operand) -> Term:
    locations, confidences, priors = (operands[position] for position in fields["inputOrder"])
    count, classes, keep = priors.shape[1] // 4, fields["numClasses"], fields["keepTopK"]
    sets = 1 if fields["shareLocation"] else classes
    offsets = locations.term(1, count, 4) if sets == 1 else locations.term(count, sets, 4).transpose(0, 2, 1, 3)
    boxes = _decoded(fields, offsets, priors)

    scores = confidences.term(count, classes).transpose(0, 2, 1)
    if fields["confSigmoid"]:
        scores = scores.apply("Sigmoid")
    if fields["topK"] < count:
        scores = box.only(scores, 1 - scores.best(fields["topK"])[0][..., fields["topK"] - 1 : count].above(scores))
    scores = box.only(scores, np.arange(classes).reshape(1, -1, 1) != fields["backgroundLabelId"])
    compared = boxes if fields["isNormalized"] else boxes + np.array([0, 0, 1, 1])
    scores = box.suppress(
        compared.reshape(sets, count, 4),
        scores.reshape(sets, classes // sets, count),
        fields["nmsThreshold"],
        min(fields.get("per_class", keep), keep),
        max(fields["confidenceThreshold"], box.OUT / 2),
    )

    if fields.get("drops_empty"):
        inside = boxes.clip(0, 1)
        shorter = (inside[..., 2:4] - inside[..., 0:2]).apply("ReduceMin", axes=[3], keepdims=0)
        scores = box.only(scores, shorter.above(1e-6).reshape(sets, 1, count))

    found = min(keep, classes * count)
    best, positions = scores.reshape(1, classes * count).best(found)
    labels = positions / count
    chosen = boxes.rows(sets * count, 4, positions - labels * count if sets == 1 else positions).clip(0, 1)
    columns = [column.reshape(1, found, 1) for column in (labels.cast("float32") + 1, best)]
    rows = join([columns[1] * 0, *columns, chosen]) * box.running(best)
    image = best.images(3).cast("float32") * np.eye(7)[0]
    rows = box.padded(rows, found, keep, [0] * 7) + image - np.eye(7)[1]  # an unused row's class is -1
    return rows.being(1, keep, 7)


def _decoded(fields: Fields, offsets: Term, priors: Operand) -> Term:
    count, code = priors.shape[1] // 4, fields["codeType"]
    planes: Any = priors.term(count * 8) if priors.array is None else priors.array.reshape(1, -1)
    anchors, variances = (planes[..., at : at + count * 4].reshape(1, 1, count, 4) for at in (0, count * 4))
    if code == TF_CENTER:
        offsets = offsets[..., [1, 0, 3, 2]]
    if code == TF_CENTER or not fields["varianceEncodedInTarget"]:
        offsets = offsets * variances
    if code in (CENTER_SIZE, TF_CENTER):
        return box.moved(anchors, offsets)
    if code == CORNER_SIZE:
        offsets = offsets * (anchors[..., [2, 3, 2, 3]] - anchors[..., [0, 1, 0, 1]])
    return offsets + anchors
