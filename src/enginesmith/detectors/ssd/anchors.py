"""An SSD's anchors: computed from its own graph, whatever generator made them, and matched against GridAnchor_TRT."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from enginesmith.detectors.reading import Reader
from enginesmith.detectors.ssd import constants

Box = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax, as the plugins have it
TOLERANCE = 2e-6  # of the image's side: float32 rounding


def compute(model: Reader, tensor: str) -> list[Box]:
    values = constants.evaluate(model, tensor).items
    boxes = list(zip(values[1::4], values[0::4], values[3::4], values[2::4], strict=False))
    if not boxes or not all(left < right and top < bottom for left, top, right, bottom in boxes):
        raise model.unsupported("has anchors with no area", "Correct its `anchor_generator`.")
    return boxes


def grid(sides: Sequence[int], smallest: float, largest: float, ratios: Sequence[float]) -> Iterator[Box]:
    """What GridAnchor_TRT gives for square feature maps."""
    scales = [smallest + (largest - smallest) * layer / (len(sides) - 1) for layer in range(len(sides))] + [1.0]
    for layer, side in enumerate(sides):
        cell = [*((scales[layer], ratio) for ratio in ratios), (math.sqrt(scales[layer] * scales[layer + 1]), 1.0)]
        if layer == 0:
            cell = [(0.1, ratios[0]), *cell[1:3]]
        halves = [(scale * math.sqrt(ratio) / 2, scale / math.sqrt(ratio) / 2) for scale, ratio in cell]
        centres = [(step + 0.5) / side for step in range(side)]
        yield from ((x - w, y - h, x + w, y + h) for y in centres for x in centres for w, h in halves)


def grid_fields(boxes: Sequence[Box]) -> dict[str, Any] | None:
    """The fields with which GridAnchor_TRT gives exactly these anchors, if there are any.

    GridAnchorRect_TRT is never of use. The API scales a non-square image's anchors to keep their shape in pixels,
    which the plugin does not, and most releases also place them wrongly.
    """
    centres = [(left + right) / 2 for left, _, right, _ in boxes]
    sides: list[int] = []
    starts, per_cell = [0], 3
    while (start := starts[-1]) < len(boxes) and centres[start] > 0:
        if len(sides) == 1:
            per_cell = next(n for n, x in enumerate([*centres[start:], math.inf]) if abs(x - centres[start]) > 1e-5)
        sides.append(max(round(0.5 / centres[start]), 1))
        starts.append(start + sides[-1] ** 2 * per_cell)
    if starts[-1] != len(boxes) or len(sides) < 2 or per_cell < 4:
        return None
    ratios = [_typed(width / height) for width, height in map(size, boxes[starts[1] : starts[1] + per_cell - 1])]
    smallest, largest = (_typed(math.sqrt(math.prod(size(boxes[row])))) for row in (1, starts[-2]))
    if (
        min(smallest, largest, *ratios) <= 0
        or max(map(math.dist, grid(sides, smallest, largest, ratios), boxes)) > TOLERANCE
    ):
        return None
    return {
        "numLayers": len(sides),
        "featureMapShapes": sides,
        "minSize": smallest,
        "maxSize": largest,
        "aspectRatios": ratios,
    }


def size(box: Box) -> tuple[float, float]:
    return box[2] - box[0], box[3] - box[1]


def _typed(value: float) -> float:
    """The number that a config most likely held."""
    return round(value, 4) if abs(round(value, 4) - value) < 1e-5 else round(value, 6)
