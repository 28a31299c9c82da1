"""Weights that a precision cannot hold, and models that a board cannot."""

import math
from collections.abc import Iterator

from enginesmith.checks.findings import Finding, finding
from enginesmith.checks.platform import Platform
from enginesmith.checks.wiring import WEIGHTED
from enginesmith.contract.preflight import BUILDER_MEMORY, COPIES_OF_WEIGHTS, MB
from enginesmith.graph.core import Graph
from enginesmith.graph.shape_inference import ShapeInference

FP16_MAX = 65504


def check_weights(graph: Graph) -> Iterator[Finding]:
    """A constant may be huge or infinite on purpose, as a bound or a mask. A layer's weights may not."""
    layers = {name for node in graph if node.op in WEIGHTED for name in node.inputs[1:]}
    bounds = {name for node in graph if node.attrs.get("func") in ("min", "max") for name in node.inputs}
    for node in graph:
        value = node.attrs.get("value") if node.op == "Const" else None
        if value is None or value.dtype != "float32" or not value.size or len(value.data) != 4 * value.size:
            continue
        largest = float(max(value.array().max(), -value.array().min()))
        if math.isnan(largest) or (math.isinf(largest) and node.name in layers):
            yield finding("bad-weights", node.name, f"{node} holds NaN or infinity.")
        elif FP16_MAX < largest < math.inf and node.name not in bounds:
            yield finding("fp16-overflow", node.name, f"{node} holds {largest:.3g}, and FP16 ends at {FP16_MAX}.")


def check_memory(inferred: ShapeInference, platform: Platform) -> Iterator[Finding]:
    """A low estimate: the builder, its copies of the weights, and the largest layer's input and output."""
    weights = sum(len(node.attrs["value"].data) for node in inferred.graph if node.op == "Const")
    largest = max(
        (math.prod(inferred.item(name)) for name, value in inferred.values.items() if not value.constant), default=0
    )
    needed = BUILDER_MEMORY + COPIES_OF_WEIGHTS * weights + 2 * 4 * largest
    if platform.memory and needed > platform.memory:
        board = "The target has" if platform.plugins is not None else "A 2 GB Nano can spare about"
        cause = f"The build needs at least {needed // MB} MB. {board} {platform.memory // MB} MB."
        yield finding("memory", None, cause)
