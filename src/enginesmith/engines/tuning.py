"""Searching for the fastest engine that stays within the recipe's tolerance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict, cast

from enginesmith.base.errors import ModelError
from enginesmith.contract import platforms, releases
from enginesmith.contract.records import EngineRecord, EngineSettings, JsonObject, Measurement, Timing
from enginesmith.contract.settings import TIMING_CACHE, TOLERANCES, complete
from enginesmith.engines import stage
from enginesmith.engines.model import TUNED, EngineModel
from enginesmith.engines.target_build import Plan, TargetBuild
from enginesmith.targets.base import JobError

JUDGING = ("tolerance", "stated")
SEARCHED = ("precision", "batch", "fp32_layers", "rewrites", "cuda_graph", "dla", *JUDGING)
REWRITES = {"native_concat": "FlattenConcat", "constant_anchors": "GridAnchor"}  # and the plugins that they replace


class Tuning(TypedDict):
    goal: str
    baseline: Timing  # of what TensorRT does when nothing is set
    best: Timing
    speedup: float
    speedup_with_copies: float
    trials: list[JsonObject]  # each one's settings, its problem, and its timings
    made_up: bool  # accuracy was judged on made-up inputs
    lock: NotRequired[str]


class TunedEngine(EngineRecord, total=False):
    tuning: Tuning
    path: str  # of the plan


@dataclass
class Trial:
    choices: EngineSettings
    entry: Plan | None = None
    problem: str | None = None
    times: Measurement = field(default_factory=Measurement)

    @property
    def timings(self) -> dict[str, Timing | None]:
        return {"plain": self.times.get("plain"), "cuda_graph": self.times.get("cuda_graph")}

    def describe(self) -> JsonObject:
        settings = {
            name: value for name, value in searched(self.choices).items() if name not in ("cuda_graph", *JUDGING)
        }
        return settings | {"problem": self.problem} | self.timings


def searched(settings: Mapping[str, Any]) -> EngineSettings:
    """The settings that `tune` chooses."""
    return cast(EngineSettings, {name: settings[name] for name in SEARCHED})


def tune(
    model: EngineModel, targets: Sequence[str], batches: Sequence[int], fallback_builds: int, seconds: float
) -> list[TunedEngine]:
    """Tune on each target, and deliver the winners."""

    def work(target: TargetBuild) -> TunedEngine:
        search = Search(target, fallback_builds)
        search.build(batches)
        best, choices, report = search.choose(seconds, by_image=len(batches) > 1)
        return {**target.deliver(best, choices, [TUNED]), "tuning": report}

    def needs(target: TargetBuild) -> list[EngineSettings]:
        return [model.section | {"precision": name, "dla": None} for name in ("fp32", *reduced_precisions(target))]

    return stage.on_each(model, targets, work, needs, in_turn=True)


def reduced_precisions(target: TargetBuild) -> list[str]:
    """Those below FP32 that can be tried here."""
    if not releases.has_precision_flags(target.facts["tensorrt"]):
        return []
    wanted = ("fp16", "int8") if "calibration" in target.model.section else ("fp16",)
    return [name for name in wanted if name in platforms.precisions(target.facts["gpu"])]


class Search:
    """Which engines are built depends on accuracy alone, so a second search finds them all in the store."""

    def __init__(self, target: TargetBuild, fallback_builds: int) -> None:
        self.target, self.fallback_builds = target, fallback_builds
        section, plugins = target.model.section, target.model.signature["plugins"]
        # One tolerance judges every trial: the recipe's, over the defaults for FP16, or for INT8 if it asks for that.
        defaults = TOLERANCES["int8" if section["precision"] == "int8" else "fp16"]
        self.start: EngineSettings = section | {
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
        default = "tf32" if "tf32" in platforms.precisions(self.target.facts["gpu"]) else "fp32"
        self.start["batch"] = min(batches, default=self.start["batch"])
        self._try(precision=default, library_tactics=True)
        for precision in reduced_precisions(self.target):
            self._reduce(precision)
        for precision in (default, "fp32"):
            if all(trial.problem for trial in self.trials[1:]):
                self._try(precision=precision, rewrites=self.rewrites)
        if lowest := next((trial for trial in reversed(self.trials) if not trial.problem), None):
            lowest = self._cheapen_nms(lowest)
            for batch in batches:
                self._try(**lowest.choices | {"batch": batch})

    def choose(self, seconds: float, by_image: bool) -> tuple[Plan, EngineSettings, Tuning]:
        """Time the trials. Returns the best one's entry, its settings and a report."""

        def cost(times: Timing) -> float:
            return float(times["per_image_ms"] if by_image else times["latency_ms"]["median"])

        baseline = self.trials[0]
        for trial in self.trials:
            if trial.entry and (trial is baseline or not trial.problem):
                trial.times = self.target.measure(trial.entry, trial.choices, seconds)
        options = [
            (trial, mode, times)
            for trial in self.trials
            for mode, times in trial.timings.items()
            if times and not trial.problem
            if trial.choices["library_tactics"] == self.start["library_tactics"]  # the baseline's may differ
        ]
        for trial, mode, after in sorted(options, key=lambda option: cost(option[2])):
            choices = trial.choices | {"cuda_graph": mode == "cuda_graph"}
            if trial.entry and self.target.verify(trial.entry, choices)["passed"]:
                before = baseline.times["plain"]
                report = Tuning(
                    goal="throughput" if by_image else "latency",
                    baseline=before,
                    best=after,
                    speedup=cost(before) / cost(after),
                    speedup_with_copies=before["per_image_ms"] / after["per_image_ms"],
                    trials=[trial.describe() for trial in self.trials],
                    made_up="samples" not in self.start,
                )
                return trial.entry, choices, report
        raise ModelError(
            f"No engine stays within the tolerance, not even in FP32: {self.trials[-1].problem}. "
            "Get `enginesmith build` to pass first."
        )

    def _try(self, **changes: Any) -> Trial:
        choices = self.start | cast(EngineSettings, changes)
        if known := next((trial for trial in self.trials if trial.choices == choices), None):
            return known
        # Each build starts from the timings of the one before, and so times only the layers that are new.
        last = next((trial.entry for trial in reversed(self.trials) if trial.entry), None)
        timings = last.folder / TIMING_CACHE if last and TIMING_CACHE in last.digests else None
        trial = Trial(choices)
        self.trials.append(trial)
        try:
            trial.entry = self.target.plan(choices, timings)
            trial.problem = self.target.verify(trial.entry, choices)["problem"]
        except (ModelError, JobError) as error:
            if trial is self.trials[0]:
                raise
            trial.entry, trial.problem = None, str(error)
        return trial

    def _reduce(self, precision: str) -> None:
        section = self.target.model.section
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
        model = self.target.model
        options = [["short_nms"]] if model.format == "uff" and "NMS_TRT" in model.signature["plugins"] else []
        is_half = trial.choices["precision"] in ("fp16", "int8")
        if options and is_half and releases.has_score_bits(self.target.facts["tensorrt"]):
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
