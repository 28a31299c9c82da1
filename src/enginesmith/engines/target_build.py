"""One model on one target: the cached steps that `build`, `bench` and `tune` are made of."""

import os
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from enginesmith.base import files, progress
from enginesmith.base.errors import HostError, ModelError
from enginesmith.contract import delivery, preflight
from enginesmith.contract.records import BuiltPlan, EngineRecord, EngineSettings, JsonObject, Measurement, Verification
from enginesmith.contract.settings import PLAN, TIMING_CACHE, complete, for_build, platform_name
from enginesmith.contract.signature import Signature
from enginesmith.engines.model import EngineModel
from enginesmith.evaluation import static_checks
from enginesmith.results.folder import Folder
from enginesmith.store.cache import Entry, fingerprint
from enginesmith.targets.base import LOG, Target, as_errors

type Plan = Entry[BuiltPlan]  # it holds the plan and its timing cache


class TargetBuild:
    def __init__(self, model: EngineModel, target: Target) -> None:
        """Asks the target what it is."""
        self.target, self.store = target, model.store
        self.facts = target.recall()
        with as_errors():
            preflight.require_tensorrt(self.facts)
        self.model = model.on(self.facts["tensorrt"], self.facts["plugins"])
        with as_errors():
            preflight.require_working(self.facts, self.model.format)
        self.identity = preflight.identity(self.facts)
        self.platform = platform_name(self.identity)
        self.choices, self.notes = self.model.choices(self.platform)
        if self.model.format == "uff":
            self.notes += static_checks.warnings(
                static_checks.findings(model.source, self.facts), self.choices["precision"]
            )

    def check(self, choices: EngineSettings) -> None:
        """Refuse at once what the target cannot build. Only it can tell which plugins the recipe's libraries add."""
        if varying := [entry["name"] for entry in self.model.signature["outputs"] if -1 in entry["shape"]]:
            raise ModelError(
                f"The size of the output {varying[0]!r} depends on the data, and an engine's outputs have fixed sizes. "
                "Pad it in the model, or choose outputs that come before it."
            )
        plugins = [] if self.model.libraries else self.model.signature["plugins"]
        with as_errors():
            preflight.check(self.facts, self.model.format, plugins, complete(choices))

    def plan(self, choices: EngineSettings, timing_cache: Path | None) -> Plan:
        """Build the engine. It is not verified yet."""
        self.check(choices)
        settings = for_build(choices)
        sent = self.model.build_files(settings)
        basis = [
            {role: self.store.digest(path) for role, path in sent.items()},
            [self.model.signature["inputs"], self.model.signature["outputs"]],
            settings,
            [self.identity, self.facts["libraries"], self.facts.get("image", "").partition("@")[2]],
        ]
        timings = timing_cache and self.store.digest(timing_cache)
        # The build that wrote a timing cache is as good as one that reads it.
        origin = self.store.find("engine-origin", [basis, timings])
        entry = origin and self.store.find("engine", [basis, origin.result["timings"]])
        if entry and entry.digests.get(TIMING_CACHE) == timings:
            return entry

        def make(folder: Path) -> BuiltPlan:
            job = self.model.job(settings) | {"task": "build", "settings": settings, "platform": self.identity}
            what = f"{settings['precision'].upper()} engine for batch {settings['batch']}"
            with progress.activity(f"{self.target.name}: Making the {what}"):
                built: BuiltPlan = self.target.run(
                    job, {**sent, **({"timing_cache": timing_cache} if timing_cache else {})}, folder
                )
            if built["platform"] != self.identity:
                raise HostError("The target's GPU or TensorRT changed during the build. Run the command again.")
            return built

        entry = self.store.stage("engine", [basis, timings], make)
        if TIMING_CACHE in entry.digests:
            self.store.stage("engine-origin", [basis, entry.digests[TIMING_CACHE]], lambda _: {"timings": timings})
        return entry

    def verify(self, engine: Plan, choices: EngineSettings) -> Verification:
        """The report of running the plan, loaded afresh, on the samples."""
        samples = self.store.digest(self.model.samples)
        key = [engine.digests[PLAN], samples, complete(choices), self._judged["outputs"]]
        return self.store.stage(
            "verification",
            [*key, self.identity],
            lambda folder: cast(Verification, self._run(engine, choices, folder, task="verify")),
        ).result

    def measure(self, engine: Plan, choices: EngineSettings, seconds: float, examine: bool = False) -> Measurement:
        """Timings, which are never cached. `examine` adds the clocks, the power mode and the slowest layers."""
        job = {"task": "measure", "seconds": seconds, "examine": examine, "run": os.urandom(8).hex()}
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as out:
            return cast(Measurement, self._run(engine, choices, Path(out), **job))

    def deliver(self, engine: Plan, choices: EngineSettings, notes: list[str]) -> EngineRecord:
        """Verify an engine, put it in the build's folder, and return its record for the manifest."""
        settings, verification = complete(choices), self.verify(engine, choices)
        if not verification["passed"]:
            raise ModelError(delivery.disagreement(verification, settings["precision"]))
        names = self.model.library_names
        libraries = [*self.target.libraries, *(f"./{name}" for name in names.values())]
        record = delivery.record(
            self.model.summary, settings, engine.result, verification, engine.digests[PLAN], libraries
        )
        if self.model.format == "onnx":
            notes = [*notes, "The engine was built from ONNX.", *self.model.own_notes]
        record["notes"] = [*notes, *record["notes"]]
        if "image" in self.facts:
            record["image"] = self.facts["image"]
        if "toolchain" in self.facts:
            record["toolchain"] = self.facts["toolchain"]

        def write(folder: Path) -> None:
            for name, content in delivery.companions(record).items():
                with files.atomic_write(folder / name) as file:
                    file.write(content)

        extras = self.store.stage("delivery", [fingerprint(record)], write)
        sources = {name: entry.folder / name for entry in (engine, extras) for name in entry.digests}
        sources["build.log"] = sources.pop(LOG)
        sources |= {names[role]: path for role, path in self.model.libraries.items()}
        place = f"engines/{self.target.slug}"
        folder = Folder(self.store, self.model.project.folder, ())
        folder.export({f"{place}/{name}": source for name, source in sources.items()})
        written = {f"{place}/{name}": self.store.digest(source) for name, source in sources.items()}
        return EngineRecord(target=self.target.name, folder=place) | record | {"files": written}

    @cached_property
    def _judged(self) -> Signature:
        return self.model.sampler.judged(self.model.signature)

    def _run(self, engine: Plan, choices: EngineSettings, out: Path, **more: Any) -> JsonObject:
        job = more | {"signature": self._judged, "settings": complete(choices), "bindings": engine.result["bindings"]}
        sent = self.model.libraries | {"engine": engine.folder / PLAN, "samples": self.model.samples}
        return self.target.run(job, sent, out)
