"""What the ONNX graph tells of each plain output, for the jobs that decide how it is judged."""

from pathlib import Path
from typing import Any

from enginesmith.contract.records import JsonObject
from enginesmith.contract.signature import Output, Signature
from enginesmith.sources.base import Source

MOVES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Cast", "Slice"}
CHOICES = {"ArgMax", "ArgMin", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal"}
LINEAR = {"MatMul", "Gemm", "Conv", "ConvTranspose", "Add", "Resize", "GlobalAveragePool", "ReduceMean", "LogSoftmax"}
ROUNDINGS = {"QuantizeLinear", "Round", "Floor"}


def added(source: Source, signature: Signature) -> Signature:
    """The signature, with the hints in its outputs' rules."""
    plain = [entry for entry in signature["outputs"] if entry["compare"]["kind"] == "tensor"]
    if not plain:
        return signature
    onnx = source.onnx()
    hints = source.store.stage("hints", [onnx.sha256, plain], lambda _: read(onnx.path, plain)).result
    outputs = [entry.copy() for entry in signature["outputs"]]
    for entry in outputs:
        entry["compare"] = entry["compare"] | hints.get(entry["name"], {})
    return signature | {"outputs": outputs}


def read(onnx: Path, outputs: list[Output]) -> dict[str, JsonObject]:
    """The hints for each of these outputs. `signature.Output` describes them."""
    from enginesmith.formats import wire
    from enginesmith.formats.onnx import schema

    graph = next(content for number, content, _ in wire.fields(wire.load(onnx)) if number == schema.GRAPH and content)
    fields = [(number, content, whole) for number, content, whole in wire.fields(graph) if number != schema.INITIALIZER]
    nodes = [schema.Node.FromString(bytes(content or b"")) for number, content, _ in fields if number == schema.NODE]
    ends = schema.Graph.FromString(b"".join(whole for number, _, whole in fields if number != schema.NODE))
    # For each tensor that depends on the inputs' values: the ops on the way, and the most roundings along one path.
    ways: dict[str, tuple[frozenset[str], int]] = {value.name: (frozenset(), 0) for value in ends.input}
    for node in nodes:
        before = [ways[name] for name in node.input if name in ways and node.op_type != "Shape"]
        if before or node.op_type in ("Loop", "If", "Scan"):  # their bodies may read any tensor
            ops = frozenset([node.op_type]).union(*(ops for ops, _ in before))
            roundings = max((count for _, count in before), default=0) + (node.op_type in ROUNDINGS)
            ways |= dict.fromkeys(node.output, (ops, roundings))
    makers = {name: node for node in nodes for name in node.output}
    return {
        entry["name"]: _hints(entry, makers, *ways[entry["name"]]) if entry["name"] in ways else {"constant": True}
        for entry in outputs
        if entry["name"] in makers
    }


def _hints(entry: Output, makers: dict[str, Any], ops: frozenset[str], roundings: int) -> JsonObject:
    from enginesmith.backends.signatures import SIGMOID_NOISE

    tensor = entry["name"]
    while makers[tensor].op_type in MOVES and makers[tensor].input[0] in makers:
        tensor = makers[tensor].input[0]
    last, is_integer = makers[tensor], "int" in entry["dtype"]
    if last.op_type in CHOICES or (last.op_type == "TopK" and tensor == last.output[1]):
        origin = "choice"
    elif is_integer:
        origin = "choice" if ops & {*CHOICES, "TopK", "NonMaxSuppression"} else "rounding"
    else:
        origin = "linear" if last.op_type in LINEAR else "other"
    hints = {
        "origin": origin,
        "noise": last.op_type == "Sigmoid" and SIGMOID_NOISE,
        "suppressed": "NonMaxSuppression" in ops,
        "roundings": ("QuantizeLinear" in ops or "step" in entry["compare"]) and roundings,
    }
    return {key: value for key, value in hints.items() if value}
