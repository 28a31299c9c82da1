"""Runs a converted model in onnxruntime beside the original's results, and finds the node where the two part."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from enginesmith.backends.onnx import export
from enginesmith.backends.onnx.runtime import by_name, run
from enginesmith.base import progress
from enginesmith.contract import sample_file
from enginesmith.contract.compare import compare, take
from enginesmith.contract.jobs.tensors import relative_errors
from enginesmith.contract.records import Arrays, JsonObject, Verification
from enginesmith.contract.settings import Limits
from enginesmith.contract.signature import Signature
from enginesmith.graph.core import Node
from enginesmith.graph.shape_inference import ShapeInference
from enginesmith.sources.base import Original, Probes


class Comparison:
    def __init__(self, original: Original, signature: Signature, samples: Path, limits: Limits) -> None:
        self.original, self.signature, self.limits = original, signature, limits
        self.inputs, self.expected, _ = sample_file.for_precision(sample_file.read(str(samples)), signature, "fp32")

    def report(self, path: Path, job: export.Job | None) -> Verification:
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            onnx = Path(scratch, "model.onnx")
            if job and job.source == path:
                job = _with_the_files_sizes(job)
                export.convert(job, onnx)
                path = onnx
            actual = by_name(run(path, self.inputs, mixed=not job), list(self.expected), "output")
            report = compare(self.signature, self.expected, actual, *self.limits)
            if job and report["passed"] is False and "outputs" in report:
                with progress.activity("Looking for the first node that differs"):
                    if divergence := self._trace(job, onnx, actual, report):
                        report["divergence"] = divergence
        return report

    def _trace(self, job: export.Job, onnx: Path, actual: Arrays, report: Verification) -> JsonObject | None:
        """The first node that differs and that a failed output depends on through no node that agrees."""
        inferred = export.read(job)[0]
        errors = self._errors(job, onnx, inferred, self._failing_sample(actual))
        if errors is None:
            return None
        agreeing = {name for name, error in errors.items() if error <= self.limits.tolerance["tensors"]}
        failed = [name for name, found in report["outputs"].items() if found["problem"] and name in inferred.graph]
        suspects = set(failed or inferred.graph.outputs)
        nodes = [node for node in inferred.graph.ordered() if not inferred[node.name].constant]
        for node in reversed(nodes):
            if node.name in suspects:
                suspects.update(set(node.inputs) - agreeing)
        nodes = [node for node in nodes if node.name in suspects and node.op != "Input"]
        if first := next((node for node in nodes if node.name in errors and node.name not in agreeing), None):
            error = errors[first.name]
            how = f"off by {error:.3g} of its largest value" if math.isfinite(error) else "not finite"
            text = f"The first node that diverges is {first}, which is {how}{_sound_operands(first, agreeing)}."
            return {"node": first.name, "error": error if math.isfinite(error) else None, "text": text}
        first = next((node for node in nodes if node.op == "Plugin" and _reads(node, agreeing, inferred)), nodes[0])
        text = f"The nodes that the original has too agree, so the difference starts at or after {first}."
        return {"node": first.name, "error": None, "text": text}

    def _failing_sample(self, actual: Arrays) -> Arrays:
        def only(arrays: Arrays, at: int) -> Arrays:
            return {name: take(values, [at]) for name, values in arrays.items()}

        def fails(at: int) -> bool:
            found = compare(self.signature, only(self.expected, at), only(actual, at), *self.limits)["outputs"]
            return any(output["problem"] for output in found.values())

        return only(self.inputs, next(filter(fails, range(len(next(iter(actual.values()))))), 0))

    def _errors(self, job: export.Job, onnx: Path, inferred: ShapeInference, sample: Arrays) -> dict[str, float] | None:
        """For each node that the original has too, under the same shape."""
        names = [node.name for node in inferred.graph.ordered() if not inferred[node.name].constant]
        probes = Probes({name: math.prod(inferred.item(name)) for name in names})
        if (theirs := self.original.probe(self.signature, sample, probes)) is None:
            return None
        alike = [name for name, (shape, _) in theirs.items() if _long(shape) == _long(inferred.item(name))]
        export.convert(job, onnx, {name: probes.places(probes.sizes[name]) for name in alike})
        ours = run(onnx, sample)
        with np.errstate(all="ignore"):
            errors = {name: relative_errors(theirs[name][1][None], ours[f"probe/{name}"])[0] for name in alike}
        return {
            name: float(np.nan_to_num(errors[name], nan=math.inf, posinf=math.inf))
            for name in alike
            if np.isfinite(theirs[name][1]).all()
        }


def _with_the_files_sizes(job: export.Job) -> export.Job:
    """The original's sizes only serve where the file stores none."""
    from enginesmith.formats.uff import reader

    starts = [node for node in reader.read(job.source) if node.op == "Input"]
    open_ = [node.name for node in starts if min((node.attrs.get("shape") or (0, 0))[1:], default=1) < 1]
    sizes = by_name(dict(job.request.inputs), open_, "input") if open_ else {}
    return job._replace(request=job.request._replace(inputs=sizes))


def _long(shape: Any) -> list[int]:
    return [size for size in shape if size != 1]


def _reads(node: Node, names: set[str], inferred: ShapeInference) -> bool:
    return any(other.name in names for other in inferred.graph.ordered(node.inputs))


def _sound_operands(node: Node, agreeing: set[str]) -> str:
    sound = [name for name in node.inputs if name in agreeing]
    return f", though it reads {sound[0]!r}, which agrees" if sound else ""
