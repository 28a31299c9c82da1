"""Pairing two sides' detections for one sample, and counting those that are left."""

from typing import Any, List, NamedTuple, Tuple

import numpy as np

from ..records import JsonObject
from ..settings import Limits

CONFIDENT = 0.3
# What models set their thresholds for scores and for overlap to.
THRESHOLDS = np.array([0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8])
# Below FP32, a few confident detections may miss the tolerance by up to these factors.
NEAR_SCORES, NEAR_BOXES = 2.5, 2.0


class Rows(NamedTuple):
    """One side's detections for one sample."""

    places: Any
    boxes: Any
    labels: Any
    scores: Any
    is_full: bool


class Pair(NamedTuple):
    sample: int
    row: int
    other: int
    is_telling: bool  # confident, and with boxes so alike that their masks must be too


def used(rule: JsonObject, table: Any) -> Rows:
    table = table.reshape(-1, table.shape[-1]).astype(np.float64)
    places = np.flatnonzero(table[:, rule["score"]] > 0)
    rows = table[places]
    return Rows(places, rows[:, rule["box"]], rows[:, rule["label"]], rows[:, rule["score"]], len(rows) == len(table))


def _overlaps(a: Rows, b: Rows) -> Any:
    """The intersection over union of each two boxes, or 0 if their classes differ."""
    starts = np.maximum(a.boxes[:, None, :2], b.boxes[None, :, :2])
    shared = np.maximum(np.minimum(a.boxes[:, None, 2:], b.boxes[None, :, 2:]) - starts, 0).prod(axis=2)
    areas = [np.abs(rows.boxes[:, 2:] - rows.boxes[:, :2]).prod(axis=1) for rows in (a, b)]
    return (a.labels[:, None] == b.labels) * shared / np.maximum(areas[0][:, None] + areas[1] - shared, 1e-30)


def _crowding(rows: Rows) -> Any:
    """Each row's largest overlap with a better one."""
    overlaps = _overlaps(rows, rows) * (rows.scores[:, None] < rows.scores)
    return overlaps.max(axis=1) if overlaps.size else np.zeros(0)


def _between(low: float, high: float) -> Any:
    return THRESHOLDS[np.logical_and(low <= THRESHOLDS, high + 1e-6 >= THRESHOLDS)]


class Cuts:
    """Where the model's thresholds may lie, given what it kept. Rounding decides the fate of a row that is at one."""

    def __init__(self, samples: List[Rows], limits: Limits) -> None:
        self.tolerance = limits.tolerance
        lowest = np.concatenate([rows.scores for rows in samples] + [[1]]).min()
        crowding = np.concatenate([_crowding(rows) for rows in samples] + [[0]]).max()
        self.scores = _between(lowest - 0.1, lowest)
        self.overlaps = _between(crowding - self.tolerance["boxes"], crowding + 0.05 if crowding > 0.25 else 0.5)

    def at_score(self, rows: Rows) -> Any:
        return (np.abs(rows.scores[:, None] - self.scores) <= self.tolerance["scores"]).any(axis=1)

    def at_overlap(self, rows: Rows) -> Any:
        return (np.abs(_crowding(rows)[:, None] - self.overlaps) <= self.tolerance["boxes"]).any(axis=1)


