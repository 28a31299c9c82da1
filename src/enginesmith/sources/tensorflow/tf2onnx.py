"""The stage that writes ONNX: with the built-in converter or, for a graph that UFF cannot express, with tf2onnx."""

from pathlib import Path
from typing import Any

from enginesmith import toolchains
from enginesmith.backends.onnx import export
from enginesmith.base import progress
from enginesmith.base.errors import ModelError
from enginesmith.contract.records import (
    JsonObject,
)
from enginesmith.runners import Runner
from enginesmith.store.cache import Entry, Store, fingerprint

FILE = "model.onnx"
TOOLCHAIN = "tf2onnx"


def convert(store: Store, runner: Runner, job: export.Job) -> Entry:
    """An entry that holds model.onnx, and whose result is the model's signature."""
    reason = obstacle(store, job, look=False)

    def make(folder: Path) -> JsonObject:
        with progress.activity("Converting to ONNX"):
            return runner.call(export.convert, job, folder / FILE, writes=folder / FILE)

    if reason is None:
        try:
            return store.stage("onnx", _key(store, job), make)
        except ModelError:
            if (reason := obstacle(store, job)) is None:
                raise
    return _with_tf2onnx(store, runner, job, reason)


def obstacle(store: Store, job: export.Job, look: bool = True) -> str | None:
    """Why the graph needs tf2onnx, if it does. Without `look`, only an earlier finding is returned."""
    key = _key(store, export.Job(job.source, job.request, job.is_uff))
    entry = store.stage("route", key, lambda _: {"reason": export.obstacle(job)}) if look else store.find("route", key)
    return entry.result["reason"] if entry else None


def _key(store: Store, job: export.Job) -> list[Any]:
    request = job.request._asdict() | {"companion": job.request.companion and store.digest(job.request.companion)}
    return [job._asdict() | {"source": store.digest(job.source), "request": request}]


def _with_tf2onnx(store: Store, runner: Runner, job: export.Job, reason: str) -> Entry:
    toolchain = toolchains.load(TOOLCHAIN)
    request = {"outputs": job.request.outputs, "inputs": job.request.inputs, "flags": dict(job.request.flags)}

    def make(folder: Path) -> JsonObject:
        try:
            with progress.activity("Converting to ONNX with tf2onnx"):
                found = runner.run(toolchain, "tf_onnx", request, {"graph": job.source}, folder)
        except ModelError as error:
            raise ModelError(f"{reason}. {error}") from None
        ends = {"compare": {"kind": "tensor"}, "columns": None}
        batch = found.pop("batch")
        return found | {
            "structure": fingerprint([found["nodes"], found["inputs"], found["outputs"]]),
            "family": None,
            "outputs": [entry | ends for entry in found["outputs"]],
            "plugins": [],
            "preprocessing": None,
            "notes": [*found["notes"], f"{reason}. The model went through tf2onnx, and has no UFF."],
            "reference": found["reference"] | ({"batch": batch} if batch > 1 else {}),
            "converter": TOOLCHAIN,
        }

    return store.stage("tf2onnx", [store.digest(job.source), request, reason, toolchain.digest], make)
