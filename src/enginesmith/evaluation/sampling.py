"""The samples that converted models and engines are checked on, from the recipe's data or made up."""

from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith.base.errors import ModelError
from enginesmith.catalogue import plugin_limits
from enginesmith.contract.records import (
    JsonObject,
)
from enginesmith.contract.settings import complete
from enginesmith.contract.signature import Signature
from enginesmith.evaluation import output_hints, state

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build


def with_results(build: "Build", signature: Signature, limited: bool = False) -> Path:
    """Inputs with the original model's outputs. If `limited`, it runs under the limits of the signature's plugins."""
    source = build.sample_data
    wanted = plugin_limits.applied(signature) if limited else plugin_limits.ignored(signature)
    prepared = wanted | {"preprocessing": _preprocessing(build, signature)}
    return build.samples(source and own_data(build, "samples", source, signature), prepared)


def loss_to_limits(build: "Build", signature: Signature) -> str | None:
    """How the original model's results on the samples change under the limits of the signature's plugins."""
    if not plugin_limits.of(signature):
        return None
    paths = with_results(build, signature), with_results(build, signature, limited=True)
    settings = complete(build.recipe["engine"] | {"precision": "fp32"})

    def measure(_: Path) -> JsonObject:
        from enginesmith.contract import compare, sample_file

        whole, limited = (sample_file.read(str(path)).outputs for path in paths)
        report = compare.compare(signature, whole, limited, settings["tolerance"], settings["stated"])
        return {"loss": report["problem"] if report["passed"] is False else None}

    key = [list(map(build.store.digest, paths)), signature["outputs"], settings]
    loss: str | None = build.store.stage("limits", key, measure).result["loss"]
    return loss


def samples(build: "Build", signature: Signature) -> Path:
    """The same for an engine, which takes long to build. They are refused if no engine could pass on them."""
    path, judged = with_results(build, signature, build.accepts_limits), output_hints.added(build, signature)

    def check(_: Path) -> JsonObject:
        from enginesmith.contract import compare, sample_file

        expected = sample_file.read(str(path)).outputs
        if problem := compare.unusable(expected) or compare.inconclusive(judged, expected):
            raise ModelError(f"The model is not verified, so no engine is built. {problem}")
        return {}

    build.store.stage("samples-check", [build.store.digest(path), judged["outputs"]], check)
    if not build.accepts_limits and (loss := loss_to_limits(build, signature)):
        raise ModelError(plugin_limits.refusal(signature, loss))
    return path


def own_data(build: "Build", kind: str, source: Path, signature: Signature) -> Path:
    """The user's "samples" or "calibration" data, as the model takes it."""
    preprocessing = _preprocessing(build, signature)

    def make(folder: Path) -> JsonObject:
        from enginesmith.evaluation.user_data import Data

        def write(stateless: JsonObject, path: Path) -> None:
            data = Data(f"engine.{kind}", source, stateless, preprocessing)
            (data.write_samples if kind == "samples" else data.write_calibration)(path)

        state.write_with_state(signature, write, folder / "data.npz")
        return {}

    shapes = [signature["inputs"], signature["outputs"], signature.get("state")]
    key = [kind, build.store.digest(source), shapes, preprocessing]
    return build.store.stage("inputs", key, make).folder / "data.npz"


def _preprocessing(build: "Build", signature: Signature) -> JsonObject | None:
    steps: JsonObject | None = build.recipe["engine"].get("preprocessing") or signature["preprocessing"]
    return steps
