"""Passes over a TensorFlow graph that leave only what inference needs, in ops that UFF has."""

from collections.abc import Mapping
from typing import Any

from enginesmith.base.errors import UnsupportedByUff, UsageError
from enginesmith.contract import tf_settings
from enginesmith.contract.tf_branches import Branches
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.tensor import CODES, Tensor

CONVOLUTIONS = "Conv2D", "DepthwiseConv2dNative"


class FlagError(UsageError):
    """A flag is wrong, or those in `missing` need a value."""

    def __init__(self, message: str, missing: list[str] | None = None) -> None:
        super().__init__(message)
        self.missing = missing or []


def for_inference(graph: Graph, flags: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Fix the flags, take their branches, switch dropout off and prune.

    Returns the entries of the signature's `reference` that make the original do the same, and notes.
    """
    settings = tf_settings.Settings(lambda name: _described(graph, name), dict(flags))
    try:
        needed = {node.name for node in graph.ordered()}
        _fix(graph, settings.switches({node.name: node.op for node in graph}))
        take_branches(graph)
        leave_out_prints(graph)
        graph.prune()
        masks, copies = settings.dropout({node.name: node.op for node in graph})
        if masks or copies:
            _fix(graph, settings.fed | {mask.name: settings.kept(mask) for mask in masks})
            for name in [name for name in copies if graph[name].op in tf_settings.SELECTS]:
                graph[name].become("Snapshot", [copies[name]])
            graph.prune()
        settings.require_values({node.name: node.op for node in graph})
    except tf_settings.FlagError as error:
        raise FlagError(str(error), error.missing) from None
    return settings.summary(needed)


def _described(graph: Graph, name: str) -> tf_settings.Node:
    node = graph.nodes.get(name) or Node(name, "")
    value = node.attrs.get("value") if node.op == "Const" else None
    scalar = value.values()[0] if isinstance(value, Tensor) and value.size == 1 and value.dtype in CODES else None
    return tf_settings.Node(node.op, node.inputs, _dtype(node), node.attrs.get("shape"), scalar)


def _dtype(node: Node) -> str:
    return str(next((node.attrs[key] for key in ("dtype", "DstT", "T") if key in node.attrs), "float32"))


def _fix(graph: Graph, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if name in graph and graph[name].op != "Const" and value is not None:
            dtype = _dtype(graph[name])
            graph[name].become("Const", value=Tensor.of([int(value) if "int" in dtype else value], dtype, ()))


def leave_out_prints(graph: Graph) -> None:
    for node in [node for node in graph if node.op == "Print"]:
        node.become("Snapshot", node.inputs[:1])


def take_branches(graph: Graph) -> None:
    """Where a condition is constant, keep only the branch that runs."""
    if not any(node.op == "Merge" for node in graph):
        return
    order = graph.ordered()
    operands = {node.name: [*node.inputs, *(f"^{name}" for name in node.controls)] for node in graph}
    branches = Branches(lambda name: _described(graph, name), operands, {node.name: node.op for node in graph})
    for node in order:
        live = [tensor for tensor in node.inputs if not branches.is_dead(tensor)]
        if node.op == "Merge" and len(live) == 1:
            node.become("Snapshot", live)
        node.inputs = list(map(branches.bypass, node.inputs))


def join_dilations(graph: Graph) -> None:
    """TensorFlow dilates a convolution by moving pixels into the batch and back. Make that one node again."""
    for back in [node for node in graph if node.op == "BatchToSpaceND"]:
        chain = [graph[graph.origin(back.inputs[0])]]
        while chain[-1].op in ("Squeeze", "ExpandDims", *CONVOLUTIONS):
            chain.append(graph[graph.origin(chain[-1].inputs[0])])
        *middle, there = chain
        kinds = ["Conv" if node.op in CONVOLUTIONS else node.op for node in middle]
        if there.op != "SpaceToBatchND" or kinds not in (["Conv"], ["Squeeze", "Conv", "ExpandDims"]):
            raise UnsupportedByUff(
                f"{back} moves pixels out of the batch, which UFF can only do as part of a dilated convolution. "
                "Cut the graph before its SpaceToBatchND, or use the convolution's `dilation_rate`."
            )
        convolution = middle[kinds.index("Conv")]
        middle[-1].inputs[0] = there.inputs[0]
        _dilate(convolution, [*there.inputs[1:], back.inputs[2]])
        back.become("Snapshot", back.inputs[:1])


def _dilate(convolution: Node, settings: list[str]) -> None:
    attrs = {**convolution.attrs, "depthwise": convolution.op != "Conv2D"}
    convolution.become("DilatedConv", [*convolution.inputs, *settings], **attrs)
