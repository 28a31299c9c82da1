"""A UFF file from any converter as a build's source: checked, repaired where that is certain, and described."""

from pathlib import Path

from enginesmith.backends import loading, signatures
from enginesmith.backends.onnx import export
from enginesmith.backends.uff import translation
from enginesmith.base.attribute_types import Dims
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.catalogue.ssd import COLUMNS, COMPARE
from enginesmith.checks import formatting, mistranslations, repair, wiring
from enginesmith.checks import uff as checks
from enginesmith.checks.findings import Finding, errors
from enginesmith.checks.platform import Platform
from enginesmith.contract.signature import Signature
from enginesmith.detectors import mask_rcnn
from enginesmith.formats.uff import reader, writer
from enginesmith.graph import registration
from enginesmith.graph.core import Graph
from enginesmith.graph.request import Request
from enginesmith.graph.shape_inference import ShapeInference
from enginesmith.graph.surgery_result import SurgeryResult

NO_ORIGINAL = (
    "The source is a UFF file, so there is no original model to compare with. The reference is that file's own "
    "meaning, run in onnxruntime: it shows what goes wrong from here on, but not what the file's converter got wrong."
)
# These leave the file's meaning in doubt, so there would be no reference for a repaired one.
DOUBTFUL = "missing-transpose", "plugin-inputs"


def convert(source: Path, uff: Path, request: Request) -> Signature:
    if request.surgery:
        raise UsageError("`surgery` edits TensorFlow graphs. For a UFF file, use `inputs` and `outputs`.")
    graph, notes = reader.read(source), [NO_ORIGINAL]
    checked = checks.check(graph, request, Platform())
    faults = [found for found in errors(checked.findings) if found.code not in ("input-name", "plugin-missing")]
    if doubtful := [found for found in faults if found.code in DOUBTFUL]:
        raise _faulty(doubtful)
    is_cut = any(name not in graph or graph[name].op != "Input" for name in request.inputs)
    if faults and not is_cut:
        if left := errors(repair.repair(checked, request, Platform(), uff).findings):
            raise _faulty(left)
        notes.append(f"model.uff is the file with its faults repaired: {', '.join(sorted({f.code for f in faults}))}.")
    try:
        meaning = export.read(export.Job(source, request, is_uff=True), for_uff=True)[0]  # it asks for missing sizes
    except ModelError as error:
        raise (_faulty(faults) if faults and not is_cut else error) from None
    if is_cut:
        graph, signature = translation.translate(loading.Loaded(meaning.graph, _prepared(meaning.graph, notes)))
        writer.write(graph, uff)
        return signature
    if faults:
        checked = checks.check(reader.read(uff), request._replace(outputs=(), inputs={}), Platform())
    assert checked.inferred
    checked.inferred.graph.prune()
    for node in checked.inferred.graph:
        if node.op == "Input":  # scripts often declare it channels-first, in a graph that is channels-last
            batch = (node.attrs.get("shape") or (-1,))[0]
            node.attrs["shape"] = Dims((batch, *checked.inferred.item(node.name)[1:]))
    inferred = ShapeInference.of(checked.inferred.graph, checked.inferred.batch)
    plan = registration.find(inferred, registration.input_layouts(inferred))
    writer.write(inferred.graph, uff)
    return signatures.describe(inferred.graph, inferred, plan, _prepared(inferred.graph, notes), [], {})


def screen(graph: Graph) -> list[str]:
    """Put operands that surgery swapped back in order, and refuse a file that is known to compute the wrong thing."""
    swapped = [found for found in wiring.check_operands(graph) if found.code == "operand-order"]
    for found in mistranslations.missing_transposes(graph):
        raise ModelError(f"{found.cause} {found.fix}")
    note = f"Nodes whose operands were out of order, which TensorRT refuses, were repaired: {len(swapped)}."
    return [note] if swapped else []


def _faulty(found: list[Finding]) -> ModelError:
    return ModelError("\n".join(["The UFF file cannot give a right engine.", *formatting.paragraphs(found)]).rstrip())


def _prepared(graph: Graph, notes: list[str]) -> SurgeryResult:
    """A detector's rows come in any order, so they are compared as detections."""
    plugins = {node.attrs["plugin"]: node.name for node in graph if node.op == "Plugin"}
    starts = [node.name for node in graph if node.op == "Input"]
    if (rows := plugins.get("NMS_TRT")) in graph.outputs:
        outputs = {rows: {"compare": COMPARE, "columns": list(COLUMNS)}}
        return SurgeryResult(
            family="ssd", inputs={name: {"sample_range": [-1, 1]} for name in starts}, outputs=outputs, notes=notes
        )
    if (rows := plugins.get("DetectionLayer_TRT")) in graph.outputs:
        outputs = {rows: {"compare": mask_rcnn.COMPARE, "columns": list(mask_rcnn.COLUMNS)}}
        for name in set(graph.outputs) - {rows}:
            if any(node.name == rows for node in graph.ordered([name])):
                outputs[name] = {"compare": {"kind": "per_detection", "of": rows}}
        return SurgeryResult(
            family="mask_rcnn",
            inputs={name: {"sample_range": [-128, 128]} for name in starts},
            outputs=outputs,
            notes=notes,
        )
    return SurgeryResult(notes=notes)
