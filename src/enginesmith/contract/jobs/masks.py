"""Masks: a decision for each pixel of a segmentation map, or of each detection's mask.

Each class of each mask is judged against its own area, so that the background cannot outvote a small object.
"""

from typing import Any, Optional

import numpy as np

from ..records import JsonObject
from ..settings import Limits
from . import classes, tensors

LEAST_PIXELS = 64


def recognise(name: str, rule: JsonObject, wanted: Any) -> Optional[JsonObject]:
    found = classes.recognise(name, rule, wanted)
    if not found:
        return None
    sides = [size for axis, size in enumerate(wanted.shape) if axis not in (0, found.get("axis")) and size > 1]
    is_map = np.prod(sides) >= LEAST_PIXELS and (len(sides) > 1 or found["scores"] != "sigmoid")
    return dict(found, kind="masks") if is_map else None


def blind(name: str, rule: JsonObject, wanted: Any) -> Optional[str]:
    return None if "of" in rule else tensors.blind(name, rule, wanted)


def compare(rule: JsonObject, wanted: Any, found: Any, limits: Limits) -> JsonObject:
    if "of" in rule:
        return _per_detection(rule, wanted, found, limits)
    if limits.is_strict("tensors"):
        return tensors.compare(rule, wanted, found, limits)
    return _maps(rule, wanted, found, limits.tolerance["tensors"])


def _maps(rule: JsonObject, wanted: Any, found: Any, limit: float) -> JsonObject:
    decisions = classes.decide(rule, wanted, found)
    typical = float(decisions.errors.mean(axis=1).max())
    report = classes.summarise(rule, wanted, found, decisions, typical, limit)
    pixels, flipped = decisions.wanted.shape[1], decisions.flipped(limit)
    # Which pixels count, the share of a class's area that they may take up, and how many are too few to matter.
    checks = [(flipped, min(2.5 * limit, 0.25), max(2, pixels * limit / 20))]
    if rule["scores"] != "labels":
        checks.append((decisions.overturned(limit), limit / 2, 2))
    problem = None
    if flipped.mean() > min(limit, classes.MOST_FLIPS):
        problem = f"gives another class to {flipped.mean():.1%} of its pixels"
    for wrong, share, few in checks:
        for at in np.flatnonzero(wrong.sum(axis=1) > few):
            ours, theirs = decisions.wanted[at], decisions.found[at]
            labels, counts = np.unique(np.concatenate([ours[wrong[at]], theirs[wrong[at]]]), return_counts=True)
            for label, count in zip(labels[counts > few], counts[counts > few]):
                area = int(((ours == label) | (theirs == label)).sum())
                if not problem and count > share * area:
                    problem = f"changes {count} of the {area} pixels of class {int(label)} in a mask"
    return dict(report, problem=report["problem"] or problem)


def _per_detection(rule: JsonObject, wanted: Any, found: Any, limits: Limits) -> JsonObject:
    """`rule["pairs"]` are the detections that match."""
    pairs, limit = rule["pairs"], limits.tolerance["tensors"]
    if not pairs:
        return {"problem": None}  # the detections' own report says why
    ours = np.stack([wanted[pair.sample, pair.row] for pair in pairs])
    theirs = np.stack([found[pair.sample, pair.other] for pair in pairs])
    if not np.isfinite(theirs).all():
        return {"problem": "holds NaN or infinity"}
    errors = np.array([tensors.relative_errors(one[None], other[None])[0] for one, other in zip(ours, theirs)])
    close, problem = int((errors <= limit).sum()), None
    if limits.is_strict("tensors") and close < limits.tolerance["matched"] * len(pairs):
        problem = f"is within {limit:g} for only {close} of {len(pairs)} matching detections"
    elif "tensors" not in limits.stated:
        for at in [at for at, pair in enumerate(pairs) if pair.is_telling and errors[at] > limit]:
            problem = problem or _one_detection(ours[at], theirs[at], limits)
    return {"error": float(errors.max()), "close": close, "compared": len(pairs), "problem": problem}


def _one_detection(wanted: Any, found: Any, limits: Limits) -> Optional[str]:
    """A mask is cut out along its box, so the box's own error moves it. That doubles the limit."""
    limit = max(2 * limits.tolerance["tensors"], 0.01)
    if wanted.ndim < 2 or wanted.min() < 0 or wanted.max() > 1:
        error = tensors.relative_errors(wanted[None], found[None])[0]
        return f"is off by {error:.3g} of its largest value for a confident detection" if error > limit else None
    if wanted.ndim == 3:  # a mask for each class, along the axis that is not one of the square's sides
        axis = 0 if wanted.shape[1] == wanted.shape[2] else 2
        wanted, found = np.moveaxis(wanted, axis, 0), np.moveaxis(found, axis, 0)
    wanted, found = (masks.reshape((-1,) + masks.shape[-2:]) for masks in (wanted, found))
    problem = _maps({"scores": "sigmoid"}, wanted, found, min(limit, 0.15))["problem"]
    return problem and f"{problem}, for a confident detection"
