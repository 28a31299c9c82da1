"""The samples that converted models and engines are checked on, from the recipe's data or made up."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith.errors import ModelError
from enginesmith.pipeline import output_hints

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build

Json = dict[str, Any]


def with_results(build: "Build", signature: Json) -> Path:
    """Inputs with the original model's outputs."""
    source = build.sample_data
    prepared = signature | {"preprocessing": _preprocessing(build, signature)}
    return build.samples(source and own_data(build, "samples", source, signature), prepared)


def samples(build: "Build", signature: Json) -> Path:
    """The same for an engine, which takes long to build. They are refused if agreeing with them would prove nothing."""
    path, judged = with_results(build, signature), output_hints.added(build, signature)

    def check(_: Path) -> Json:
        from enginesmith.workers.target import compare, sample_file

        expected = sample_file.read(str(path)).outputs
        if problem := compare.unusable(expected) or compare.inconclusive(judged, expected):
            raise ModelError(f"The model is not verified, so no engine is built. {problem}")
        return {}

    build.store.stage("samples-check", [build.store.digest(path), judged["outputs"]], check)
    return path


def own_data(build: "Build", kind: str, source: Path, signature: Json) -> Path:
    """The user's "samples" or "calibration" data, as the model takes it."""
    preprocessing = _preprocessing(build, signature)

    def make(folder: Path) -> Json:
        from enginesmith.pipeline.engine_data import Data

        data = Data(f"engine.{kind}", source, signature, preprocessing)
        (data.write_samples if kind == "samples" else data.write_calibration)(folder / "data.npz")
        return {}

    shapes = [signature["inputs"], signature["outputs"]]
    key = [kind, build.store.digest(source), shapes, preprocessing]
    return build.store.stage("inputs", key, make).folder / "data.npz"


def _preprocessing(build: "Build", signature: Json) -> Json | None:
    steps: Json | None = build.recipe["engine"].get("preprocessing") or signature["preprocessing"]
    return steps
