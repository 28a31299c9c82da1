"""Inputs, constants and shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from enginesmith.base.errors import ModelError
from enginesmith.graph.core import Node
from enginesmith.graph.layout import EmittedTensor, Layout, ParserTensor, at_least_three
from enginesmith.graph.ops.base import Op
from enginesmith.graph.shape_inference import ShapeInference, Value
from enginesmith.graph.tensor import CODES, Tensor, item_size

if TYPE_CHECKING:
    from enginesmith.graph.parser import Parser
    from enginesmith.graph.rewriter import Rewriter


class Input(Op):
    operands = 0

    def infer(self, node: Node, inferred: ShapeInference) -> Value:
        return Value((inferred.batch, *node.attrs["shape"][1:]), node.attrs["dtype"])

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        how, item = parser.registrations[node.name], parser.inferred.item(node.name)
        axes = how["permutation"] or range(len(item) - 1)
        layout = Layout.of(item, [axis + 1 for axis in axes])._replace(shape=tuple(how["shape"]))
        if how["order"] == "NHWC":
            return ParserTensor(layout, (0, 1, 2), alias=node.name)
        return ParserTensor(layout, None, fresh=True, alias=node.name)

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        out.graph.nodes[node.name] = Node(node.name, "Input", attrs=dict(node.attrs))
        item = out.inferred.item(node.name)
        if out.layouts.get(node.name) == "NHWC" and len(item) == 4:
            # A pool that changes nothing tells the parser the layout, so that both ways of registering an image work.
            name = out.emit("Pool", node.name, func="max", kernel=[1, 1], strides=[1, 1], inputs_orders=["N+C"])
            return out.result(node, out.emit("Transpose", name, permutation=[0, 3, 1, 2]), [3, 1, 2])
        shape = at_least_three(item[1:])
        return EmittedTensor(out.reshape(node.name, shape), Layout.plain(item, shape))


class Const(Op):
    operands = 0

    def infer(self, node: Node, inferred: ShapeInference) -> Value:
        value = node.attrs["value"]
        if value.dtype not in CODES:
            raise ModelError(f"{node} has a type that UFF lacks. Convert the model again.")
        if len(value.data) != value.size * item_size(value.dtype):
            raise ModelError(
                f"{node} has shape {list(value.shape)} but holds {len(value.data) // item_size(value.dtype)} values. "
                "Convert the model again."
            )
        return Value(value.shape, value.dtype, constant=True)

    def fold(self, node: Node, inferred: ShapeInference, *operands: Tensor) -> Tensor:
        return node.attrs["value"]

    def parse_constant(self, node: Node, parser: Parser) -> None:
        if not node.attrs["value"].size:
            raise parser.fault(node, "it is empty", "refused")


class Shape(Op):
    folds = False

    def infer(self, node: Node, inferred: ShapeInference, x: Value) -> Value:
        return Value((len(x.shape),), "int32", constant=True)

    def fold(self, node: Node, inferred: ShapeInference, *operands: Tensor) -> Tensor:
        return Tensor.of(inferred[node.inputs[0]].shape, "int64")  # wide enough for products with the batch

    def parse_constant(self, node: Node, parser: Parser) -> None:
        if node.inputs[0] not in parser.held:
            raise parser.fault(node, "it cannot take the shape of a constant", "refused")
        held = parser.held[node.inputs[0]]
        shape = held.layout.shape
        if held.order is not None and len(held.order) == len(shape):
            shape = tuple(shape[place] for place in held.order)
        parser.known[node.name] = Tensor.of([0, *shape], "int64")
