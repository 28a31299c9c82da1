"""What `init` finds out about a model, by reading it. None of the model's code runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from enginesmith import sources
from enginesmith.backends.onnx import export
from enginesmith.base import files
from enginesmith.base.errors import UsageError
from enginesmith.contract.signature import Signature
from enginesmith.graph.request import Request
from enginesmith.sources.discovery import Listing
from enginesmith.store.cache import Store
from enginesmith.store.fetch import Fetched, Fetcher
from enginesmith.store.location import ARCHIVES, Location


@dataclass
class Draft:
    kind: str = ""
    files: dict[str, Location] = field(default_factory=dict)  # by dotted key, under the kind
    checksums: dict[str, str] = field(default_factory=dict)
    seed: int | None = None
    definition: Path | None = None  # a shipped architecture, which the recipe gets a copy of
    size: int | list[int] | None = None  # that architecture's argument
    family: str | None = None
    preset: str | None = None
    toolchain: str | None = None
    inputs: Mapping[str, Sequence[int]] = field(default_factory=dict)
    outputs: Sequence[str] = ()
    pins_ends: bool = False  # whether the recipe's `inputs` and `outputs` take these names as they are
    notes: list[str] = field(default_factory=list)


class Drafter:
    """Finds the model that `init` was given, and has its source fill in `draft`."""

    def __init__(self, store: Store, model: Path, companion: Path | None, request: Request, seed: int | None) -> None:
        """`request` has the sizes, outputs and flags that the user gave."""
        self.fetcher, self.companion, self.request, self.seed = Fetcher(store, {}), companion, request, seed
        self.draft = Draft()
        if companion:
            files.refuse_placeholder(companion)
            if model.suffix.lower() == ".json":
                model, self.companion = companion, model
        self.is_named = not model.is_dir() and not (model.is_file() and model.name.lower().endswith(ARCHIVES))
        if self.is_named:
            sources.recognise(model)  # it refuses a path at which there is nothing
        self.listing = Listing(model.parent if self.is_named else model, self.fetcher)
        self.name = model.name if self.is_named else self.listing.model()
        for each in sources.every_kind():
            each.locate(self)
        self.path = self.listing.file(self.name)

    @property
    def location(self) -> Location:
        return self.listing.location(self.name)

    def run(self) -> Draft:
        source = sources.require(self.path, [self.companion] if self.companion else [])
        if self.companion and not source.companions:
            raise UsageError(f"{self.companion} is no companion for {self.path}. Leave out --with.")
        if self.seed is not None and "seed" not in source.schema().model_fields:
            raise UsageError("Only a Caffe network's weights can be made up. Leave out --seed.")
        if self.request.flags and not source.is_tensorflow:
            raise UsageError("Only a TensorFlow or Keras model has switches. Leave out --flag.")
        self.draft.kind, self.draft.seed = source.kind, self.seed
        source.draft(self)
        return self.draft

    def take(self, key: str, location: Location, fetched: Fetched | None = None) -> Path:
        """Put a file in the recipe, under this key of the source's section."""
        fetched = fetched or self.fetcher.fetch(f"source.{self.draft.kind}.{key}", location, is_file=True)
        self.draft.files[key] = location
        self.draft.checksums[key] = fetched.record.get("archive_sha256") or fetched.record["sha256"]
        return fetched.path

    def found(self, name: str) -> Location:
        """A file that was found beside the model."""
        self.draft.notes.append(f"{name} was found beside the model. Check that they belong together.")
        return self.listing.location(name)

    def adopt(self, signature: Signature) -> None:
        """Take the inputs, the outputs and the notes from a signature."""
        self.draft.inputs = {entry["name"]: entry["shape"] for entry in signature["inputs"]}
        self.draft.outputs = [entry["name"] for entry in signature["outputs"]]
        self.draft.notes += signature["notes"]

    def describe(self, job: export.Job) -> None:
        """Take the family, the inputs and the outputs from the built-in converter."""
        inferred, prepared, renamed = export.read(job)
        self.draft.family = prepared.family
        self.draft.inputs = {node.name: inferred.item(node.name)[1:] for node in inferred.graph if node.op == "Input"}
        self.draft.outputs = [renamed.get(name, name) for name in inferred.graph.outputs]
