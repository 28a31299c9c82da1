"""The stage that makes a frozen graph of a Keras model, a checkpoint or a SavedModel.

A Keras model takes two steps. Tracing its architecture needs TensorFlow but no weights. Filling the trace with weights
needs no TensorFlow. So a retrained model is frozen at the speed of a file copy.
"""

import json
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from enginesmith import toolchains
from enginesmith.base import files, paths, progress
from enginesmith.base.errors import EnginesmithError, ModelError, UsageError, suggest
from enginesmith.formats import keras
from enginesmith.formats.keras.reader import read_architecture
from enginesmith.runners import Runner
from enginesmith.sources.tensorflow import definitions
from enginesmith.sources.tensorflow.definitions import Code
from enginesmith.sources.tensorflow.original import TensorFlowModel
from enginesmith.store.cache import Entry, Store
from enginesmith.toolchains import Toolchain


class Frozen(NamedTuple):
    entry: Entry  # it holds model.pb; its result has the graph's `inputs`, the `outputs` to convert, and `notes`
    original: TensorFlowModel
    state: dict[str, str]  # for each input that holds state, the output that feeds it at the next call
    read: dict[str, Path]  # the other files that the model's own Python used, by name


def freeze(
    store: Store,
    runner: Runner,
    toolchain: Toolchain,
    source_files: Mapping[str, Path],
    source: dict[str, Any],
    outputs: Sequence[str] = (),
    shown: Mapping[str, str] | None = None,
    surgery: bool = False,
    flags: Mapping[str, Any] | None = None,
) -> Frozen:
    """`source` is the recipe's section, with the keys of `source_files` in place of its files.

    `shown` says what the user calls those. With `surgery`, outputs may be names that only the edited graph has.
    """
    ((kind, settings),) = source.items()
    flags, code = dict(flags or {}), Code()
    called: str | dict[str, str]
    if kind == "keras":
        model = KerasModel(store, source_files, settings, shown, flags)
        key = [source, model.digests(), flags, toolchain.digest]
        code, name, called = model.code(runner, toolchain, key), model.weights, model.shown_roles()
        entry = store.stage("freeze", [key, code.key(store, runner)], partial(model.freeze, runner, toolchain, code))
        chosen = outputs if surgery else [_keras_output(store, entry, name) for name in outputs]
    else:
        name = settings["path"]
        called = (shown or {}).get(name, str(source_files[name]))
        request = {"kind": kind, "tags": None, "signature": None, "outputs": list(outputs), "surgery": surgery}
        request |= settings | {"flags": flags}

        def make(folder: Path) -> dict[str, Any]:
            job = request | {"shown": called}
            with progress.activity(f"Freezing the model with {toolchain.name}"):
                return runner.run(toolchain, "tf_freeze", job, {"path": source_files[name]}, folder)

        entry = store.stage("freeze", [store.digest(source_files[name]), toolchain.digest, request], make)
        chosen = outputs
    original = entry.result["original"]
    state = {each["input"]: each["output"] for each in original["state"]}
    ends = list(dict.fromkeys([*(chosen or entry.result["outputs"]), *state.values()]))
    read = {name: code.path(name) for name in entry.result.get("looked_for", ()) if name not in code.roles.values()}
    return Frozen(
        entry._replace(result=entry.result | {"outputs": ends}),
        TensorFlowModel(source_files[name], original, code, called),
        state,
        {name: path for name, path in sorted(read.items()) if name in code.names and path.is_file()},
    )


def _keras_output(store: Store, entry: Entry, name: str) -> str:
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


def toolchain_name(
    store: Store, source_files: Mapping[str, Path], source: dict[str, Any], shown: Mapping[str, str] | None = None
) -> str:
    """The toolchain for a model whose recipe names none."""
    if "keras" not in source:
        return toolchains.DEFAULT
    model = KerasModel(store, source_files, source["keras"], shown)

    def find(_: Path) -> dict[str, Any]:
        # Whichever Keras saved Mask R-CNN's weights, only 2.1 builds the graph that its plugins expect.
        is_mask_rcnn = "python" in model.architecture and model.described(model.weights).family
        return {"version": None if is_mask_rcnn else model.version()}

    key = [source, model.digests()]
    return toolchains.for_keras(store.stage("keras-version", key, find).result["version"])


def source_of(path: Path, companion: Path | None = None) -> tuple[dict[str, Path], dict[str, Any]]:
    """The files and the `source` section for an .h5 file that comes with no recipe."""
    described = keras.describe(path)
    if companion is None and described.family:
        companion = paths.shipped("models") / f"{described.family}.py"
    found = {"model": path}
    if companion:
        kind = {".json": "json", ".py": "python"}.get(companion.suffix.lower())
        if kind is None:
            raise UsageError(f"{companion} cannot go with a Keras model. Give `--with` a .json or a .py file.")
        files.map_file(companion)
        if (
            kind == "python"
            and described.architecture
            and not re.search(rb"^def build\b", companion.read_bytes(), re.M)
        ):
            found["custom_objects"] = companion
        else:
            found = {"weights": path, f"architecture.{kind}": companion}
    settings: dict[str, Any] = {}
    for key in found:
        section, _, inner = key.partition(".")
        settings[section] = {inner: f"source.keras.{key}"} if inner else f"source.keras.{key}"
    return {f"source.keras.{key}": file for key, file in found.items()}, {"keras": settings}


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

    def freeze(self, runner: Runner, toolchain: Toolchain, code: Code, folder: Path) -> dict[str, Any]:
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

    def _trace(self, runner: Runner, toolchain: Toolchain, code: Code) -> Entry:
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
