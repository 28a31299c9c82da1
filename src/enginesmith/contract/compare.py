"""Whether a converted model's outputs agree with the original's. Arrays are by output name, batch first.

Each output is judged by its job: what it is for. A job is a module in `JOBS` with

    recognise(name, rule, wanted)         the rule to judge by, if a plain output turns out to have this job
    blind(name, rule, wanted)             why agreeing with the original's results would prove nothing
    compare(rule, wanted, found, limits)  a report, whose "problem" is None if the results agree
"""

from typing import Any, Dict, Optional, Sequence

import numpy as np

from .jobs import classes, detections, masks, tensors
from .records import Arrays, JsonObject, Tolerance, Verification
from .settings import TOLERANCES, Limits
from .signature import Signature

JOBS: Dict[str, Any] = {
    "detections": detections,
    "masks": masks,
    "per_detection": masks,
    "classes": classes,
    "tensor": tensors,
}
GIVE_SAMPLES = "Set the recipe's engine.samples to a folder of real images, or to an .npz of real inputs."


def compare(
    signature: Signature,
    expected: Arrays,
    actual: Arrays,
    tolerance: Tolerance,
    stated: Sequence[str] = tuple(TOLERANCES["fp32"]),
) -> Verification:
    """The verdict. "passed" is None if the results agree in a comparison that could not have failed.

    `stated` names the keys of `tolerance` that are not defaults. `actual` may go through the samples more than once.
    """
    distinct, count = len(next(iter(expected.values()))), len(next(iter(actual.values())))
    if unusable(expected):
        return {"passed": False, "problem": unusable(expected)}
    rules, doubt = _rules(signature, expected), inconclusive(signature, expected)
    is_weak = all(tensors.hardly_varies(_padded(values), tolerance["tensors"]) for values in expected.values())
    if count > distinct:
        expected = {name: take(values, [at % distinct for at in range(count)]) for name, values in expected.items()}
    reports: Dict[str, JsonObject] = {}
    for name, rule in sorted(rules.items(), key=lambda item: "of" in item[1]):
        if "of" in rule:
            rule = dict(rule, pairs=reports[rule["of"]].get("pairs", []))
        reports[name] = _judge(name, rule, expected, actual, Limits(tolerance, stated))
    for report in reports.values():
        report.pop("pairs", None)
    problem = "; ".join(f"{name} {report['problem']}" for name, report in reports.items() if report["problem"])
    return {
        "passed": False if problem else None if doubt else True,
        "problem": problem or doubt,
        "samples": distinct,
        "weak": not problem and not doubt and is_weak,
        "tolerance": tolerance,
        "outputs": reports,
    }


def unusable(expected: Arrays) -> Optional[str]:
    """Why nothing can be compared with these outputs."""
    for name, values in expected.items():
        if not is_finite(values):
            return f"The original model gives NaN or infinity in {name} on the samples. {GIVE_SAMPLES}"
    return None


def inconclusive(signature: Signature, expected: Arrays) -> Optional[str]:
    """Why agreeing with these outputs would prove nothing."""
    rules = _rules(signature, expected)
    reasons = {
        name: JOBS[rule["kind"]].blind(name, rule, _values(name, rule, expected)) for name, rule in rules.items()
    }
    # Anchors, a count or a best class may well be constant beside outputs that do tell the samples apart.
    main = [name for name, rule in rules.items() if not _is_auxiliary(rule, _padded(expected[name]))]
    decisive = main or (list(rules) if all(reasons.values()) else [])
    reason = next(filter(None, map(reasons.get, decisive)), None)
    return reason and f"The original model {reason} on the samples, so agreeing with it proves nothing. {GIVE_SAMPLES}"


def is_finite(values: Any) -> bool:
    return all(np.isfinite(result).all() for result in values)


def take(values: Any, places: Sequence[int]) -> Any:
    """Some samples of an array, or of a list of results whose sizes differ."""
    return [values[at] for at in places] if isinstance(values, list) else values[np.asarray(places, int)]


def _rules(signature: Signature, expected: Arrays) -> Dict[str, JsonObject]:
    """Each output's rule. The signature names some jobs, and the original's results show the others."""
    given = {output["name"]: output["compare"] for output in signature["outputs"]}
    rules = detections.group(given, expected)
    for name, rule in rules.items():
        if rule["kind"] == "tensor" and not isinstance(expected[name], list) and expected[name].size:
            found = (job.recognise(name, rule, expected[name]) for job in JOBS.values())
            rules[name] = next(filter(None, found), rule)
    return rules


def _is_auxiliary(rule: JsonObject, values: Any) -> bool:
    is_whole = values.dtype.kind in "iub" or (values[0].size == 1 and tensors.is_whole(values))
    return rule["kind"] != "detections" and bool(rule.get("constant") or "of" in rule or is_whole)


def _values(name: str, rule: JsonObject, arrays: Arrays) -> Any:
    return detections.joined(rule, arrays) if "parts" in rule else _padded(arrays[name])


def _padded(values: Any) -> Any:
    """Results of different sizes as one array, flat and filled up with zeros."""
    if not isinstance(values, list):
        return values
    padded = np.zeros((len(values), max(result.size for result in values)), values[0].dtype)
    for row, result in zip(padded, values):
        row[: result.size] = result.ravel()
    return padded


def _judge(name: str, rule: JsonObject, expected: Arrays, actual: Arrays, limits: Limits) -> JsonObject:
    if "parts" in rule:
        if not detections.fits(rule, actual):
            return {"problem": f"does not have one row for each detection in all of {', '.join(rule['parts'])}"}
        wanted, found = detections.joined(rule, expected), detections.joined(rule, actual)
    else:
        for ours, theirs in zip(expected[name], actual[name]):
            if np.size(ours) != np.size(theirs):
                return {"problem": f"has shape {list(np.shape(theirs))}, not {list(np.shape(ours))}"}
        wanted = _padded(expected[name])
        found = _padded(actual[name]).reshape(wanted.shape)
    if "of" not in rule and not is_finite(found):  # a mask whose row is unused may hold anything
        return {"problem": "holds NaN or infinity"}
    if rule.get("roundings") and rule["kind"] != "detections" and "of" not in rule:
        return tensors.compare_rounded(JOBS[rule["kind"]].compare, rule, wanted, found, limits)
    return dict(JOBS[rule["kind"]].compare(rule, wanted, found, limits))
