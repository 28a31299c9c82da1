"""A TensorFlow graph whose weights are constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from enginesmith.backends.onnx import export
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.graph.request import Request
from enginesmith.sources.tensorflow import model_files
from enginesmith.sources.tensorflow.source import TensorFlowSource

if TYPE_CHECKING:
    from enginesmith.contract.records import JsonObject
    from enginesmith.recipe.fields import Section
    from enginesmith.recipe.settings import Recipe
    from enginesmith.sources.drafting import Drafter
    from enginesmith.sources.model_file import ModelFile
    from enginesmith.sources.tensorflow.original import Frozen
    from enginesmith.store.cache import Store


class FrozenGraph(TensorFlowSource):
    kind, title, main_key = "frozen", "a frozen graph", "graph"
    suffixes, companions = (".pb",), (".config", ".pbtxt", ".txt")
    ranks = {(model_files.EXPORTED_GRAPH,): 10, ("frozen.pb",): 40, (".pb",): 60}

    @staticmethod
    def schema() -> type[Section]:
        from enginesmith.sources.tensorflow import schema

        return schema.Frozen

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return super().recognises(path) and not model_files.is_saved_model(path)

    @classmethod
    def parts(cls, path: Path, companion: Path | None, sizes: Mapping[str, Sequence[int]]) -> JsonObject:
        return {"graph": path} | ({"config": companion} if companion else {})

    @classmethod
    def with_weights(cls, store: Store, recipe: Recipe, path: Path) -> Recipe:
        """A config that came in an archive with the old model describes that one, so the new one's takes its place."""
        from enginesmith.sources import overrides

        changed = super().with_weights(store, recipe, path)
        is_outdated = recipe.section.get("config") in overrides.packed_with(recipe, "graph")
        if changed.kind == cls.kind and is_outdated and not overrides.is_archive(path):
            beside = map(path.with_name, model_files.config_names(path))
            return overrides.with_file(changed, "config", next(filter(Path.is_file, beside), None))
        return changed

    @classmethod
    def draft(cls, drafter: Drafter) -> None:
        from enginesmith import toolchains
        from enginesmith.lowering.tensorflow.inference import FlagError

        draft, graph = drafter.draft, drafter.take("graph", drafter.location)
        job = export.Job(graph, drafter.request._replace(companion=cls._draft_config(drafter)))
        draft.toolchain = toolchains.DEFAULT
        try:
            drafter.describe(job)
            draft.pins_ends, draft.preset = not draft.family, draft.family
        except FlagError as error:
            if not error.missing:
                raise
            draft.notes.append(str(error))  # the build asks again
        except ModelError:
            if not (reason := export.obstacle(job)):
                raise
            draft.notes.append(f"{reason}. A build tries tf2onnx, and writes no UFF.")

    @classmethod
    def _draft_config(cls, drafter: Drafter) -> Path | None:
        from enginesmith.store.location import Location

        if given := drafter.companion:
            if given.suffix.lower() not in cls.companions:
                raise UsageError(f"{given} is no companion for a frozen graph. Give its pipeline.config.")
            return drafter.take("config", Location.of(given))
        own = PurePosixPath(drafter.name)
        beside = (str(own.with_name(name)) for name in model_files.config_names(own))
        found = next((name for name in beside if name in drafter.listing.names), None)
        return drafter.take("config", drafter.found(found)) if found else None

    @classmethod
    def open(cls, path: Path, request: Request) -> ModelFile:
        from enginesmith.sources.tensorflow.graph_file import GraphFile

        return GraphFile(path, request)

    @classmethod
    def convert(cls, path: Path, destination: Path, request: Request, runner: str | None) -> Mapping[str, Any] | None:
        if destination.suffix.lower() != ".pb":
            return cls.convert_graph(path, destination, request) if runner in (None, "local") else None
        if request.flags:
            raise UsageError("--flag applies when a TensorFlow or Keras model is frozen or converted. Leave it out.")
        from enginesmith.sources.tensorflow import trimming

        return trimming.trim(path, destination, request.outputs, request.inputs) | {"notes": []}

    def freeze(self) -> Frozen:
        from enginesmith.sources.tensorflow.original import Frozen, TensorFlowModel

        path = self.files[self.section["graph"]]
        return Frozen(path, self.settings.get("outputs", []), TensorFlowModel(path))

    def frozen_graph(self) -> tuple[Path, list[str]]:
        """The file is not published unread."""

        def read(_: Path) -> None:
            from enginesmith.formats.tensorflow import reader

            reader.read(self.graph_file)

        self.store.stage("read", [self.store.digest(self.graph_file)], read)
        return super().frozen_graph()

    def complete(self, request: Request) -> Request:
        config = self.section.get("config")
        return request._replace(companion=config and self.files[config], flags=self.settings.get("flags") or {})
