"""The stage that writes the UFF, with either converter."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from enginesmith.base import progress
from enginesmith.base.errors import UsageError, suggest
from enginesmith.graph.request import Request
from enginesmith.runners import Runner
from enginesmith.store.cache import Entry, Store
from enginesmith.toolchains import Toolchain

CONVERTERS = ("builtin", "nvidia")


def choose(asked: str | None, in_recipe: str | dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The converter's name and settings. The command line's choice comes before the recipe's."""
    name, settings = (in_recipe, {}) if isinstance(in_recipe, str) else next(iter(in_recipe.items()))
    if asked is None or asked.lower() == name:
        return name, settings
    if asked.lower() not in CONVERTERS:
        raise UsageError(f"There is no converter {asked!r}.{suggest(asked, CONVERTERS) or ' Use builtin or nvidia.'}")
    if "config" in settings:
        raise UsageError("Only NVIDIA's converter can run the recipe's config.py. Leave out --converter.")
    return asked.lower(), {}


def convert(
    store: Store,
    runner: Runner,
    toolchain: Toolchain,
    pb: Path,
    request: Request,
    converter: tuple[str, dict[str, Any]],
    files: Mapping[str, Path],
) -> Entry:
    """An entry that holds model.uff, and whose result is the model's signature."""
    name, settings = converter
    if name == "nvidia":
        from enginesmith.sources.tensorflow import nvidia

        return nvidia.convert(store, runner, toolchain, pb, request, settings, files)

    def make(folder: Path) -> dict[str, Any]:
        with progress.activity("Converting to UFF"):
            return dict(runner.convert(pb, folder / "model.uff", request))

    companion = request.companion and store.digest(request.companion)
    key = [store.digest(pb), request._asdict() | {"companion": companion}]
    return store.stage("uff", key, make)
