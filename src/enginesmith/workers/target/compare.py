"""Whether an engine's outputs agree with the original model's. Arrays are by output name, batch first."""

from typing import Any, Dict, List, Optional, Tuple

import numpy as np

from .faults import Json

Arrays = Dict[str, Any]
Pairs = List[List[Tuple[int, int]]]  # for each sample, the rows that match: (expected, actual)

GIVE_SAMPLES = "Set the recipe's engine.samples to a folder of real images, or to an .npz of real inputs."


def useless(signature: Json, expected: Arrays) -> Optional[str]:
    """Why agreeing with these outputs would prove nothing."""
    for output in signature["outputs"]:
        name, rule = output["name"], output["compare"]
        values = expected[name]
        if not np.isfinite(values).all():
            found = f"gives NaN or infinity in {name}"
        elif rule["kind"] == "detections" and not (values[..., rule["score"]] > 0).any():
            found = "detects nothing"
        elif rule["kind"] == "detections" and values.shape[-2] > 1 and not np.ptp(values[..., rule["score"]]):
            found = "fills its list with detections of one score, any of which could have made the cut,"
        elif np.abs(values).max() <= 10 * rule.get("noise", 0):
            found = f"gives only zeros in {name}"
        else:
            continue
        return f"The original model {found} on the samples, so nothing can be checked against it. {GIVE_SAMPLES}"
    return None


def compare(signature: Json, expected: Arrays, actual: Arrays, tolerance: Json) -> Json:
    reports: Dict[str, Json] = {}
    pairs: Dict[str, Pairs] = {}
    for output in sorted(signature["outputs"], key=lambda output: output["compare"]["kind"] == "per_detection"):
        name, rule = output["name"], output["compare"]
        wanted, found = expected[name], actual[name]
        if wanted.size != found.size:
            reports[name] = {"problem": f"has shape {list(found.shape)}, not {list(wanted.shape)}"}
            continue
        found = found.reshape(wanted.shape)
        if rule["kind"] == "detections":
            reports[name], pairs[name] = _detections(wanted, found, rule, tolerance)
        elif rule["kind"] == "per_detection":
            reports[name] = _per_detection(wanted, found, pairs.get(rule["of"], []), tolerance)
        else:
            reports[name] = _tensors(wanted, found, tolerance["tensors"], rule.get("noise", 0))
    problems = [f"{name} {report['problem']}" for name, report in reports.items() if report["problem"]]
    problem = useless(signature, expected) or "; ".join(problems) or None
    return {
        "passed": not problem,
        "problem": problem,
        "samples": len(next(iter(expected.values()))),
        "weak": not problem and all(_hardly_varies(values, tolerance["tensors"]) for values in expected.values()),
        "tolerance": tolerance,
        "outputs": reports,
    }


def _hardly_varies(values: Any, limit: float) -> bool:
    """Whether an engine that ignored its input could have passed."""
    return len(values) > 1 and float(relative_errors(values, np.roll(values, 1, axis=0)).max()) <= limit


def relative_errors(wanted: Any, found: Any) -> Any:
    """Each sample's largest error, as a share of its largest expected value."""
    wanted = wanted.reshape(len(wanted), -1).astype(np.float64)
    scale = np.abs(wanted).max(axis=1)
    scale[scale == 0] = scale.max() or 1
    return np.abs(found.reshape(wanted.shape) - wanted).max(axis=1) / scale


def _tensors(wanted: Any, found: Any, limit: float, noise: float) -> Json:
    if not np.isfinite(found).all():
        return {"problem": "holds NaN or infinity"}
    if not found.any():
        return {"problem": "is all zeros"}
    if wanted.dtype.kind in "iub":  # indices and flags are right or wrong, never near
        error = float((wanted != found).mean())
        problem = f"differs in {error:.2%} of its entries (the tolerance is {limit:.2%})"
    else:
        found = np.where(np.abs(found - wanted) <= noise, wanted, found)
        error = float(relative_errors(np.nan_to_num(wanted), found).max())
        problem = f"is off by {error:.3g} of its largest value (the tolerance is {limit:g})"
    return {"error": error, "problem": problem if error > limit else None}


