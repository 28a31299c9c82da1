"""What `init` finds out about a model, by reading it. None of the model's code runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from enginesmith.backends.onnx import export
from enginesmith.base import files
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.graph.request import Request
from enginesmith.lowering.tensorflow.inference import FlagError
from enginesmith.sources import caffe, suffixes
from enginesmith.sources.discovery import Listing
from enginesmith.sources.keras import freezing
from enginesmith.store.cache import Store
from enginesmith.store.fetch import Fetcher
from enginesmith.store.location import Location

Sizes = Mapping[str, Sequence[int]]
FOUND = "{} was found beside the model. Check that they belong together."


@dataclass
class Draft:
    kind: str
    files: dict[str, Location] = field(default_factory=dict)  # by dotted key, under the kind
    checksums: dict[str, str] = field(default_factory=dict)
    seed: int | None = None
    definition: Path | None = None  # a shipped architecture, which the recipe gets a copy of
    family: str | None = None
    toolchain: str | None = None
    inputs: Sizes = field(default_factory=dict)
    outputs: Sequence[str] = ()
    pins_ends: bool = False  # whether the recipe's `inputs` and `outputs` take these names as they are
    notes: list[str] = field(default_factory=list)


def draft(model: Path, companion: Path | None, request: Request, seed: int | None) -> Draft:
    """`request` has the sizes and outputs that the user gave."""
    return _Reader(model, companion, request, seed).read()


class _Reader:
    def __init__(self, model: Path, companion: Path | None, request: Request, seed: int | None) -> None:
        self.fetcher, self.companion, self.request = Fetcher(Store(), {}), companion, request
        self.paths: dict[str, Path] = {}
        self.notes: list[str] = []
        if companion:
            files.refuse_placeholder(companion)
            if model.suffix.lower() == ".json":
                model, self.companion = companion, model
        is_packed = model.is_file() and model.name.lower().endswith(suffixes.ARCHIVES)
        if is_packed or model.is_dir():
            self.listing = Listing(model, self.fetcher)
            self.name = self.listing.model()
        else:
            suffixes.kind_of(model)  # it refuses a path at which there is nothing
            self.listing, self.name = Listing(model.parent, self.fetcher), model.name
        self.is_named = not (is_packed or model.is_dir())
        if self.name.lower().endswith(".json"):
            self._turn_to_weights()
        self.path = self.listing.file(self.name)
        self.draft = Draft(self._kind(), seed=seed, notes=self.notes)

    def _turn_to_weights(self) -> None:
        from enginesmith.sources.keras import stored_layers

        architecture = self.listing.file(self.name)
        name = self.listing.partner(
            self.name, (".h5", ".hdf5"), lambda file: stored_layers.require_fit(file, architecture)
        )
        if name:
            self.name, self.companion = name, architecture
            self.notes.append(FOUND.format(name))

    def _kind(self) -> str:
        if kind := suffixes.kind_of(self.path):
            return kind
        if self.companion and self.companion.suffix.lower() == ".caffemodel":
            return "caffe"  # a prototxt goes by many names
        files.refuse_placeholder(self.path)
        if self.path.suffix.lower() in (".json", ".py", ".config"):
            raise UsageError(f"{self.path} holds no weights. Give `init` the model's file, and this one with --with.")
        raise UsageError(
            f"The name of {self.path} tells no format that can be read. Give a file that ends in "
            f"{', '.join(suffixes.KINDS)}, a SavedModel's folder, or a tar or zip archive."
        )

    def read(self) -> Draft:
        kind = self.draft.kind
        if self.companion and kind not in ("keras", "frozen", "caffe"):
            raise UsageError(f"{self.companion} is no companion for {self.path}. Leave out --with.")
        if self.draft.seed is not None and kind != "caffe":
            raise UsageError("Only a Caffe network's weights can be made up. Leave out --seed.")
        if self.request.flags and kind in ("caffe", "uff"):
            raise UsageError("Only a TensorFlow or Keras model has switches. Leave out --flag.")
        {"keras": self._keras, "frozen": self._frozen, "caffe": self._caffe, "uff": self._uff}.get(kind, self._saved)()
        return self.draft

    def _take(self, key: str, location: Location) -> Path:
        fetched = self.fetcher.fetch(f"source.{self.draft.kind}.{key}", location)
        self.draft.files[key], self.paths[key] = location, fetched.path
        self.draft.checksums[key] = fetched.record.get("archive_sha256") or fetched.record["sha256"]
        return fetched.path

    def _found(self, name: str) -> Location:
        self.notes.append(FOUND.format(name))
        return self.listing.location(name)

    def _describe(self, job: export.Job) -> None:
        inferred, prepared, renamed = export.read(job)
        self.draft.family = prepared.family
        self.draft.inputs = {node.name: inferred.item(node.name)[1:] for node in inferred.graph if node.op == "Input"}
        self.draft.outputs = [renamed.get(name, name) for name in inferred.graph.outputs]

    def _frozen(self) -> None:
        from enginesmith import toolchains

        graph, own = self._take("graph", self.listing.location(self.name)), PurePosixPath(self.name)
        beside = map(own.with_name, suffixes.config_names(own))
        if self.companion:
            if self.companion.suffix.lower() not in (".config", ".pbtxt", ".txt"):
                raise UsageError(f"{self.companion} is no companion for a frozen graph. Give its pipeline.config.")
            self._take("config", Location.of(self.companion))
        elif config := next((name for name in map(str, beside) if name in self.listing.names), None):
            self._take("config", self._found(config))
        self.draft.toolchain = toolchains.DEFAULT
        job = export.Job(graph, self.request._replace(companion=self.paths.get("config")))
        try:
            self._describe(job)
            self.draft.pins_ends = not self.draft.family
        except FlagError as error:
            if not error.missing:
                raise
            self.notes.append(str(error))  # the build asks again
        except ModelError:
            if not (reason := export.obstacle(job)):
                raise
            self.notes.append(f"{reason}. A build tries tf2onnx, and writes no UFF.")

    def _uff(self) -> None:
        import tempfile

        from enginesmith.sources import uff_repair

        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            source = self._take("graph", self.listing.location(self.name))
            signature = uff_repair.convert(source, Path(scratch, "model.uff"), self.request)
        self.draft.family = signature["family"]
        self.draft.inputs = {entry["name"]: entry["shape"] for entry in signature["inputs"]}
        self.draft.outputs = [entry["name"] for entry in signature["outputs"]]
        self.notes += signature["notes"]

    def _caffe(self) -> None:
        def job(prototxt: Path, weights: Path | None) -> export.Job:
            return export.Job(prototxt, self.request._replace(companion=weights, caffe={"seed": self.draft.seed}))

        own, other = self.listing.location(self.name), self.companion and Location.of(self.companion)
        has_weights = self.path.suffix.lower() == ".caffemodel"
        if self.draft.seed is not None and (has_weights or other):
            raise UsageError("--seed makes up weights, and this network has its own. Leave out --seed.")
        if has_weights:
            if not other and (
                name := self.listing.partner(self.name, (".prototxt",), lambda file: export.read(job(file, self.path)))
            ):
                other = self._found(name)
            if not other:
                raise UsageError(f"{self.name} holds only weights. Give its deploy prototxt with --with.")
            own, other = other, own
        elif not other and self.draft.seed is None:
            export.read(export.Job(self.path, self.request._replace(caffe={}, shapes_only=True)))
            if name := self.listing.partner(
                self.name, (".caffemodel",), lambda file: export.read(job(self.path, file))
            ):
                other = self._found(name)
        prototxt, weights = self._take("prototxt", own), other and self._take("weights", other)
        self.draft.toolchain = caffe.TOOLCHAIN
        try:
            self._describe(job(prototxt, weights))
        except (ModelError, UsageError):
            if weights or self.draft.seed is not None:
                raise
            raise ModelError(
                f"{self.name} holds no weights, and no caffemodel beside it fits. "
                "Give one with --with or, to time the network with made-up weights, add `--seed 0`."
            ) from None
        if self.draft.seed is not None:
            self.notes.append("The weights are made up, so the engine is good only for timing.")

    def _keras(self) -> None:
        from enginesmith.detectors import mask_rcnn
        from enginesmith.formats import keras
        from enginesmith.sources.keras import stored_layers

        described, other = keras.describe(self.path), self.companion and Location.of(self.companion)
        companion = self.companion
        if not (companion or described.architecture or described.family):
            name = self.listing.partner(self.name, (".json",), lambda file: stored_layers.require_fit(self.path, file))
            if not name:
                raise ModelError(
                    f"{self.name} holds weights but no architecture. "
                    "Give the model's JSON (from `model.to_json()`) or a Python definition with --with."
                )
            other, companion = self._found(name), self.listing.file(name)
        found, source = freezing.source_of(self.path, companion)
        for key, path in found.items():
            if path == self.path or other:
                self._take(
                    key.removeprefix("source.keras."),
                    other if other and path != self.path else self.listing.location(self.name),
                )
            else:
                self.draft.definition = path
                self.draft.outputs = [mask_rcnn.DETECTIONS, mask_rcnn.MASKS]
        self.draft.toolchain = freezing.toolchain_name(self.fetcher.store, found, source)
        self.draft.family = described.family
        if not self.draft.definition and "architecture.python" not in self.paths:
            has_objects = "custom_objects" in self.paths
            ends = stored_layers.survey(self.path, self.paths.get("architecture.json"), self.request, has_objects)
            self.draft.inputs, self.draft.outputs, notes = ends
            self.notes += notes

    def _saved(self) -> None:
        """A checkpoint or a SavedModel."""
        from enginesmith import toolchains
        from enginesmith.sources.tensorflow import meta_graph

        folder = str(PurePosixPath(self.name).parent)
        is_prefix = self.is_named and self.draft.kind == "checkpoint"
        gathered = self._take("path", self.listing.location(self.name if is_prefix else folder))
        self.draft.toolchain = toolchains.DEFAULT
        self.draft.inputs, self.draft.outputs, notes = meta_graph.survey(gathered, self.request)
        self.notes += notes