class Matching:
    """One sample's detections, paired one to one within a class, nearest first."""

    def __init__(self, ours: Rows, theirs: Rows, rule: JsonObject, limits: Limits, cuts: Cuts) -> None:
        self.ours, self.theirs, tolerance = ours, theirs, limits.tolerance
        side = max(1.0, np.abs(ours.boxes).max()) if len(ours.boxes) else 1.0  # boxes may be in pixels
        self.box_gaps = np.abs(ours.boxes[:, None] - theirs.boxes).max(axis=2) / side / tolerance["boxes"]
        self.score_gaps = np.abs(ours.scores[:, None] - theirs.scores) / tolerance["scores"]
        self.overlaps = _overlaps(ours, theirs)
        self.free = [np.ones(len(rows.scores), bool) for rows in (ours, theirs)]
        alike = ours.labels[:, None] == theirs.labels
        if not limits.is_strict("boxes"):  # a small box can be within the tolerance and still be elsewhere
            alike &= (self.overlaps >= 0.5) | (self.box_gaps <= 0.25)
        self.matches = self._pair(alike & (self.box_gaps <= 1) & (self.score_gaps <= 1))
        self.error = max([abs(ours.scores[row] - theirs.scores[other]) for row, other in self.matches], default=0.0)
        excused = self._excused(rule, cuts)
        scored = self.score_gaps <= (1 if limits.is_strict("scores") else NEAR_SCORES)
        near = self._pair(alike & scored & (self.box_gaps <= (1 if limits.is_strict("boxes") else NEAR_BOXES)))
        far = self._pair(scored & (self.overlaps >= 0.5))  # two rivals for one object swapped places
        self.counts = self._count(near, far, excused, cuts)

    def pairs(self, sample: int) -> List[Pair]:
        ours, theirs = self.ours, self.theirs
        telling = (ours.scores[:, None] >= CONFIDENT) & ((self.overlaps >= 0.95) | (self.box_gaps <= 0.01))
        return [
            Pair(sample, ours.places[row], theirs.places[other], telling[row, other]) for row, other in self.matches
        ]

    def _pair(self, allowed: Any) -> List[Tuple[int, int]]:
        rows, others = np.nonzero(allowed & self.free[0][:, None] & self.free[1])
        order, pairs = np.argsort(self.box_gaps[rows, others] + self.score_gaps[rows, others], kind="mergesort"), []
        for row, other in zip(rows[order].tolist(), others[order].tolist()):
            if self.free[0][row] and self.free[1][other]:
                self.free[0][row] = self.free[1][other] = False
                pairs.append((row, other))
        return pairs

    def _excused(self, rule: JsonObject, cuts: Cuts) -> List[Any]:
        """For each side, the rows that need no match: at the score threshold, or tied for a full list's last place.

        A plugin may also give rows to boxes outside the image, which push the model's last rows off the list.
        """
        ours, theirs = self.ours, self.theirs
        excused = [cuts.at_score(ours), cuts.at_score(theirs)]
        if self.matches:
            for mine, rows, others in (excused[0], ours, theirs), (excused[1], theirs, ours):
                if others.is_full:
                    is_pushed = rows is ours and rule.get("keeps_outside") and _outside(theirs).any()
                    mine |= (rows.is_full or bool(is_pushed)) & (rows.scores <= others.scores.min() + 2 * self.error)
            if rule.get("keeps_outside"):
                excused[1] |= _outside(theirs)
        for mine, free in zip(excused, self.free):  # excuses never outnumber matches by more than one
            mine[np.flatnonzero(mine & free)[len(self.matches) + 1 :]] = False
            mine &= free
        return excused

    def _count(
        self, near: List[Tuple[int, int]], far: List[Tuple[int, int]], excused: List[Any], cuts: Cuts
    ) -> JsonObject:
        ours, theirs = sides = self.ours, self.theirs

        def confident(pairs: List[Tuple[int, int]]) -> int:
            return sum(bool(max(ours.scores[row], theirs.scores[other]) >= CONFIDENT) for row, other in pairs)

        left = [free & ~mine for free, mine in zip(self.free, excused)]
        missed = [mask & (rows.scores >= CONFIDENT) for mask, rows in zip(left, sides)]
        crowded = [mask & cuts.at_overlap(rows) if mask.any() else mask for mask, rows in zip(missed, sides)]
        paired = float(ours.scores[~self.free[0]].sum())
        faint = [float(rows.scores[mask & ~sure].sum()) for mask, sure, rows in zip(left, missed, sides)]
        return {
            "expected": len(ours.scores),
            "found": len(theirs.scores),
            "matched": len(self.matches),
            "confident": int((ours.scores >= CONFIDENT).sum()),
            "confident_matched": sum(bool(ours.scores[row] >= CONFIDENT) for row, _ in self.matches),
            "lost": int((missed[0] & ~crowded[0]).sum()),
            "invented": int((missed[1] & ~crowded[1]).sum()),
            "far": confident([(row, other) for row, other in far if not (excused[0][row] and excused[1][other])]),
            "near": confident(near) + int(crowded[0].sum() + crowded[1].sum()),
            "rows": max(int((~mine).sum()) for mine in excused),
            "weight": paired + max(faint),
            "weight_matched": paired,
        }


def _outside(rows: Rows) -> Any:
    return ((rows.boxes[:, 2:] <= 0) | (rows.boxes[:, :2] >= 1)).any(axis=1)
