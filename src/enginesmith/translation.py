"""The built-in converter's steps, in order."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from enginesmith import plugins
from enginesmith.conversion import Request
from enginesmith.formats.tensorflow import reader
from enginesmith.formats.uff import order
from enginesmith.formats.uff.lowering import lower
from enginesmith.formats.uff.lowering.core import Lowering
from enginesmith.graph import boundary, digests, registration, simplify
from enginesmith.graph.core import Graph
from enginesmith.graph.facts import ANY_BATCH, Facts
from enginesmith.graph.parser import ParserFault, batch_faults
from enginesmith.graph.tensor import INTEGER_RANGES
from enginesmith.signature import Input, Output, Registration, Signature

SIGMOID_NOISE = 3e-7  # onnxruntime adds a half to a ratio, so its error does not shrink with the result
MOVES = "Identity", "Reshape", "Flatten", "Squeeze", "ExpandDims", "Transpose"


class Loaded(NamedTuple):
    graph: Graph  # in TensorFlow's ops, after surgery; or, from Caffe, in UFF's
    prepared: plugins.Prepared


def load(pb: Path, request: Request) -> Loaded:
    """Read a frozen graph, do its surgery, and keep what inference needs between its inputs and outputs."""
    if request.caffe is not None or pb.suffix.lower() == ".prototxt":
        from enginesmith.formats.caffe import reader as caffe

        return Loaded(*caffe.load(pb, request)[:2])
    graph = reader.read(pb)
    graph.outputs = [name.removesuffix(":0") for name in request.outputs]
    prepared = plugins.prepare(graph, request)
    if prepared.family is None:  # a preset sizes its own input
        boundary.set_inputs(graph, request.inputs)
        boundary.open_defaults(graph)
    boundary.choose_outputs(graph)
    reference, notes = simplify.for_inference(graph, request.flags)
    prepared = prepared._replace(reference={**prepared.reference, **reference}, notes=[*prepared.notes, *notes])
    return Loaded(graph, prepared)


def lowered(graph: Graph, for_uff: bool = False) -> Lowering:
    """The graph in UFF's operations and, unless it is `for_uff`, in those that only ONNX has."""
    if sizes := [node.attrs["shape"][0] for node in graph if node.op == "Input"]:  # it is in UFF's ops already
        lowering = Lowering(graph, 1 if 1 in sizes else ANY_BATCH)
        lowering.graph, lowering.facts, lowering.must_rewrite = graph, Facts.of(graph, lowering.facts.batch), True
        return lowering
    simplify.join_dilations(graph)
    graph.prune()
    return lower(graph, boundary.batch_size(graph), for_uff)


def translate(loaded: Loaded) -> tuple[Graph, Signature]:
    """The direct translation if TensorRT's parser gets that right, and a rewritten one if not."""
    lowering = lowered(loaded.graph, for_uff=True)
    facts, layouts = lowering.facts, registration.input_layouts(lowering.facts)
    layouts |= {name: entry["layout"] for name, entry in loaded.prepared.inputs.items() if "layout" in entry}
    graph = facts.graph = order.arrange(facts.graph, lowering.biases)
    plan, notes = None, list(lowering.notes)
    try:
        if not lowering.must_rewrite:
            for fault in batch_faults(facts):
                raise fault
            plan = registration.find(facts, layouts)
    except ParserFault as fault:
        notes.append(f"The graph was rewritten. Translated node for node, {fault}")
    if plan is None:
        from enginesmith.graph.rewriter import Rewriter

        graph = order.arrange(Rewriter(facts, dict(layouts)).run())
        plan = registration.find(Facts.of(graph, ANY_BATCH), layouts)
    renamed = {new: old for new, old in zip(graph.outputs, loaded.graph.outputs, strict=True) if new != old}
    return graph, describe(graph, facts, plan, loaded.prepared, notes, renamed)


def describe(
    graph: Graph,
    facts: Facts,
    registrations: Mapping[str, Registration],
    prepared: plugins.Prepared,
    notes: list[str],
    renamed: dict[str, Any],
) -> Signature:
    """`graph` is what is written, and `facts` tell what it means."""
    layouts = registration.input_layouts(facts)
    inputs: list[Any] = [
        Input(
            name=name,
            dtype=str(facts[name].dtype),
            shape=list(facts.item(name)[1:]),
            layout=layouts.get(name),
            register=how,
            sample_range=_sample_range(facts, name),
        )
        | ({"original_dtype": facts.declared[name]} if name in facts.declared else {})
        | prepared.inputs.get(name, {})
        for name, how in registrations.items()
    ]
    outputs: list[Any] = [_output(facts, name) | prepared.outputs.get(name, {}) for name in graph.outputs]
    reference = {**prepared.reference, "tensors": {**renamed, **prepared.reference.get("tensors", {})}}
    if facts.batch not in (1, ANY_BATCH):
        reference["batch"] = facts.batch
    return Signature(
        nodes=len(graph) + len(graph.outputs),
        structure=digests.structure(graph),
        family=prepared.family,
        inputs=inputs,
        outputs=outputs,
        plugins=sorted({node.attrs["plugin"] for node in graph if node.op == "Plugin"}),
        preprocessing=prepared.preprocessing,
        notes=[*prepared.notes, *notes],
        reference=reference,
    )


def _sample_range(facts: Facts, name: str) -> list[float]:
    """Indices lie within the smallest table that they reach, and narrow integers anywhere in their type."""
    rows = [
        facts[node.inputs[0]].shape[0]
        for node in facts.graph
        if node.op == "GatherV2" and name in _copied_from(facts, node.inputs[1])
    ]
    declared = facts.declared.get(name, "")
    least, end = INTEGER_RANGES.get(declared, (0, 2 if declared or facts[name].dtype != "float32" else 1))
    return [0, min(*rows, end if declared else rows[0])] if rows else [least, end]


def _copied_from(facts: Facts, name: str) -> set[str]:
    """The tensors whose values reach this one with no arithmetic."""
    found, waiting = set(), [name]
    while waiting:
        node = facts.graph[waiting.pop()]
        if node.name not in found:
            found.add(node.name)
            waiting += node.inputs if node.op in (*MOVES, "Cast", "StridedSlice", "Concat", "Stack", "Pad") else []
    return found


def _quantisation_step(graph: Graph, name: str) -> float | None:
    """That of the last fake quantisation on the way to an output."""
    if not any(node.op == "Quantize" for node in graph):
        return None
    return next((node.attrs["step"] for node in reversed(graph.ordered([name])) if node.op == "Quantize"), None)


def _is_sigmoid(graph: Graph, name: str) -> bool:
    while graph[name].op in MOVES:
        name = graph[name].inputs[0]
    return graph[name].attrs.get("func") == "sigmoid"


def _output(facts: Facts, name: str) -> Any:
    item = facts.item(name)
    compare: dict[str, Any] = {"kind": "tensor"}
    if _is_sigmoid(facts.graph, name):
        compare["noise"] = SIGMOID_NOISE
    if step := _quantisation_step(facts.graph, name):
        compare["step"] = step
    return Output(
        name=name,
        dtype=str(facts[name].dtype),
        shape=list(item[1:] if item[:1] == (1,) else item),
        compare=compare,
        columns=None,
    )
