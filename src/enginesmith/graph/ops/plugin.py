"""TensorRT plugins. What each one does is in `enginesmith.catalogue`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from enginesmith.graph.core import Node
from enginesmith.graph.layout import EmittedTensor, Layout, ParserTensor, image_axes
from enginesmith.graph.ops.base import Op
from enginesmith.graph.plugin_shapes import output_shapes
from enginesmith.graph.shape_inference import ShapeInference, Value

if TYPE_CHECKING:
    from enginesmith.graph.parser import Parser
    from enginesmith.graph.rewriter import Rewriter


class Plugin(Op):
    operands = None
    folds = False

    def infer(self, node: Node, inferred: ShapeInference, *values: Value) -> Value:
        first, *others = output_shapes(node, [self.expected(inferred, name).shape for name in node.inputs])
        further = tuple((inferred.batch, *shape) for shape in others)
        if values and values[0].channels_last and len(first) == 3:
            return Value((inferred.batch, *first[1:], first[0]), channels_last=True, others=further)
        return Value((inferred.batch, *first), others=further)

    def expected(self, inferred: ShapeInference, name: str) -> Layout:
        """How a plugin is given an operand."""
        value, item = inferred[name], inferred.item(name)
        if value.channels_last:
            return Layout.of(item, image_axes(item, "N+C"))
        return Layout.plain(item, item if value.constant else item[item[0] == 1 :] + (1,) * value.units)

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        """The parser hands over the operands as they lie, and keeps the first one's pending order."""
        for name in node.inputs:
            layout = self.expected(parser.inferred, name)
            if name in parser.held and parser.held[name].layout != layout:
                found = list(parser.held[name].layout.shape)
                raise parser.fault(
                    node, f"it hands over {name!r} as {found}, not as {list(layout.shape)} in the model's order"
                )
        layout = self.expected(parser.inferred, node.name)
        first = next((parser.held[name].order for name in node.inputs[:1] if name in parser.held), None)
        pending = first is not None and first != tuple(range(len(first)))
        return ParserTensor(layout, first if pending else tuple(range(len(layout.shape))))

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        inferred = out.inferred
        operands = [
            out.move(name, self.expected(inferred, name)) if name in out.placed else out.weights(name)
            for name in node.inputs
        ]
        return EmittedTensor(out.emit("Plugin", *operands, **node.attrs), self.expected(inferred, node.name))
