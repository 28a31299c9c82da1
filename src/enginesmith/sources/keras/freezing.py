"""The stage that makes a frozen graph of a Keras model.

It takes two steps. Tracing the architecture needs TensorFlow but no weights. Filling the trace with weights
needs no TensorFlow. So a retrained model is frozen at the speed of a file copy.
"""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from enginesmith import toolchains
from enginesmith.base import files, progress
from enginesmith.base.errors import EnginesmithError, ModelError, UsageError, suggest
from enginesmith.contract.records import JsonObject
from enginesmith.formats import keras
from enginesmith.formats.keras.reader import read_architecture
from enginesmith.runners import Runner
from enginesmith.sources.tensorflow import definitions
from enginesmith.sources.tensorflow.definitions import Code
from enginesmith.sources.tensorflow.original import Frozen, TensorFlowModel
from enginesmith.store.cache import Entry, Store
from enginesmith.toolchains import Toolchain


def _output(store: Store, entry: Entry[JsonObject], name: str) -> str:
    """The tensor that a user means: a layer's name stands for its output."""
    layers: dict[str, str] = entry.result["layer_outputs"]

    def look_up(_: Path) -> dict[str, Any]:
        from enginesmith.formats.tensorflow import reader

        graph = reader.read(entry.folder / "model.pb")
        if name not in graph and name not in layers:
            own = entry.result["outputs"]
            step = suggest(name, [*own, *layers, *graph.nodes]) or f" Its own outputs are: {', '.join(own)}."
            raise UsageError(f"The model has no output or layer {name!r}.{step}")
        return {"tensor": name if name in graph else layers[name]}

    tensor: str = store.stage("output", [entry.digests, layers, name], look_up).result["tensor"]
    return tensor


