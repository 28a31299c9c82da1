"""Recipes made or changed by the command line: `convert`'s, and one with `--weights`."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from enginesmith.base.errors import UsageError
from enginesmith.recipe.loading import Recipe
from enginesmith.sources import suffixes
from enginesmith.store.cache import Store
from enginesmith.store.location import Location

# For each kind of source, the key of the file that holds the weights.
WEIGHTS_KEYS = {
    "keras": "model",
    "frozen": "graph",
    "checkpoint": "path",
    "saved_model": "path",
    "caffe": "weights",
    "uff": "graph",
}
CONFIG = "source.frozen.config"


def from_model(kind: str, path: Path, companion: Path | None, settings: dict[str, Any]) -> Recipe:
    """A recipe with these settings for the model at `path`."""
    if kind == "keras":
        from enginesmith.sources.keras import freezing

        found, source = freezing.source_of(path, companion)
        if not companion and "architecture" in source[kind] and (size := image_size(settings.get("inputs", {}))):
            source[kind]["architecture"]["size"] = size
    elif kind == "caffe":
        prototxt, weights = suffixes.caffe_pair(path, companion)
        parts = {"prototxt": prototxt} | ({"weights": weights} if weights else {})
        found = {f"source.caffe.{name}": file for name, file in parts.items()}
        source = {kind: {name: f"source.caffe.{name}" for name in parts}}
    else:
        key = f"source.{kind}.{WEIGHTS_KEYS[kind]}"
        found, source = {key: path}, {kind: {WEIGHTS_KEYS[kind]: key}}
        if companion:
            found[CONFIG], source[kind]["config"] = companion, CONFIG
    return Recipe({**settings, "source": source}, {key: Location.of(file) for key, file in found.items()})


def image_size(inputs: Mapping[str, Sequence[int]]) -> list[int] | None:
    """The `size` that gives the shipped Mask R-CNN definition these input sizes."""
    sizes = inputs.get("input_image", ())
    return list(sizes[1:]) if len(sizes) == 3 and sizes[0] == 3 else None


def with_weights(store: Store, recipe: Recipe, path: Path) -> Recipe:
    """The recipe with `path` in place of its model. The recipe's checksums do not apply to it."""
    settings, inputs = copy.deepcopy(recipe.settings), dict(recipe.inputs)
    ((kind, source),) = settings["source"].items()
    if kind == "caffe":
        if suffixes.kind_of(path) not in (None, kind) or path.suffix.lower() == ".prototxt":
            raise UsageError(f"This recipe is for a Caffe network, and {path} is no caffemodel. Give --weights one.")
        key = source["weights"] = "source.caffe.weights"
        return recipe._replace(settings=settings, inputs=inputs | {key: Location.of(path)})
    key = source.get("weights") or source[WEIGHTS_KEYS[kind]]
    replaced = inputs[key]
    packed_with_it = [name for name, other in inputs.items() if other.member and other.shown == replaced.shown]
    if path.name.lower().endswith(suffixes.ARCHIVES):
        if not replaced.member:
            raise UsageError(f"{path} is an archive. Unpack it, and give `--weights` the model that it holds.")
        for name in packed_with_it:
            inputs[name] = Location.of(path, Path(inputs[name].member or "").name)
        return recipe._replace(inputs=inputs)

    given = suffixes.kind_of(path) or kind
    if given != kind:
        model = from_model(given, path, None, settings)
        others = {name: location for name, location in inputs.items() if not name.startswith("source.")}
        return recipe._replace(settings=model.settings, inputs=others | model.inputs)

    if kind == "keras" and "weights" not in source and not _has_architecture(store, path):
        key = source["weights"] = "source.keras.weights"  # the recipe's model still gives the architecture
    inputs[key] = Location.of(path)
    if CONFIG in packed_with_it:  # it describes the archive's model, not this one
        del inputs[CONFIG], source["config"]
        beside = map(path.with_name, suffixes.config_names(path))
        if config := next(filter(Path.is_file, beside), None):
            inputs[CONFIG], source["config"] = Location.of(config), CONFIG
    return recipe._replace(settings=settings, inputs=inputs)


def _has_architecture(store: Store, h5: Path) -> bool:
    def look(_: Path) -> dict[str, Any]:
        from enginesmith.formats import keras

        return {"is_whole": keras.describe(h5).architecture is not None}

    return bool(store.stage("h5", [store.digest(h5)], look).result["is_whole"])
