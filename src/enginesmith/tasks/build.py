"""The tasks that take a recipe through its stages."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from enginesmith.base.errors import HostError
from enginesmith.tasks.command import report, task

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build

HOW_TO_GET_AN_ENGINE = (
    "Run the command on a machine with a GPU and TensorRT, or name one with --target, "
    "such as `--target ssh://user@jetson`."
)
STAGE_TASKS = {
    "fetch": "Download a recipe's inputs and check their checksums.",
    "freeze": "Write a recipe's frozen graph, model.pb.",
    "uff": "Write a recipe's model.pb and model.uff.",
    "onnx": "Write a recipe's model.onnx, and its model.pb and model.uff.",
    "engine": "Build a recipe's engine and check it against the original model.\n\n"
    "Unlike `build`, this fails if there is no GPU here and no target.",
}


@task(until="the last stage to run: fetch, freeze, uff, onnx, check, verify or engine (default)")
def build(
    recipe: str,
    *,
    until: str = "engine",
    weights: str | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Sequence[str] = (),
    out: str | None = None,
    json: bool = False,
) -> None:
    """Run a recipe's stages, from the trained model to a verified engine.

    Results go to OUT/NAME. With no GPU here and no target, it stops after the check on the CPU.
    """
    from enginesmith.pipeline.build import Build

    _run(Build(recipe, weights, runner, converter, out), until.lower(), target, json, needs_engine=False)


def _add_stage_task(stage: str, summary: str) -> None:
    def run_stage(
        recipe: str,
        *,
        weights: str | None = None,
        runner: str | None = None,
        converter: str | None = None,
        target: Sequence[str] = (),
        out: str | None = None,
        json: bool = False,
    ) -> None:
        from enginesmith.pipeline.build import Build

        _run(Build(recipe, weights, runner, converter, out), stage, target, json, needs_engine=True)

    run_stage.__doc__ = summary
    task(stage)(run_stage)


for _stage, _summary in STAGE_TASKS.items():
    _add_stage_task(_stage, _summary)


def _run(job: "Build", until: str, targets: Sequence[str], as_json: bool, needs_engine: bool) -> None:
    from enginesmith.engines import stage as engine
    from enginesmith.evaluation import verify

    obstacle = engine.local_available() if until == "engine" and not targets else None
    if obstacle and needs_engine:
        raise HostError(f"No engine can be built: {obstacle.rstrip('.')}. {HOW_TO_GET_AN_ENGINE}")
    manifest = job.run(until)
    records = []
    reports = job.verification if until in ("verify", "engine") else {}
    if until == "engine" and not obstacle and all(found["passed"] is not False for found in reports.values()):
        records = job.engines(targets)
        manifest = job.publish(until, records)

    notes = [*manifest.get("notes", ()), *job.lock_notes(manifest)]
    if obstacle:
        notes.append(f"No engine was built: {obstacle.rstrip('.')}. {HOW_TO_GET_AN_ENGINE}")
    if until == "fetch":
        result = manifest | {"paths": job.files}
        lines = [f"{key}: {path}" for key, path in job.files.items()]
    else:
        result = manifest | {"folder": job.folder}
        lines = [
            *_describe(job, manifest),
            *verify.describe(reports),
            *(engine.describe(record, job.folder) for record in records),
        ]
    report(result | {"notes": notes}, "\n".join([*lines, *notes]), as_json)
    verify.raise_failures(reports)
    engine.raise_failures(records)


def _describe(job: "Build", manifest: dict[str, Any]) -> list[str]:
    from enginesmith.results.folder import MANIFEST
    from enginesmith.results.report import FILE
    from enginesmith.tasks.convert import describe_tensors

    counts = {"model.uff": manifest.get("nodes"), "model.onnx": manifest.get("onnx", {}).get("nodes")}
    names = MANIFEST, FILE, *manifest["artifacts"]
    lines = [f"{job.folder / name}{f': {counts[name]} nodes' if name in counts else ''}" for name in names]
    if "nodes" in manifest:
        for role in ("input", "output"):
            lines += describe_tensors(role, [tensor for tensor in manifest["bindings"] if tensor["role"] == role])
    return lines
