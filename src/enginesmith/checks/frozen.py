"""Checks of a frozen graph or a Caffe model: what stops its conversion, and then all the checks of the result."""

import re
from collections.abc import Iterator
from pathlib import Path

from enginesmith.backends import loading
from enginesmith.backends.uff import translation
from enginesmith.base.errors import EnginesmithError, UnsupportedByUff, suggest
from enginesmith.checks import mistranslations, plugins, shapes, uff
from enginesmith.checks.findings import Finding, errors, finding, from_error
from enginesmith.checks.platform import Platform
from enginesmith.checks.uff import Checked
from enginesmith.detectors import PRESETS
from enginesmith.formats.caffe.network import WrongEnd
from enginesmith.formats.tensorflow import reader
from enginesmith.graph.core import Graph
from enginesmith.graph.request import Request
from enginesmith.lowering.tensorflow import HANDLERS

UNFROZEN = "Variable", "VariableV2", "VarHandleOp"
JOINED = "SpaceToBatchND", "BatchToSpaceND"
# The built-in converter has these, and NVIDIA's 0.6.3 writes them as plugins that nothing provides.
BEYOND_NVIDIA = {"AddV2", "FusedBatchNormV3", "LeakyRelu", "Cast", "Fill", "Slice", "Split", "ResizeNearestNeighbor"}
FROM_WEIGHTS = "Convert the model's .h5 weights, or repair its UFF file with `check --fix`."


def check(path: Path, request: Request, target: Platform) -> Checked:
    request = request._replace(tensorrt=target.tensorrt)
    found = [] if request.caffe is not None else list(_check_file(reader.read(path), request))
    if errors(found):
        return Checked(found)
    try:
        loaded = loading.load(path, request)
        found += [] if request.caffe is not None else _check_ops(loaded.graph)
        if errors(found) or any(each.code == "onnx-only" for each in found):
            return Checked(found)
        graph, signature = translation.translate(loaded)
    except EnginesmithError as error:
        quoted = re.search(r"(?<!\w)'([^']+)'", str(error))
        code = "onnx-only" if isinstance(error, UnsupportedByUff) and request.caffe is None else "conversion"
        code = error.code if isinstance(error, WrongEnd) else code
        return Checked([*found, from_error(code, quoted and quoted[1], error)])
    found += [finding("rewritten", None, note) for note in signature["notes"] if note.startswith("The graph was rewr")]
    checked = uff.check(graph, Request(plugins=request.plugins), target)
    return checked._replace(findings=found + list(map(_on_our_route, checked.findings)))


def _on_our_route(found: Finding) -> Finding:
    if found.code != "no-parser":
        return found
    return found._replace(severity="note", outcome="unknown", fix="`build` gives that target ONNX.")


def _check_file(graph: Graph, request: Request) -> Iterator[Finding]:
    """The names and sizes that the user gave, and faults that a preset would only report the first of."""
    if not request.surgery and not any(preset.recognises(graph) for preset in PRESETS.values()):
        for code, names in (("output-name", request.outputs), ("input-name", request.inputs)):
            for name in [name for name in names if name not in graph]:
                yield finding(code, name, f"The graph has no node {name!r}.{suggest(name, graph.nodes)}")
        for name, sizes in request.inputs.items():
            if name in graph and graph[name].op == "Placeholder":
                yield from shapes.check_given(name, sizes, (graph[name].attrs.get("shape") or ())[1:])
    yield from (found._replace(fix=FROM_WEIGHTS) for found in mistranslations.missing_transposes(graph))


def _check_ops(graph: Graph) -> Iterator[Finding]:
    for node in graph:
        if node.op in plugins.TRAINING:
            yield plugins.training_op(node)
        elif node.op in UNFROZEN:
            fix = "Give enginesmith the checkpoint or the SavedModel."
            yield finding("conversion", node.name, f"{node} has no value: the graph is not frozen.", fix=fix)
        elif node.op not in HANDLERS and node.op not in JOINED:
            message = f"Unsupported operation _{node.op}"
            yield finding("onnx-only", node.name, f"UFF has no form for {node.op}.", tensorrt_message=message)
    for op in sorted(BEYOND_NVIDIA & {node.op for node in graph}):
        name = next(node.name for node in graph if node.op == op)
        cause = f"NVIDIA's converter has no form for {op}. The built-in one has."
        yield finding("rewritten", name, cause, tensorrt_message=f"Unsupported operation _{op}, from NVIDIA's file.")
