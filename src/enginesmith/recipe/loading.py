"""Finding and loading a recipe. Validation is cached, so an unchanged recipe needs neither YAML nor pydantic."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from enginesmith.base import paths, urls
from enginesmith.base.errors import UsageError, suggest
from enginesmith.sources import suffixes
from enginesmith.store.cache import Store
from enginesmith.store.location import Location

MAX_REMEMBERED_BYTES = 16 << 20
CHECKSUMS = ("sha256", "md5")


class Recipe(NamedTuple):
    settings: dict[str, Any]  # the validated recipe, with each file replaced by its key in `inputs`
    inputs: dict[str, Location]
    path: Path | None = None

    @property
    def name(self) -> str:
        return str(self.settings["name"])


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(paths.shipped("recipes").glob("*.yaml"))}


def find(name: str) -> Path:
    """The recipe at this path, or else the shipped one of this name."""
    path = Path(os.path.expanduser(name))
    if path.suffix.lower() in suffixes.KINDS:
        raise UsageError(f"{name} is a model, not a recipe. Run `enginesmith init` on it, or `enginesmith convert`.")
    if path.is_file():
        return path
    shipped = shipped_recipes()
    if name in shipped:
        return shipped[name]
    beside = [str(other) for other in path.parent.glob("*.y*ml")]
    hint = suggest(name, [*shipped, *beside]) or f" Give a .yaml file, or one of: {', '.join(shipped)}."
    raise UsageError(f"There is no recipe {name!r}.{hint}")


def load(store: Store, name: str) -> Recipe:
    path = find(name)

    def validate(_: Path) -> dict[str, Any]:
        import hashlib

        settings, inputs = _read(path)
        for file in inputs.values():
            if "url" in file:
                file["url_digest"] = hashlib.sha256(file["url"].encode()).hexdigest()
                file["url"] = urls.public(file["url"])
        return {"settings": settings, "inputs": inputs}

    result = remembered(store, "recipe", path, validate)
    inputs = {key: _locate(path, key, file) for key, file in result["inputs"].items()}
    return Recipe({"name": path.stem.lstrip(".") or "model", **result["settings"]}, inputs, path)


def remembered(store: Store, kind: str, path: Path, validate: Callable[[Path], dict[str, Any]]) -> dict[str, Any]:
    """What `validate` made of this file, the last time that it had these bytes."""
    if path.stat().st_size > MAX_REMEMBERED_BYTES:
        return validate(path)  # which refuses it, sooner than it could be hashed
    return store.stage(kind, [store.watch(path)], validate).result


def _read(path: Path) -> tuple[dict[str, Any], dict[str, dict[str, str]]]:
    from enginesmith.recipe import schema

    return schema.read(path)


def _locate(recipe: Path, key: str, file: dict[str, str]) -> Location:
    checksums = tuple((algorithm, file[algorithm]) for algorithm in CHECKSUMS if algorithm in file)
    location = Location(file.get("path") or file["url"], checksums=checksums, member=file.get("member"))
    if "path" in file:
        return location._replace(path=recipe.parent / os.path.expanduser(file["path"]))
    if file["url"].lower().startswith("file:"):
        from urllib.parse import unquote, urlsplit

        return location._replace(path=Path(unquote(urlsplit(file["url"]).path)))
    return location._replace(url=lambda: _read(recipe)[1][key]["url"], url_digest=file["url_digest"])
