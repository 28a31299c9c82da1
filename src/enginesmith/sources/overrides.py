"""Recipes that the command line makes or changes: `convert`'s, and one with `--weights`."""

import copy
from pathlib import Path
from typing import Any

from enginesmith import sources
from enginesmith.base.errors import UsageError
from enginesmith.recipe.settings import Recipe, RecipeSettings
from enginesmith.sources.base import Source
from enginesmith.store.location import ARCHIVES, Location


def from_model(source: type[Source], path: Path, companion: Path | None, settings: RecipeSettings) -> Recipe:
    """A recipe with these settings for the model at `path`."""
    inputs: dict[str, Location] = {}

    def keyed(value: Any, key: str) -> Any:
        if isinstance(value, Path):
            inputs[key] = Location.of(value)
            return key
        return (
            {name: keyed(item, f"{key}.{name}") for name, item in value.items()} if isinstance(value, dict) else value
        )

    section = keyed(source.parts(path, companion, settings.get("inputs", {})), f"source.{source.kind}")
    return Recipe(settings | {"source": {source.kind: section}}, inputs)


def replace_model(recipe: Recipe, name: str, path: Path) -> Recipe:
    """The recipe with `path` in place of the file `name` of its section, or of its whole source if the kinds differ.

    An archive replaces the one that held that file. The recipe's checksums apply to neither.
    """
    if not is_archive(path):
        given = sources.recognise(path)
        if given and given.kind != recipe.kind:
            model = from_model(given, path, None, recipe.settings)
            others = {key: location for key, location in recipe.inputs.items() if key not in recipe.model_inputs}
            return recipe._replace(settings=model.settings, inputs=others | model.inputs)
        return with_file(recipe, name, path)
    if not recipe.inputs[recipe.section[name]].member:
        raise UsageError(f"{path} is an archive. Unpack it, and give `--weights` the model that it holds.")
    moved = {key: Location.of(path, Path(recipe.inputs[key].member or "").name) for key in packed_with(recipe, name)}
    return recipe._replace(inputs=recipe.inputs | moved)


def with_file(recipe: Recipe, name: str, path: Path | None) -> Recipe:
    """The recipe with this file under `name` in its section, or with none there."""
    changed, key = (
        recipe._replace(settings=copy.deepcopy(recipe.settings), inputs=dict(recipe.inputs)),
        f"source.{recipe.kind}.{name}",
    )
    if path:
        changed.section[name], changed.inputs[key] = key, Location.of(path)
    else:
        del changed.section[name], changed.inputs[key]
    return changed


def packed_with(recipe: Recipe, name: str) -> list[str]:
    """The keys of the files that come from the same archive as the file `name` of the recipe's section."""
    archive = recipe.inputs[recipe.section[name]].shown
    return [key for key, location in recipe.inputs.items() if location.member and location.shown == archive]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVES)
