"""An ONNX file from any exporter, such as PyTorch's. The reference is that file, run in onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith.base.errors import UsageError
from enginesmith.sources.base import Converted, OnnxOptions, Original, Source

if TYPE_CHECKING:
    from enginesmith.contract.records import Arrays
    from enginesmith.contract.signature import Signature
    from enginesmith.graph.request import Request
    from enginesmith.recipe.fields import Section
    from enginesmith.recipe.settings import Recipe
    from enginesmith.sources.drafting import Drafter
    from enginesmith.sources.model_file import ModelFile
    from enginesmith.store.cache import Store
    from enginesmith.store.fetch import Fetched, Fetcher
    from enginesmith.store.location import Location

FILE = "model.onnx"
WEIGHTS = "source.onnx.weights."  # with its name, the key of an external data file


class OnnxSource(Source):
    kind, title, main_key = "onnx", "an ONNX model", "model"
    suffixes = (".onnx",)
    ranks = {suffixes: 110}

    @staticmethod
    def schema() -> type[Section]:
        from enginesmith.recipe.fields import File, Section

        class OnnxModel(Section):
            """An ONNX file from any exporter."""

            model: File
            """The .onnx file. Its external weight files are taken from beside it."""

        return OnnxModel

    @classmethod
    def fetch(cls, fetcher: Fetcher, recipe: Recipe) -> dict[str, Fetched]:
        ((key, location),) = recipe.model_inputs.items()
        model = fetcher.fetch(key, location, is_file=True)
        return {key: model} | {WEIGHTS + name: file for name, file in _fetch_weights(fetcher, location, model).items()}

    @classmethod
    def draft(cls, drafter: Drafter) -> None:
        import tempfile

        model = drafter.fetcher.fetch("model", drafter.location, is_file=True)
        drafter.take("model", drafter.location, model)
        weights = {name: file.path for name, file in _fetch_weights(drafter.fetcher, drafter.location, model).items()}
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            drafter.adopt(_write(model.path, weights, drafter.request, Path(scratch, FILE), drafter.name))

    @classmethod
    def open(cls, path: Path, request: Request) -> ModelFile:
        from enginesmith.sources.model_file import OnnxFile

        return OnnxFile(path, request)

    @classmethod
    def convert(cls, path: Path, destination: Path, request: Request, runner: str | None) -> Mapping[str, Any]:
        if destination.suffix.lower() != ".onnx":
            raise UsageError(f"An ONNX model stays ONNX. End the name {destination} in .onnx.")
        return _write(path, {}, request, destination, str(path))

    @cached_property
    def request(self) -> Request:
        from enginesmith.graph.request import Request

        if self.settings.get("surgery"):
            raise UsageError("`surgery` edits TensorFlow graphs. For an ONNX file, use `inputs` and `outputs`.")
        return Request(self.settings.get("outputs", []), self.settings.get("inputs", {}))

    @property
    def path(self) -> Path:
        return self.files[self.section["model"]]

    @property
    def weights(self) -> dict[str, Path]:
        return {key.removeprefix(WEIGHTS): path for key, path in self.files.items() if key.startswith(WEIGHTS)}

    def model_file(self) -> ModelFile:
        return self.open(self.onnx().path, self.request._replace(inputs={}, outputs=()))

    def write_onnx(self, options: OnnxOptions) -> Converted:
        from enginesmith.base import progress
        from enginesmith.sources import onnx_passes

        if options != OnnxOptions():
            return onnx_passes.with_batch(self.store, self.onnx(), options.batch)

        def make(folder: Path) -> Signature:
            with progress.activity("Reading the ONNX model"):
                shown = self.context.recipe.inputs[self.section["model"]]
                return _write(self.path, self.weights, self.request, folder / FILE, shown.member or shown.shown)

        digests = {name: self.store.digest(path) for name, path in {"": self.path, **self.weights}.items()}
        return Converted.of(
            self.store.stage("own-onnx", [digests, self.request.inputs, self.request.outputs], make), FILE
        )

    @property
    def original(self) -> Original:
        is_in_place = all(path == self.path.parent / name for name, path in self.weights.items())
        return OnnxOriginal(self.path if is_in_place else self.onnx().path, self.onnx())


class OnnxOriginal(Original):
    """The user's file. A model that was cut at other inputs or outputs is run as it was cut."""

    runs_in = "onnxruntime"

    def __init__(self, path: Path, written: Converted) -> None:
        self.path, self.written = path, written

    def key(self, store: Store) -> Any:
        return [store.digest(self.path), self.written.sha256]

    def run(self, signature: Signature, inputs: Arrays) -> Arrays:
        from enginesmith.backends.onnx import runtime
        from enginesmith.formats.onnx import reader

        model = reader.load(self.path)
        has_inputs = {value.name for value in reader.inputs(model)} == inputs.keys()
        has_outputs = {value.name for value in model.graph.output} == {entry["name"] for entry in signature["outputs"]}
        return runtime.shaped(
            signature, runtime.run(self.path if has_inputs and has_outputs else self.written.path, inputs)
        )


def _write(path: Path, weights: Mapping[str, Path], request: Request, destination: Path, shown: str) -> Signature:
    """One file with all the weights, between the request's inputs and outputs. It is a copy if nothing changes."""
    from enginesmith.backends.onnx import foreign
    from enginesmith.base import files
    from enginesmith.formats.onnx import reader

    model, is_cut = reader.whole(path, weights, shown), request.inputs or request.outputs
    with files.scratch_folder(destination.parent) as scratch:
        written = Path(scratch, FILE)
        if is_cut or reader.weight_files(reader.load(path), shown):
            from enginesmith import passes
            from enginesmith.passes.boundary import SetBoundary

            passes.run(model, written, [SetBoundary(request.inputs, request.outputs)] if is_cut else [])
        else:
            files.copy_file(path, written)
        signature = foreign.describe(written)
        written.replace(destination)
    return signature


def _fetch_weights(fetcher: Fetcher, location: Location, model: Fetched) -> dict[str, Fetched]:
    """The model's external data files, from the same folder, archive or address."""

    def find(_: Path) -> list[str]:
        from enginesmith.formats.onnx import reader

        return reader.weight_files(reader.load(model.path, shown), shown)

    shown = location.member or location.shown
    names = fetcher.store.stage("onnx-weights", model.record["sha256"], find).result
    return {name: fetcher.fetch(WEIGHTS + name, location.sibling(name), is_file=True) for name in names}
