"""Makes a converted model's signature."""

from collections.abc import Mapping
from typing import Any

from enginesmith.contract.signature import Input, Output, Registration, Signature
from enginesmith.graph import digests, registration, surgery_result
from enginesmith.graph.core import Graph
from enginesmith.graph.shape_inference import ANY_BATCH, ShapeInference
from enginesmith.graph.tensor import INTEGER_RANGES

SIGMOID_NOISE = 3e-7  # onnxruntime adds a half to a ratio, so its error does not shrink with the result
MOVES = "Identity", "Reshape", "Flatten", "Squeeze", "ExpandDims", "Transpose"


def describe(
    graph: Graph,
    inferred: ShapeInference,
    registrations: Mapping[str, Registration],
    prepared: surgery_result.SurgeryResult,
    notes: list[str],
    renamed: dict[str, Any],
) -> Signature:
    """`graph` is what is written, and `inferred` tell what it means."""
    layouts = registration.input_layouts(inferred)
    inputs: list[Any] = [
        Input(
            name=name,
            dtype=str(inferred[name].dtype),
            shape=list(inferred.item(name)[1:]),
            layout=layouts.get(name),
            register=how,
            sample_range=_sample_range(inferred, name),
        )
        | ({"original_dtype": inferred.declared[name]} if name in inferred.declared else {})
        | prepared.inputs.get(name, {})
        for name, how in registrations.items()
    ]
    outputs: list[Any] = [_output(inferred, name) | prepared.outputs.get(name, {}) for name in graph.outputs]
    reference = {**prepared.reference, "tensors": {**renamed, **prepared.reference.get("tensors", {})}}
    if inferred.batch not in (1, ANY_BATCH):
        reference["batch"] = inferred.batch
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


def _sample_range(inferred: ShapeInference, name: str) -> list[float]:
    """Indices lie within the smallest table that they reach, and narrow integers anywhere in their type."""
    rows = [
        inferred[node.inputs[0]].shape[0]
        for node in inferred.graph
        if node.op == "GatherV2" and name in _copied_from(inferred, node.inputs[1])
    ]
    declared = inferred.declared.get(name, "")
    least, end = INTEGER_RANGES.get(declared, (0, 2 if declared or inferred[name].dtype != "float32" else 1))
    return [0, min(*rows, end if declared else rows[0])] if rows else [least, end]


def _copied_from(inferred: ShapeInference, name: str) -> set[str]:
    """The tensors whose values reach this one with no arithmetic."""
    found, waiting = set(), [name]
    while waiting:
        node = inferred.graph[waiting.pop()]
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


def _output(inferred: ShapeInference, name: str) -> Any:
    item = inferred.item(name)
    compare: dict[str, Any] = {"kind": "tensor"}
    if _is_sigmoid(inferred.graph, name):
        compare["noise"] = SIGMOID_NOISE
    if step := _quantisation_step(inferred.graph, name):
        compare["step"] = step
    return Output(
        name=name,
        dtype=str(inferred[name].dtype),
        shape=list(item[1:] if item[:1] == (1,) else item),
        compare=compare,
        columns=None,
    )
