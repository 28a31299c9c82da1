"""Conversion with no recipe. A frozen graph goes straight to the converter, past the store and everything slow.

A new format to write is a function and a line in WRITERS. One to read is a line in `recipe.suffixes.KINDS`.
"""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from enginesmith.backends.uff import conversion
from enginesmith.base import files
from enginesmith.base.errors import UnsupportedByUff, UsageError
from enginesmith.graph.request import Request
from enginesmith.sources import suffixes
from enginesmith.sources.tensorflow import model_files

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build

# For each kind of source, the suffixes that its companion may have.
COMPANIONS = {
    "keras": (".json", ".py"),
    "frozen": (".config", ".pbtxt", ".txt"),
    "caffe": (".caffemodel", ".prototxt", ".txt", ".pt", ".model", ".bin"),
}


class Job(NamedTuple):
    source: Path
    destination: Path
    companions: list[Path]
    outputs: list[str]
    inputs: dict[str, list[int]]
    toolchain: str | None = None
    runner: str | None = None
    converter: str | None = None
    flags: dict[str, bool | float] | None = None


def convert(job: Job) -> dict[str, Any]:
    """Write the destination. The result has at least `nodes`, `inputs`, `outputs` and `notes`."""
    kind = suffixes.kind_of(job.source)
    if kind is None and any(path.suffix.lower() == ".caffemodel" for path in job.companions):
        kind = "caffe"  # a prototxt goes by many names
    if kind is None:
        files.refuse_placeholder(job.source)
        raise UsageError(
            f"The name of {job.source} tells no format that can be read. "
            f"Give a file that ends in {', '.join(suffixes.KINDS)}, or a SavedModel's folder. "
            "A model's .json, .py or .config goes with --with."
        )
    write = WRITERS.get(job.destination.suffix.lower())
    if write is None:
        raise UsageError(f"The name of {job.destination} tells no format to write. End it in {' or '.join(WRITERS)}.")
    _check_paths(job, kind)
    if job.flags and (kind in ("caffe", "uff") or (kind == "frozen" and write is _to_pb)):
        raise UsageError("--flag applies when a TensorFlow or Keras model is frozen or converted. Leave it out.")
    if kind == "uff" and write is not _to_onnx:
        raise UsageError(f"A UFF file can only become ONNX. End the name {job.destination} in .onnx.")
    return write(job, kind)


def _to_uff(job: Job, kind: str) -> dict[str, Any]:
    if kind in ("frozen", "caffe") and job.converter in (None, "builtin") and job.runner in (None, "local"):
        source, request = _request(job, kind)
        return dict(conversion.convert(source, job.destination, request))
    build = _build(job, kind)
    build.store.export(build.uff().folder / "model.uff", job.destination)
    return build.uff().result | {"notes": build.describe("uff")["notes"]}


def _to_onnx(job: Job, kind: str) -> dict[str, Any]:
    from enginesmith.backends.onnx import export

    if kind == "uff":
        _companion(job, kind)
        request = Request(job.outputs, job.inputs)
        exported = export.Job(job.source, request, is_uff=True, screened=True)
        if job.runner in (None, "local"):
            return export.convert(exported, job.destination)
        from enginesmith import runners

        return runners.choose(job.runner).call(export.convert, exported, job.destination, writes=job.destination)
    if kind in ("frozen", "caffe") and job.converter in (None, "builtin") and job.runner in (None, "local"):
        with contextlib.suppress(UnsupportedByUff):  # tf2onnx may take it
            return export.convert(export.Job(*_request(job, kind)), job.destination)
    build = _build(job, kind)
    result = build.onnx().result
    build.store.export(build.onnx().folder / "model.onnx", job.destination)
    return result | {"notes": [*build.freezing_notes, *result["notes"]]}


def _request(job: Job, kind: str) -> tuple[Path, Request]:
    """For a model that the converter reads as it is."""
    source, companion = job.source, _companion(job, kind)
    if kind == "caffe":
        source, companion = suffixes.caffe_pair(source, companion)
    return source, Request(
        job.outputs, job.inputs, companion=companion, caffe={} if kind == "caffe" else None, flags=job.flags or {}
    )


def _to_pb(job: Job, kind: str) -> dict[str, Any]:
    from enginesmith.sources.tensorflow import trimming

    if kind == "caffe":
        raise UsageError("A Caffe model cannot become a TensorFlow graph. Write a .uff or an .onnx file.")
    if kind == "frozen":
        return trimming.trim(job.source, job.destination, job.outputs, job.inputs) | {"notes": []}
    build = _build(job, kind)
    result = trimming.trim(build.pb(), job.destination, build.outputs() if job.outputs else [], job.inputs)
    return result | {"notes": build.describe("freeze")["notes"]}


WRITERS: dict[str, Callable[[Job, str], dict[str, Any]]] = {".pb": _to_pb, ".uff": _to_uff, ".onnx": _to_onnx}


def _check_paths(job: Job, kind: str) -> None:
    destination = job.destination
    if destination.is_dir():
        raise UsageError(f"{destination} is a folder. Name the file to write.")
    for path in job.companions:
        files.refuse_placeholder(path)
    inputs = [job.source, *job.companions]
    if kind == "saved_model":
        inputs += [job.source / name for name in model_files.SAVED_MODEL_GRAPHS]
    if destination.exists() and any(path.exists() and destination.samefile(path) for path in inputs):
        raise UsageError(f"Writing {destination} would overwrite the model that is being read. Choose another name.")


def _is_nvidia_config(job: Job, path: Path) -> bool:
    if (job.converter or "").lower() != "nvidia" or path.suffix.lower() != ".py":
        return False
    return "def preprocess(" in files.read_text(path)


def _companion(job: Job, kind: str) -> Path | None:
    given = [path for path in job.companions if not _is_nvidia_config(job, path)]
    known = COMPANIONS.get(kind, ())
    for path in given:
        if path.suffix.lower() not in known:
            step = f"Give a file that ends in {' or '.join(known)}" if known else "Leave out --with"
            raise UsageError(
                f"{path} is no companion for {job.source}. {step}, or add `--converter nvidia` for a config.py."
            )
    if len(given) > 1:
        raise UsageError("A model takes one companion. Give --with once, or write a recipe.")
    return given[0] if given else None


def _build(job: Job, kind: str) -> "Build":
    from enginesmith.pipeline.build import Build
    from enginesmith.sources import overrides
    from enginesmith.store.location import Location

    given = {name: getattr(job, name) for name in ("outputs", "inputs", "toolchain", "flags")}
    settings = {"name": "model", **given}
    recipe = overrides.from_model(kind, job.source, _companion(job, kind), settings)
    for path in job.companions:
        if _is_nvidia_config(job, path):
            key = "converter.nvidia.config"
            recipe.settings["converter"], recipe.inputs[key] = {"nvidia": {"config": key}}, Location.of(path)
    return Build(recipe, runner=job.runner, converter=job.converter)
