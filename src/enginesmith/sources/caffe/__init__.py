"""A Caffe network: a deploy prototxt and its caffemodel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith.backends.onnx import export
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.graph.request import Request
from enginesmith.sources.graph_source import GraphSource

if TYPE_CHECKING:
    from enginesmith.contract.records import JsonObject
    from enginesmith.recipe.fields import Section
    from enginesmith.recipe.settings import Recipe
    from enginesmith.sources.base import Converted, Original
    from enginesmith.sources.drafting import Drafter
    from enginesmith.sources.model_file import ModelFile
    from enginesmith.store.cache import Store
    from enginesmith.store.location import Location

TOOLCHAIN, WEIGHTS = "opencv", ".caffemodel"


class CaffeSource(GraphSource):
    kind, title, main_key = "caffe", "a Caffe model", "weights"
    suffixes, telling_companions = (".prototxt", WEIGHTS), (WEIGHTS,)  # a prototxt goes by many names
    companions = (WEIGHTS, ".prototxt", ".txt", ".pt", ".model", ".bin")
    ranks = {(WEIGHTS,): 70, (".prototxt",): 80}

    @staticmethod
    def schema() -> type[Section]:
        from enginesmith.sources.caffe.schema import Caffe

        return Caffe

    @classmethod
    def parts(cls, path: Path, companion: Path | None, sizes: Mapping[str, Sequence[int]]) -> JsonObject:
        prototxt, weights = _pair(path, companion)
        return {"prototxt": prototxt} | ({"weights": weights} if weights else {})

    @classmethod
    def with_weights(cls, store: Store, recipe: Recipe, path: Path) -> Recipe:
        from enginesmith import sources
        from enginesmith.sources import overrides

        if sources.recognise(path) not in (None, cls) or path.suffix.lower() == ".prototxt":
            raise UsageError(f"This recipe is for a Caffe network, and {path} is no caffemodel. Give --weights one.")
        return overrides.with_file(recipe, "weights", path)

    @classmethod
    def draft(cls, drafter: Drafter) -> None:
        prototxt, weights = _find_pair(drafter)
        paths = drafter.take("prototxt", prototxt), weights and drafter.take("weights", weights)
        drafter.draft.toolchain = TOOLCHAIN
        try:
            drafter.describe(_job(drafter, *paths))
        except (ModelError, UsageError):
            if weights or drafter.seed is not None:
                raise
            raise ModelError(
                f"{drafter.name} holds no weights, and no caffemodel beside it fits. "
                "Give one with --with or, to time the network with made-up weights, add `--seed 0`."
            ) from None
        if drafter.seed is not None:
            drafter.draft.notes.append("The weights are made up, so the engine is good only for timing.")

    @classmethod
    def open(cls, path: Path, request: Request) -> ModelFile:
        from enginesmith.sources.caffe.prototxt_file import PrototxtFile

        prototxt, weights = _pair(path, request.companion)
        return PrototxtFile(prototxt, request._replace(companion=weights, caffe={}, shapes_only=True))

    @classmethod
    def convert(cls, path: Path, destination: Path, request: Request, runner: str | None) -> Mapping[str, Any] | None:
        if destination.suffix.lower() == ".pb":
            raise UsageError("A Caffe model cannot become a TensorFlow graph. Write a .uff or an .onnx file.")
        prototxt, weights = _pair(path, request.companion)
        request = request._replace(companion=weights, caffe={})
        return cls.convert_graph(prototxt, destination, request) if runner in (None, "local") else None

    @property
    def graph_file(self) -> Path:
        return self.files[self.section["prototxt"]]

    def complete(self, request: Request) -> Request:
        weights = self.section.get("weights")
        return request._replace(companion=weights and self.files[weights], caffe=self.section)

    def default_toolchain(self) -> str:
        return TOOLCHAIN

    @property
    def original(self) -> Original:
        from enginesmith.sources.caffe.opencv import OpenCvOriginal

        own = {key: self.files[key] for key in self.context.recipe.model_inputs}
        return OpenCvOriginal(self.runner, self.toolchain, self.graph_file, self.request, own)

    def model_file(self) -> ModelFile:
        from enginesmith.sources.caffe.prototxt_file import PrototxtFile

        return PrototxtFile(self.graph_file, self.request)

    def uff(self, tensorrt: str | None = None) -> Converted:
        """TensorRT 5.0 has no slice layer, so it gets a file of its own."""
        return (
            self.write_uff(self.request._replace(tensorrt="5.0"))
            if (tensorrt or "").startswith("5.0")
            else super().uff()
        )


def _pair(path: Path, companion: Path | None) -> tuple[Path, Path | None]:
    """The prototxt and the caffemodel, whichever of them was named first."""
    if path.suffix.lower() != WEIGHTS:
        return path, companion
    if companion is None:
        raise UsageError(f"{path} holds only weights. Give its deploy prototxt, and `--with {path}`.")
    return companion, path


def _job(drafter: Drafter, prototxt: Path, weights: Path | None) -> export.Job:
    return export.Job(prototxt, drafter.request._replace(companion=weights, caffe={"seed": drafter.seed}))


def _find_pair(drafter: Drafter) -> tuple[Location, Location | None]:
    """The same for `init`, which looks for the missing one beside the other."""
    from enginesmith.store.location import Location

    other, path = Location.of(drafter.companion) if drafter.companion else None, drafter.path
    has_weights = path.suffix.lower() == WEIGHTS
    if drafter.seed is not None and (has_weights or other):
        raise UsageError("--seed makes up weights, and this network has its own. Leave out --seed.")
    if not other and has_weights:
        name = drafter.listing.partner(
            drafter.name, (".prototxt",), lambda file: export.read(_job(drafter, file, path))
        )
        if not name:
            raise UsageError(f"{drafter.name} holds only weights. Give its deploy prototxt with --with.")
        other = drafter.found(name)
    elif not other and drafter.seed is None:
        export.read(export.Job(path, drafter.request._replace(caffe={}, shapes_only=True)))
        name = drafter.listing.partner(drafter.name, (WEIGHTS,), lambda file: export.read(_job(drafter, path, file)))
        other = drafter.found(name) if name else None
    return (other, drafter.location) if has_weights and other else (drafter.location, other)
