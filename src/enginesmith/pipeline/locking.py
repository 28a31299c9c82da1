"""Pinning a recipe, and proving that it still gives what was pinned."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from enginesmith import toolchains
from enginesmith.backends.uff import conversion
from enginesmith.base import files
from enginesmith.base.errors import UsageError
from enginesmith.contract.records import EngineRecord
from enginesmith.contract.settings import TIMING_CACHE, platform_name
from enginesmith.pipeline import differences
from enginesmith.pipeline.build import Build
from enginesmith.pipeline.differences import Difference
from enginesmith.recipe import locks
from enginesmith.recipe.locks import Lock, LockedEngine
from enginesmith.store.cache import Store

FROM_MANIFEST = ("format", "enginesmith", "recipe", "inputs", "converter", "nodes", "structure", "artifacts", "images")
CONVERTER_TOOLCHAIN = "slim"
DIGITS = 16  # of a node's digest: enough to tell a change, since the files' own digests are whole


def pin(build: Build, targets: Sequence[str]) -> tuple[Path, Lock]:
    """Write a new lock. Images and engines that this run does not look at are kept from the old one."""
    assert build.recipe.path
    old, build.lock = build.lock, build.lock | {"images": {}}  # so that targets, too, follow a tag that has moved
    build.check_expectations()
    lock = _describe(build)
    if "toolchain" in old and old["toolchain"]["digest"] == lock["toolchain"]["digest"]:
        lock["images"] = old.get("images", {}) | lock["images"]
    for toolchain in (build.source.toolchain, toolchains.load(CONVERTER_TOOLCHAIN)):
        if image := build.runner.resolve(toolchain):
            lock["images"][toolchain.name] = image
    if old.get("engines"):
        lock["engines"] = old["engines"]
    if targets:
        build.publish("onnx")
        build.build_engines(targets)
        build.raise_failures()
        lock["images"] |= {record["toolchain"]: record["image"] for record in build.engines if "toolchain" in record}
        lock["engines"] = pin_engines(build.engines, build.folder, build.recipe.path, lock)
    return locks.write(build.recipe.path, lock), lock


def pin_engines(records: Sequence[EngineRecord], folder: Path, recipe: Path, lock: Lock) -> dict[str, LockedEngine]:
    """The lock's `engines` with these engines in it. Their timing caches are copied beside the lock."""
    section = dict(lock.get("engines") or {})
    for record in records:
        platform, cache = platform_name(record["platform"]), f"{record['folder']}/{TIMING_CACHE}"
        entry = LockedEngine(platform=record["platform"], engine=record["engine"]["sha256"])
        if cache in record["files"]:
            files.copy_file(folder / cache, locks.timing_cache_path(locks.path_to_write(recipe), platform))
            entry["timing_cache"] = record["files"][cache]
        if platform in section and (tuned := section[platform].get("tuned")):
            entry["tuned"] = tuned
        section[platform] = entry
    return dict(sorted(section.items()))


def reproduce(build: Build, targets: Sequence[str], keep: bool) -> tuple[Lock, list[Difference]]:
    """Run every stage again in an empty store, and `keep` the results in the build's folder if asked.

    Only downloads are reused, once their checksums have been checked.
    """
    if not build.lock:
        raise UsageError(
            f"{build.recipe.path} has no lock to compare with. Run `enginesmith lock {build.recipe.path}`."
        )
    with files.scratch_folder(build.store.root) as scratch:
        build.store = Store(Path(scratch, "store"))
        if not keep:
            build.folder = Path(scratch, "results")
        now = _describe(build)
        found = differences.compare(build.lock, now)
        if keep:
            build.publish("onnx")
        if targets:
            build.build_engines(targets)
            build.raise_failures()
            found += [Difference("engine", [], text) for text in _engine_differences(build.engines, build.lock)]
    return now, found


def _describe(build: Build) -> Lock:
    """What a lock would say of this build."""
    manifest: Mapping[str, Any] = build.describe("onnx")
    nodes = conversion.node_digests(build.source.uff().path) if build.source.has_uff else {}
    lock = cast(Lock, {key: manifest[key] for key in (*FROM_MANIFEST, "toolchain")})
    return lock | {"node_digests": {name: digest[:DIGITS] for name, digest in sorted(nodes.items())}}


def _engine_differences(records: Sequence[EngineRecord], lock: Lock) -> Iterator[str]:
    for record in records:
        platform, now = platform_name(record["platform"]), record["engine"]["sha256"]
        pinned = (lock.get("engines") or {}).get(platform)
        if not pinned:
            yield f"the lock pins no engine for {record['target']} ({platform})"
        elif pinned["engine"] != now:
            cause = (
                "if nothing else changed, TensorRT made a choice that its timing cache does not hold"
                if pinned.get("timing_cache")
                else "with no timing cache, that TensorRT never repeats itself"
            )
            yield f"the engine on {record['target']} was {pinned['engine']}, and is {now}; {cause}"
