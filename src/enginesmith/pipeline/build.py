"""One recipe's way through the stages. Each stage runs when it is first asked for, after those that it needs."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from enginesmith import runners, toolchains
from enginesmith.backends.onnx import export
from enginesmith.base.errors import ModelError, UsageError, suggest
from enginesmith.contract.signature import Signature
from enginesmith.graph.request import Request
from enginesmith.pipeline import checking, differences, manifests
from enginesmith.recipe import loading, locks
from enginesmith.recipe.settings import Recipe
from enginesmith.results import folder, report
from enginesmith.results.manifest import Manifest
from enginesmith.sources import converters, overrides
from enginesmith.sources import uff as bare_uff
from enginesmith.sources.caffe import opencv
from enginesmith.sources.keras import freezing
from enginesmith.sources.tensorflow import definitions, tf2onnx
from enginesmith.sources.tensorflow.original import TensorFlowModel
from enginesmith.store.cache import Entry, Store, fingerprint
from enginesmith.store.fetch import Fetched, Fetcher, Purpose

STAGES = ("fetch", "freeze", "uff", "onnx", "check", "verify", "engine")


class Build:
    def __init__(
        self,
        recipe: str | Recipe,
        weights: str | None = None,
        runner: str | None = None,
        converter: str | None = None,
        out: str | None = None,
        *,
        purpose: Purpose = "build",
    ) -> None:
        """`recipe` is a path or a shipped name."""
        self.store, self.purpose = Store(), purpose
        written = loading.load(self.store, recipe) if isinstance(recipe, str) else recipe
        self.has_other_weights = weights is not None
        self.loaded = written
        if weights is not None:
            self.loaded = overrides.with_weights(self.store, written, Path(os.path.expanduser(weights)))
        self.recipe, self.name = self.loaded.settings, self.loaded.name
        self.home = written.path.parent if written.path else Path()
        self.folder = Path(os.path.expanduser(out or "artifacts")) / self.name
        self.lock = locks.read(self.store, written.path) if written.path else {}
        in_recipe = self.recipe.get("converter", "builtin")
        if purpose == "reproduce" and isinstance(in_recipe, str):
            converter = converter or self.lock.get("converter")
        self.converter = converters.choose(converter, in_recipe)
        self._lock_applies = weights is None and converter in (None, self.lock.get("converter"))
        self.runner = runners.choose(runner, None if purpose == "lock" else self.lock.get("images"))
        pinned = self.lock.get("inputs", {})
        unchanged = {key for key, location in written.inputs.items() if self.loaded.inputs.get(key) is location}
        self._exports: dict[str, Entry] = {}
        self.fetcher = Fetcher(self.store, {key: pinned[key] for key in unchanged if key in pinned}, purpose)

    @cached_property
    def fetched(self) -> dict[str, Fetched]:
        architecture = self._source.get("keras", {}).get("architecture", {})
        return {key: definitions.fetch(self.fetcher, key, at, architecture) for key, at in self.loaded.inputs.items()}

    @cached_property
    def files(self) -> dict[str, Path]:
        return {key: fetched.path for key, fetched in self.fetched.items()}

    @cached_property
    def toolchain(self) -> toolchains.Toolchain:
        if self.is_bare_uff:
            return toolchains.load(self.recipe.get("toolchain") or bare_uff.TOOLCHAIN, [self.home])
        if "caffe" in self._source:
            return toolchains.load(self.recipe.get("toolchain") or opencv.TOOLCHAIN, [self.home])
        name = self.recipe.get("toolchain") or freezing.toolchain_name(
            self.store, self._model_files, self._source, self._shown
        )
        return toolchains.load(name, [self.home])

    def pb(self) -> Path:
        """The graph that the converter reads: the frozen one, a prototxt, or a UFF file."""
        if caffe := self._source.get("caffe"):
            return self.files[caffe["prototxt"]]
        frozen = self._source.get("frozen") or self._source.get("uff")
        return self.files[frozen["graph"]] if frozen else self._frozen.entry.folder / "model.pb"

    def outputs(self) -> list[str]:
        """The nodes to convert. If there are none, the converter finds them."""
        return list(self._frozen.entry.result["outputs"] if self._needs_freezing else self.recipe.get("outputs", ()))

    @cached_property
    def request(self) -> Request:
        ((kind, source),) = self._source.items()
        if kind in ("caffe", "uff") and self.recipe.get("flags"):
            raise UsageError("Only a TensorFlow or Keras model has switches. Remove `flags` from the recipe.")
        companion = source.get({"frozen": "config", "caffe": "weights"}.get(kind))
        return Request(
            outputs=self.outputs(),
            inputs=self.recipe.get("inputs", {}),
            surgery=self.recipe.get("surgery", []),
            plugins=self.recipe.get("plugins", []),
            companion=self.files[companion] if companion else None,
            caffe=self._source.get("caffe"),
            flags={} if self._needs_freezing else self.recipe.get("flags") or {},
        )

    @property
    def is_bare_uff(self) -> bool:
        return "uff" in self._source

    @property
    def caffe(self) -> opencv.Original | None:
        """The original model, if it is Caffe's."""
        return opencv.Original(self.pb(), self.request, self._model_files) if "caffe" in self._source else None

    @property
    def original(self) -> TensorFlowModel:
        """The user's own file, if it is TensorFlow's or Keras's."""
        return self._frozen.original if self._needs_freezing else TensorFlowModel(self.pb())

    def uff(self, tensorrt: str | None = None) -> Entry:
        """The entry that holds model.uff. Its result is the model's signature."""
        if self.caffe and (tensorrt or "").startswith("5.0"):  # it has no slice layer, so gets a file of its own
            request = self.request._replace(tensorrt="5.0")
            return converters.convert(
                self.store, self.runner, self.toolchain, self.pb(), request, self.converter, self.files
            )
        return self._uff

    @cached_property
    def has_uff(self) -> bool:
        """Whether the stages after the UFF's can count on one. If not, the model goes on as ONNX alone."""
        if self.converter[0] == "nvidia" or "expect" in self.recipe or self.is_bare_uff:
            return True
        if tf2onnx.obstacle(self.store, self.export_job(), look=False):
            return False
        try:
            self.uff()
        except ModelError:
            self.onnx()  # it fails in the same way, unless the fault is UFF's alone
            return False
        return True

    def export_job(self, **settings: Any) -> export.Job:
        """Surgery that only NVIDIA's converter can do is taken from its file."""
        if "config" in self.converter[1] or self.is_bare_uff:
            sizes = {entry["name"]: entry["shape"] for entry in self.uff().result["inputs"]}
            request = Request(inputs=sizes, plugins=self.request.plugins)
            return export.Job(self.uff().folder / "model.uff", request, is_uff=True)._replace(**settings)
        return export.Job(self.pb(), self.request, plugin_limits=self.accepts_limits)._replace(**settings)

    @property
    def accepts_limits(self) -> bool:
        """Whether the recipe accepts what the limits of TensorRT's plugins cost."""
        return bool(self.recipe.get("onnx", {}).get("plugin_limits", False))

    def onnx(self, **settings: Any) -> Entry:
        """The entry that holds model.onnx. Its result is the model's signature. `settings` are `export.Job`'s."""
        job, key = self.export_job(**settings), fingerprint(settings)
        if key not in self._exports:
            self._exports[key] = entry = self._with_state(tf2onnx.convert(self.store, self.runner, job))
            if job.is_uff:  # what the file does not tell
                known = ("family", "outputs", "preprocessing", "reference")
                entry.result.update({name: self.uff().result[name] for name in known})
                for ours, theirs in zip(entry.result["inputs"], self.uff().result["inputs"], strict=True):
                    ours["sample_range"] = theirs["sample_range"]
        return self._exports[key]

    def signature(self) -> dict[str, Any]:
        """That of the UFF, if there is one."""
        return (self.uff() if self.has_uff else self.onnx()).result

    @cached_property
    def sample_data(self) -> Path | None:
        """The user's inputs to check on."""
        return self.files.get(self.recipe["engine"].get("samples"))

    def samples(self, inputs: Path | None = None, signature: dict[str, Any] | None = None) -> Path:
        """Inputs, made up unless given, and the original model's outputs for them."""
        from enginesmith.evaluation import reference

        wanted = cast("Signature", signature or self.signature())
        if self.is_bare_uff:
            return bare_uff.samples(self, wanted, inputs).folder / "samples.npz"
        entry = reference.reference(
            self.store, self.runner, self.toolchain, self.original, wanted, inputs, caffe=self.caffe
        )
        return entry.folder / "samples.npz"

    @cached_property
    def findings(self) -> list[dict[str, Any]]:
        """The warnings of the static checks. An error among their findings is raised."""
        return checking.findings(self) if self.has_uff else []

    @cached_property
    def verification(self) -> dict[str, dict[str, Any]]:
        """How each converted file compares with the original model on the CPU."""
        from enginesmith.evaluation import verify

        return verify.own_files(self)

    def engines(self, targets: Sequence[str]) -> list[dict[str, Any]]:
        """Build an engine on each target, or on this machine. A target that fails has a record too."""
        from enginesmith.engines import stage

        return stage.build(self, targets)

    def run(self, until: str) -> Manifest:
        """Run the stages as far as `verify` at most, and publish their results."""
        if until not in STAGES:
            hint = suggest(until, STAGES) or f" Choose from {', '.join(STAGES)}."
            raise UsageError(f"There is no stage {until!r}.{hint}")
        if until == "fetch":
            return self.describe(until)
        if until != "freeze":
            self.check_expectations()
        if until in ("check", "verify", "engine"):
            self.publish("onnx")  # these are of use even if the checks fail
            self.findings  # noqa: B018
        if until in ("verify", "engine"):
            self.verification  # noqa: B018
        return self.publish(until)

    def publish(self, until: str, engines: Sequence[dict[str, Any]] = ()) -> Manifest:
        local = [location.path for location in self.loaded.inputs.values() if location.path]
        manifest = self.describe(until) | {"engines": list(engines)}
        published = folder.Folder(self.store, self.folder, local).publish(manifest, self.results(until))
        report.write(self.folder, published)
        return published

    def results(self, until: str) -> dict[str, Path]:
        """The files that the stages up to this one give, by their published names."""
        if until == "fetch":
            return {}
        if until == "freeze":
            self._check_graph()
            return {"model.pb": self.pb()}
        frozen = {} if self.caffe or self.is_bare_uff else {"model.pb": self.pb()}
        if until == "uff" or self.has_uff:
            frozen["model.uff"] = self.uff().folder / "model.uff"
        return frozen if until == "uff" else frozen | {"model.onnx": self.onnx().folder / "model.onnx"}

    def describe(self, until: str) -> Manifest:
        manifest = manifests.describe(self, until)
        if until != "fetch" and self._needs_freezing:
            manifest["inputs"] |= definitions.records(self.store, self._frozen.read)
        return manifest

    @property
    def freezing_notes(self) -> list[str]:
        return list(self._frozen.entry.result["notes"]) if self._needs_freezing else []

    def check_expectations(self) -> None:
        if not (expect := self.recipe.get("expect")):
            return
        found = self.uff().result["nodes"]
        if found not in (expect["nodes"], *(expect["variants"] if self.has_other_weights else ())):
            raise ModelError(
                f"The UFF has {found} nodes, and the recipe expects {expect['nodes']}. "
                f"Check the model or, if it was meant to change, change `expect` in {self.loaded.path}."
            )

    def lock_notes(self, manifest: Manifest) -> list[str]:
        """What the user should know about inputs that nothing pins, and about a lock that no longer fits."""
        unpinned = dict.fromkeys(
            location.shown
            for key, location in self.loaded.inputs.items()
            if location.url and not location.checksums and key not in self.fetcher.locked
        )
        notes = [f"No checksum pins {url}. Run `enginesmith lock` to pin this download." for url in unpinned]
        if self.lock and self._lock_applies and "artifacts" in manifest:
            found = "; ".join(difference.text for difference in differences.compare(self.lock, manifest))
            if found:
                notes.append(f"This build differs from its lock: {found}. Run `enginesmith lock` if it was meant to.")
        return notes

    @property
    def _source(self) -> dict[str, Any]:
        source: dict[str, Any] = self.recipe["source"]
        return source

    @property
    def _needs_freezing(self) -> bool:
        return not self._source.keys() & {"frozen", "caffe", "uff"}

    @property
    def _model_files(self) -> dict[str, Path]:
        return {key: path for key, path in self.files.items() if key.startswith("source.")}

    @property
    def _shown(self) -> dict[str, str]:
        return {key: str(at.member or at.path or at.shown) for key, at in self.loaded.inputs.items()}

    @cached_property
    def _frozen(self) -> freezing.Frozen:
        outputs = self.recipe.get("outputs", [])
        is_edited = bool(self.recipe.get("surgery")) or "config" in self.converter[1]
        model = self._model_files, self._source, outputs, self._shown, is_edited, self.recipe.get("flags")
        frozen = freezing.freeze(self.store, self.runner, self.toolchain, *model)
        if self.purpose == "build":
            definitions.require_locked(self.store, frozen.read, self.lock.get("inputs", {}))
        return frozen

    @cached_property
    def _uff(self) -> Entry:
        if self.is_bare_uff:
            return bare_uff.convert(self)
        if self.caffe and self.converter[0] == "nvidia":
            raise UsageError("NVIDIA's converter reads no Caffe model. Use the built-in one.")
        model = self.pb(), self.request, self.converter, self.files
        return self._with_state(converters.convert(self.store, self.runner, self.toolchain, *model))

    def _with_state(self, entry: Entry) -> Entry:
        has_state = self._needs_freezing and self._frozen.state
        return entry._replace(result=entry.result | {"state": self._frozen.state}) if has_state else entry

    def _check_graph(self) -> None:
        """A graph that was frozen already is not published unread."""

        def read(_: Path) -> dict[str, Any]:
            from enginesmith.formats.tensorflow import reader

            reader.read(self.pb())
            return {}

        if self.caffe or self.is_bare_uff:
            kind = "Caffe" if self.caffe else "UFF"
            raise UsageError(f"A {kind} model has no frozen graph. Ask for its UFF or its ONNX.")
        if "frozen" in self._source:
            self.store.stage("read", [self.store.digest(self.pb())], read)
