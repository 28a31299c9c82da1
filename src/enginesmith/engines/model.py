"""A converted model with everything that building its engine needs, from the recipe and from the lock."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith.base.errors import ModelError, UsageError
from enginesmith.catalogue import plugin_limits
from enginesmith.contract.records import (
    EngineSettings,
    JsonObject,
    TargetFacts,
)
from enginesmith.contract.releases import FORMATS
from enginesmith.contract.signature import Signature
from enginesmith.contract.versions import numbers
from enginesmith.evaluation import sampling
from enginesmith.recipe import locks
from enginesmith.store.cache import Entry, fingerprint

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build


def timing_cache_path(lock: Path, platform: str) -> Path:
    """Where the timing cache that a lock pins is kept."""
    return lock.with_suffix(".timing") / f"{Path(platform).name}.cache"


class EngineModel:
    def __init__(self, build: "Build", repinning: bool = False, facts: TargetFacts | None = None) -> None:
        """While `repinning`, a timing cache that no longer fits the lock is passed over, not refused.

        `facts` are a target's. They choose the format, and the plugins that an ONNX file keeps.
        """
        self.build, self.store, self.repinning = build, build.store, repinning
        self.section: JsonObject = build.recipe["engine"]
        self.tensorrt: str | None = facts["tensorrt"] if facts else None
        self.registry = tuple(sorted(facts["plugins"])) if facts else ()
        self.format: str = self.section.get("format") or self._default_format()
        self.signature: Signature = self._entry(self.section).result
        self.job: JsonObject = {"model_format": self.format, "signature": self.signature}
        self.preprocessing = self.section.get("preprocessing") or self.signature["preprocessing"]
        self.locked: JsonObject = build.lock.get("engines") or {}
        declared = [plugin["library"] for plugin in build.recipe.get("plugins", ()) if "library" in plugin]
        unique = {self.store.digest(build.files[key]): key for key in (*self.section["plugin_libraries"], *declared)}
        self.libraries = {f"library.{index:02}": build.files[key] for index, key in enumerate(unique.values())}

    def on(self, facts: TargetFacts) -> "EngineModel":
        """The model as a target with these facts builds it."""
        return EngineModel(self.build, self.repinning, facts)

    def _default_format(self) -> str:
        """UFF where the target reads it, unless its plugins can lose detections that ONNX keeps there."""
        if not self.build.has_uff or (self.tensorrt and numbers(self.tensorrt)[0] > FORMATS["uff"][1]):
            return "onnx"
        is_limited = plugin_limits.of(self.build.uff().result) and not plugin_limits.of(self.build.onnx().result)
        return "onnx" if self.tensorrt and is_limited and self._lifts_limits else "uff"

    @cached_property
    def _lifts_limits(self) -> bool:
        """Whether the target's engine from ONNX can be free of the plugins' limits."""
        if not self.tensorrt or (release := numbers(self.tensorrt)[:2]) >= plugin_limits.NATIVE_SUPPRESSION:
            return True
        limited = self.build.uff() if self.build.has_uff else self.build.onnx(plugin_limits=True)
        limits = plugin_limits.of(limited.result)
        return not limits or (bool(self.registry) and plugin_limits.are_lifted(limits, release))

    def _entry(self, settings: EngineSettings) -> Entry:
        """An ONNX file is written for the target's release and for one batch size, which plugins need."""
        if self.format == "uff":
            return self.build.uff(self.tensorrt)
        tensorrt = self.tensorrt or ".".join(map(str, plugin_limits.NATIVE_SUPPRESSION))
        limited = {} if self._lifts_limits else {"plugin_limits": True}
        batch = settings["batch"] if self.tensorrt else None
        return self.build.onnx(tensorrt=tensorrt, registry=self.registry, batch=batch, **limited)

    def file(self, settings: EngineSettings) -> Path:
        return self._entry(settings).folder / f"model.{self.format}"

    @property
    def own_notes(self) -> list[str]:
        """What holds for this target's ONNX file, and not for model.onnx."""
        return [note for note in self.signature["notes"] if note not in self.build.onnx().result["notes"]]

    @property
    def library_names(self) -> dict[str, str]:
        """Where each library goes in the engine's folder, by role."""
        return {role: f"plugins/{role.partition('.')[2]}/{path.name}" for role, path in self.libraries.items()}

    @property
    def summary(self) -> JsonObject:
        """What an engine's record says of its model."""
        return {
            "name": self.build.name,
            "sha256": self.store.digest(self.file(self.section)),
            "format": self.format,
            "family": self.signature["family"],
            "plugins": self.signature["plugins"],
            "preprocessing": self.preprocessing,
        } | ({"state": self.signature["state"]} if "state" in self.signature else {})

    @property
    def tuning_basis(self) -> str:
        """Tuned settings hold while this does. New weights keep them, since the engine is verified again."""
        return fingerprint([self.section, self.build.signature()["structure"]])

    def choices(self, platform: str | None) -> tuple[JsonObject, list[str]]:
        """The recipe's settings, changed by what `tune` chose for this platform, and what to tell the user."""
        tuned = self.locked.get(platform or "", {}).get("tuned")
        if not tuned:
            return self.section, []
        if tuned["recipe"] != self.tuning_basis:
            return self.section, [
                "The recipe or the graph changed after `tune`, so its choice was not used. Tune again."
            ]
        return self.section | tuned["settings"], ["These are the settings that `tune` recorded in the lock."]

    def timing_cache(self, platform: str) -> Path | None:
        sha256 = self.locked.get(platform, {}).get("timing_cache")
        lock = self.build.loaded.path and locks.path_to_read(self.build.loaded.path)
        if not sha256 or not lock:
            return None
        path = timing_cache_path(lock, platform)
        if path.is_file() and self.store.digest(path) == sha256:
            return path
        if self.repinning:
            return None
        raise ModelError(
            f"The timing cache {path}, which the lock pins, {'has changed' if path.exists() else 'is missing'}. "
            "Restore it, or run `enginesmith lock` with that --target to make a new one."
        )

    @cached_property
    def samples(self) -> Path:
        """Inputs with the original model's outputs."""
        return sampling.samples(self.build, self.signature)

    @cached_property
    def calibration(self) -> Path:
        if "calibration" not in self.section:
            raise UsageError(
                "INT8 needs data to calibrate on. Set engine.calibration to a folder of images or an .npz."
            )
        return sampling.own_data(
            self.build, "calibration", self.build.files[self.section["calibration"]], self.signature
        )

    def build_job(self, settings: EngineSettings) -> JsonObject:
        """The job with what these settings' rewrites need to know."""
        if self.format != "uff" or not any(name.endswith("_nms") for name in settings["rewrites"]):
            return self.job
        from enginesmith.formats.uff import reader

        nodes = reader.read(self.file(settings)).nodes.values()
        found = [node.attrs["fields"] for node in nodes if node.attrs.get("plugin") == "NMS_TRT"]
        return self.job | {"nms_fields": found[0] if len(found) == 1 else {}}

    def build_files(self, settings: EngineSettings) -> dict[str, Path]:
        calibration = {"calibration": self.calibration} if settings["precision"] == "int8" else {}
        return {"model": self.file(settings)} | self.libraries | calibration

    def prepare(self, wanted: list[JsonObject]) -> list[Path]:
        """Make the data that engines with these settings need."""
        return [self.samples, *(path for settings in wanted for path in self.build_files(settings).values())]
