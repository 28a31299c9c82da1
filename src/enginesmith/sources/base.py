"""What every kind of model provides: class methods for a path that a user names, and stages for a recipe."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from enginesmith.base.errors import UsageError

if TYPE_CHECKING:
    from enginesmith.backends.onnx import export
    from enginesmith.contract.records import Arrays, JsonObject
    from enginesmith.contract.signature import Signature
    from enginesmith.graph.request import Request
    from enginesmith.recipe.fields import Section
    from enginesmith.recipe.locks import ToolchainRecord
    from enginesmith.recipe.settings import Recipe
    from enginesmith.runners import Runner
    from enginesmith.sources.drafting import Drafter
    from enginesmith.sources.model_file import ModelFile
    from enginesmith.store.cache import Entry, Store
    from enginesmith.store.fetch import Fetched, Fetcher, InputRecord
    from enginesmith.toolchains import Toolchain


class Converted(NamedTuple):
    """A model file that a stage wrote."""

    path: Path
    sha256: str
    signature: Signature

    @classmethod
    def of(cls, entry: Entry[Signature], name: str) -> Converted:
        return cls(entry.folder / name, entry.digests[name], entry.result)


class OnnxOptions(NamedTuple):
    """What an ONNX file is written for. By default it is model.onnx, which is for no target."""

    tensorrt: str | None = None
    registry: tuple[str, ...] = ()  # the target's plugins
    batch: int | None = None
    plugin_limits: bool = False  # keep to what TensorRT's plugins can do, even if the recipe does not ask for it


class Converter(NamedTuple):
    """What writes the UFF."""

    name: str = "builtin"
    settings: Mapping[str, Any] = {}


class Context(NamedTuple):
    """A recipe whose files have been fetched, and what its stages run with."""

    store: Store
    runner: Runner
    recipe: Recipe
    files: Mapping[str, Path]  # by key
    converter: Converter = Converter()
    pinned: Mapping[str, InputRecord] = {}  # files that the model reads must match these


class Original(ABC):
    """The user's own model, ready to run. Converted models and engines are compared with it."""

    pixel_scale_is_unknown: ClassVar[bool] = False  # a detector's files do not say how large its inputs are
    runs_in: str

    @abstractmethod
    def key(self, store: Store) -> Any:
        """What its results depend on."""

    @abstractmethod
    def run(self, signature: Signature, inputs: Arrays) -> Arrays:
        """The signature's outputs for these samples."""

    def probe(
        self, signature: Signature, sample: Arrays, places: Probes
    ) -> dict[str, tuple[Sequence[int], Any]] | None:
        """For each probed node that it has: one sample's shape and the probed elements. None if it cannot tell."""
        return None


class Probes(NamedTuple):
    """Which elements of which nodes to look at."""

    sizes: dict[str, int]  # by node
    most: int = 4096
    step: int = 1_000_003  # a large prime spreads them over all axes

    def places(self, size: int) -> Any:
        import numpy as np

        return np.arange(size) if size <= self.most else np.arange(self.most) * self.step % size


