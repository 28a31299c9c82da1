"""Looking at a target, packing a build for one, and timing engines on one."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from enginesmith.api import arguments
from enginesmith.api.arguments import Many, PathLike, failing_with, public
from enginesmith.base.errors import ERRORS, EnginesmithError, HostError, UsageError, suggest
from enginesmith.contract.records import JsonObject
from enginesmith.contract.settings import PRECISIONS

if TYPE_CHECKING:
    from enginesmith.engines.tuning import TunedEngine
    from enginesmith.results.manifest import Benchmark

MOST_SECONDS, LARGEST_BATCH = 600, 4096
THROUGHPUT_BATCHES = (1, 2, 4, 8)


class ByTarget[Record](TypedDict):
    targets: list[Record]


class Bundle(TypedDict):
    path: Path
    sha256: str
    size: int
    command: str  # to run on the board


@public
def doctor(*, target: Many[str] = ()) -> ByTarget[JsonObject]:
    """Each target's facts, with its `errors` and `warnings`. One that cannot build engines is an error."""
    from enginesmith import targets
    from enginesmith.targets import doctor

    with targets.opened(arguments.listed(target)) as found:
        probes = targets.each(lambda one: one.probe(), found, found)
    results: list[JsonObject] = []
    for one, facts in zip(found, probes, strict=True):
        if isinstance(facts, EnginesmithError):
            results.append({"target": one.name, "errors": [str(facts)], "warnings": []})
        else:
            results.append(
                {"target": one.name, **facts, "errors": doctor.errors(facts), "warnings": [*doctor.warnings(facts)]}
            )
    with failing_with(ByTarget(targets=results)):
        if lines := [f"{result['target']}: {result['errors'][0]}" for result in results if result["errors"]]:
            raise ERRORS[min(getattr(facts, "status", HostError.status) for facts in probes)]("\n".join(lines))
    return {"targets": results}


@public
def bundle(
    recipe: PathLike,
    *,
    tensorrt: str | None = None,
    weights: PathLike | None = None,
    runner: str | None = None,
    converter: str | None = None,
    out: PathLike | None = None,
) -> Bundle:
    """Write one archive that builds and verifies the engine on a board with no network."""
    from enginesmith.api.building import opened
    from enginesmith.engines import bundle

    if tensorrt is not None and not re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,3}){0,3}", tensorrt):
        raise UsageError(f"{tensorrt!r} is not a TensorRT release. Give one such as 8.2 or 10.3.")
    job = opened(recipe, weights, runner, converter, out)
    job.run("onnx")
    path = bundle.write(job.engine_model().on(tensorrt) if tensorrt else job.engine_model())
    return Bundle(
        path=path, sha256=job.store.digest(path), size=path.stat().st_size, command=shlex.join(["python3", path.name])
    )


@public
def bench(
    recipe: PathLike,
    *,
    batch: Many[int | str] = (),
    precision: Many[str] = (),
    seconds: float = 2.0,
    weights: PathLike | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Many[str] = (),
    out: PathLike | None = None,
) -> "ByTarget[Benchmark]":
    """Time a recipe's engine for each batch size and precision, with and without a CUDA graph."""
    from enginesmith.api.building import opened
    from enginesmith.pipeline import timing

    batches, precisions, targets = _batches(batch), _precisions(precision), _targets(target, seconds)
    return _checked(
        timing.bench(opened(recipe, weights, runner, converter, out), targets, batches, precisions, seconds)
    )


@public
def tune(
    recipe: PathLike,
    *,
    goal: str = "latency",
    batch: Many[int | str] = (),
    fallback_builds: int = 6,
    seconds: float = 2.0,
    weights: PathLike | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Many[str] = (),
    out: PathLike | None = None,
) -> "ByTarget[TunedEngine]":
    """Find the fastest engine that stays within the recipe's tolerance, and record it in the lock."""
    from enginesmith.api.building import opened
    from enginesmith.pipeline import timing

    if goal.lower() not in ("latency", "throughput"):
        raise UsageError(f"There is no goal {goal!r}. Choose latency or throughput.")
    if fallback_builds < 0:
        raise UsageError("--fallback-builds cannot be negative. Give 0 to keep no layer in FP32.")
    batches = _batches(batch) or (THROUGHPUT_BATCHES if goal.lower() == "throughput" else ())
    targets = _targets(target, seconds)
    return _checked(
        timing.tune(opened(recipe, weights, runner, converter, out), targets, batches, fallback_builds, seconds)
    )


def _words(values: Many[int | str]) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^,\s]+", ",".join(map(str, arguments.listed(values))).lower())))


def _batches(values: Many[int | str]) -> Sequence[int]:
    for word in _words(values):
        if not re.fullmatch("[0-9]{1,4}", word) or not 0 < int(word) <= LARGEST_BATCH:
            raise UsageError(f"{word!r} is not a batch size. Give numbers from 1 to {LARGEST_BATCH}, such as 1,2,4.")
    return sorted(set(map(int, _words(values))))


def _precisions(values: Many[str]) -> list[str]:
    for word in _words(values):
        if word not in PRECISIONS:
            hint = suggest(word, PRECISIONS) or f" Choose from {', '.join(PRECISIONS)}."
            raise UsageError(f"There is no precision {word!r}.{hint}")
    return _words(values)


def _targets(target: Many[str], seconds: float) -> list[str]:
    from enginesmith.api.building import require_gpu

    if not 0 <= seconds <= MOST_SECONDS:
        raise UsageError(f"--seconds is {seconds}. Give a number from 0 to {MOST_SECONDS}.")
    require_gpu(targets := arguments.listed(target), "timed")
    return targets


def _checked[Record: Mapping[str, Any]](records: list[Record]) -> ByTarget[Record]:
    from enginesmith.engines import stage

    with failing_with({"targets": records} if any("error" not in record for record in records) else None):
        stage.raise_failures(records)
    return {"targets": records}
