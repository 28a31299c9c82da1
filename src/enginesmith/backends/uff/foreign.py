"""Holds a UFF file from NVIDIA's converter to the checks that the built-in converter's own files pass."""

from pathlib import Path

from enginesmith import catalogue
from enginesmith.backends import loading, signatures
from enginesmith.base.attribute_types import Dims
from enginesmith.base.errors import EnginesmithError, ModelError
from enginesmith.contract.signature import Signature
from enginesmith.graph import registration
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.parser import ParserFault
from enginesmith.graph.request import Request
from enginesmith.graph.shape_inference import ANY_BATCH, ShapeInference
from enginesmith.graph.surgery_result import SurgeryResult
from enginesmith.lowering import dispatch

WAY_OUT = "The built-in converter (`--converter builtin`) rewrites such graphs."


def check(graph: Graph, pb: Path, request: Request) -> Signature:
    """`graph` may come from the request's surgery, or from a config.py that did its own."""
    ours, prepared = _our_view(pb, request, graph)
    known = catalogue.including(request.plugins)
    meant = graph.copy()
    for node in meant.ordered():
        twin = ours.graph.nodes.get(node.name) if ours else None
        if node.op == "Plugin":
            if node.attrs["plugin"] not in known:
                raise ModelError(
                    f"NVIDIA's converter has no form for {node}, and wrote it as a plugin that nothing provides. "
                    f"Declare the plugin in the recipe, if there is one. {WAY_OUT}"
                )
            if shapes := (twin.attrs.get("shapes") if twin else None) or known[node.attrs["plugin"]].outputs:
                node.attrs["shapes"] = shapes
        elif node.op == "Input" and twin and twin.op == "Input":
            node.attrs["shape"] = twin.attrs["shape"]  # it has the request's sizes, in the original's layout
        elif twin:
            _compare(node, twin)
    _size_inputs(meant, request)
    inferred = _facts(meant, ours.batch if ours else ANY_BATCH)
    try:
        plan = registration.find(inferred, registration.input_layouts(inferred))
    except ParserFault as fault:
        raise ModelError(f"In the file from NVIDIA's converter, {fault} {WAY_OUT}") from None
    return signatures.describe(graph, inferred, plan, prepared, [], {})


def _our_view(pb: Path, request: Request, theirs: Graph) -> tuple[ShapeInference | None, SurgeryResult]:
    """The built-in translation. There is none where a config.py did surgery that no preset does."""
    for outputs in (theirs.outputs, request.outputs):
        try:
            loaded = loading.load(pb, request._replace(outputs=outputs))
            return dispatch.lowered(loaded.graph, for_uff=True).inferred, loaded.prepared
        except EnginesmithError:
            continue
    return None, SurgeryResult()


def _compare(node: Node, twin: Node) -> None:
    """Catch the mistranslations that leave a file well formed, such as a Reshape written as Flatten."""
    if {node.op, twin.op} == {"Flatten", "Reshape"} or (node.op == twin.op != "Const" and _differ(node, twin)):
        raise ModelError(f"NVIDIA's converter changes the meaning of {twin}. {WAY_OUT}")


def _differ(node: Node, twin: Node) -> bool:
    if node.op == "ConvTranspose":  # it drops a dilation, for which our kernel was widened
        return twin.inputs[1] != node.inputs[1] and twin.inputs[1].startswith(f"{twin.name}/")
    fields = "padding", "window_size", "alpha", "axes", "dilation"
    neutral = {"padding": [0, 0], "dilation": [1, 1]}
    return any(node.attrs.get(name, neutral.get(name)) != twin.attrs.get(name, neutral.get(name)) for name in fields)


def _size_inputs(graph: Graph, request: Request) -> None:
    for node in graph:
        if node.op == "Input":
            if node.name in request.inputs:
                node.attrs["shape"] = Dims((-1, *request.inputs[node.name]))
            if not node.attrs.get("shape") or min(node.attrs["shape"][1:], default=1) < 1:
                raise ModelError(f"The file stores no sizes for {node}. Give them with --input, or in the recipe.")


def _facts(graph: Graph, batch: int) -> ShapeInference:
    """Scripts often declare an input channels-first, as it will be registered, in a graph that is channels-last."""
    try:
        return ShapeInference.of(graph, batch)
    except ModelError as error:
        for node in graph:
            if node.op == "Input" and len(shape := node.attrs["shape"]) == 4:
                node.attrs["shape"] = Dims((shape[0], *shape[2:], shape[1]))
        try:
            return ShapeInference.of(graph, batch)
        except ModelError:
            raise ModelError(f"In the file from NVIDIA's converter, {error}") from None
