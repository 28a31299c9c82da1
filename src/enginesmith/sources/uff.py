"""The stages of a recipe whose source is a UFF file. With no original model, the file is its own reference."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith.backends.onnx import export
from enginesmith.base import progress
from enginesmith.base.errors import UsageError
from enginesmith.contract.records import (
    JsonObject,
)
from enginesmith.store.cache import Entry

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build

TOOLCHAIN = "slim"
REFERENCE = "the source UFF file's own meaning"


def convert(build: "Build") -> Entry:
    """An entry that holds model.uff, and whose result is the model's signature."""
    if build.converter[0] == "nvidia":
        raise UsageError("The source is a UFF file already, so NVIDIA's converter has no work. Use the built-in one.")

    def make(folder: Path) -> JsonObject:
        from enginesmith.sources import uff_repair

        with progress.activity("Checking the UFF file"):
            uff = folder / "model.uff"
            return dict(build.runner.call(uff_repair.convert, build.pb(), uff, build.request, writes=uff))

    return build.store.stage("uff", _key(build), make)


def samples(build: "Build", signature: Any, inputs: Path | None) -> Entry:
    """Like `reference.reference`, from the file as it came."""
    from enginesmith.evaluation import reference

    def make(folder: Path) -> JsonObject:
        import tempfile

        from enginesmith.backends.onnx import runtime

        def run(given: JsonObject) -> JsonObject:
            found = runtime.run(onnx, given)
            return {entry["name"]: found[entry["name"]].reshape(-1, *entry["shape"]) for entry in signature["outputs"]}

        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch, progress.activity("Running the UFF file"):
            onnx = Path(scratch, "model.onnx")
            export.convert(export.Job(build.pb(), build.request, is_uff=True), onnx)
            return reference.save(folder, reference.results(signature, inputs, run))

    shapes = [[entry["name"], entry["shape"]] for entry in (*signature["inputs"], *signature["outputs"])]
    source = build.store.digest(inputs) if inputs else signature["preprocessing"]
    return build.store.stage(reference.stage_name(inputs), [_key(build), shapes, source], make)


def _key(build: "Build") -> list[Any]:
    return [build.store.digest(build.pb()), build.request._asdict()]
