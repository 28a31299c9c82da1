"""The engine stage: build on each target, verify, deliver, and pin."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith import targets
from enginesmith.base.errors import ERRORS, EnginesmithError
from enginesmith.base.files import copy_file
from enginesmith.contract.records import (
    EngineRecord,
    JsonObject,
)
from enginesmith.contract.settings import PLAN, TIMING_CACHE, platform_name
from enginesmith.engines.model import EngineModel, timing_cache_path
from enginesmith.targets import local

if TYPE_CHECKING:
    from enginesmith.engines.target_build import TargetBuild
    from enginesmith.pipeline.build import Build


def local_available() -> str | None:
    """Why this machine cannot build an engine, or None if it can."""
    return local.obstacle()


def build(job: "Build", names: Sequence[str]) -> list[JsonObject]:
    """A record for each target, or for this machine. That of a target that failed has "error" and "status"."""
    model = EngineModel(job, repinning=job.purpose == "lock")

    def make(site: "TargetBuild") -> JsonObject:
        engine = site.build(site.choices, model.timing_cache(site.platform))
        return site.deliver(engine, site.choices, site.notes)

    return on_each(model, names, make, lambda site: [site.choices])


def on_each(
    model: EngineModel,
    names: Sequence[str],
    work: Callable[["TargetBuild"], JsonObject],
    needs: Callable[["TargetBuild"], list[JsonObject]],
    in_turn: bool = False,
) -> list[JsonObject]:
    """Do `work` on all the targets at once, after checking that they can build the settings that it `needs`.

    With `in_turn`, the targets that may share this machine's GPU take turns, so that they can be timed.
    """
    import contextlib
    import threading

    from enginesmith.engines.target_build import TargetBuild

    def visit(target: targets.Target) -> TargetBuild:
        site = TargetBuild(model, target)
        for choices in needs(site):
            site.check(choices)
        return site

    turn = threading.Lock()

    def do(site: TargetBuild | EnginesmithError) -> JsonObject:
        if isinstance(site, EnginesmithError):
            raise site
        with turn if in_turn and not site.target.is_remote else contextlib.nullcontext():
            return work(site)

    with targets.opened(names, model.build.home, model.build.lock.get("images")) as found:
        sites = targets.each(visit, found, found)
        for site in sites:
            if isinstance(site, TargetBuild):  # made here and once: faults in them are no target's
                site.model.prepare(needs(site))
        results = targets.each(do, sites, found)
    return [
        {"target": target.name}
        | (result if isinstance(result, dict) else {"error": str(result), "status": result.status})
        for target, result in zip(found, results, strict=True)
    ]


def describe(record: EngineRecord, folder: Path) -> str:
    if "error" in record:
        return f"{record['target']}: no engine was built"
    from enginesmith.contract.delivery import summary

    return "\n  ".join([str(folder / record["folder"] / PLAN), *summary(record)])


def raise_failures(records: Sequence[EngineRecord]) -> None:
    """A faulty model outranks a bad call, and that a target's failure."""
    if failed := [record for record in records if "error" in record]:
        message = "\n".join(f"{record['target']}: {record['error']}" for record in failed)
        raise ERRORS[min(record["status"] for record in failed)](message)


def pin(records: Sequence[EngineRecord], folder: Path, lock: Path, earlier: Manifest | None) -> JsonObject:
    """The lock's `engines` section with these engines in it. Their timing caches are copied beside the lock."""
    section = dict(earlier or {})
    for record in records:
        platform, cache = platform_name(record["platform"]), f"{record['folder']}/{TIMING_CACHE}"
        entry = {"platform": record["platform"], "engine": record["engine"]["sha256"]}
        if cache in record["files"]:
            copy_file(folder / cache, timing_cache_path(lock, platform))
            entry["timing_cache"] = record["files"][cache]
        if tuned := section.get(platform, {}).get("tuned"):
            entry["tuned"] = tuned
        section[platform] = entry
    return dict(sorted(section.items()))


def differences(records: Sequence[EngineRecord], section: JsonObject | None) -> list[str]:
    """How rebuilt engines differ from those that a lock pins."""
    found = []
    for record in records:
        platform, now = platform_name(record["platform"]), record["engine"]["sha256"]
        pinned = (section or {}).get(platform)
        if not pinned:
            found.append(f"the lock pins no engine for {record['target']} ({platform})")
        elif pinned["engine"] != now:
            cause = (
                "if nothing else changed, TensorRT made a choice that its timing cache does not hold"
                if pinned.get("timing_cache")
                else "with no timing cache, that TensorRT never repeats itself"
            )
            found.append(f"the engine on {record['target']} was {pinned['engine']}, and is {now}; {cause}")
    return found