class Source(ABC):
    kind: ClassVar[str]
    title: ClassVar[str]  # as in "A Caffe model"
    main_key: ClassVar[str]  # in its section, that of the file that holds the weights
    suffixes: ClassVar[tuple[str, ...]] = ()
    companions: ClassVar[tuple[str, ...]] = ()  # the suffixes of files that may go with it
    telling_companions: ClassVar[tuple[str, ...]] = ()  # those that show the kind, whatever the model's name
    ranks: ClassVar[Mapping[tuple[str, ...], int]]  # of several forms of a model in a folder, the lowest is taken
    reference_name: ClassVar[str | None] = None  # what results are compared with, if not the original model
    is_tensorflow: ClassVar[bool] = False  # only then has it flags, and a graph that NVIDIA's converter reads

    # Given a path

    @staticmethod
    @abstractmethod
    def schema() -> type[Section]:
        """Its section of a recipe. pydantic is slow to import, so it is defined or imported here."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.suffix.lower() in cls.suffixes and path.is_file()

    @classmethod
    def parts(cls, path: Path, companion: Path | None, sizes: Mapping[str, Sequence[int]]) -> JsonObject:
        """Its section for a model that has no recipe, with a Path for each file."""
        return {cls.main_key: path}

    @classmethod
    def with_weights(cls, store: Store, recipe: Recipe, path: Path) -> Recipe:
        """A recipe of this kind with `path` in place of its model."""
        from enginesmith.sources import overrides

        return overrides.replace_model(recipe, cls.main_key, path)

    @classmethod
    def fetch(cls, fetcher: Fetcher, recipe: Recipe) -> dict[str, Fetched]:
        """The model's files, by key."""
        return {key: fetcher.fetch(key, at, is_file=True) for key, at in recipe.model_inputs.items()}

    @classmethod
    def locate(cls, drafter: Drafter) -> None:
        """If `init` was given only a companion of a model of this kind, point `drafter` at the model."""
        return None

    @classmethod
    @abstractmethod
    def draft(cls, drafter: Drafter) -> None:
        """Fill in a first recipe. None of the model's code may run."""

    @classmethod
    @abstractmethod
    def open(cls, path: Path, request: Request) -> ModelFile:
        """For `check`, `inspect` and `diff`."""

    @classmethod
    def convert(cls, path: Path, destination: Path, request: Request, runner: str | None) -> Mapping[str, Any] | None:
        """Write `destination` with the built-in converter, past the store. None if that needs a recipe's stages."""
        return None

    # Given a recipe

    def __init__(self, context: Context) -> None:
        self.context, self.store, self.runner = context, context.store, context.runner
        self.settings, self.section, self.files = context.recipe.settings, context.recipe.section, context.files
        self._onnx_files: dict[OnnxOptions, Converted] = {}
        if self.settings.get("flags") and not self.is_tensorflow:
            raise UsageError("Only a TensorFlow or Keras model has switches. Remove `flags` from the recipe.")
        if context.converter.name == "nvidia" and not self.is_tensorflow:
            raise UsageError(f"NVIDIA's converter cannot read {self.title}. Use the built-in one.")

    @property
    @abstractmethod
    def original(self) -> Original: ...

    @abstractmethod
    def model_file(self) -> ModelFile:
        """What `check` looks at."""

    @abstractmethod
    def write_onnx(self, options: OnnxOptions) -> Converted: ...

    def default_toolchain(self) -> str:
        return "slim"

    @cached_property
    def toolchain(self) -> Toolchain:
        from enginesmith import toolchains

        return toolchains.load(self.settings.get("toolchain") or self.default_toolchain(), [self.context.recipe.home])

    def toolchain_record(self) -> ToolchainRecord:
        return self.toolchain.describe()

    @property
    def accepts_limits(self) -> bool:
        """Whether the recipe accepts what the limits of TensorRT's plugins cost."""
        return self.settings.get("onnx", {}).get("plugin_limits", False)

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the model was loaded."""
        return []

    def files_read(self) -> dict[str, InputRecord]:
        """Files that the recipe does not name, and that loading the model turned out to need."""
        return {}

    def frozen_graph(self) -> tuple[Path, list[str]]:
        """model.pb, and the outputs to convert."""
        raise UsageError(f"There is no frozen graph of {self.title}. Ask for its ONNX.")

    @property
    def has_uff(self) -> bool:
        return False

    def uff(self, tensorrt: str | None = None) -> Converted:
        raise UsageError(f"There is no UFF of {self.title}. Ask for its ONNX, and leave engine.format unset.")

    def onnx(self, options: OnnxOptions = OnnxOptions()) -> Converted:  # noqa: B008
        if options not in self._onnx_files:
            self._onnx_files[options] = self.write_onnx(options)
        return self._onnx_files[options]

    def signature(self) -> Signature:
        """That of the UFF, if there is one."""
        return (self.uff() if self.has_uff else self.onnx()).signature

    def export_job(self) -> export.Job | None:
        """The job that wrote model.onnx, if the built-in converter did. With it, a mismatch is traced to a node."""
        return None
