"""What TensorRT's parser would make of a graph, with its inputs registered in the best way there is."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from enginesmith.checks.findings import Finding, finding
from enginesmith.graph import registration
from enginesmith.graph.parser import Parser, ParserFault, batch_faults
from enginesmith.graph.shape_inference import ShapeInference

CODES = {"wrong": "wrong-result", "refused": "parser-refuses", "abort": "parser-aborts"}
# What the parser says when it refuses each op.
MESSAGES = {
    "ArgMax": "Reductions cannot be applied to the batch dimension",
    "ArgMin": "Reductions cannot be applied to the batch dimension",
    "BatchNorm": "Invalid scale mode",
    "Binary": "Unsupported binary op with constant, or Invalid scale mode",
    "Concat": "Concat operation axis is out of bounds",
    "Conv": "kernel weights has count ... but ... was expected",
    "ConvTranspose": "kernel weights has count ... but ... was expected",
    "FullyConnected": "kernel weights has count ... but ... was expected",
    "GatherV2": "Cannot perform gather on axis",
    "LRN": "Parameter check failed at lRNLayer.h::setWindowSize",
    "Reduce": "Invalid reduction axes",
    "Reshape": "Reshape: Volume mismatch",
    "Stack": "stack only support for Constants nodes as input for now",
    "StridedSlice": "StridedSlice does not support axis shrinking, or out of bounds slice",
    "Transpose": "Order size is not matching the number dimensions of TensorRT",
}


class Parsed(NamedTuple):
    parser: Parser  # has the registrations, and each tensor as TensorRT holds it
    findings: list[Finding]


def parse(inferred: ShapeInference, declared: Mapping[str, Sequence[int]]) -> Parsed:
    """A way that uses the `declared` sizes is preferred."""
    best: tuple[tuple[bool, int], Parsed] | None = None
    ways = registration.candidates(inferred, registration.input_layouts(inferred))
    for registrations in sorted(
        ways,
        key=lambda way: sum(
            len(how["shape"]) == len(declared.get(name, ())) and how["shape"] != list(declared[name])
            for name, how in way.items()
        ),
    ):
        parser = Parser(inferred, registrations)
        faults = list(parser.faults())
        rank = any(fault.verdict != "wrong" for fault in faults), len(faults)
        if best is None or rank < best[0]:
            best = rank, Parsed(parser, list(map(_finding, faults)))
        if not faults:
            break
    assert best
    fix = "Build it for batch 1, or from ONNX, or convert the original model with the built-in converter."
    warnings = [_finding(fault)._replace(severity="warning", fix=fix) for fault in batch_faults(inferred)]
    return best[1]._replace(findings=best[1].findings + warnings)


def _finding(fault: ParserFault) -> Finding:
    found = finding(CODES[fault.verdict], fault.node.name, str(fault))
    if fault.verdict == "refused" and fault.node.op in MESSAGES:
        return found._replace(tensorrt_message=f"{fault.node.name}: {MESSAGES[fault.node.op]}")
    return found
