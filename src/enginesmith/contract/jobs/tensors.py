"""Plain tensors, such as regressions and embeddings. Every value counts, so the worst sample decides."""

from typing import Any, Callable, Optional

import numpy as np

from ..records import JsonObject
from ..settings import TOLERANCES, Limits

# A graph that rounds its activations turns a last-bit difference into a whole step, which later layers spread. These
# are the largest error that that explains, and the mean error for each rounding, as shares of the largest value.
ROUNDED_WORST, ROUNDED_MEAN = 0.05, 0.0003


def recognise(name: str, rule: JsonObject, wanted: Any) -> Optional[JsonObject]:
    return rule


def blind(name: str, rule: JsonObject, wanted: Any) -> Optional[str]:
    if not wanted.size or np.abs(wanted).max() <= 10 * rule.get("noise", 0):
        return f"gives only zeros in {name}"
    if hardly_varies(wanted, TOLERANCES["fp32"]["tensors"]) or (wanted.size > 1 and (wanted == wanted.flat[0]).all()):
        return f"always gives the same {name}"
    return None


def compare(rule: JsonObject, wanted: Any, found: Any, limits: Limits) -> JsonObject:
    limit = limits.tolerance["tensors"]
    if wanted.any() and not found.any():
        return {"problem": "is all zeros"}
    is_measure = rule.get("origin") == "rounding" and not limits.is_strict("tensors")  # such as an image's pixels
    if is_exact(rule, wanted) and not is_measure:  # indices and flags are right or wrong, never near
        error = float((wanted != found).mean()) if wanted.size else 0.0
        problem = f"differs in {error:.2%} of its entries (the tolerance is {limit:.2%})"
    else:
        noise = 1 if is_measure and np.abs(wanted).max() * limit >= 1 else rule.get("noise", 0)
        found = np.where(np.abs(found.astype(np.float64) - wanted) <= noise, wanted, found)
        error = float(relative_errors(wanted, found).max())
        problem = f"is off by {error:.3g} of its largest value (the tolerance is {limit:g})"
    return {"error": error, "problem": problem if error > limit else None}


def compare_rounded(
    judge: Callable[..., JsonObject], rule: JsonObject, wanted: Any, found: Any, limits: Limits
) -> JsonObject:
    """For the output of a fake-quantised graph: a few values may be some steps off, if the mean error stays small."""
    report = judge(rule, wanted, found, limits)
    limit = limits.tolerance["tensors"]
    if not report["problem"] or "tensors" in limits.stated or limit >= ROUNDED_WORST or is_exact(rule, wanted):
        return report
    report = judge(rule, wanted, found, Limits(dict(limits.tolerance, tensors=ROUNDED_WORST), limits.stated))
    mean, limit = float(_errors(wanted, found).mean()), max(limit, ROUNDED_MEAN * rule["roundings"])
    if not report["problem"] and mean > limit:
        problem = f"is off by {mean:.3g} of its largest value on average, where its rounding explains {limit:.3g}"
        return dict(report, problem=problem)
    return report


def is_exact(rule: JsonObject, wanted: Any) -> bool:
    return wanted.dtype.kind in "iub" or rule.get("origin") == "choice"


def is_whole(values: Any) -> bool:
    return bool((values % 1 == 0).all())


def hardly_varies(values: Any, limit: float) -> bool:
    """Whether a model that ignored its input would be within this limit."""
    if values.dtype.kind in "iub":
        return len(values) > 1 and bool((values == values[0]).all())
    return len(values) > 1 and float(relative_errors(values, values[[0] * len(values)]).max()) <= limit


def relative_errors(wanted: Any, found: Any) -> Any:
    """Each sample's largest error, as a share of its largest expected value."""
    return _errors(wanted, found).max(axis=1) if wanted.size else np.zeros(len(wanted))


def _errors(wanted: Any, found: Any) -> Any:
    wanted = wanted.reshape(len(wanted), -1).astype(np.float64)
    scale = np.abs(wanted).max(axis=1)
    scale[scale == 0] = scale.max() or 1
    return np.abs(found.reshape(wanted.shape) - wanted) / scale[:, None]
