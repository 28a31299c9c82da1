"""Sets the batch size, also where the exporter wrote the one that it traced with into the graph's constants."""

from typing import NamedTuple

import onnx_ir as ir

# For ops that take a shape as an operand, its place.
SHAPE_OPERANDS = {"Reshape": 1, "Resize": 3, "Expand": 1}


class SetBatchSize(NamedTuple):
    """Every input and output has the batch as its first axis."""

    size: int
    traced: int | None = None  # the size in the graph's constants; None if it computes with its inputs' size

    def apply(self, model: ir.Model) -> None:
        graph = model.graph
        inputs = [value for value in graph.inputs if not value.is_initializer()]
        if self.traced not in (None, self.size):
            self._rescale_shapes(graph, set(inputs))
        for node in ir.traversal.RecursiveGraphIterator(graph):
            for value in node.outputs:
                value.shape = _batched(value, self.size) if value in graph.outputs else None
        for value in inputs:
            value.shape = _batched(value, self.size)

    def _rescale_shapes(self, graph: ir.Graph, varying: set[ir.Value]) -> None:
        """`varying` starts as the inputs, and gains each tensor that has a batch axis."""
        assert self.traced
        for node in list(graph):
            place = SHAPE_OPERANDS.get(node.op_type, len(node.inputs))
            operand = node.inputs[place] if place < len(node.inputs) else None
            stored = ir.convenience.get_const_tensor(operand) if operand is not None else None
            has_batch = node.op_type != "Shape" and not varying.isdisjoint(node.inputs)
            if stored is not None and stored.size and (has_batch or _is_joined_to_batch(node)):
                sizes = stored.numpy().copy()
                if sizes[0] > 0 and sizes[0] % self.traced == 0:
                    sizes[0] = sizes[0] // self.traced * self.size
                    constant = ir.node("Constant", [], {"value": ir.tensor(sizes)})
                    constant.outputs[0].name = f"{node.outputs[0].name}/shape_for_batch"
                    graph.insert_before(node, constant)
                    node.replace_input_with(place, constant.outputs[0])
            if has_batch:
                varying.update(node.outputs)


def _batched(value: ir.Value, size: int) -> ir.Shape | None:
    """An output's first axis may hold several rows for each sample, so it is left open."""
    if not value.shape:
        return value.shape
    return ir.Shape([size if value.is_graph_input() else None, *value.shape[1:]])


def _is_joined_to_batch(node: ir.Node) -> bool:
    """A constant that is repeated for each sample and then joined to them, as a class token is."""
    return node.op_type == "Expand" and any(use.node.op_type == "Concat" for use in node.outputs[0].uses())
