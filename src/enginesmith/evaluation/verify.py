"""The stage that checks converted files against the original model, on the CPU."""

from pathlib import Path

from enginesmith.backends.onnx import export
from enginesmith.base import files, progress
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.catalogue import plugin_limits
from enginesmith.contract.delivery import measured
from enginesmith.contract.records import JsonObject, Verification
from enginesmith.contract.signature import Signature
from enginesmith.evaluation.sampling import Sampler
from enginesmith.sources.base import Source


def own_files(source: Source, sampler: Sampler) -> dict[str, Verification]:
    """A report for each file that the build writes."""
    onnx = source.onnx()
    if plugins := ", ".join(onnx.signature["plugins"]):
        problem = f"Only TensorRT runs the plugin {plugins}. Build an engine, which is checked."
        return {"model.onnx": {"passed": None, "problem": problem}}
    reports = {"model.onnx": _own_report(sampler, onnx.path, onnx.signature, source.export_job())}
    if reports["model.onnx"]["passed"] and source.has_uff:
        reports["model.uff"] = _own_report(sampler, *_as_uff(source, source.uff().path))
    return reports


def other_file(source: Source, sampler: Sampler, path: Path) -> dict[str, Verification]:
    """The same for a file from anywhere that should compute what the recipe's model does."""
    files.refuse_placeholder(path)
    source.store.watch(path)
    if path.suffix.lower() == ".uff":
        return {str(path): _report(sampler, *_as_uff(source, path), source.accepts_limits)}
    if path.suffix.lower() != ".onnx":
        raise UsageError(f"{path} is not a converted model. Give --file a .uff or an .onnx file.")
    return {str(path): _report(sampler, path, source.onnx().signature, None, source.accepts_limits)}


def verdict(reports: dict[str, Verification]) -> bool | None:
    """False if any file failed, and otherwise None if any is not verified."""
    passed = [report["passed"] for report in reports.values()]
    return False if False in passed else None if None in passed else True


def describe(reports: dict[str, Verification]) -> list[str]:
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


def raise_failures(reports: dict[str, Verification]) -> None:
    for name, report in reports.items():
        if report["passed"] is False:
            if "outputs" not in report:
                raise ModelError(f"{name} could not be verified. {report['problem']} `--until onnx` skips the check.")
            where = f" {report['divergence']['text']}" if "divergence" in report else ""
            raise ModelError(
                f"{name} disagrees with the original model: {report['problem']}.{where} "
                "Check the conversion there, and any surgery in the recipe, which must keep the model's results. "
                "If rounding is the cause, widen the recipe's engine.tolerance."
            )


def _as_uff(source: Source, path: Path) -> tuple[Path, Signature, export.Job]:
    signature = source.uff().signature
    return path, signature, export.uff_job(path, signature, source.settings.get("plugins", []))


def _own_report(sampler: Sampler, path: Path, signature: Signature, job: export.Job | None) -> Verification:
    """A file with plugins is right if it differs from the original by their limits alone. What those cost is told."""
    report = _report(sampler, path, signature, job, limited=True)
    loss = sampler.loss_to_limits(signature) if report["passed"] else None
    return report | {"loss": loss} if loss else report


def _report(sampler: Sampler, path: Path, signature: Signature, job: export.Job | None, limited: bool) -> Verification:
    """`job` converts the same model, so that a mismatch can be traced to a node."""
    try:
        samples = sampler.with_results(signature, limited)
    except ModelError as error:
        return {"passed": False, "problem": str(error)}
    judged, original, store = sampler.judged(signature), sampler.source.original, sampler.store

    def make(_: Path) -> Verification:
        from enginesmith.evaluation.comparison import Comparison

        with progress.activity(f"Running {path.name} in onnxruntime"):
            return Comparison(original, judged, samples, sampler.limits).report(path, job)

    report = store.stage(
        "verify", [store.digest(path), store.digest(samples), judged["outputs"], sampler.limits], make
    ).result
    name = sampler.source.reference_name
    if limited and plugin_limits.of(signature):
        name = f"{name or 'the original model'} under the plugins' limits"
    return report | {"reference": name} if name else report
