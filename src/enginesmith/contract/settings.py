"""The settings of an engine, with their defaults."""

import re
from typing import NamedTuple, Optional, Sequence, cast

from .records import EngineSettings, JsonObject, PlatformId, Tolerance

PRECISIONS = ("fp32", "tf32", "fp16", "int8")
PLAN, TIMING_CACHE = "model.engine", "timing.cache"

# These decide the plan's bytes.
BUILD_DEFAULTS: JsonObject = {
    "precision": "fp32",
    "batch": 1,
    "input_layout": "original",
    "workspace_mb": None,
    "dla": None,
    "fp32_layers": [],
    "rewrites": [],
    "library_tactics": True,
}
RUN_DEFAULTS: JsonObject = {"cuda_graph": False, "tolerance": {}, "stated": None}

# tensors: the largest error, as a share of the largest expected value. scores, boxes: the largest difference between
# two detections that match, boxes as a share of the image. matched: the share of detections that must match.
_REDUCED = {"tensors": 0.02, "scores": 0.02, "boxes": 0.02, "matched": 0.9}
TOLERANCES = {
    "fp32": {"tensors": 0.001, "scores": 0.001, "boxes": 0.001, "matched": 0.95},
    "tf32": _REDUCED,
    "fp16": _REDUCED,
    "int8": {"tensors": 0.15, "scores": 0.1, "boxes": 0.05, "matched": 0.8},
}


class Limits(NamedTuple):
    """A tolerance, and which of its keys the recipe states."""

    tolerance: Tolerance
    stated: Sequence[str]

    def is_strict(self, key: str) -> bool:
        """Whether this limit holds for the worst case: it does in FP32, and wherever the recipe states it."""
        return key in self.stated or bool(self.tolerance[key] == TOLERANCES["fp32"][key])


def complete(settings: Optional[EngineSettings]) -> EngineSettings:
    """Every setting that the worker reads, and no other."""
    given: JsonObject = {name: value for name, value in (settings or {}).items() if value is not None}
    result = {name: given.get(name, default) for name, default in {**BUILD_DEFAULTS, **RUN_DEFAULTS}.items()}
    limits = {name: value for name, value in result["tolerance"].items() if value is not None}
    result["tolerance"] = {**TOLERANCES[result["precision"]], **limits}
    result["stated"] = sorted(given.get("stated", limits))
    return cast(EngineSettings, result)


def for_build(settings: EngineSettings) -> EngineSettings:
    return cast(EngineSettings, {name: value for name, value in complete(settings).items() if name in BUILD_DEFAULTS})


def platform_name(identity: PlatformId) -> str:
    """What a lock files a platform's timing cache and tuned settings under."""
    name = "{gpu}-{multiprocessors}sm-tensorrt{tensorrt}".format(**identity)
    if identity["l4t"]:
        name += f"-l4t{identity['l4t']}"
    return re.sub(r"[^a-z0-9.]+", "-", name.lower()).strip("-.")
