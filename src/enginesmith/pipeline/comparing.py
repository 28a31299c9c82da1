"""Runs a converted model in onnxruntime beside the original's results, and finds the node where the two part."""

import math
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from enginesmith import export, progress
from enginesmith.errors import ModelError
from enginesmith.graph.core import Node
from enginesmith.graph.facts import Facts
from enginesmith.pipeline import original
from enginesmith.workers.target import sample_file
from enginesmith.workers.target.compare import compare, take
from enginesmith.workers.target.job_tensors import relative_errors
from enginesmith.workers.target.settings import Limits

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build

Json = dict[str, Any]
Arrays = dict[str, Any]

# Of each tensor, this many elements are compared. A large prime step spreads them over all its axes.
PROBED, STEP = 4096, 1_000_003
DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


def run(path: Path, inputs: Arrays, mixed: bool = False) -> Arrays:
    """An ONNX file's flattened outputs for a batch of inputs, each of which it is given alone.

    A fixed batch is filled with copies of one sample. If `mixed`, it is filled with different ones, starting over where
    they run out, and every result is returned.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # what fails is raised too
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # those fusions round in their own way
    try:
        session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        wanted, count = session.get_inputs(), len(next(iter(inputs.values())))
        given = _by_name(inputs, [entry.name for entry in wanted], "input")
        batched = [entry for entry in wanted if len(entry.shape) != given[entry.name].ndim - 1]
        size = next((entry.shape[0] for entry in batched if entry.shape and isinstance(entry.shape[0], int)), 1)
        results: list[Any] = []
        for start in range(0, count, size if mixed else 1):
            places = [(start + at * mixed) % count for at in range(size)]
            feeds = {
                entry.name: _fitted(given[entry.name][places if entry in batched else start], entry) for entry in wanted
            }
            rows = [np.split(np.ravel(value), size) for value in session.run(None, feeds)]
            results += list(zip(*rows, strict=True))[: size if mixed else 1]
    except (ModelError, MemoryError):
        raise
    except Exception as error:  # onnxruntime's errors have no base of their own
        reason = " ".join(str(error).split())[:400].rstrip(".")
        raise ModelError(f"onnxruntime cannot run the model: {reason}. Convert it again.") from None
    outputs = zip(session.get_outputs(), zip(*results, strict=True), strict=True)
    return {entry.name: sample_file.stack(values) for entry, values in outputs}


def _by_name(arrays: Arrays, names: list[str], role: str) -> Arrays:
    """Another converter may add a port to a name, or rename a model's only input or output."""
    if len(arrays) == len(names) == 1:
        return {names[0]: next(iter(arrays.values()))}
    known = {name.removesuffix(":0"): value for name, value in arrays.items()}
    if missing := [name for name in names if name.removesuffix(":0") not in known]:
        raise ModelError(
            f"The file and the original model do not share the {role} {missing[0]!r}; one has {', '.join(known)}. "
            f"Give the recipe the file's {role}s."
        )
    return {name: known[name.removesuffix(":0")] for name in names}


def _fitted(values: Any, entry: Any) -> Any:
    """A file may take an image channels-first that the model takes channels-last."""
    if values.ndim == 4 and list(values.shape[1:]) != entry.shape[1:] == [values.shape[axis] for axis in (3, 1, 2)]:
        values = values.transpose(0, 3, 1, 2)
    return np.asarray(values).astype(DTYPES.get(entry.type) or entry.type.removeprefix("tensor(").rstrip(")"))