class KerasModel:
    """A recipe's `source.keras`. Files are known by their keys."""

    def __init__(
        self,
        store: Store,
        source_files: Mapping[str, Path],
        settings: dict[str, Any],
        shown: Mapping[str, str] | None,
        flags: dict[str, Any] | None = None,
    ) -> None:
        self.store, self.files, self.settings, self.flags = store, source_files, settings, flags or {}
        self.shown = {name: str(path) for name, path in source_files.items()} | dict(shown or {})
        self.weights: str = settings.get("weights") or settings["model"]
        self.architecture: dict[str, Any] = settings.get("architecture", {})
        self.definition: str = self.architecture.get("python") or self.architecture.get("json") or settings["model"]
        self._looked_for: list[str] = []  # by the last trace, which may have failed

    def described(self, name: str) -> keras.Description:
        return keras.describe(self.files[name], self.shown[name])

    def config(self) -> dict[str, Any]:
        shown = self.shown[self.definition]
        if "json" in self.architecture:
            files.refuse_placeholder(self.files[self.definition], shown)
            return read_architecture(files.read_text(self.files[self.definition]), shown)
        described = self.described(self.definition)
        if described.architecture is None:
            raise ModelError(
                f"{shown} holds weights but no architecture. Give it the model's JSON (from `model.to_json()`) or a "
                "Python definition: with `--with FILE`, or as `weights` and `architecture` in a recipe."
            )
        return {"keras_version": described.version} | read_architecture(described.architecture, shown)

    def version(self) -> str | None:
        """Of the Keras that the architecture was made for."""
        own = None if "python" in self.architecture else self.config().get("keras_version")
        return str(own) if own else self.described(self.weights).version

    def digests(self) -> dict[str, str]:
        """What matters of a definition's folder is in the key of its `code`."""
        return {name: self.store.digest(path) for name, path in self.files.items() if not path.is_dir()}

    def shown_roles(self) -> dict[str, str]:
        custom = self.settings.get("custom_objects")
        return {"architecture": self.shown[self.definition]} | (
            {"custom_objects": self.shown[custom]} if custom else {}
        )

    def code(self, runner: Runner, toolchain: Toolchain, key: Any) -> Code:
        """The model's own Python, with every file that it needs. `key` covers the model's other inputs."""
        roles = {"python": self.architecture.get("python"), "custom_objects": self.settings.get("custom_objects")}
        code = definitions.guess({role: self.files[name] for role, name in roles.items() if name}, self.architecture)

        def look(code: Code, _: Path) -> dict[str, Any]:
            try:
                return {"looked_for": self._trace(runner, toolchain, code).result["looked_for"]}
            except EnginesmithError:
                if code.including(self._looked_for) == code:
                    raise
                return {"looked_for": self._looked_for}

        while code.roles:
            found = self.store.stage("code-files", [key, code.key(self.store, runner)], partial(look, code))
            if (larger := code.including(found.result["looked_for"])) == code:
                break
            code = larger
        return code

    def freeze(
        self, runner: Runner, toolchain: Toolchain, outputs: Sequence[str] = (), is_edited: bool = False
    ) -> Frozen:
        """If `is_edited`, the outputs may be names that only the graph after surgery has."""
        key = [self.settings, self.digests(), self.flags, toolchain.digest]
        code = self.code(runner, toolchain, key)
        entry = self.store.stage(
            "freeze", [key, code.key(self.store, runner)], partial(self._fill, runner, toolchain, code)
        )
        chosen = outputs if is_edited else [_output(self.store, entry, name) for name in outputs]
        model = TensorFlowModel(self.files[self.weights], entry.result["original"], code, self.shown_roles())
        used = sorted(code.names.intersection(entry.result["looked_for"]).difference(code.roles.values()))
        read = {name: code.path(name) for name in used if code.path(name).is_file()}
        return Frozen.of(entry, chosen, model)._replace(read=read)

    def toolchain_name(self) -> str:
        """The toolchain for a model whose recipe names none."""

        def find(_: Path) -> str | None:
            # Whichever Keras saved Mask R-CNN's weights, only 2.1 builds the graph that its plugins expect.
            return None if "python" in self.architecture and self.described(self.weights).family else self.version()

        return toolchains.for_keras(self.store.stage("keras-version", [self.settings, self.digests()], find).result)

    def _fill(self, runner: Runner, toolchain: Toolchain, code: Code, folder: Path) -> dict[str, Any]:
        from enginesmith.formats.keras import weights

        saved, traced = self.described(self.weights), self._trace(runner, toolchain, code)
        result = dict(traced.result)
        skeleton, path, shown = traced.folder / "skeleton.pb", self.files[self.weights], self.shown[self.weights]
        out = folder / "model.pb"
        with progress.activity("Freezing the weights"):
            filled = runner.call(weights.fill, skeleton, result.pop("layers"), path, saved, shown, out, writes=out)
        notes = result["notes"] + filled.pop("notes")
        return result | {"notes": notes, "original": result["original"] | self._request(code) | filled}

    def _request(self, code: Code) -> dict[str, Any]:
        """What a worker needs to build the model."""
        if "python" not in self.architecture:
            config = {key: value for key, value in self.config().items() if key in ("class_name", "config")}
            return {"config": json.dumps(config, sort_keys=True), "version": self.version()}
        # Only a definition that asks for them depends on the file's shapes, and so on its layers' names.
        sources = [code.path(name) for name in code.names if name.endswith(".py") or name in code.roles.values()]
        asks = any(b"weight_shapes" in path.read_bytes() for path in sources if path.is_file())
        layers = sorted(self.described(self.weights).layers.items())
        return {
            "function": self.architecture.get("function", "build"),
            "arguments": {key: value for key, value in self.architecture.items() if key not in ("python", "function")},
            "weight_shapes": {name: [weight.shape for weight in weights] for name, weights in layers} if asks else None,
        }

    def _trace(self, runner: Runner, toolchain: Toolchain, code: Code) -> Entry[JsonObject]:
        request, self._looked_for = self._request(code) | {"flags": self.flags}, []

        def make(folder: Path) -> dict[str, Any]:
            job = request | {"shown": self.shown_roles()}
            try:
                with progress.activity(f"Tracing the architecture with {toolchain.name}"):
                    result = code.run(runner, toolchain, "keras_trace", job, {}, folder)
            finally:
                self._looked_for = code.looked_for(folder)
            return result | {"looked_for": self._looked_for}

        return self.store.stage("trace", [request, code.key(self.store, runner), toolchain.digest], make)
