"""The built-in converter's steps, in order."""

from enginesmith.backends.loading import Loaded
from enginesmith.backends.signatures import describe
from enginesmith.backends.uff import order
from enginesmith.contract.signature import Signature
from enginesmith.graph import registration
from enginesmith.graph.core import Graph
from enginesmith.graph.parser import ParserFault, batch_faults
from enginesmith.graph.shape_inference import ANY_BATCH, ShapeInference
from enginesmith.lowering.dispatch import lowered


def translate(loaded: Loaded) -> tuple[Graph, Signature]:
    """The direct translation if TensorRT's parser gets that right, and a rewritten one if not."""
    lowering = lowered(loaded.graph, for_uff=True)
    inferred, layouts = lowering.inferred, registration.input_layouts(lowering.inferred)
    layouts |= {name: entry["layout"] for name, entry in loaded.prepared.inputs.items() if "layout" in entry}
    graph = inferred.graph = order.arrange(inferred.graph, lowering.biases)
    plan, notes = None, list(lowering.notes)
    try:
        if not lowering.must_rewrite:
            for fault in batch_faults(inferred):
                raise fault
            plan = registration.find(inferred, layouts)
    except ParserFault as fault:
        notes.append(f"The graph was rewritten. Translated node for node, {fault}")
    if plan is None:
        from enginesmith.graph.rewriter import Rewriter

        graph = order.arrange(Rewriter(inferred, dict(layouts)).run())
        plan = registration.find(ShapeInference.of(graph, ANY_BATCH), layouts)
    renamed = {new: old for new, old in zip(graph.outputs, loaded.graph.outputs, strict=True) if new != old}
    return graph, describe(graph, inferred, plan, loaded.prepared, notes, renamed)
