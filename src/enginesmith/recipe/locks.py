"""A recipe's lock: the generated record of what went into a build and what came out."""

import json
from pathlib import Path
from typing import Any

from enginesmith.base import files, paths
from enginesmith.recipe.loading import remembered
from enginesmith.store.cache import Store

Lock = dict[str, Any]


def path_to_write(recipe: Path) -> Path:
    """Beside the recipe. An installed package is never written to, so its recipes' locks go to the user's settings."""
    if recipe.resolve().is_relative_to(paths.PACKAGE.resolve()):
        return paths.config_dir() / "locks" / f"{recipe.stem}.lock"
    return recipe.with_suffix(".lock")


def path_to_read(recipe: Path) -> Path | None:
    return next((path for path in (path_to_write(recipe), recipe.with_suffix(".lock")) if path.exists()), None)


def read(store: Store, recipe: Path) -> Lock:
    """The recipe's lock, which is empty if it has none."""
    path = path_to_read(recipe)
    if path is None:
        return {}

    def validate(_: Path) -> Lock:
        from enginesmith.base import documents
        from enginesmith.recipe import lock_schema

        remedy = "Restore it, or delete it and run `enginesmith lock`."
        return documents.load_json(path, lock_schema.Lock, "lock", remedy).model_dump(exclude_unset=True)

    return remembered(store, "lock", path, validate)


def write(recipe: Path, lock: Lock) -> Path:
    path = path_to_write(recipe)
    with files.atomic_write(path) as file:
        file.write(json.dumps(lock, indent=2).encode() + b"\n")
    return path