def _per_detection(wanted: Any, found: Any, pairs: Pairs, tolerance: Json) -> Json:
    errors = []
    for sample, matches in enumerate(pairs):
        for row, other in matches:
            if not np.isfinite(found[sample, other]).all():
                return {"problem": "holds NaN or infinity"}
            errors.append(float(relative_errors(wanted[sample, row][None], found[sample, other][None])[0]))
    if not errors:
        return {"problem": "has no matching detection to compare"}
    close = sum(error <= tolerance["tensors"] for error in errors)
    problem = f"is within {tolerance['tensors']:g} for only {close} of {len(errors)} matching detections"
    passed = close >= tolerance["matched"] * len(errors)
    return {"error": max(errors), "close": close, "compared": len(errors), "problem": None if passed else problem}


def _detections(wanted: Any, found: Any, rule: Json, tolerance: Json) -> Tuple[Json, Pairs]:
    if not np.isfinite(found).all():
        return {"problem": "holds NaN or infinity"}, []
    pairs, score = [], rule["score"]
    counts = {"expected": 0, "found": 0, "matched": 0, "tied": 0}
    total, worst = 0, 0.0
    for ours, theirs in zip(*(rows.reshape(len(rows), -1, rows.shape[-1]) for rows in (wanted, found))):
        matches = _match(ours, theirs, rule, tolerance)
        error = max((abs(float(ours[row, score] - theirs[other, score])) for row, other in matches), default=0.0)
        used = [int((rows[:, score] > 0).sum()) for rows in (ours, theirs)]
        pairs.append(matches)
        outside, displaced = _outside(ours[:, score], theirs, rule, matches)
        total, worst = total + max(used[0] - displaced, used[1] - outside), max(worst, error)
        counts["expected"] += used[0]
        counts["found"] += used[1]
        counts["matched"] += len(matches)
        if min(used) == len(ours) and not outside:
            counts["tied"] += _tied_for_last(ours[:, score], theirs[:, score], matches, 2 * error)
    problem = None
    if not counts["found"]:
        problem = "holds no detection"
    elif counts["matched"] < tolerance["matched"] * max(total - counts["tied"], total / 2):
        problem = (
            "matches {matched} of the model's {expected} detections and holds {found}".format(**counts)
            + f" ({tolerance['matched']:.0%} must match)"
        )
    return dict(counts, error=worst, problem=problem), pairs


def _match(ours: Any, theirs: Any, rule: Json, tolerance: Json) -> List[Tuple[int, int]]:
    """Pair rows of the same class, nearest first, each at most once."""

    def gaps(columns: List[int]) -> Any:
        return np.abs(ours[:, None, columns] - theirs[None, :, columns]).max(axis=2)

    score = rule["score"]
    side = max(1.0, float(np.abs(ours[:, rule["box"]]).max()))  # boxes may be in pixels
    box_gaps, score_gaps = gaps(rule["box"]) / side, gaps([score])
    allowed = (gaps([rule["label"]]) == 0) & (box_gaps <= tolerance["boxes"]) & (score_gaps <= tolerance["scores"])
    allowed &= (ours[:, None, score] > 0) & (theirs[None, :, score] > 0)
    matches: Dict[int, int] = {}
    for row, other in sorted(
        np.argwhere(allowed).tolist(), key=lambda at: (box_gaps[tuple(at)], score_gaps[tuple(at)])
    ):
        if row not in matches and other not in matches.values():
            matches[row] = other
    return sorted(matches.items())


def _outside(scores: Any, rows: Any, rule: Json, matches: List[Tuple[int, int]]) -> Tuple[int, int]:
    """How many rows a plugin gave to boxes outside the image, and how many of the model's they pushed off the list."""
    if not rule.get("keeps_outside") or not matches:
        return 0, 0
    added, cut = np.delete(rows, [other for _, other in matches], axis=0), rows[:, rule["score"]].min()
    starts, ends = np.split(added[added[:, rule["score"]] > 0][:, rule["box"]], 2, axis=1)
    outside = min(int(((ends <= 0) | (starts >= 1)).any(axis=1).sum()), len(matches))
    missing = np.delete(scores, [row for row, _ in matches])
    return outside, min(outside, int(((missing > 0) & (missing <= cut)).sum()))


def _tied_for_last(ours: Any, theirs: Any, matches: List[Tuple[int, int]], margin: float) -> int:
    """When both lists are full, rounding decides which of the lowest scores make the cut. Count those swaps."""
    missing = np.delete(ours, [row for row, _ in matches])
    added = np.delete(theirs, [other for _, other in matches])
    return int(min((missing <= theirs.min() + margin).sum(), (added <= ours.min() + margin).sum()))
