"""Searching for the fastest engine that stays within the recipe's tolerance."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from enginesmith.base.errors import ModelError
from enginesmith.contract import platforms, releases
from enginesmith.contract.records import (
    EngineRecord,
    EngineSettings,
    JsonObject,
)
from enginesmith.contract.settings import TIMING_CACHE, TOLERANCES, complete, platform_name
from enginesmith.engines import stage
from enginesmith.engines.model import EngineModel
from enginesmith.engines.target_build import TargetBuild
from enginesmith.pipeline import locking
from enginesmith.recipe import locks
from enginesmith.store.cache import Entry
from enginesmith.targets.base import JobError

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build


JUDGING = ("tolerance", "stated")
SEARCHED = ("precision", "batch", "fp32_layers", "rewrites", "cuda_graph", "dla", *JUDGING)
REWRITES = {"native_concat": "FlattenConcat", "constant_anchors": "GridAnchor"}  # and the plugins that they replace


@dataclass
class Trial:
    choices: EngineSettings
    entry: Entry | None = None
    problem: str | None = None
    times: JsonObject = field(default_factory=dict)

    def describe(self) -> JsonObject:
        settings = {name: self.choices[name] for name in SEARCHED if name not in ("cuda_graph", *JUDGING)}
        return settings | {"problem": self.problem} | {mode: self.times.get(mode) for mode in ("plain", "cuda_graph")}


def tune(
    build: "Build", targets: Sequence[str], batches: Sequence[int], fallback_builds: int, seconds: float
) -> list[JsonObject]:
    """Tune on each target, deliver the winners and pin them. Each engine's record gains a "tuning" report."""
    model = EngineModel(build, repinning=True)
    reports: dict[str, JsonObject] = {}

    def work(site: TargetBuild) -> JsonObject:
        search = Search(site, fallback_builds)
        search.build(batches)
        best, choices, reports[site.target.name] = search.choose(seconds, by_image=len(batches) > 1)
        return site.deliver(best, choices, ["These are the settings that `tune` recorded in the lock."])

    def needs(site: TargetBuild) -> list[JsonObject]:
        return [model.section | {"precision": name, "dla": None} for name in ("fp32", *reduced_precisions(site))]

    records = stage.on_each(model, targets, work, needs, in_turn=True)
    build.publish("engine", records)
    if tuned := [record for record in records if "error" not in record]:
        _pin(model, tuned, reports)
    return [record | ({"tuning": reports[record["target"]]} if record in tuned else {}) for record in records]


def _pin(model: EngineModel, records: list[EngineRecord], reports: dict[str, JsonObject]) -> None:
    build, recipe = model.build, model.build.loaded.path
    assert recipe
    lock = build.lock or locking.pin(build, ())[1]
    path = locks.path_to_write(recipe)
    engines = stage.pin(records, build.folder, path, lock.get("engines"))
    for record in records:
        report = reports[record["target"]]
        engines[platform_name(record["platform"])]["tuned"] = {
            "recipe": model.tuning_basis,
            "settings": {name: record["settings"][name] for name in SEARCHED},
            "speedup": round(report["speedup"], 2),
        }
        report["lock"] = str(path)
    locks.write(recipe, lock | {"engines": engines})


def reduced_precisions(site: TargetBuild) -> list[str]:
    """Those below FP32 that can be tried here."""
    if not releases.has_precision_flags(site.facts["tensorrt"]):
        return []
    wanted = ("fp16", "int8") if "calibration" in site.model.section else ("fp16",)
    return [name for name in wanted if name in platforms.precisions(site.facts["gpu"])]


