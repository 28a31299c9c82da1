"""TensorFlow 1's checkpoints and SavedModels. Only TensorFlow reads their weights."""

from __future__ import annotations

from abc import abstractmethod
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from enginesmith.base.errors import UsageError
from enginesmith.sources.tensorflow import model_files
from enginesmith.sources.tensorflow.source import TensorFlowSource

if TYPE_CHECKING:
    from enginesmith.contract.records import JsonObject
    from enginesmith.graph.request import Request
    from enginesmith.recipe.fields import Section
    from enginesmith.recipe.settings import Recipe
    from enginesmith.sources.drafting import Drafter
    from enginesmith.sources.model_file import ModelFile
    from enginesmith.sources.tensorflow.original import Frozen
    from enginesmith.store.fetch import Fetched, Fetcher


class SavedSource(TensorFlowSource):
    main_key = "path"

    @staticmethod
    @abstractmethod
    def files_of(path: Path) -> dict[str, Path]: ...

    @classmethod
    def fetch(cls, fetcher: Fetcher, recipe: Recipe) -> dict[str, Fetched]:
        return {key: fetcher.fetch(key, at, cls.files_of) for key, at in recipe.model_inputs.items()}

    @classmethod
    def draft(cls, drafter: Drafter) -> None:
        from enginesmith import toolchains
        from enginesmith.sources.tensorflow import meta_graph

        is_prefix = drafter.is_named and cls.kind == "checkpoint"
        location = drafter.listing.location(drafter.name if is_prefix else str(PurePosixPath(drafter.name).parent))
        folder = drafter.take("path", location, drafter.fetcher.fetch("path", location, cls.files_of))
        drafter.draft.toolchain = toolchains.DEFAULT
        drafter.draft.inputs, drafter.draft.outputs, notes = meta_graph.survey(folder, drafter.request)
        drafter.draft.notes += notes

    @classmethod
    def open(cls, path: Path, request: Request) -> ModelFile:
        raise UsageError(f"Only TensorFlow reads {path}. Freeze it first: `enginesmith convert {path} model.pb`.")

    def freeze(self) -> Frozen:
        from enginesmith.base import progress
        from enginesmith.sources.tensorflow.original import Frozen, TensorFlowModel

        key, outputs = self.section["path"], self.settings.get("outputs", [])
        path, shown = self.files[key], self.shown[key]
        request: JsonObject = {
            "kind": self.kind,
            "tags": None,
            "signature": None,
            "outputs": outputs,
            "surgery": self.is_edited,
        }
        request |= self.section | {"flags": self.settings.get("flags") or {}}

        def make(folder: Path) -> JsonObject:
            with progress.activity(f"Freezing the model with {self.toolchain.name}"):
                return self.runner.run(self.toolchain, "tf_freeze", request | {"shown": shown}, {"path": path}, folder)

        entry = self.store.stage("freeze", [self.store.digest(path), self.toolchain.digest, request], make)
        return Frozen.of(entry, outputs, TensorFlowModel(path, entry.result["original"], shown=shown))


class SavedModelSource(SavedSource):
    kind, title = "saved_model", "a SavedModel"
    ranks = {model_files.SAVED_MODEL_GRAPHS: 30}
    files_of = staticmethod(model_files.of_saved_model)

    @staticmethod
    def schema() -> type[Section]:
        from enginesmith.sources.tensorflow import schema

        return schema.SavedModel

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return model_files.is_saved_model(path)


class CheckpointSource(SavedSource):
    kind, title = "checkpoint", "a checkpoint"
    suffixes = (".ckpt", ".meta", ".index")
    ranks = {(".meta",): 50, (".ckpt", ".index"): 100}
    files_of = staticmethod(model_files.of_checkpoint)

    @staticmethod
    def schema() -> type[Section]:
        from enginesmith.sources.tensorflow import schema

        return schema.Checkpoint

    @classmethod
    def recognises(cls, path: Path) -> bool:
        is_prefix = any(Path(f"{path}{suffix}").is_file() for suffix in (".meta", ".index"))
        is_part = path.is_file() and (path.name == "checkpoint" or bool(model_files.CHECKPOINT_PART.search(path.name)))
        return path.is_dir() or is_prefix or is_part or super().recognises(path)
