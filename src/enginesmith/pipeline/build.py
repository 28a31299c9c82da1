"""One recipe's way through the stages. Each stage runs when it is first asked for, after those that it needs."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith import runners, sources
from enginesmith.base.errors import ModelError, UsageError, suggest
from enginesmith.contract.records import EngineRecord, Verification
from enginesmith.engines import stage as engine_stage
from enginesmith.engines.model import EngineModel, Project
from enginesmith.evaluation import static_checks, verify
from enginesmith.evaluation.sampling import Sampler
from enginesmith.pipeline import differences, manifests
from enginesmith.pipeline.stores import open_store
from enginesmith.recipe import locks
from enginesmith.recipe.locks import Lock
from enginesmith.recipe.settings import Recipe
from enginesmith.results import report
from enginesmith.results.folder import Folder
from enginesmith.results.manifest import Manifest
from enginesmith.sources import recipes
from enginesmith.sources.base import Context, Source
from enginesmith.store.fetch import Fetched, Fetcher, Purpose

if TYPE_CHECKING:
    from enginesmith.checks.findings import FindingRecord

STAGES = ("fetch", "freeze", "uff", "onnx", "check", "verify", "engine")


class Build:
    def __init__(
        self,
        recipe: str | Recipe,
        weights: Path | None = None,
        runner: str | runners.Runner | None = None,
        converter: str | None = None,
        out: Path | None = None,
        *,
        purpose: Purpose = "build",
        samples: Path | None = None,
    ) -> None:
        """`recipe` is a path or a shipped name. `weights` and `samples` take the place of its own."""
        self.store, self.purpose, self._samples = open_store(), purpose, samples
        written = recipes.load(self.store, recipe) if isinstance(recipe, str) else recipe
        self.has_other_weights = weights is not None
        self.recipe = sources.of_kind(written.kind).with_weights(self.store, written, weights) if weights else written
        self.folder = (out or Path("artifacts")) / self.recipe.name
        self.lock: Lock = locks.read(self.store, written.path) if written.path else {}
        if purpose == "reproduce" and isinstance(written.settings.get("converter"), str):
            converter = converter or self.lock.get("converter")
        self.converter = recipes.converter(self.recipe.settings, converter)
        self._lock_applies = weights is None and converter in (None, self.lock.get("converter"))
        images = None if purpose == "lock" else self.lock.get("images")
        self.runner = runner if isinstance(runner, runners.Runner) else runners.choose(runner, images)
        # With other weights, the lock still pins the files that both models use, and those that the code reads.
        self.pinned = self.lock.get("inputs", {})
        kept = {key for key, location in written.inputs.items() if self.recipe.inputs.get(key) is location}
        self.fetcher = Fetcher(
            self.store, {key: pin for key, pin in self.pinned.items() if key in kept or not weights}, purpose
        )
        self.findings: list[FindingRecord] | None = None  # the checks' warnings, once they have run
        self.verification: dict[str, Verification] = {}
        self.engines: list[EngineRecord] = []  # of this run

    @cached_property
    def fetched(self) -> dict[str, Fetched]:
        model = sources.of_kind(self.recipe.kind).fetch(self.fetcher, self.recipe)
        return model | {key: self.fetcher.fetch(key, at) for key, at in self.recipe.inputs.items() if key not in model}

    @cached_property
    def source(self) -> Source:
        files = {key: fetched.path for key, fetched in self.fetched.items()}
        pinned = self.pinned if self.purpose == "build" else {}
        return sources.of_kind(self.recipe.kind)(
            Context(self.store, self.runner, self.recipe, files, self.converter, pinned)
        )

    @cached_property
    def sampler(self) -> Sampler:
        settings = self.recipe.settings["engine"]
        if self._samples:
            self.store.watch(self._samples)
        return Sampler(self.source, settings, self._samples or self.source.files.get(settings.get("samples", "")))

    def engine_model(self, repinning: bool = False) -> EngineModel:
        lock_path = self.recipe.path and locks.path_to_read(self.recipe.path)
        project = Project(self.recipe.name, self.folder, self.recipe.home, self.lock, lock_path, repinning)
        return EngineModel(self.source, self.sampler, project)

    def run(self, until: str, targets: Sequence[str] = (), unverified: bool = False) -> Manifest:
        """Run the stages up to this one, and publish their results. `raise_failures` then tells how they went.

        After a failed verification no engine is built, unless `unverified`. With no `targets`, it is built here.
        """
        if until not in STAGES:
            hint = suggest(until, STAGES) or f" Choose from {', '.join(STAGES)}."
            raise UsageError(f"There is no stage {until!r}.{hint}")
        if until == "fetch":
            return self.describe(until)
        stages = STAGES[: STAGES.index(until) + 1]
        if "uff" in stages:
            self.check_expectations()
        if "check" in stages:
            self.publish("onnx")  # these are of use even if the checks fail
            self.findings = static_checks.findings(self.source) if self.source.has_uff else []
        if "verify" in stages:
            self.verification = verify.own_files(self.source, self.sampler)
        manifest = self.publish(until)
        if "engine" in stages and (unverified or verify.verdict(self.verification) is not False):
            return self.build_engines(targets)
        return manifest

    def build_engines(self, targets: Sequence[str]) -> Manifest:
        self.engines = engine_stage.build(self.engine_model(repinning=self.purpose == "lock"), targets)
        return self.publish("engine")

    def raise_failures(self) -> None:
        verify.raise_failures(self.verification)
        engine_stage.raise_failures(self.engines)

    def publish(self, until: str) -> Manifest:
        local = [location.path for location in self.recipe.inputs.values() if location.path]
        manifest = self.describe(until) | {"engines": self.engines}
        published = Folder(self.store, self.folder, local).publish(manifest, manifests.files(self.source, until))
        report.write(self.store, self.folder, published)
        return published

    def describe(self, until: str) -> Manifest:
        """The manifest of the stages up to this one."""
        manifest = manifests.of_inputs(self.recipe, self.fetched)
        if until == "fetch":
            return manifest
        manifest = manifests.with_model(manifest, self.source, self.fetched, until)
        if self.findings is not None:
            manifest["findings"] = self.findings
        if self.verification:
            manifest["verification"] = manifests.reports(self.store, self.verification, self.sampler.data)
        return manifest | {"engines": [], "images": dict(self.runner.used), "toolchain": self.source.toolchain_record()}

    def check_expectations(self) -> None:
        if not (expect := self.recipe.settings.get("expect")):
            return
        found, file = self.source.signature()["nodes"], "UFF" if self.source.has_uff else "model"
        if found not in (expect["nodes"], *(expect["variants"] if self.has_other_weights else ())):
            raise ModelError(
                f"The {file} has {found} nodes, and the recipe expects {expect['nodes']}. "
                f"Check the model or, if it was meant to change, change `expect` in {self.recipe.path}."
            )

    def lock_notes(self, manifest: Manifest) -> list[str]:
        """What the user should know about inputs that nothing pins, and about a lock that no longer fits."""
        unpinned = dict.fromkeys(
            location.shown
            for key, location in self.recipe.inputs.items()
            if location.url and not location.checksums and key not in self.fetcher.locked
        )
        notes = [f"No checksum pins {url}. Run `enginesmith lock` to pin this download." for url in unpinned]
        if self.lock and self._lock_applies and "artifacts" in manifest:
            found = "; ".join(difference.text for difference in differences.compare(self.lock, manifest))
            if found:
                notes.append(f"This build differs from its lock: {found}. Run `enginesmith lock` if it was meant to.")
        return notes
