"""What the detection plugins share. Every size is fixed but the number of boxes that suppression keeps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from enginesmith.backends.onnx.plugins.expressions import Term, join

OUT = -10000.0  # the score of a box that is out of the running; half precision holds it
# TensorRT's layers sort and suppress no more boxes than these at once.
MOST_SORTED, MOST_SUPPRESSED = 3840, 5000


def moved(boxes: Any, offsets: Term) -> Term:
    """Shift the centres by the first two offsets and stretch the sides by the others. `boxes` may be an array."""
    sides = boxes[..., 2:4] - boxes[..., 0:2]
    centres = boxes[..., 0:2] + sides * 0.5 + offsets[..., 0:2] * sides
    halves = offsets[..., 2:4].apply("Exp") * (sides * 0.5)
    return join([centres - halves, centres + halves])


def only(scores: Term, mask: Any) -> Term:
    """Put the boxes whose mask is 0 out of the running."""
    return scores * mask + (1 - mask) * OUT


def running(scores: Term) -> Term:
    """The mask of the boxes that are still in, with an axis for the columns."""
    return (scores - OUT / 2).clip(0, 1).apply("Unsqueeze", axes=[2])


def suppress(boxes: Term, scores: Term, iou: float, most: int, floor: float = OUT / 2) -> Term:
    """[batch, class, box] scores, less the boxes that overlap a better one of their class or are not above `floor`."""
    kept = boxes.apply("NonMaxSuppression", scores, boxes.ints([most]), [iou], [floor], dtype="int64")
    ones = kept.apply("Gather", 0, axis=1).cast("float32") * 0 + 1
    return only(scores, (scores.clip(-1, 1) * 0).apply("ScatterND", kept, ones))


def propose(
    scores: Term, boxes_at: Callable[[Term], Term], candidates: int, keep: int, iou: float, pixel: float = 0
) -> Term:
    """The best `keep` of the best `candidates` boxes that survive suppression, then zeros.

    Suppression is greedy, so taking the candidates a share at a time, best first, changes nothing. `pixel` is added
    to each side when boxes are compared.
    """
    survivors: list[tuple[Term, Term]] = []
    count = 0
    while candidates:
        share = min(candidates, MOST_SORTED, max(MOST_SUPPRESSED - count, 1000))
        best, positions = scores.best(share)
        scores = scores.apply("ScatterElements", positions, best * 0 + OUT, axis=1)
        best, boxes = (join(side, 1) for side in zip(*survivors, (best, boxes_at(positions)), strict=True))
        candidates, total, count = candidates - share, count + share, min(keep, count + share)
        compared = boxes + np.array([0, 0, pixel, pixel]) if pixel else boxes
        best, positions = suppress(compared, best.reshape(1, 1, total), iou, keep).reshape(1, total).best(count)
        survivors = [(best, boxes.rows(total, 4, positions))]
    best, boxes = survivors[0]
    return padded(boxes * running(best), count, keep, [0] * 4)


def padded(rows: Term, count: int, wanted: int, blank: list[int]) -> Term:
    if count == wanted:
        return rows
    return join([rows, Term(rows.out, rows.out.repeated(np.tile(blank, (1, wanted - count, 1))))], 1)


def crop(pixels: Term, total: int, channels: int, boxes: Term, count: int, size: tuple[int, int], maps: Any) -> Term:
    """TensorFlow's crop and resize, as [batch x count, channels, *size].

    Each image has `total` rows in `pixels`. `maps` has, for each box or for all, the first row of its feature map,
    and the map's height and width.
    """
    start, *sides = maps
    boxes, corners, shares, masks = boxes.reshape(1, count, 4), [], [], []
    for axis, (steps, side) in enumerate(zip(size, sides, strict=True)):
        last, shape = side.cast("float32") - 1, (1, count, steps, 1) if axis == 0 else (1, count, 1, steps)
        first, span = boxes[..., axis : axis + 1], boxes[..., axis + 2 : axis + 3] - boxes[..., axis : axis + 1]
        at = first * last + span * last / max(steps - 1, 1) * (np.arange(steps) if steps > 1 else [0.5])
        inside = at.apply("Relu").apply("Min", last)
        below = inside.apply("Floor")
        corners.append([edge.cast("int64").reshape(*shape) for edge in (below, inside.apply("Ceil"))])
        shares.append((inside - below).reshape(*shape, 1))
        masks.append((1 - (at - inside).apply("Abs").above(1e-4)).reshape(*shape, 1))
    origin, width = (term.apply("Unsqueeze", axes=[3]) for term in (start + pixels.images(3) * total, sides[1]))
    table, parts = pixels.reshape(total, channels), []
    for row, row_share in zip(corners[0], (1 - shares[0], shares[0]), strict=True):
        for column, column_share in zip(corners[1], (1 - shares[1], shares[1]), strict=True):
            weight = row_share * masks[0] * (column_share * masks[1])
            parts.append(table.apply("Gather", origin + row * width + column, axis=0) * weight)
    return sum(parts[1:], parts[0]).reshape(count, *size, channels).transpose(0, 3, 1, 2)
