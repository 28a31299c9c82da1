"""A recipe's lock: the generated record of what went into a build and what came out."""

import json
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from enginesmith.base import files, paths
from enginesmith.contract.records import EngineSettings, PlatformId
from enginesmith.recipe.loading import remembered
from enginesmith.store.cache import Store
from enginesmith.store.fetch import InputRecord


class TunedRecord(TypedDict):
    recipe: str  # a digest of what the choice depends on
    settings: EngineSettings
    speedup: float


class LockedEngine(TypedDict):
    platform: PlatformId
    engine: str  # the plan's sha256
    timing_cache: NotRequired[str]
    tuned: NotRequired[TunedRecord]


class Lock(TypedDict, total=False):
    """The keys of `lock_schema.Lock`. A recipe with no lock has an empty one."""

    format: int
    enginesmith: str
    recipe: str
    inputs: dict[str, InputRecord]
    converter: str
    nodes: int
    structure: str
    artifacts: dict[str, str]
    images: dict[str, str]
    engines: dict[str, LockedEngine]  # by platform
    toolchain: "ToolchainRecord"
    node_digests: dict[str, str]


class ToolchainRecord(TypedDict):
    name: str
    digest: str
    packages: dict[str, str]  # versions
    sha256: dict[str, list[str]]


def path_to_write(recipe: Path) -> Path:
    """Beside the recipe. An installed package is never written to, so its recipes' locks go to the user's settings."""
    if recipe.resolve().is_relative_to(paths.PACKAGE.resolve()):
        return paths.config_dir() / "locks" / f"{recipe.stem}.lock"
    return recipe.with_suffix(".lock")


def path_to_read(recipe: Path) -> Path | None:
    return next((path for path in (path_to_write(recipe), recipe.with_suffix(".lock")) if path.exists()), None)


def timing_cache_path(lock: Path, platform: str) -> Path:
    """Where the timing cache that a lock pins is kept."""
    return lock.with_suffix(".timing") / f"{Path(platform).name}.cache"


def read(store: Store, recipe: Path) -> Lock:
    """The recipe's lock, which is empty if it has none."""
    path = path_to_read(recipe)
    if path is None:
        return {}

    def validate(_: Path) -> Lock:
        from enginesmith.base import documents
        from enginesmith.recipe import lock_schema

        remedy = "Restore it, or delete it and run `enginesmith lock`."
        return cast(Lock, documents.load_json(path, lock_schema.Lock, "lock", remedy).model_dump(exclude_unset=True))

    return remembered(store, "lock", path, validate)


def write(recipe: Path, lock: Lock) -> Path:
    path = path_to_write(recipe)
    with files.atomic_write(path) as file:
        file.write(json.dumps(lock, indent=2).encode() + b"\n")
    return path