class Search:
    """Which engines are built depends on accuracy alone, so a second search finds them all in the store."""

    def __init__(self, site: TargetBuild, fallback_builds: int) -> None:
        self.site, self.fallback_builds = site, fallback_builds
        section, plugins = site.model.section, site.model.signature["plugins"]
        # One tolerance judges every trial: the recipe's, over the defaults for FP16, or for INT8 if it asks for that.
        defaults = TOLERANCES["int8" if section["precision"] == "int8" else "fp16"]
        self.start: JsonObject = section | {
            "tolerance": defaults | section.get("tolerance", {}),
            "stated": complete(section)["stated"],
            "fp32_layers": [],
            "rewrites": [],
            "cuda_graph": False,
            "dla": None,
        }
        self.rewrites = [name for name, old in REWRITES.items() if any(plugin.startswith(old) for plugin in plugins)]
        self.trials: list[Trial] = []

    def build(self, batches: Sequence[int]) -> None:
        """The first trial is the baseline: what TensorRT does when nothing is set."""
        default = "tf32" if "tf32" in platforms.precisions(self.site.facts["gpu"]) else "fp32"
        self.start["batch"] = min(batches, default=self.start["batch"])
        self._try(precision=default, library_tactics=True)
        for precision in reduced_precisions(self.site):
            self._reduce(precision)
        for precision in (default, "fp32"):
            if all(trial.problem for trial in self.trials[1:]):
                self._try(precision=precision, rewrites=self.rewrites)
        if lowest := next((trial for trial in reversed(self.trials) if not trial.problem), None):
            lowest = self._cheapen_nms(lowest)
            for batch in batches:
                self._try(**lowest.choices | {"batch": batch})

    def choose(self, seconds: float, by_image: bool) -> tuple[Entry, JsonObject, JsonObject]:
        """Time the trials. Returns the best one's entry, its settings and a report."""

        def cost(times: JsonObject) -> float:
            return float(times["per_image_ms"] if by_image else times["latency_ms"]["median"])

        baseline = self.trials[0]
        for trial in self.trials:
            if trial.entry and (trial is baseline or not trial.problem):
                trial.times = self.site.measure(trial.entry, trial.choices, seconds)
        options = [
            (trial, mode)
            for trial in self.trials
            for mode in ("plain", "cuda_graph")
            if not trial.problem and trial.times.get(mode)
            if trial.choices["library_tactics"] == self.start["library_tactics"]  # the baseline's may differ
        ]
        for trial, mode in sorted(options, key=lambda option: cost(option[0].times[option[1]])):
            choices = trial.choices | {"cuda_graph": mode == "cuda_graph"}
            if trial.entry and self.site.verify(trial.entry, choices)["passed"]:
                before, after = baseline.times["plain"], trial.times[mode]
                report = {
                    "goal": "throughput" if by_image else "latency",
                    "baseline": before,
                    "best": after,
                    "speedup": cost(before) / cost(after),
                    "speedup_with_copies": before["per_image_ms"] / after["per_image_ms"],
                    "trials": [trial.describe() for trial in self.trials],
                }
                return trial.entry, choices, report
        raise ModelError(
            f"No engine stays within the tolerance, not even in FP32: {self.trials[-1].problem}. "
            "Get `enginesmith build` to pass first."
        )

    def _try(self, **changes: Any) -> Trial:
        choices = self.start | changes
        if known := next((trial for trial in self.trials if trial.choices == choices), None):
            return known
        # Each build starts from the timings of the one before, and so times only the layers that are new.
        last = next((trial.entry for trial in reversed(self.trials) if trial.entry), None)
        timings = last.folder / TIMING_CACHE if last and TIMING_CACHE in last.digests else None
        trial = Trial(choices)
        self.trials.append(trial)
        try:
            trial.entry = self.site.build(choices, timings)
            trial.problem = self.site.verify(trial.entry, choices)["problem"]
        except (ModelError, JobError) as error:
            if trial is self.trials[0]:
                raise
            trial.entry, trial.problem = None, str(error)
        return trial

    def _reduce(self, precision: str) -> None:
        section = self.site.model.section
        for count in range(len(self.rewrites), -1, -1):  # a release may refuse a rewrite
            whole = self._try(precision=precision, rewrites=self.rewrites[:count])
            if whole.entry:
                break
        if section["precision"] == precision and (section["fp32_layers"] or "dla" in section):
            self._try(**whole.choices | {"fp32_layers": section["fp32_layers"], "dla": section.get("dla")})
        if whole.entry and whole.problem:
            self._fall_back(whole.choices, whole.entry.result["layers"])

    def _cheapen_nms(self, trial: Trial) -> Trial:
        """The trial with as many of the inexact rewrites as the tolerance allows."""
        model = self.site.model
        options = [["short_nms"]] if model.format == "uff" and "NMS_TRT" in model.signature["plugins"] else []
        is_half = trial.choices["precision"] in ("fp16", "int8")
        if options and is_half and releases.has_score_bits(self.site.facts["tensorrt"]):
            options = [["short_nms", "coarse_nms"], ["short_nms"], ["coarse_nms"]]
        attempts = (self._try(**trial.choices | {"rewrites": trial.choices["rewrites"] + more}) for more in options)
        return next((attempt for attempt in attempts if not attempt.problem), trial)

    def _fall_back(self, choices: EngineSettings, layers: list[str]) -> None:
        """Bisect for the fewest layers, at the network's end or at its start, that must stay in FP32."""
        ends = ["last", "first"]
        failing, passing = 0, len(layers)  # numbers of layers; with all of them, it is an FP32 engine
        budget = len(self.trials) + self.fallback_builds
        while passing - failing > 1:
            count = (failing + passing) // 2
            for end in ends:
                if len(self.trials) >= budget:
                    return
                run = layers[-count:] if end == "last" else layers[:count]
                if not self._try(**choices | {"fp32_layers": [f"{run[0]} .. {run[-1]}"]}).problem:
                    ends, passing = [end], count
                    break
            else:
                failing = count
