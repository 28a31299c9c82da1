"""The tasks that take a recipe through its stages."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import enginesmith
from enginesmith.tasks.command import show, task

if TYPE_CHECKING:
    from enginesmith.api.building import BuildResult
    from enginesmith.contract.records import EngineRecord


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
    show(
        partial(
            enginesmith.build,
            recipe,
            until=until,
            target=target,
            weights=weights,
            runner=runner,
            converter=converter,
            out=out,
        ),
        partial(_describe, until.lower()),
        json,
    )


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
        show(
            partial(
                getattr(enginesmith, stage),
                recipe,
                target=target,
                weights=weights,
                runner=runner,
                converter=converter,
                out=out,
            ),
            partial(_describe, stage),
            json,
        )

    run_stage.__doc__ = summary
    task(stage)(run_stage)


for _stage, _summary in STAGE_TASKS.items():
    _add_stage_task(_stage, _summary)


def describe_engine(record: "EngineRecord", plan: object) -> str:
    from enginesmith.contract.delivery import summary

    return "\n  ".join([str(plan), *summary(record)])


def _describe(until: str, result: "BuildResult") -> Iterator[str]:
    from enginesmith.contract.settings import PLAN
    from enginesmith.evaluation import verify

    if until == "fetch":
        yield from (*(f"{key}: {path}" for key, path in result["paths"].items()), *result["notes"])
        return
    yield from _describe_files(result)
    yield from verify.describe(result["verification"] if until in ("verify", "engine") else {})
    records = {record["target"]: record for record in result["engines"]}
    for target, is_built in result["built"].items():
        if is_built:
            yield describe_engine(records[target], result["folder"] / records[target]["folder"] / PLAN)
        else:
            yield f"{target}: no engine was built"
    yield from result["notes"]


def _describe_files(result: "BuildResult") -> Iterator[str]:
    from enginesmith.results.folder import MANIFEST, REPORT
    from enginesmith.tasks.convert import describe_tensors

    counts = {"model.uff": result.get("nodes"), "model.onnx": result.get("onnx", {}).get("nodes")}
    for name in (MANIFEST, REPORT, *result["artifacts"]):
        yield f"{result['folder'] / name}{f': {counts[name]} nodes' if name in counts else ''}"
    for role in ("input", "output"):
        yield from describe_tensors(role, [tensor for tensor in result.get("bindings", ()) if tensor["role"] == role])
