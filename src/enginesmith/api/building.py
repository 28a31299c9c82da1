"""Taking a recipe through its stages, verifying it, and pinning it."""

import os
from pathlib import Path
from typing import Protocol, TypedDict, cast

from enginesmith.api import arguments
from enginesmith.api.arguments import Many, PathLike, failing_with, public
from enginesmith.base.errors import HostError, ModelError, UsageError
from enginesmith.contract.records import JsonObject, Verification
from enginesmith.evaluation import verify as verification
from enginesmith.pipeline import locking
from enginesmith.pipeline.build import Build
from enginesmith.recipe.locks import Lock
from enginesmith.results import evidence
from enginesmith.results.manifest import Manifest
from enginesmith.store.fetch import Purpose
from enginesmith.targets import local

HOW_TO_GET_AN_ENGINE = (
    "Run the command on a machine with a GPU and TensorRT, or name one with --target, "
    "such as `--target ssh://user@jetson`."
)


class BuildResult(Manifest, total=False):
    """The manifest, whose `engines` include earlier ones that still hold."""

    folder: Path
    built: dict[str, bool]  # for each target of this call, whether it has its engine
    paths: dict[str, Path]  # after `fetch`, in place of `folder`: each input


class VerifyResult(TypedDict):
    passed: bool | None
    verification: dict[str, Verification]  # by file
    notes: list[str]


class LockResult(Lock, total=False):
    path: Path


class Reproduction(TypedDict):
    name: str
    reproduced: bool
    artifacts: dict[str, str]
    differences: list[JsonObject]  # each has a kind, names and a text


class StageFunction(Protocol):
    def __call__(
        self,
        recipe: PathLike,
        *,
        weights: PathLike | None = None,
        runner: str | None = None,
        converter: str | None = None,
        target: Many[str] = (),
        out: PathLike | None = None,
    ) -> BuildResult: ...


def opened(
    recipe: PathLike,
    weights: PathLike | None,
    runner: str | None,
    converter: str | None,
    out: PathLike | None,
    purpose: Purpose = "build",
    samples: Path | None = None,
) -> Build:
    model, folder = arguments.optional_path(weights), arguments.optional_path(out)
    return Build(os.fspath(recipe), model, runner, converter, folder, purpose=purpose, samples=samples)


def require_gpu(targets: list[str], verb: str) -> None:
    if not targets and (obstacle := local.obstacle()):
        raise HostError(f"No engine can be {verb}: {obstacle}. {HOW_TO_GET_AN_ENGINE}")


@public
def build(
    recipe: PathLike,
    *,
    until: str = "engine",
    weights: PathLike | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Many[str] = (),
    out: PathLike | None = None,
) -> BuildResult:
    """Run a recipe's stages, from the trained model to a verified engine.

    With no GPU here and no target, it stops after the check on the CPU, and says so in `notes`.
    """
    job, targets, until = opened(recipe, weights, runner, converter, out), arguments.listed(target), until.lower()
    obstacle = local.obstacle() if until == "engine" and not targets else None
    manifest = job.run("verify" if obstacle else until, targets)
    result = cast(BuildResult, manifest.copy())
    if until == "fetch":
        result["paths"] = {key: fetched.path for key, fetched in job.fetched.items()}
    else:
        result |= {"folder": job.folder, "built": {each["target"]: "error" not in each for each in job.engines}}
    result["notes"] = [*manifest.get("notes", ()), *job.lock_notes(manifest)]
    if obstacle:
        result["notes"].append(f"No engine was built: {obstacle}. {HOW_TO_GET_AN_ENGINE}")
    with failing_with(result):
        job.raise_failures()
    return result


def _stage(name: str, summary: str) -> StageFunction:
    def run_stage(
        recipe: PathLike,
        *,
        weights: PathLike | None = None,
        runner: str | None = None,
        converter: str | None = None,
        target: Many[str] = (),
        out: PathLike | None = None,
    ) -> BuildResult:
        if name == "engine":
            require_gpu(arguments.listed(target), "built")
        return build(recipe, until=name, weights=weights, runner=runner, converter=converter, target=target, out=out)

    run_stage.__name__ = run_stage.__qualname__ = name
    run_stage.__doc__ = summary
    return public(run_stage)


fetch = _stage("fetch", "Download a recipe's inputs and check their checksums.")
freeze = _stage("freeze", "Write a recipe's frozen graph, model.pb.")
uff = _stage("uff", "Write a recipe's model.pb and model.uff.")
onnx = _stage("onnx", "Write a recipe's model.onnx, and its model.pb and model.uff.")
engine = _stage("engine", "Like `build`, but this fails if there is no GPU here and no target.")


@public
def verify(
    recipe: PathLike,
    *,
    samples: PathLike | None = None,
    file: PathLike | None = None,
    weights: PathLike | None = None,
    runner: str | None = None,
    converter: str | None = None,
    out: PathLike | None = None,
) -> VerifyResult:
    """Check a recipe's UFF and ONNX, or `file`, against the original model on the CPU.

    "Not verified" is an error too.
    """
    if (data := arguments.optional_path(samples)) and not data.exists():
        raise UsageError(f"{samples} is missing. Check the path.")
    job, notes = opened(recipe, weights, runner, converter, out, samples=data), []
    if file:
        reports = verification.other_file(job.source, job.sampler, arguments.path(file))
    else:
        notes = [note for note in job.run("verify")["notes"] if note.startswith(evidence.NOTE)]
        reports = job.verification
    result = VerifyResult(passed=verification.verdict(reports), verification=reports, notes=notes)
    with failing_with(result):
        verification.raise_failures(reports)
        if not result["passed"]:
            raise ModelError(verification.describe(reports)[-1])
    return result


@public
def lock(
    recipe: PathLike,
    *,
    weights: PathLike | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Many[str] = (),
    out: PathLike | None = None,
) -> LockResult:
    """Build a recipe and pin its inputs, toolchain and results, and each target's engine, in a lock beside it."""
    path, pinned = locking.pin(opened(recipe, weights, runner, converter, out, "lock"), arguments.listed(target))
    return {"path": path, **pinned}


@public
def reproduce(
    recipe: PathLike,
    *,
    weights: PathLike | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Many[str] = (),
    out: PathLike | None = None,
) -> Reproduction:
    """Rebuild a recipe with no cache. A difference from its lock is an error. The files are kept only with `out`."""
    job = opened(recipe, weights, runner, converter, out, "reproduce")
    now, found = locking.reproduce(job, arguments.listed(target), keep=out is not None)
    differences = [difference._asdict() for difference in found]
    result = Reproduction(
        name=job.recipe.name, reproduced=not found, artifacts=now["artifacts"], differences=differences
    )
    with failing_with(result):
        if found:
            raise ModelError(
                f"{job.recipe.name} was not reproduced. Undo the change, or run `enginesmith lock {recipe}`."
            )
    return result
