"""Graphs that are well formed, and that TensorRT follows faithfully, but that are not the model."""

import math
import re
from collections.abc import Iterator

from enginesmith.checks import heads
from enginesmith.checks.findings import REPAIR, Finding, finding
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.rewriter import is_rewritten
from enginesmith.graph.shape_inference import ShapeInference
from enginesmith.lowering.tensorflow.layers import never_negative
from enginesmith.lowering.uff import is_nvidias_lrn

PROPOSAL_INPUTS = "rpn_class/concat", "rpn_bbox/concat"  # before surgery gives them a plugin


def missing_transposes(graph: Graph) -> Iterator[Finding]:
    """Mask R-CNN's scores and offsets must be channels-last before they become rows. Either dialect will do."""
    proposers = [node for node in graph if node.attrs.get("plugin") == "ProposalLayer_TRT"]
    sources = [name for node in proposers for name in node.inputs] or PROPOSAL_INPUTS
    for join in filter(None, (heads.join_before(graph, name) for name in sources)):
        for reshape in filter(None, (_premature_reshape(graph, name) for name in join.inputs)):
            x, scope = reshape.inputs[0], reshape.name.rpartition("/")[0]
            wanted = re.sub(r"reshape(_\d+)$", r"permute\1", scope or reshape.name)
            name = graph.add(f"{wanted}/transpose", "Transpose", [x], permutation=[0, 2, 3, 1])
            for node in graph:
                if node is reshape or (node.op == "Shape" and node.name.startswith(f"{scope}/")):
                    node.inputs = [name if tensor == x else tensor for tensor in node.inputs]
            cause = (
                f"{reshape} makes a row for each anchor while the values are channels-first, so every proposal is "
                f"wrong. {name!r} is missing, as in the 3044-node graph from NVIDIA's patch before June 2020."
            )
            yield finding("missing-transpose", reshape.name, cause)


def _premature_reshape(graph: Graph, head: str) -> Node | None:
    """The first reshape after a channels-first convolution, if no transpose comes after that."""
    path = list(heads.upstream(graph, head))
    reshapes = [node for node in path if node.op == "Reshape"]
    if not reshapes or any(node.op == "Transpose" for node in path) or path[-1].op not in heads.CONVOLUTIONS:
        return None
    attrs = path[-1].attrs
    is_planar = attrs.get("data_format") == "NCHW" or attrs.get("inputs_orders", [])[:1] == ["NC+"]
    return reshapes[-1] if is_planar and not is_rewritten(graph) else None  # the rewriter needs none for a 1x1 map


def restore_sums(graph: Graph) -> None:
    """The surgery that swaps Mask R-CNN's operands also swaps some where it does no harm. Put those back too."""
    for node in graph:
        if node.op == "Binary" and len(node.inputs) == 2:
            upsampled = re.fullmatch(r"fpn_p\dadd/add", node.name) and graph[node.inputs[1]].op == "Plugin"
            if upsampled or (node.name.endswith("/batchnorm/mul_1") and node.inputs[0] == node.name.removesuffix("_1")):
                node.inputs.reverse()


def mistranslations(inferred: ShapeInference) -> Iterator[Finding]:
    """The marks that NVIDIA's converter leaves where it changes a node's meaning."""
    readers = inferred.graph.consumers()
    for node in inferred.graph:
        if node.name not in inferred.values:
            continue
        if node.op == "Pool" and _loses_zeros(inferred.graph, node):
            cause = f"{node} had a Pad before it. Its zeros counted in the maximum, and this padding does not."
            yield finding("mistranslated", node.name, cause, fix=REPAIR)
        elif node.op == "ConvTranspose" and _lost_dilation(inferred, node):
            yield finding("mistranslated", node.name, f"{node} is too small for its output: its dilation was dropped.")
        elif is_nvidias_lrn(inferred.graph, node):
            cause = f"{node} is marked channels-first in a channels-last graph, and holds its radius as its width."
            yield finding("mistranslated", node.name, cause, fix=REPAIR)
        elif node.op == "Stack" and not inferred[node.name].constant:
            cause = f"{node} may have had control inputs, which the converter writes as operands. The file cannot tell."
            yield finding("mistranslated", node.name, cause, outcome="refused")
        elif node.op == "Flatten" and "unflatten" in node.name.lower() and readers[node.name]:
            cause = f"{node} was a Reshape. Its shape was dropped because its scope's name contains 'flatten'."
            yield finding("mistranslated", node.name, cause)


def _loses_zeros(graph: Graph, pool: Node) -> bool:
    padded = pool.attrs["func"] == "max" and any(pool.attrs.get("padding", ()))
    return padded and pool.attrs["inputs_orders"][0] == "N+C" and not never_negative(graph, pool.inputs[0])


def _lost_dilation(inferred: ShapeInference, node: Node) -> bool:
    if "implicit_padding" in node.attrs or "padding" in node.attrs:
        return False
    spatial = slice(1, 3) if node.attrs["inputs_orders"][0] == "N+C" else slice(-2, None)
    x, kernel = (inferred[name].shape for name in node.inputs[:2])
    sizes = zip(x[spatial], inferred[node.name].shape[spatial], kernel, node.attrs["strides"], strict=False)
    return any(math.floor((after - span) / stride) + 1 != before for before, after, span, stride in sizes)
