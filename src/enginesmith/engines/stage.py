"""The engine stage: build on each target, verify and deliver."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from enginesmith import targets
from enginesmith.base.errors import ERRORS, EnginesmithError
from enginesmith.contract.records import EngineRecord, EngineSettings
from enginesmith.engines.model import EngineModel

if TYPE_CHECKING:
    from enginesmith.engines.target_build import TargetBuild


def build(model: EngineModel, names: Sequence[str]) -> list[EngineRecord]:
    """A record for each target, or for this machine."""

    def make(build: "TargetBuild") -> EngineRecord:
        plan = build.plan(build.choices, model.timing_cache(build.platform))
        return build.deliver(plan, build.choices, build.notes)

    return on_each(model, names, make, lambda build: [build.choices])


def on_each[Record: Mapping[str, Any]](
    model: EngineModel,
    names: Sequence[str],
    work: Callable[["TargetBuild"], Record],
    needs: Callable[["TargetBuild"], list[EngineSettings]],
    in_turn: bool = False,
) -> list[Record]:
    """Do `work` on all the targets at once, after checking that they can build the settings that it `needs`.

    With `in_turn`, the targets that may share this machine's GPU take turns, so that they can be timed.
    Each record gains "target". That of a target that failed has only "error" and "status" beside it.
    """
    import contextlib
    import threading

    from enginesmith.engines.target_build import TargetBuild

    def visit(target: targets.Target) -> TargetBuild:
        build = TargetBuild(model, target)
        for choices in needs(build):
            build.check(choices)
        return build

    turn = threading.Lock()

    def do(build: TargetBuild | EnginesmithError) -> Record:
        if isinstance(build, EnginesmithError):
            raise build
        with turn if in_turn and not build.target.is_remote else contextlib.nullcontext():
            return work(build)

    with targets.opened(names, model.project.home, model.project.lock.get("images")) as found:
        builds = targets.each(visit, found, found)
        for build in builds:
            if isinstance(build, TargetBuild):  # made here and once: faults in them are no target's
                build.model.prepare(needs(build))
        results = targets.each(do, builds, found)
    records = [
        {"error": str(each), "status": each.status} if isinstance(each, EnginesmithError) else each for each in results
    ]
    return [cast(Record, {"target": target.name, **record}) for target, record in zip(found, records, strict=True)]


def raise_failures(records: Sequence[Mapping[str, Any]]) -> None:
    """A faulty model outranks a bad call, and that a target's failure."""
    if failed := [record for record in records if "error" in record]:
        message = "\n".join(f"{record['target']}: {record['error']}" for record in failed)
        raise ERRORS[min(record["status"] for record in failed)](message)
