"""Classes: one decision for a sample, or a few. Below FP32, the decisions and the typical error are judged.

A rule's "scores" says what the output holds: "softmax" or "logits" along "axis", "sigmoid", or "labels".
"""

import math
import re
from typing import Any, NamedTuple, Optional

import numpy as np

from ..records import JsonObject
from ..settings import Limits
from . import tensors

NAMES_LOGITS = re.compile(r"logit", re.IGNORECASE)
NAMES_CLASSES = re.compile(r"class|seg|mask", re.IGNORECASE)
NAMES_OTHERS = re.compile(r"embed|feat|pre_?logit|pool|bottleneck|box|regress|offset|delta|coef|proto", re.IGNORECASE)
MOST_FLIPS = 0.05  # the share of decisions that may differ, in any precision

blind = tensors.blind


class Decisions(NamedTuple):
    """Each is by sample and position. Margins and errors are shares of the scores' scale."""

    wanted: Any
    found: Any
    margins: Any  # by how much the original prefers its decision to the one that was found
    errors: Any

    def flipped(self, limit: float) -> Any:
        """Where the decisions differ by more than a tie."""
        return self.margins > min(limit / 2, 0.02)

    def overturned(self, limit: float) -> Any:
        """Where they differ though the original was sure."""
        return self.margins > min(5 * limit, 0.3)


def recognise(name: str, rule: JsonObject, wanted: Any) -> Optional[JsonObject]:
    if tensors.is_exact(rule, wanted):
        return None if rule.get("origin") == "rounding" else dict(rule, kind="classes", scores="labels")
    axes = [axis for axis in range(wanted.ndim - 1, 0, -1) if wanted.shape[axis] > 1]
    if wanted.min() >= 0 and wanted.max() <= 1 + 1e-6:
        for axis in axes:
            if np.abs(wanted.sum(axis=axis) - 1).max() < 1e-3:
                return dict(rule, kind="classes", scores="softmax", axis=axis)
        is_decided = (np.abs(wanted - 0.5) > 0.4).mean() >= 0.7 and wanted.max() > 0.9 and wanted.min() < 0.1
        return dict(rule, kind="classes", scores="sigmoid") if is_decided else None
    if not axes or NAMES_OTHERS.search(name) or rule.get("origin") not in (None, "linear"):
        return None
    is_named = NAMES_LOGITS.search(name) or NAMES_CLASSES.search(name.split("/")[0])
    if is_named and len(axes) == 2 and wanted.ndim == 4:  # a map with one channel
        return dict(rule, kind="classes", scores="logits", axis=None)
    if is_named or (len(axes) == 1 and _has_winners(wanted.reshape(len(wanted), -1))):
        sizes = [wanted.shape[axis] for axis in axes]  # the last axis first
        is_planar = len(axes) == 3 and (sizes[0] == sizes[1] != sizes[2] or sizes[1] != sizes[2] < sizes[0])
        return dict(rule, kind="classes", scores="logits", axis=axes[-1] if is_planar else axes[0])
    return None


def _has_winners(rows: Any) -> bool:
    """In a trained classifier's logits one entry stands out beyond chance, and not always the same one."""
    spread, winners = rows.std(axis=1), set(rows.argmax(axis=1).tolist())
    if rows.min() >= 0 or len(winners) < 3 or not spread.all():
        return False
    lead = (rows.max(axis=1) - rows.mean(axis=1)) / spread
    return bool(np.median(lead) > math.sqrt(2 * math.log(rows.shape[1])) + 1)


def decide(rule: JsonObject, wanted: Any, found: Any) -> Decisions:
    count, axis = len(wanted), rule.get("axis")
    if rule["scores"] == "labels":
        ours, theirs = wanted.reshape(count, -1), found.reshape(count, -1)
        return Decisions(ours, theirs, (ours != theirs).astype(float), np.zeros(ours.shape))
    if axis is None:  # each value is a decision of its own, between no and yes
        no = (lambda yes: 1 - yes) if rule["scores"] == "sigmoid" else np.negative
        ours, theirs = (np.stack([no(yes), yes], -1).reshape(count, -1, 2) for yes in (wanted, found))
    else:
        ours, theirs = (np.moveaxis(each, axis, -1).reshape(count, -1, wanted.shape[axis]) for each in (wanted, found))
    largest = np.abs(ours).max(axis=(1, 2)).astype(np.float64)
    scale = np.maximum(largest[:, None] if rule["scores"] == "logits" else largest.max(), 1e-30)
    chosen = theirs.argmax(axis=2)
    rating = ours.reshape(-1, ours.shape[2])[np.arange(chosen.size), chosen.ravel()].reshape(chosen.shape)
    margins, errors = ours.max(axis=2) - rating, np.abs(theirs - ours).max(axis=2)
    return Decisions(ours.argmax(axis=2), chosen, margins / scale, errors / scale)


def summarise(
    rule: JsonObject, wanted: Any, found: Any, decisions: Decisions, typical: float, limit: float
) -> JsonObject:
    """A report with the problems that are not about single decisions."""
    report: JsonObject = {"decisions": decisions.wanted.size, "same": int((decisions.wanted == decisions.found).sum())}
    if rule["scores"] == "labels":
        return dict(report, error=1 - report["same"] / report["decisions"], problem=None)
    worst, problem = float(tensors.relative_errors(wanted, found).max()), None
    if not found.any():
        problem = "is all zeros"
    elif typical > limit:
        problem = f"is typically off by {typical:.3g} of its largest value (the tolerance is {limit:g})"
    elif rule["scores"] == "softmax" and np.abs(found.sum(axis=rule["axis"]) - 1).max() > 2 * limit:
        problem = "holds probabilities that do not add up to 1"
    elif rule["scores"] == "logits" and worst > 5 * limit:  # unlike a softmax, logits do not magnify an error
        problem = f"is off by {worst:.3g} of its largest value (the most allowed is {5 * limit:g})"
    return dict(report, error=worst, typical=typical, problem=problem)


def compare(rule: JsonObject, wanted: Any, found: Any, limits: Limits) -> JsonObject:
    if limits.is_strict("tensors"):
        return tensors.compare(rule, wanted, found, limits)
    limit, decisions = limits.tolerance["tensors"], decide(rule, wanted, found)
    errors = np.sort(decisions.errors.max(axis=1))
    report = summarise(rule, wanted, found, decisions, float(errors[int(0.9 * (len(errors) - 1))]), limit)
    # Among independent yes-or-no decisions, the many plain noes must not outvote a yes.
    is_yes_or_no = rule["scores"] == "sigmoid" and decisions.wanted.shape[1] > 1
    count = int((decisions.wanted | decisions.found).sum()) if is_yes_or_no else decisions.wanted.size
    flipped, overturned = int(decisions.flipped(limit).sum()), int(decisions.overturned(limit).sum())
    if rule["scores"] == "labels":  # they do not tell how close a decision was
        overturned = 0
    spare = 0 if rule["scores"] == "labels" and count < 8 else 1
    if overturned > int(count * limit / 10) or flipped > max(spare, count * min(limit, MOST_FLIPS)):
        changed = report["decisions"] - report["same"]
        sure = f", {overturned} of which the original was sure of" if overturned else ""
        report["problem"] = report["problem"] or f"changes {changed} of {report['decisions']} decisions{sure}"
    return report
