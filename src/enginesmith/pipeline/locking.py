"""Pinning a recipe, and proving that it still gives what was pinned."""

from collections.abc import Sequence
from pathlib import Path

from enginesmith import toolchains
from enginesmith.backends.uff import conversion
from enginesmith.base import files
from enginesmith.base.errors import UsageError
from enginesmith.engines import stage
from enginesmith.pipeline import differences
from enginesmith.pipeline.build import Build
from enginesmith.pipeline.differences import Difference
from enginesmith.recipe import locks
from enginesmith.recipe.locks import Lock
from enginesmith.store.cache import Store

FROM_MANIFEST = ("format", "enginesmith", "recipe", "inputs", "converter", "nodes", "structure", "artifacts", "images")
CONVERTER_TOOLCHAIN = "slim"
DIGITS = 16  # of a node's digest: enough to tell a change, since the files' own digests are whole


def pin(build: Build, targets: Sequence[str]) -> tuple[Path, Lock]:
    """Write a new lock. Images and engines that this run does not look at are kept from the old one."""
    assert build.loaded.path
    old, build.lock = build.lock, build.lock | {"images": {}}  # so that targets, too, follow a tag that has moved
    build.check_expectations()
    lock = _describe(build)
    if old.get("toolchain", {}).get("digest") == lock["toolchain"]["digest"]:
        lock["images"] = old.get("images", {}) | lock["images"]
    for toolchain in (build.toolchain, toolchains.load(CONVERTER_TOOLCHAIN)):
        if image := build.runner.resolve(toolchain):
            lock["images"][toolchain.name] = image
    if engines := old.get("engines"):
        lock["engines"] = engines
    if targets:
        build.publish("onnx")
        records = build.engines(targets)
        build.publish("engine", records)
        stage.raise_failures(records)
        lock["images"] |= {record["toolchain"]: record["image"] for record in records if "toolchain" in record}
        lock["engines"] = stage.pin(records, build.folder, locks.path_to_write(build.loaded.path), engines)
    return locks.write(build.loaded.path, lock), lock


def reproduce(build: Build, targets: Sequence[str], keep: bool) -> tuple[Lock, list[Difference]]:
    """Run every stage again in an empty store, and `keep` the results in the build's folder if asked.

    Only downloads are reused, once their checksums have been checked.
    """
    if not build.lock:
        raise UsageError(
            f"{build.loaded.path} has no lock to compare with. Run `enginesmith lock {build.loaded.path}`."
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
            records = build.engines(targets)
            build.publish("engine", records)
            stage.raise_failures(records)
            found += [Difference("engine", [], text) for text in stage.differences(records, build.lock.get("engines"))]
    return now, found


def _describe(build: Build) -> Lock:
    """What a lock would say of this build."""
    manifest = build.describe("onnx")
    nodes = conversion.node_digests(build.uff().folder / "model.uff") if build.has_uff else {}
    return {key: manifest[key] for key in FROM_MANIFEST} | {
        "toolchain": manifest["toolchain"],
        "node_digests": {name: digest[:DIGITS] for name, digest in sorted(nodes.items())},
    }
