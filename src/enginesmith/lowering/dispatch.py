"""The graph's own ops for a model that was read in any format."""

from enginesmith.graph import boundary
from enginesmith.graph.core import Graph
from enginesmith.graph.shape_inference import ANY_BATCH, ShapeInference
from enginesmith.lowering.core import Lowering
from enginesmith.lowering.tensorflow import inference, lower


def lowered(graph: Graph, for_uff: bool = False) -> Lowering:
    """The graph in UFF's operations and, unless it is `for_uff`, in those that only ONNX has."""
    if sizes := [node.attrs["shape"][0] for node in graph if node.op == "Input"]:  # it is in UFF's ops already
        lowering = Lowering(graph, 1 if 1 in sizes else ANY_BATCH)
        lowering.graph, lowering.inferred, lowering.must_rewrite = (
            graph,
            ShapeInference.of(graph, lowering.inferred.batch),
            True,
        )
        return lowering
    inference.join_dilations(graph)
    graph.prune()
    return lower(graph, boundary.batch_size(graph), for_uff)
