"""Detections: rows of a box, a class and a score, in any order. They count by confidence.

Each confident detection of either side needs its match, however many filler rows agree.
"""

from typing import Any, Dict, Optional

import numpy as np

from ..records import JsonObject
from ..settings import Limits
from . import tensors
from .box_matching import CONFIDENT, Cuts, Matching, used


def recognise(name: str, rule: JsonObject, wanted: Any) -> Optional[JsonObject]:
    """One output of boxes with a score and a class each, in either order, from a suppression."""
    rows = np.concatenate([np.reshape(result, (-1, 6)) for result in wanted]) if _width(wanted) == 6 else None
    if not rule.get("suppressed") or rows is None:
        return None
    for score, label in (4, 5), (5, 4):
        if _are_scores(rows[:, score]) and tensors.is_whole(rows[:, label]):
            return dict(rule, kind="detections", box=[0, 1, 2, 3], score=score, label=label, parts={name: 6})
    return None


def group(rules: Dict[str, JsonObject], expected: Dict[str, Any]) -> Dict[str, JsonObject]:
    """The rules, with the boxes, scores and classes that a suppression gives as separate outputs under one."""
    plain = [name for name, rule in rules.items() if rule["kind"] == "tensor" and rule.get("suppressed")]
    rules = dict(rules, **{name: recognise(name, rules[name], expected[name]) or rules[name] for name in plain})
    for boxes in [name for name in plain if _width(expected[name]) == 4]:
        counts = [np.size(result) // 4 for result in expected[boxes]]
        columns = {
            name: np.concatenate([np.ravel(result) for result in expected[name]])
            for name in plain
            if name != boxes and name in rules and [np.size(result) for result in expected[name]] == counts
        }
        scores = [name for name, values in columns.items() if _are_scores(values)][:1]
        labels = [name for name, values in columns.items() if name not in scores and tensors.is_whole(values)][:1]
        if scores and boxes in rules:
            parts = dict({boxes: 4}, **dict.fromkeys(scores + labels, 1))
            rules = {name: rule for name, rule in rules.items() if name not in parts}
            rules[boxes] = {"kind": "detections", "box": [0, 1, 2, 3], "score": 4, "label": 5, "parts": parts}
    return rules


def _width(values: Any) -> int:
    return int(np.shape(values[0])[-1]) if np.ndim(values[0]) > 1 else 1


def _are_scores(values: Any) -> bool:
    is_share = values.dtype.kind == "f" and bool(((values >= 0) & (values <= 1)).all())
    return is_share and not (values.any() and tensors.is_whole(values))


def fits(rule: JsonObject, arrays: Dict[str, Any]) -> bool:
    """Whether the outputs that make up the rows have as many each."""
    counts = np.array([[np.size(result) / width for result in arrays[name]] for name, width in rule["parts"].items()])
    return bool((counts == counts[0] // 1).all())


def joined(rule: JsonObject, arrays: Dict[str, Any]) -> Any:
    """Those outputs side by side, filled up with unused rows."""
    parts = [[np.reshape(result, (-1, width)) for result in arrays[name]] for name, width in rule["parts"].items()]
    rows = np.zeros((len(parts[0]), max(1, *map(len, parts[0])), 6))
    for table, columns in zip(rows, map(np.hstack, zip(*parts))):
        table[: len(columns), : columns.shape[1]] = columns
    return rows


def blind(name: str, rule: JsonObject, wanted: Any) -> Optional[str]:
    scores = wanted[..., rule["score"]]
    if not (scores > 0).any():
        return "detects nothing"
    if _all_tie(scores):
        return "fills its list with detections of one score, any of which could have made the cut,"
    return None if scores.max() >= CONFIDENT else f"has no confident detection, with a score of {CONFIDENT} or more,"


def _all_tie(scores: Any) -> bool:
    return bool(scores.shape[-1] > 1 and scores.min() == scores.max() > 0)


def compare(rule: JsonObject, wanted: Any, found: Any, limits: Limits) -> JsonObject:
    sides = [[used(rule, table) for table in tables] for tables in (wanted, found)]
    cuts = Cuts(sides[0], limits)
    matchings = [Matching(ours, theirs, rule, limits, cuts) for ours, theirs in zip(*sides)]
    report: JsonObject = {key: sum(each.counts[key] for each in matchings) for key in matchings[0].counts}
    faults = {key: report.pop(key) for key in ("lost", "invented", "far", "near", "weight", "weight_matched", "rows")}
    if report["expected"] and not report["found"] and report["confident"]:
        problem: Optional[str] = "holds no detection"
    else:
        problem = None if _all_tie(wanted[..., rule["score"]]) else _problem(dict(report, **faults), limits)
    pairs = [pair for sample, each in enumerate(matchings) for pair in each.pairs(sample)]
    return dict(report, error=float(max(each.error for each in matchings)), problem=problem, pairs=pairs)


def _problem(counts: JsonObject, limits: Limits) -> Optional[str]:
    share, confident = limits.tolerance["matched"], counts["confident"]
    wrong = counts["lost"] + counts["invented"]
    if "matched" in limits.stated:
        fails = max(counts["lost"], counts["invented"]) + counts["far"] + counts["near"] > (1 - share) * confident
    else:
        few, rare = max(1, (1 - share) * confident), 0 if limits.is_strict("matched") else (1 - share) / 20 * confident
        fails = wrong > 0 or counts["far"] > rare or counts["near"] > few
    if fails:
        invented = ", and has {invented} that the model has not" if counts["invented"] else ""
        return ("matches {confident_matched} of the model's {confident} confident detections" + invented).format(
            **counts
        )
    if limits.is_strict("matched"):
        fails = counts["matched"] < share * counts["rows"]
    else:
        fails = counts["weight_matched"] < share * counts["weight"]
    text = "matches {matched} of the model's {expected} detections and holds {found}".format(**counts)
    return f"{text} ({share:.0%} must match)" if fails else None
