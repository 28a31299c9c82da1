"""One model on one target: the cached steps that `build`, `bench` and `tune` are made of."""

import os
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

from enginesmith.base import files, progress
from enginesmith.base.errors import HostError, ModelError
from enginesmith.contract import delivery, preflight
from enginesmith.contract.records import (
    EngineSettings,
    JsonObject,
)
from enginesmith.contract.settings import PLAN, TIMING_CACHE, complete, for_build, platform_name
from enginesmith.engines.model import EngineModel
from enginesmith.evaluation import output_hints
from enginesmith.pipeline import checking
from enginesmith.results import folder as artifacts
from enginesmith.store.cache import Entry, fingerprint
from enginesmith.targets.base import LOG, Target, as_errors


class TargetBuild:
    def __init__(self, model: EngineModel, target: Target) -> None:
        """Asks the target what it is."""
        self.target, self.store = target, model.store
        self.facts = target.recall()
        self.model = model.on(self.facts)
        with as_errors():
            preflight.require_working(self.facts, self.model.format)
        self.identity = preflight.identity(self.facts)
        self.platform = platform_name(self.identity)
        self.choices, self.notes = self.model.choices(self.platform)
        if self.model.format == "uff":
            self.notes += checking.warnings(checking.findings(model.build, self.facts), self.choices["precision"])

    def check(self, choices: EngineSettings) -> None:
        """Refuse at once what the target cannot build. Only it can tell which plugins the recipe's libraries add."""
        if varying := [entry["name"] for entry in self.model.signature["outputs"] if -1 in entry["shape"]]:
            raise ModelError(
                f"The size of the output {varying[0]!r} depends on the data, and an engine's outputs have fixed sizes. "
                "Pad it in the model, or choose outputs that come before it."
            )
        plugins = [] if self.model.libraries else self.model.signature["plugins"]
        with as_errors():
            preflight.check(self.facts, self.model.format, {"plugins": plugins}, complete(choices))

    def build(self, choices: EngineSettings, timing_cache: Path | None) -> Entry:
        """The entry that holds the plan and its timing cache. The engine is not verified yet."""
        self.check(choices)
        settings = for_build(choices)
        sent = self.model.build_files(settings)
        basis = [
            {role: self.store.digest(path) for role, path in sent.items()},
            {side: self.model.signature[side] for side in ("inputs", "outputs")},
            settings,
            [self.identity, self.facts["libraries"], self.facts.get("image", "").partition("@")[2]],
        ]
        timings = timing_cache and self.store.digest(timing_cache)
        # The build that wrote a timing cache is as good as one that reads it.
        origin = self.store.find("engine-origin", [basis, timings])
        entry = origin and self.store.find("engine", [basis, origin.result["timings"]])
        if entry and entry.digests.get(TIMING_CACHE) == timings:
            return entry

        def make(folder: Path) -> JsonObject:
            job = self.model.build_job(settings) | {"task": "build", "settings": settings, "platform": self.identity}
            what = f"{settings['precision'].upper()} engine for batch {settings['batch']}"
            with progress.activity(f"{self.target.name}: Making the {what}"):
                built = self.target.run(job, sent | ({"timing_cache": timing_cache} if timing_cache else {}), folder)
            if built["platform"] != self.identity:
                raise HostError("The target's GPU or TensorRT changed during the build. Run the command again.")
            return built

        entry = self.store.stage("engine", [basis, timings], make)
        if TIMING_CACHE in entry.digests:
            self.store.stage("engine-origin", [basis, entry.digests[TIMING_CACHE]], lambda _: {"timings": timings})
        return entry

    def verify(self, engine: Entry, choices: EngineSettings) -> JsonObject:
        """The report of running the plan, loaded afresh, on the samples."""
        samples = self.store.digest(self.model.samples)
        key = [engine.digests[PLAN], samples, complete(choices), self._judged["outputs"]]
        return self.store.stage(
            "verification",
            [*key, self.identity],
            lambda folder: self._run(engine, choices, folder, task="verify"),
        ).result

    def measure(self, engine: Entry, choices: EngineSettings, seconds: float, examine: bool = False) -> JsonObject:
        """Timings, which are never cached. `examine` adds the clocks, the power mode and the slowest layers."""
        job = {"task": "measure", "seconds": seconds, "examine": examine, "run": os.urandom(8).hex()}
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as out:
            return self._run(engine, choices, Path(out), **job)

    def deliver(self, engine: Entry, choices: EngineSettings, notes: list[str]) -> JsonObject:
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
        record |= {name: self.facts[name] for name in ("image", "toolchain") if name in self.facts}

        def write(folder: Path) -> JsonObject:
            for name, content in delivery.companions(record).items():
                with files.atomic_write(folder / name) as file:
                    file.write(content)
            return {}

        extras = self.store.stage("delivery", [fingerprint(record)], write)
        sources = {name: entry.folder / name for entry in (engine, extras) for name in entry.digests}
        sources["build.log"] = sources.pop(LOG)
        sources |= {names[role]: path for role, path in self.model.libraries.items()}
        place = f"engines/{self.target.slug}"
        folder = artifacts.Folder(self.store, self.model.build.folder, ())
        folder.export({f"{place}/{name}": source for name, source in sources.items()})
        written = {f"{place}/{name}": self.store.digest(source) for name, source in sources.items()}
        return {"target": self.target.name, "folder": place, **record, "files": written}

    @cached_property
    def _judged(self) -> JsonObject:
        return output_hints.added(self.model.build, self.model.signature)

    def _run(self, engine: Entry, choices: EngineSettings, out: Path, **more: Any) -> JsonObject:
        job = self.model.job | more | {"settings": complete(choices), "bindings": engine.result["bindings"]}
        job["signature"] = self._judged
        sent = self.model.libraries | {"engine": engine.folder / PLAN, "samples": self.model.samples}
        return self.target.run(job, sent, out)
