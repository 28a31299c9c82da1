"""The engine stage: build on each target, verify, deliver, and pin."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith import targets
from enginesmith.errors import EnginesmithError
from enginesmith.pipeline.engine_model import EngineModel, timing_cache_path
from enginesmith.pipeline.store import copy_file
from enginesmith.targets import local
from enginesmith.targets.base import ERRORS
from enginesmith.workers.target.settings import PLAN, TIMING_CACHE, platform_name

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build
    from enginesmith.pipeline.engine_site import Site

Json = dict[str, Any]


def local_available() -> str | None:
    """Why this machine cannot build an engine, or None if it can."""
    return local.obstacle()


def build(job: "Build", names: Sequence[str]) -> list[Json]:
    """A record for each target, or for this machine. That of a target that failed has "error" and "status"."""
    model = EngineModel(job, repinning=job.purpose == "lock")

    def make(site: "Site") -> Json:
        engine = site.build(site.choices, model.timing_cache(site.platform))
        return site.deliver(engine, site.choices, site.notes)

    return on_each(model, names, make, lambda site: [site.choices])


def on_each(
    model: EngineModel,
    names: Sequence[str],
    work: Callable[["Site"], Json],
    needs: Callable[["Site"], list[Json]],
    in_turn: bool = False,
) -> list[Json]:
    """Do `work` on all the targets at once, after checking that they can build the settings that it `needs`.

    With `in_turn`, the targets that may share this machine's GPU take turns, so that they can be timed.
    """
    import contextlib
    import threading

    from enginesmith.pipeline.engine_site import Site

    def visit(target: targets.Target) -> Site:
        site = Site(model, target)
        for choices in needs(site):
            site.check(choices)
        return site

    turn = threading.Lock()

    def do(site: Site | EnginesmithError) -> Json:
        if isinstance(site, EnginesmithError):
            raise site
        with turn if in_turn and not site.target.is_remote else contextlib.nullcontext():
            return work(site)

    with targets.opened(names, model.build.home, model.build.lock.get("images")) as found:
        sites = targets.each(visit, found, found)
        for site in sites:
            if isinstance(site, Site):  # made here and once: faults in them are no target's
                site.model.prepare(needs(site))
        results = targets.each(do, sites, found)
    return [
        {"target": target.name}
        | (result if isinstance(result, dict) else {"error": str(result), "status": result.status})
        for target, result in zip(found, results, strict=True)
    ]


def describe(record: Json, folder: Path) -> str:
    if "error" in record:
        return f"{record['target']}: no engine was built"
    from enginesmith.workers.target.delivery import summary

    return "\n  ".join([str(folder / record["folder"] / PLAN), *summary(record)])


def raise_failures(records: Sequence[Json]) -> None:
    """A faulty model outranks a bad call, and that a target's failure."""
    if failed := [record for record in records if "error" in record]:
        message = "\n".join(f"{record['target']}: {record['error']}" for record in failed)
        raise ERRORS[min(record["status"] for record in failed)](message)


def pin(records: Sequence[Json], folder: Path, lock: Path, earlier: Json | None) -> Json:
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


def differences(records: Sequence[Json], section: Json | None) -> list[str]:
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
