"""The stage that checks converted files against the original model, on the CPU."""

from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith.backends.onnx import export
from enginesmith.base import progress
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.catalogue import plugin_limits
from enginesmith.contract.delivery import measured
from enginesmith.contract.records import (
    JsonObject,
)
from enginesmith.contract.settings import Limits, complete
from enginesmith.contract.signature import Signature
from enginesmith.evaluation import output_hints, sampling
from enginesmith.sources import uff

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build


def own_files(build: "Build") -> dict[str, JsonObject]:
    """A report for each file that the build writes. `passed` is None where a file is not verified."""
    onnx = build.onnx()
    if onnx.result["plugins"]:
        problem = (
            f"Only TensorRT runs the plugin {', '.join(onnx.result['plugins'])}. Build an engine, which is checked."
        )
        return {"model.onnx": {"passed": None, "problem": problem}}
    traced = build.export_job() if onnx.result["converter"] == "builtin" else None
    reports = {"model.onnx": _own_report(build, onnx.folder / "model.onnx", onnx.result, traced)}
    if reports["model.onnx"]["passed"] and build.has_uff:
        reports["model.uff"] = _own_report(build, *_as_uff(build, build.uff().folder / "model.uff"))
    return reports


def other_file(build: "Build", path: Path) -> dict[str, JsonObject]:
    """The same for a file from anywhere that should compute what the recipe's model does."""
    from enginesmith.base import files

    files.refuse_placeholder(path)
    build.store.watch(path)
    if path.suffix.lower() == ".uff":
        return {str(path): _report(build, *_as_uff(build, path), build.accepts_limits)}
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"{path} is not a converted model. Give --file a .uff or an .onnx file.")
    return {str(path): _report(build, path, build.onnx().result, None, build.accepts_limits)}


def verdict(reports: dict[str, JsonObject]) -> bool | None:
    """False if any file failed, and otherwise None if any is not verified."""
    passed = [report["passed"] for report in reports.values()]
    return False if False in passed else None if None in passed else True


def describe(reports: dict[str, JsonObject]) -> list[str]:
    lines = []
    for name, report in reports.items():
        if report["passed"] is None:
            lines.append(f"{name} was not verified on the CPU. {report['problem']}")
        elif report["passed"]:
            outputs = "; ".join(f"{output} {_outcome(found)}" for output, found in report["outputs"].items())
            reference = report.get("reference", "the original model")
            lines.append(f"{name} agrees with {reference} on {report['samples']} samples: {outputs}")
        if "loss" in report:
            lines.append(f"Beside the original as it is, {name} loses results: {report['loss']}.")
    return lines


def _outcome(found: JsonObject) -> str:
    if "matched" in found:
        return f"matches {measured(found)}"
    return f"is within {found['error']:.1e}" if "error" in found else "has nothing to compare"


def raise_failures(reports: dict[str, JsonObject]) -> None:
    for name, report in reports.items():
        if report["passed"] is False:
            if "outputs" not in report:
                raise ModelError(f"{name} could not be verified. {report['problem']} `--until onnx` skips the check.")
            where = f" {report['divergence']['text']}" if report.get("divergence") else ""
            raise ModelError(
                f"{name} disagrees with the original model: {report['problem']}.{where} "
                "Check the conversion there, and any surgery in the recipe, which must keep the model's results. "
                "If rounding is the cause, widen the recipe's engine.tolerance."
            )


def _as_uff(build: "Build", path: Path) -> tuple[Path, JsonObject, export.Job]:
    signature = build.uff().result
    sizes = {entry["name"]: entry["shape"] for entry in signature["inputs"]}
    request = export.Request(inputs=sizes, plugins=build.request.plugins)
    return path, signature, export.Job(path, request, is_uff=True)


def _own_report(build: "Build", path: Path, signature: Signature, job: export.Job | None) -> JsonObject:
    """A file with plugins is right if it differs from the original by their limits alone. What those cost is told."""
    report = _report(build, path, signature, job, limited=True)
    loss = report["passed"] and sampling.loss_to_limits(build, signature)
    return report | ({"loss": loss} if loss else {})


def _report(build: "Build", path: Path, signature: Signature, job: export.Job | None, limited: bool) -> JsonObject:
    """`job` converts the same model, so that a mismatch can be traced to a node."""
    try:
        samples = sampling.with_results(build, signature, limited)
    except ModelError as error:
        return {"passed": False, "problem": str(error)}
    signature, settings = output_hints.added(build, signature), complete(build.recipe["engine"] | {"precision": "fp32"})
    limits = Limits(settings["tolerance"], settings["stated"])

    def make(_: Path) -> JsonObject:
        from enginesmith.evaluation import comparison

        with progress.activity(f"Running {path.name} in onnxruntime"):
            return comparison.Comparison(build, signature, samples, limits).report(path, job)

    digests = [build.store.digest(file) for file in (path, samples)]
    report = build.store.stage("verify", [digests, signature["outputs"], limits], make).result
    if limited and plugin_limits.of(signature):
        return report | {"reference": "the original model under the plugins' limits"}
    return report | ({"reference": uff.REFERENCE} if build.is_bare_uff else {})
