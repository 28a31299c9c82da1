"""The stages of a recipe whose source is a UFF file. With no original model, the file is its own reference."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith import export, progress
from enginesmith.errors import UsageError
from enginesmith.pipeline.store import Entry

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build

Json = dict[str, Any]
TOOLCHAIN = "slim"
REFERENCE = "the source UFF file's own meaning"


def convert(build: "Build") -> Entry:
    """An entry that holds model.uff, and whose result is the model's signature."""
    if build.converter[0] == "nvidia":
        raise UsageError("The source is a UFF file already, so NVIDIA's converter has no work. Use the built-in one.")

    def make(folder: Path) -> Json:
        from enginesmith import reuse

        with progress.activity("Checking the UFF file"):
            uff = folder / "model.uff"
            return dict(build.runner.call(reuse.convert, build.pb(), uff, build.request, writes=uff))

    return build.store.stage("uff", _key(build), make)


def samples(build: "Build", signature: Any, inputs: Path | None) -> Entry:
    """Like `reference.reference`, from the file as it came."""

    def make(folder: Path) -> Json:
        import tempfile

        from enginesmith.pipeline import comparing, reference

        given = reference.given_or_drawn(signature, inputs)
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch, progress.activity("Running the UFF file"):
            onnx = Path(scratch, "model.onnx")
            export.convert(export.Job(build.pb(), build.request, is_uff=True), onnx)
            found = comparing.run(onnx, given)
        outputs = {entry["name"]: found[entry["name"]].reshape(-1, *entry["shape"]) for entry in signature["outputs"]}
        return reference.save(folder, given, outputs)

    shapes = [[entry["name"], entry["shape"]] for entry in (*signature["inputs"], *signature["outputs"])]
    return build.store.stage("reference", [_key(build), shapes, inputs and build.store.digest(inputs)], make)


def _key(build: "Build") -> list[Any]:
    return [build.store.digest(build.pb()), build.request._asdict()]
