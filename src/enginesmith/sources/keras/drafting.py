"""A first recipe for a Keras model."""

from pathlib import Path

from enginesmith.base.errors import ModelError
from enginesmith.detectors import mask_rcnn
from enginesmith.formats import keras
from enginesmith.sources import overrides
from enginesmith.sources.base import Source
from enginesmith.sources.drafting import Drafter
from enginesmith.sources.keras import stored_layers
from enginesmith.sources.keras.freezing import KerasModel
from enginesmith.store.location import Location

MASK_RCNN_SIZE = 1024


def turn_to_weights(drafter: Drafter) -> None:
    """`init` was given an architecture's JSON. Its weights may lie beside it."""
    architecture = drafter.listing.file(drafter.name)
    name = drafter.listing.partner(
        drafter.name, (".h5", ".hdf5"), lambda file: stored_layers.require_fit(file, architecture)
    )
    if name:
        drafter.name, drafter.companion = name, architecture
        drafter.found(name)


def draft(source: type[Source], drafter: Drafter) -> None:
    result, described = drafter.draft, keras.describe(drafter.path)
    companion, location = drafter.companion, drafter.companion and Location.of(drafter.companion)
    if not (companion or described.architecture or described.family):
        companion, location = _find_architecture(drafter)
    recipe = overrides.from_model(
        source,
        drafter.path,
        companion,
        {"inputs": {name: list(sizes) for name, sizes in drafter.request.inputs.items()}},
    )
    paths = {key: at.path for key, at in recipe.inputs.items() if at.path}
    for key, path in paths.items():
        if at := drafter.location if path == drafter.path else location:
            drafter.take(key.removeprefix("source.keras."), at)
        else:
            result.definition, result.size = path, recipe.section["architecture"].get("size", MASK_RCNN_SIZE)
            result.outputs = [mask_rcnn.DETECTIONS, mask_rcnn.MASKS]
    result.toolchain = KerasModel(drafter.fetcher.store, paths, recipe.section, None).toolchain_name()
    result.family = result.preset = described.family
    architecture = recipe.section.get("architecture", {})
    if "python" not in architecture:
        ends = stored_layers.survey(
            drafter.path, companion if architecture else None, drafter.request, "custom_objects" in recipe.section
        )
        result.inputs, result.outputs, notes = ends
        result.notes += notes


def _find_architecture(drafter: Drafter) -> tuple[Path, Location]:
    name = drafter.listing.partner(drafter.name, (".json",), lambda file: stored_layers.require_fit(drafter.path, file))
    if not name:
        raise ModelError(
            f"{drafter.name} holds weights but no architecture. "
            "Give the model's JSON (from `model.to_json()`) or a Python definition with --with."
        )
    return drafter.listing.file(name), drafter.found(name)
