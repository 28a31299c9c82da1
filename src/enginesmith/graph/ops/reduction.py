"""Operations that look along whole axes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from enginesmith.graph.core import Node
from enginesmith.graph.layout import AxisMap, EmittedTensor, Layout, ParserTensor
from enginesmith.graph.ops.base import Op, need_floats
from enginesmith.graph.shape_inference import ShapeInference, Value
from enginesmith.graph.tensor import Tensor

if TYPE_CHECKING:
    from enginesmith.graph.parser import Parser
    from enginesmith.graph.rewriter import Rewriter


class Reduce(Op):
    def axes(self, node: Node, inferred: ShapeInference) -> list[int]:
        return sorted({inferred.axis(node, inferred[node.inputs[0]], axis) for axis in node.attrs["axes"]})

    def infer(self, node: Node, inferred: ShapeInference, x: Value) -> Value:
        if inferred.for_uff:
            need_floats(node, x)
        axes, keep = self.axes(node, inferred), bool(node.attrs.get("keepdims"))
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes)
        return Value(shape, x.dtype, units=x.units if keep else max(4 - len(shape), 0))

    def fold(self, node: Node, inferred: ShapeInference, *operands: Tensor) -> Tensor:
        (x,) = operands
        if node.attrs.get("func") == "prod" and x.dtype == "int64" and len(x.shape) == len(node.attrs["axes"]):
            return Tensor.of(
                [math.prod(x.values())], x.dtype, inferred[node.name].shape
            )  # a size: no need to load numpy
        return super().fold(node, inferred, x)

    def compute(self, node: Node, inferred: ShapeInference, x: Any) -> Any:
        reduce = getattr(x, node.attrs["func"])
        return reduce(tuple(node.attrs["axes"]), keepdims=node.attrs["keepdims"]).astype(x.dtype)

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        """The parser always keeps the reduced axes."""
        x = node.inputs[0]
        order = parser.settle(node, x).order
        if order is None and len(parser.held[x].layout.shape) == 4:
            order = 0, 1, 2, 3
        if not order or not node.attrs["axes"]:
            raise parser.fault(node, f"it has no record of the axes of {x!r}", "refused")
        rank = len(parser.inferred.item(x))
        wanted = {((axis if axis >= 0 else len(order) + 1 + axis) - 1, axis % rank) for axis in node.attrs["axes"]}
        if any(place >= len(order) for place, _ in wanted):
            raise parser.fault(node, "it has lost count of the axes", "refused")
        return parser.result(node, self._left(node, parser.inferred, parser.labels(node, x, wanted)))

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        axes = self.axes(node, out.inferred)
        labels = out.labels(node.inputs[0], *axes)
        name = out.arrange(node.inputs[0], labels)
        if axes:
            places = sorted(labels.index(axis) + 1 for axis in axes)
            name = out.reshape(name, out.layout(node.inputs[0], labels).shape)  # to record its axes
            name = out.emit("Reduce", name, func=node.attrs["func"], axes=places, keepdims=True)
        return out.result(node, name, self._left(node, out.inferred, labels))

    def _left(self, node: Node, inferred: ShapeInference, labels: AxisMap) -> AxisMap:
        """The result's labels, in the operand's places."""
        gone = self.axes(node, inferred)
        if node.attrs.get("keepdims"):
            return labels
        return [None if axis is None or axis in gone else axis - sum(other < axis for other in gone) for axis in labels]


class ArgMax(Reduce):
    def axes(self, node: Node, inferred: ShapeInference) -> list[int]:
        return [inferred.axis(node, inferred[node.inputs[0]], node.attrs["axis"])]

    def infer(self, node: Node, inferred: ShapeInference, x: Value) -> Value:
        return super().infer(node, inferred, x)._replace(dtype="int32", units=0)

    def compute(self, node: Node, inferred: ShapeInference, x: Any) -> Any:
        return getattr(x, node.op.lower())(node.attrs["axis"]).astype("int32")

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        x, axis = node.inputs[0], node.attrs["axis"]
        parser.settle(node, x)
        labels = self._left(node, parser.inferred, parser.labels(node, x, [(axis - 1, axis)]))
        if len(labels) == 1:
            raise parser.fault(node, "its result would have no axes", "refused")
        return parser.result(node, labels[: axis - 1] + labels[axis:])

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        (axis,) = self.axes(node, out.inferred)
        labels = out.labels(node.inputs[0], axis)
        place = labels.index(axis)
        name = out.emit(node.op, out.arrange(node.inputs[0], labels), axis=place + 1)
        return out.result(node, name, self._left(node, out.inferred, labels[:place] + labels[place + 1 :]))


class ArgMin(ArgMax):
    pass


class Softmax(Op):
    keeps_axes = True

    def axis(self, node: Node, inferred: ShapeInference) -> int:
        """Converters write 0 for the usual axis: the channels."""
        axis = node.attrs.get("axis") or (1 if node.attrs["inputs_orders"][0] == "NC+" else -1)
        return inferred.axis(node, inferred[node.inputs[0]], axis)

    def infer(self, node: Node, inferred: ShapeInference, x: Value) -> Value:
        need_floats(node, x)
        self.axis(node, inferred)
        return x._replace(channels_last=False, others=())

    def compute(self, node: Node, inferred: ShapeInference, x: Any) -> Any:
        import numpy as np

        raised = np.exp(x - x.max(self.axis(node, inferred), keepdims=True))
        return raised / raised.sum(self.axis(node, inferred), keepdims=True)

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        """The parser ignores the axis, and takes the third from the end."""
        held = parser.settle(node, node.inputs[0])
        wanted = max(len(held.layout.shape) - 3, 0), self.axis(node, parser.inferred)
        labels = parser.labels(node, node.inputs[0], [wanted])
        return parser.result(node, labels)

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        x, axis, item = node.inputs[0], self.axis(node, out.inferred), out.inferred.item(node.name)
        labels = out.labels(x, axis)
        layout, place = Layout.of(item, labels), labels.index(axis)
        if place != len(labels) - 3:
            layout = layout._replace(
                shape=(math.prod(layout.shape[:place]), item[axis], math.prod(layout.shape[place + 1 :]), 1)
            )
        name = out.emit("Softmax", out.move(x, layout), axis=len(layout.shape) - 2, inputs_orders=["NC+"])
        return EmittedTensor(name, layout)
