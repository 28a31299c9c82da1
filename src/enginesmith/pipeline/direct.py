"""Conversion with no recipe. What the converter reads as it is goes straight to it, past the store."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from enginesmith import sources
from enginesmith.base import files
from enginesmith.base.errors import UsageError
from enginesmith.graph.request import Request
from enginesmith.sources.base import Source

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build

FORMATS = ".pb", ".uff", ".onnx"


class Job(NamedTuple):
    source: Path
    destination: Path
    companions: Sequence[Path]
    request: Request  # the outputs, sizes and flags
    toolchain: str | None = None
    runner: str | None = None
    converter: str | None = None


def convert(job: Job) -> Mapping[str, Any]:
    """Write the destination. The result has at least `nodes`, `inputs`, `outputs` and `notes`."""
    kind = sources.require(job.source, job.companions)
    _check_paths(job)
    if job.request.flags and not kind.is_tensorflow:
        raise UsageError("--flag applies when a TensorFlow or Keras model is frozen or converted. Leave it out.")
    config = next((path for path in job.companions if _is_nvidia_config(job, path)), None)
    companion = _companion(job, kind, [path for path in job.companions if path != config])
    if job.converter in (None, "builtin") or job.destination.suffix.lower() == ".pb":
        result = kind.convert(job.source, job.destination, job.request._replace(companion=companion), job.runner)
        if result is not None:
            return result
    return _through_stages(job, _build(job, kind, companion, config).source)


def _through_stages(job: Job, source: Source) -> Mapping[str, Any]:
    if job.destination.suffix.lower() == ".pb":
        from enginesmith.sources.tensorflow import trimming

        graph, outputs = source.frozen_graph()
        result = trimming.trim(graph, job.destination, outputs if job.request.outputs else [], job.request.inputs)
        return result | {"notes": source.notes}
    written = source.uff() if job.destination.suffix.lower() == ".uff" else source.onnx()
    source.store.export(written.path, job.destination)
    return written.signature | {"notes": [*source.notes, *written.signature["notes"]]}


def _check_paths(job: Job) -> None:
    destination = job.destination
    if destination.suffix.lower() not in FORMATS:
        raise UsageError(f"The name of {destination} tells no format to write. End it in {' or '.join(FORMATS)}.")
    if destination.is_dir():
        raise UsageError(f"{destination} is a folder. Name the file to write.")
    for path in job.companions:
        files.refuse_placeholder(path)
    inputs = [job.source, *job.companions, job.source / "saved_model.pb"]
    if destination.exists() and any(path.exists() and destination.samefile(path) for path in inputs):
        raise UsageError(f"Writing {destination} would overwrite the model that is being read. Choose another name.")


def _is_nvidia_config(job: Job, path: Path) -> bool:
    if (job.converter or "").lower() != "nvidia" or path.suffix.lower() != ".py":
        return False
    return "def preprocess(" in files.read_text(path)


def _companion(job: Job, kind: type[Source], given: Sequence[Path]) -> Path | None:
    for path in given:
        if path.suffix.lower() not in kind.companions:
            step = f"Give a file that ends in {' or '.join(kind.companions)}" if kind.companions else "Leave out --with"
            raise UsageError(
                f"{path} is no companion for {job.source}. {step}, or add `--converter nvidia` for a config.py."
            )
    if len(given) > 1:
        raise UsageError("A model takes one companion. Give --with once, or write a recipe.")
    return given[0] if given else None


def _build(job: Job, kind: type[Source], companion: Path | None, config: Path | None) -> "Build":
    from enginesmith.pipeline.build import Build
    from enginesmith.recipe.settings import RecipeSettings
    from enginesmith.sources import overrides
    from enginesmith.store.location import Location

    settings = RecipeSettings(name="model", toolchain=job.toolchain, flags=dict(job.request.flags))
    settings["outputs"] = list(job.request.outputs)
    settings["inputs"] = {name: list(sizes) for name, sizes in job.request.inputs.items()}
    recipe = overrides.from_model(kind, job.source, companion, settings)
    if config:
        key = "converter.nvidia.config"
        recipe.settings["converter"], recipe.inputs[key] = {"nvidia": {"config": key}}, Location.of(config)
    return Build(recipe, runner=job.runner, converter=job.converter)
