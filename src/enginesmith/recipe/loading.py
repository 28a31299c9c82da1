"""Finding and loading a recipe. Validation is cached, so an unchanged recipe needs neither YAML nor pydantic."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from enginesmith.base import paths, urls
from enginesmith.base.errors import UsageError, suggest
from enginesmith.recipe.settings import Recipe, RecipeSettings
from enginesmith.store.cache import Store
from enginesmith.store.location import Location

MAX_REMEMBERED_BYTES = 16 << 20
CHECKSUMS = ("sha256", "md5")

# Gives a recipe's settings, and its files by key.
type Reader = Callable[[Path], tuple[RecipeSettings, dict[str, dict[str, str]]]]


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(paths.shipped("recipes").glob("*.yaml"))}


def find(name: str) -> Path:
    """The recipe at this path, or else the shipped one of this name."""
    path = Path(os.path.expanduser(name))
    if path.is_file():
        return path
    shipped = shipped_recipes()
    if name in shipped:
        return shipped[name]
    beside = [str(other) for other in path.parent.glob("*.y*ml")]
    hint = suggest(name, [*shipped, *beside]) or f" Give a .yaml file, or one of: {', '.join(shipped)}."
    raise UsageError(f"There is no recipe {name!r}.{hint}")


def load(store: Store, name: str, read: Reader) -> Recipe:
    """`read` validates the file. It comes from the layer that knows the kinds of source."""
    path = find(name)

    def validate(_: Path) -> dict[str, Any]:
        import hashlib

        settings, inputs = read(path)
        for file in inputs.values():
            if "url" in file:
                file["url_digest"] = hashlib.sha256(file["url"].encode()).hexdigest()
                file["url"] = urls.public(file["url"])
        return {"settings": settings, "inputs": inputs}

    result = remembered(store, "recipe", path, validate)
    inputs = {key: _locate(path, key, file, read) for key, file in result["inputs"].items()}
    settings: RecipeSettings = {"name": path.stem.lstrip(".") or "model"}
    settings.update(result["settings"])
    return Recipe(settings, inputs, path)


def remembered[Result](store: Store, kind: str, path: Path, validate: Callable[[Path], Result]) -> Result:
    """What `validate` made of this file, the last time that it had these bytes."""
    if path.stat().st_size > MAX_REMEMBERED_BYTES:
        return validate(path)  # which refuses it, sooner than it could be hashed
    return store.stage(kind, [store.watch(path)], validate).result


def _locate(recipe: Path, key: str, file: dict[str, str], read: Reader) -> Location:
    checksums = tuple((algorithm, file[algorithm]) for algorithm in CHECKSUMS if algorithm in file)
    location = Location(file.get("path") or file["url"], checksums=checksums, member=file.get("member"))
    if "path" in file:
        return location._replace(path=recipe.parent / os.path.expanduser(file["path"]))
    if file["url"].lower().startswith("file:"):
        from urllib.parse import unquote, urlsplit

        return location._replace(path=Path(unquote(urlsplit(file["url"]).path)))
    return location._replace(url=lambda: read(recipe)[1][key]["url"], url_digest=file["url_digest"])
