"""A Keras model in an .h5 file, whole or as weights with their architecture."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith.base import files, paths
from enginesmith.base.errors import UsageError
from enginesmith.graph.request import Request
from enginesmith.sources.tensorflow.source import TensorFlowSource

if TYPE_CHECKING:
    from enginesmith.contract.records import JsonObject
    from enginesmith.recipe.fields import Section
    from enginesmith.recipe.settings import Recipe
    from enginesmith.sources.drafting import Drafter
    from enginesmith.sources.keras.freezing import KerasModel
    from enginesmith.sources.model_file import ModelFile
    from enginesmith.sources.tensorflow.original import Frozen
    from enginesmith.store.cache import Store
    from enginesmith.store.fetch import Fetched, Fetcher


class KerasSource(TensorFlowSource):
    kind, title, main_key = "keras", "a Keras model", "model"
    suffixes, companions = (".h5", ".hdf5"), (".json", ".py")
    ranks = {suffixes: 20}

    @staticmethod
    def schema() -> type[Section]:
        from enginesmith.sources.keras.schema import Keras

        return Keras

    @classmethod
    def parts(cls, path: Path, companion: Path | None, sizes: Mapping[str, Sequence[int]]) -> JsonObject:
        from enginesmith.formats import keras

        described = keras.describe(path)
        if companion is None and described.family:
            image = list(sizes.get("input_image", ()))
            size = {"size": image[1:]} if len(image) == 3 and image[0] == 3 else {}
            return {
                "weights": path,
                "architecture": {"python": paths.shipped("models") / f"{described.family}.py"} | size,
            }
        if companion is None:
            return {"model": path}
        form = {".json": "json", ".py": "python"}.get(companion.suffix.lower())
        if form is None:
            raise UsageError(f"{companion} cannot go with a Keras model. Give `--with` a .json or a .py file.")
        text = bytes(files.map_file(companion))
        if form == "python" and described.architecture and not re.search(rb"^def build\b", text, re.M):
            return {"model": path, "custom_objects": companion}
        return {"weights": path, "architecture": {form: companion}}

    @classmethod
    def with_weights(cls, store: Store, recipe: Recipe, path: Path) -> Recipe:
        """For a file of weights alone, the recipe's whole model still gives the architecture."""
        from enginesmith.sources import overrides

        def is_whole(_: Path) -> bool:
            from enginesmith.formats import keras

            return keras.describe(path).architecture is not None

        name = "weights" if "weights" in recipe.section else "model"
        changed = overrides.replace_model(recipe, name, path)
        is_model = name == "model" and changed.kind == cls.kind and not overrides.is_archive(path)
        if is_model and not store.stage("h5", [store.digest(path)], is_whole).result:
            return overrides.with_file(recipe, "weights", path)
        return changed

    @classmethod
    def fetch(cls, fetcher: Fetcher, recipe: Recipe) -> dict[str, Fetched]:
        from enginesmith.sources.tensorflow import definitions

        architecture = recipe.section.get("architecture", {})
        return {key: definitions.fetch(fetcher, key, at, architecture) for key, at in recipe.model_inputs.items()}

    @classmethod
    def locate(cls, drafter: Drafter) -> None:
        if drafter.name.lower().endswith(".json"):
            from enginesmith.sources.keras import drafting

            drafting.turn_to_weights(drafter)

    @classmethod
    def draft(cls, drafter: Drafter) -> None:
        from enginesmith.sources.keras import drafting

        drafting.draft(cls, drafter)

    @classmethod
    def open(cls, path: Path, request: Request) -> ModelFile:
        from enginesmith.sources.keras.stored_layers import KerasFile

        return KerasFile(path, request)

    @cached_property
    def model(self) -> KerasModel:
        from enginesmith.sources.keras.freezing import KerasModel

        own = {key: self.files[key] for key in self.context.recipe.model_inputs}
        return KerasModel(self.store, own, self.section, self.shown, self.settings.get("flags"))

    def default_toolchain(self) -> str:
        return self.model.toolchain_name()

    def freeze(self) -> Frozen:
        return self.model.freeze(self.runner, self.toolchain, self.settings.get("outputs", []), self.is_edited)

    def model_file(self) -> ModelFile:
        """The frozen graph if there is one without running TensorFlow, or else the stored layers."""
        from enginesmith.runners.local import ToolchainNeeded

        try:
            return super().model_file()
        except ToolchainNeeded:
            definition = self.files[self.model.definition] if self.model.architecture else None
            request = Request(inputs=self.settings.get("inputs", {}), companion=definition)
            return self.open(self.files[self.section.get("model") or self.section["weights"]], request)