class Comparison:
    def __init__(self, build: "Build", signature: Json, samples: Path, limits: Limits) -> None:
        self.build, self.signature, self.limits = build, signature, limits
        self.inputs, self.expected, _ = sample_file.for_precision(sample_file.read(str(samples)), signature, "fp32")

    def report(self, path: Path, job: export.Job | None) -> Json:
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            onnx = Path(scratch, "model.onnx")
            if job and job.source == path:
                job = _with_the_files_sizes(job)
                export.convert(job, onnx)
                path = onnx
            actual = _by_name(run(path, self.inputs, mixed=not job), list(self.expected), "output")
            report = compare(self.signature, self.expected, actual, *self.limits)
            if job and report["passed"] is False and "outputs" in report and not self.build.is_bare_uff:
                with progress.activity("Looking for the first node that differs"):
                    report["divergence"] = self._trace(job, onnx, actual, report)
        return report

    def _trace(self, job: export.Job, onnx: Path, actual: Arrays, report: Json) -> Json:
        """The first node that differs and that a failed output depends on through no node that agrees."""
        facts = export.read(job)[0]
        errors = self._errors(job, onnx, facts, self._failing_sample(actual))
        agreeing = {name for name, error in errors.items() if error <= self.limits.tolerance["tensors"]}
        failed = [name for name, found in report["outputs"].items() if found["problem"] and name in facts.graph]
        suspects = set(failed or facts.graph.outputs)
        nodes = [node for node in facts.graph.ordered() if not facts[node.name].constant]
        for node in reversed(nodes):
            if node.name in suspects:
                suspects.update(set(node.inputs) - agreeing)
        nodes = [node for node in nodes if node.name in suspects and node.op != "Input"]
        if first := next((node for node in nodes if node.name in errors and node.name not in agreeing), None):
            error = errors[first.name]
            how = f"off by {error:.3g} of its largest value" if math.isfinite(error) else "not finite"
            text = f"The first node that diverges is {first}, which is {how}{_sound_operands(first, agreeing)}."
            return {"node": first.name, "error": error if math.isfinite(error) else None, "text": text}
        first = next((node for node in nodes if node.op == "Plugin" and _reads(node, agreeing, facts)), nodes[0])
        text = f"The nodes that the original has too agree, so the difference starts at or after {first}."
        return {"node": first.name, "error": None, "text": text}

    def _failing_sample(self, actual: Arrays) -> Arrays:
        def only(arrays: Arrays, at: int) -> Arrays:
            return {name: take(values, [at]) for name, values in arrays.items()}

        def fails(at: int) -> bool:
            found = compare(self.signature, only(self.expected, at), only(actual, at), *self.limits)["outputs"]
            return any(output["problem"] for output in found.values())

        return only(self.inputs, next(filter(fails, range(len(next(iter(actual.values()))))), 0))

    def _errors(self, job: export.Job, onnx: Path, facts: Facts, sample: Arrays) -> dict[str, float]:
        """For each node that the original has too, under the same shape."""
        build, names = self.build, [node.name for node in facts.graph.ordered() if not facts[node.name].constant]
        sizes = {name: math.prod(facts.item(name)) for name in names}
        if build.caffe:
            whole = build.caffe.run(build.runner, build.toolchain, sample, names)
            theirs = {name: (blob.shape, blob.ravel()[_positions(blob.size)]) for name, blob in whole.items()}
        else:
            theirs = original.probe(build, self.signature, sample, sizes, PROBED, STEP)
        alike = [name for name, (shape, _) in theirs.items() if _long(shape) == _long(facts.item(name))]
        export.convert(job, onnx, {name: _positions(sizes[name]) for name in alike})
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
    sizes = _by_name(dict(job.request.inputs), open_, "input") if open_ else {}
    return job._replace(request=job.request._replace(inputs=sizes))


def _positions(size: int) -> Any:
    return np.arange(size) if size <= PROBED else np.arange(PROBED) * STEP % size


def _long(shape: Any) -> list[int]:
    return [size for size in shape if size != 1]


def _reads(node: Node, names: set[str], facts: Facts) -> bool:
    return any(other.name in names for other in facts.graph.ordered(node.inputs))


def _sound_operands(node: Node, agreeing: set[str]) -> str:
    sound = [name for name in node.inputs if name in agreeing]
    return f", though it reads {sound[0]!r}, which agrees" if sound else ""
