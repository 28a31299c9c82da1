"""From a frozen graph, a Caffe model or a UFF file to ONNX, and the signature that says how to use the result."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from enginesmith.base.errors import ModelError, UnsupportedByUff
from enginesmith.graph.request import Request

if TYPE_CHECKING:
    from enginesmith.contract.signature import Signature
    from enginesmith.graph.core import Graph
    from enginesmith.graph.shape_inference import ShapeInference
    from enginesmith.graph.surgery_result import SurgeryResult


class Job(NamedTuple):
    """By default, the file is standard ONNX with a symbolic batch and the model's own settings."""

    source: Path
    request: Request = Request()
    is_uff: bool = False
    plugin_limits: bool = False  # keep to what the UFF's plugins can do
    tensorrt: str | None = None  # the release to write for
    registry: tuple[str, ...] = ()  # its plugins
    batch: int | None = None
    screen: Callable[["Graph"], list[str]] | None = None  # repairs or refuses a UFF file's faults, and gives notes


def convert(job: Job, onnx: Path, probes: Mapping[str, Any] | None = None) -> "Signature":
    """The signature's `plugins` are those left in the file."""
    from enginesmith.backends import signatures
    from enginesmith.backends.onnx import emission
    from enginesmith.formats.onnx.schema import OPSET

    inferred, prepared, renamed = read(job)
    written = emission.write(inferred, onnx, emission.Platform(job.tensorrt, job.registry, job.batch), probes)
    inputs: dict[str, Any] = {node.name: None for node in inferred.graph.ordered() if node.op == "Input"}
    signature = signatures.describe(inferred.graph, inferred, inputs, prepared, written.notes, renamed)
    for start in signature["inputs"]:
        start["dtype"] = written.types[start["name"]]
        del start["register"]
    for end in signature["outputs"]:
        end["dtype"] = written.types[end["name"]]
    operations = [node for node in written.graph if node.op not in ("Input", "Const")]
    plugins = sorted({node.attrs["plugin"] for node in operations if node.op == "Plugin"})
    if own := [name for name in plugins if name not in job.registry and not job.tensorrt]:
        signature["notes"].append(
            f"The ONNX file needs the TensorRT plugin {', '.join(own)}, so only TensorRT runs it."
        )
    return signature | {"nodes": len(operations), "plugins": plugins, "opset": OPSET, "converter": "builtin"}


def obstacle(job: Job) -> str | None:
    """What UFF cannot express of a graph that tf2onnx may be given instead: a TensorFlow graph with no surgery."""
    from enginesmith import detectors
    from enginesmith.formats.tensorflow import reader

    if job.is_uff or job.request.caffe is not None or job.request.surgery or job.request.plugins:
        return None
    try:
        read(job)
    except UnsupportedByUff as error:
        graph = reader.read(job.source)
        has_plugins = any(node.op.endswith("_TRT") for node in graph)
        if has_plugins or any(preset.recognises(graph) for preset in detectors.PRESETS.values()):
            return None
        first, *lines = str(error).splitlines()
        listed = ", ".join(line.split(":")[0].strip() for line in lines[:-1])
        return f"{first} {listed}" if lines else first.partition(". ")[0]
    except ModelError:
        pass
    return None


def read(job: Job, for_uff: bool = False) -> tuple["ShapeInference", "SurgeryResult", dict[str, str]]:
    """The lowered graph, what surgery says of it, and the original's names for renamed outputs."""
    from enginesmith.backends import loading
    from enginesmith.lowering import dispatch

    if job.is_uff:
        return _read_uff(job, for_uff)
    graph, prepared = loading.load(job.source, job.request)
    lowering = dispatch.lowered(graph, for_uff)
    if lowering.may_lack_uff:
        try:
            dispatch.lowered(graph, for_uff=True)
        except UnsupportedByUff as error:
            lowering.notes.append(f"{str(error).partition('. ')[0]}. The model has only ONNX.")
    if job.plugin_limits:
        for node in lowering.graph:
            node.attrs.pop("unlimited", None)
    else:
        prepared = prepared.without_limits()
    renamed = {new: old for new, old in zip(lowering.graph.outputs, graph.outputs, strict=True) if new != old}
    return lowering.inferred, prepared._replace(notes=[*prepared.notes, *lowering.notes]), renamed


def _read_uff(job: Job, for_uff: bool) -> tuple["ShapeInference", "SurgeryResult", dict[str, str]]:
    from enginesmith import catalogue
    from enginesmith.formats.uff import reader
    from enginesmith.graph.surgery_result import SurgeryResult
    from enginesmith.lowering import uff
    from enginesmith.lowering.tensorflow import HANDLERS

    graph, known = reader.read(job.source), catalogue.including(job.request.plugins)
    graph.outputs = [graph.find(name, "output").name for name in job.request.outputs or graph.outputs]
    unknown, notes = set(), job.screen(graph) if job.screen else []
    for node in graph.ordered():
        if node.op == "Plugin" and (plugin := known.get(node.attrs["plugin"])) and plugin.outputs:
            node.attrs["shapes"] = plugin.outputs
        elif node.op == "Plugin" and not plugin and node.attrs["plugin"] not in (*HANDLERS, *uff.DILATING):
            unknown.add(node.attrs["plugin"])
    if unknown and not job.request.inputs.keys() - {node.name for node in graph if node.op == "Input"}:
        raise ModelError(
            f"The file uses {', '.join(sorted(unknown))}, which neither UFF nor TensorRT's plugins define. "
            f"{uff.AGAIN}, or cut the graph around them with --input and --output."
        )
    return uff.recover(graph, job.request.outputs, job.request.inputs, for_uff), SurgeryResult(notes=notes), {}


def uff_job(path: Path, signature: "Signature", plugins: Sequence[dict[str, Any]]) -> Job:
    """For a UFF file of the model that has this signature."""
    sizes = {entry["name"]: entry["shape"] for entry in signature["inputs"]}
    return Job(path, Request(inputs=sizes, plugins=plugins), is_uff=True)
