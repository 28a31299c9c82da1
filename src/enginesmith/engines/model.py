"""A converted model with everything that building its engine needs, from the recipe and from the lock."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from enginesmith.base.errors import ModelError, UsageError
from enginesmith.catalogue import plugin_limits
from enginesmith.contract.records import EngineSettings, JsonObject, ModelSummary
from enginesmith.contract.releases import FORMATS
from enginesmith.contract.versions import numbers
from enginesmith.evaluation.sampling import Sampler
from enginesmith.recipe import locks
from enginesmith.recipe.locks import Lock
from enginesmith.sources.base import Converted, OnnxOptions, Source
from enginesmith.store.cache import fingerprint

TUNED = "These are the settings that `tune` recorded in the lock."


class Project(NamedTuple):
    """Where a recipe's engines go, and what pins them."""

    name: str
    folder: Path
    home: Path  # the recipe's folder
    lock: Lock
    lock_path: Path | None
    repinning: bool = False  # a timing cache that no longer fits the lock is passed over, not refused


class EngineModel:
    def __init__(
        self,
        source: Source,
        sampler: Sampler,
        project: Project,
        tensorrt: str | None = None,
        registry: Sequence[str] = (),
    ) -> None:
        """A target's release and plugins choose the format, and the plugins that an ONNX file keeps."""
        self.source, self.sampler, self.project, self.store = source, sampler, project, source.store
        self.section, self.tensorrt, self.registry = sampler.settings, tensorrt, tuple(sorted(registry))
        self.format = self.section.get("format") or self._default_format()
        self.signature = self.converted(self.section).signature
        self.locked = project.lock.get("engines") or {}
        declared = [plugin["library"] for plugin in source.settings.get("plugins", ()) if "library" in plugin]
        files = [source.files[key] for key in (*self.section["plugin_libraries"], *declared)]
        unique = {self.store.digest(path): path for path in files}
        self.libraries = {f"library.{index:02}": path for index, path in enumerate(unique.values())}

    def on(self, tensorrt: str, registry: Sequence[str] = ()) -> "EngineModel":
        """The model as a target with this release and these plugins builds it."""
        return EngineModel(self.source, self.sampler, self.project, tensorrt, registry)

    def _default_format(self) -> str:
        """UFF where the target reads it, unless its plugins can lose detections that ONNX keeps there."""
        if not self.source.has_uff or (self.tensorrt and numbers(self.tensorrt)[0] > FORMATS["uff"][1]):
            return "onnx"
        is_limited = plugin_limits.of(self.source.uff().signature) and not plugin_limits.of(
            self.source.onnx().signature
        )
        return "onnx" if self.tensorrt and is_limited and self._lifts_limits else "uff"

    @cached_property
    def _lifts_limits(self) -> bool:
        """Whether the target's engine from ONNX can be free of the plugins' limits."""
        if not self.tensorrt or (release := numbers(self.tensorrt)[:2]) >= plugin_limits.NATIVE_SUPPRESSION:
            return True
        limited = self.source.uff() if self.source.has_uff else self.source.onnx(OnnxOptions(plugin_limits=True))
        limits = plugin_limits.of(limited.signature)
        return not limits or (bool(self.registry) and plugin_limits.are_lifted(limits, release))

    def converted(self, settings: EngineSettings) -> Converted:
        """An ONNX file is written for the target's release and for one batch size, which plugins need."""
        if self.format == "uff":
            return self.source.uff(self.tensorrt)
        tensorrt = self.tensorrt or ".".join(map(str, plugin_limits.NATIVE_SUPPRESSION))
        batch = settings["batch"] if self.tensorrt or self.source.onnx().signature["converter"] != "builtin" else None
        return self.source.onnx(OnnxOptions(tensorrt, self.registry, batch, not self._lifts_limits))

    @property
    def own_notes(self) -> list[str]:
        """What holds for this target's ONNX file, and not for model.onnx."""
        return [note for note in self.signature["notes"] if note not in self.source.onnx().signature["notes"]]

    @property
    def library_names(self) -> dict[str, str]:
        """Where each library goes in the engine's folder, by role."""
        return {role: f"plugins/{role.partition('.')[2]}/{path.name}" for role, path in self.libraries.items()}

    @property
    def summary(self) -> ModelSummary:
        summary = ModelSummary(
            name=self.project.name,
            sha256=self.converted(self.section).sha256,
            format=self.format,
            family=self.signature["family"],
            plugins=self.signature["plugins"],
            preprocessing=self.sampler.preprocessing(self.signature),
        )
        return summary | {"state": self.signature["state"]} if "state" in self.signature else summary

    @property
    def tuning_basis(self) -> str:
        """Tuned settings hold while this does. New weights keep them, since the engine is verified again."""
        return fingerprint([self.section, self.source.signature()["structure"]])

    def choices(self, platform: str) -> tuple[EngineSettings, list[str]]:
        """The recipe's settings, changed by what `tune` chose for this platform, and what to tell the user."""
        tuned = self.locked[platform].get("tuned") if platform in self.locked else None
        if not tuned:
            return self.section, []
        if tuned["recipe"] != self.tuning_basis:
            return self.section, [
                "The recipe or the graph changed after `tune`, so its choice was not used. Tune again."
            ]
        return self.section | tuned["settings"], [TUNED]

    def timing_cache(self, platform: str) -> Path | None:
        """The one that the lock pins."""
        sha256 = self.locked[platform].get("timing_cache") if platform in self.locked else None
        if not sha256 or not self.project.lock_path:
            return None
        path = locks.timing_cache_path(self.project.lock_path, platform)
        if path.is_file() and self.store.digest(path) == sha256:
            return path
        if self.project.repinning:
            return None
        raise ModelError(
            f"The timing cache {path}, which the lock pins, {'has changed' if path.exists() else 'is missing'}. "
            "Restore it, or run `enginesmith lock` with that --target to make a new one."
        )

    @cached_property
    def samples(self) -> Path:
        """Inputs with the original model's outputs."""
        return self.sampler.for_engine(self.signature)

    @cached_property
    def calibration(self) -> Path:
        if "calibration" not in self.section:
            raise UsageError(
                "INT8 needs data to calibrate on. Set engine.calibration to a folder of images or an .npz."
            )
        return self.sampler.prepared("calibration", self.source.files[self.section["calibration"]], self.signature)

    def job(self, settings: EngineSettings) -> JsonObject:
        """What the worker must know of the model, to build it with these settings' rewrites."""
        job: JsonObject = {"model_format": self.format, "signature": self.signature}
        if self.format != "uff" or not any(name.endswith("_nms") for name in settings["rewrites"]):
            return job
        from enginesmith.formats.uff import reader

        nodes = reader.read(self.converted(settings).path).nodes.values()
        found = [node.attrs["fields"] for node in nodes if node.attrs.get("plugin") == "NMS_TRT"]
        return job | {"nms_fields": found[0] if len(found) == 1 else {}}

    def build_files(self, settings: EngineSettings) -> Mapping[str, Path]:
        calibration = {"calibration": self.calibration} if settings["precision"] == "int8" else {}
        return {"model": self.converted(settings).path} | self.libraries | calibration

    def prepare(self, wanted: Sequence[EngineSettings]) -> list[Path]:
        """Make the data that engines with these settings need."""
        return [self.samples, *(path for settings in wanted for path in self.build_files(settings).values())]
