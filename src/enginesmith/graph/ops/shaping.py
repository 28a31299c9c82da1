"""Operations that give the same elements another shape or order."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from enginesmith.base.errors import ModelError
from enginesmith.graph.core import Node
from enginesmith.graph.layout import EmittedTensor, Layout, ParserTensor, at_least_three
from enginesmith.graph.ops.base import Op
from enginesmith.graph.shape_inference import ANY_BATCH, BatchError, Shape, ShapeInference, Value, moves_batch
from enginesmith.graph.tensor import Tensor

if TYPE_CHECKING:
    from enginesmith.graph.parser import Parser
    from enginesmith.graph.rewriter import Rewriter


class Reshape(Op):
    operands = 2

    def infer(self, node: Node, inferred: ShapeInference, x: Value, *others: Value) -> Value:
        target = inferred.ints(node, node.inputs[1], "shape")
        shape = _resolve(target, math.prod(x.shape))
        if shape is None:
            wanted = inferred.show(Value(tuple(target)))
            raise (BatchError if inferred.batch == ANY_BATCH else ModelError)(
                f"{node} cannot give {node.inputs[0]!r}, of shape {inferred.show(x)}, the shape {wanted}. "
                "Check the input sizes."
            )
        if not x.constant and inferred.batch > 1 and (not shape or shape[0] % inferred.batch):
            raise moves_batch(node)
        return Value(shape, x.dtype, units=max(4 - len(shape), 0))

    def fold(self, node: Node, inferred: ShapeInference, *operands: Tensor) -> Tensor:
        return operands[0]._replace(shape=inferred[node.name].shape)

    def parse_constant(self, node: Node, parser: Parser) -> None:
        if node.op != "Reshape" or node.inputs[0] in parser.held:
            super().parse_constant(node, parser)
        if tuple(parser.ints(node, node.inputs[1])) != parser.inferred[node.name].shape:
            raise parser.fault(node, "the new shape of a constant must be given in full", "refused")

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        held, target = parser.settle(node, node.inputs[0]), parser.ints(node, node.inputs[1])[1:]
        copied = [size or (*held.layout.shape, *target)[place] for place, size in enumerate(target)]
        shape = _resolve(copied, math.prod(held.layout.shape))
        if shape is None:
            raise parser.fault(node, "it cannot move elements into or out of the batch axis", "refused")
        return ParserTensor(parser.reshaped(node, held)._replace(shape=at_least_three(shape)), tuple(range(len(shape))))

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        x, after = node.inputs[0], out.inferred.item(node.name)
        name, layout = out.placed[x]
        if unmoved := layout.reshaped(out.inferred.item(x), after):
            return EmittedTensor(name, unmoved)
        shape = at_least_three([size for size in after if size != 1])
        return EmittedTensor(out.move(x, Layout.plain(out.inferred.item(x), shape)), Layout.plain(after, shape))


class Flatten(Reshape):
    operands = 1

    def infer(self, node: Node, inferred: ShapeInference, x: Value, *others: Value) -> Value:
        return Value((x.shape[0], math.prod(x.shape[1:])), x.dtype)

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        """The parser adds no layer, since a dense layer flattens by itself."""
        x = node.inputs[0]
        before = parser.tensor(node, x)
        held = parser.settle(node, x)
        return held._replace(layout=parser.reshaped(node, held), alias=held.alias or x, order=before.order)


class Squeeze(Reshape):
    operands = 1

    def infer(self, node: Node, inferred: ShapeInference, x: Value, *others: Value) -> Value:
        axes = {inferred.axis(node, x, axis) for axis in node.attrs["axes"]}
        if any(x.shape[axis] != 1 for axis in axes):
            raise ModelError(
                f"{node} removes an axis of {inferred.show(x)} whose size is not 1. Check the input sizes."
            )
        shape = tuple(size for axis, size in enumerate(x.shape) if (axis not in axes if axes else size != 1))
        return Value(shape, x.dtype, units=max(4 - len(shape), 0))

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        parser.look_back(node, "abort")
        return parser.ignore(node)


class ExpandDims(Reshape):
    operands = 1

    def infer(self, node: Node, inferred: ShapeInference, x: Value, *others: Value) -> Value:
        axis = inferred.axis(node, x, node.attrs["axis"], len(x.shape) + 1)
        return Value((*x.shape[:axis], 1, *x.shape[axis:]), x.dtype, units=max(3 - len(x.shape), 0))

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        held, place = parser.settle(node, node.inputs[0]), max(node.attrs["axis"] - 1, 0)
        shape = held.layout.shape
        if node.attrs["axis"] < 0 or place > len(shape):
            raise parser.fault(node, "its axis is negative or out of range", "abort")
        shape = (*shape[:place], 1, *shape[place:])
        return ParserTensor(parser.reshaped(node, held)._replace(shape=at_least_three(shape)), ())


class Transpose(Op):
    def infer(self, node: Node, inferred: ShapeInference, x: Value) -> Value:
        permutation = node.attrs["permutation"]
        if sorted(permutation) != list(range(len(x.shape))):
            raise ModelError(
                f"{node} cannot put the axes of {inferred.show(x)} in the order {permutation}. Check the input sizes."
            )
        if permutation[0] and inferred.batch > 1 and not x.constant:
            raise moves_batch(node)  # recurrent layers put time first
        return Value(tuple(x.shape[axis] for axis in permutation), x.dtype)

    def compute(self, node: Node, inferred: ShapeInference, x: Any) -> Any:
        return x.transpose(node.attrs["permutation"])

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        """The parser only notes the new order, and by mistake notes it on the operand too."""
        held, (batch, *axes) = parser.tensor(node, node.inputs[0]), node.attrs["permutation"]
        if batch:
            raise parser.fault(node, "it cannot move the batch axis", "refused")
        parser.look_back(node, "abort")
        order = held.order
        if order is None or order == tuple(range(len(order))):
            order = tuple(range(len(axes)))
        if len(order) != len(axes):
            raise parser.fault(node, "its pending order has another number of axes", "refused")
        held = parser.change(node.inputs[0], held._replace(order=tuple(order[axis - 1] for axis in axes)))
        return held._replace(layout=self._renumber(node, held.layout), alias=None)

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        name, layout = out.placed[node.inputs[0]]
        return EmittedTensor(name, self._renumber(node, layout))

    def _renumber(self, node: Node, layout: Layout) -> Layout:
        permutation = node.attrs["permutation"]
        return layout.renumbered([permutation.index(axis) for axis in range(len(permutation))])


def _resolve(target: list[int], count: int) -> Shape | None:
    """The shape with its -1 filled in, or None if it cannot hold `count` elements."""
    known = math.prod(size for size in target if size != -1)
    shape = tuple(count // max(known, 1) if size == -1 else size for size in target)
    return shape if math.prod(shape) == count and target.count(-1) < 2 and min(shape, default=0) >= 0 else None
