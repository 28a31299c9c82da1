"""Operations that pick elements."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from enginesmith.base.attribute_types import DType
from enginesmith.base.errors import ModelError, UnsupportedByUff
from enginesmith.graph.core import Node
from enginesmith.graph.layout import AxisMap, EmittedTensor, Layout, ParserTensor, at_least_three
from enginesmith.graph.ops.base import Op
from enginesmith.graph.shape_inference import Shape, ShapeInference, Value, mixes_batch
from enginesmith.graph.tensor import Tensor

if TYPE_CHECKING:
    from enginesmith.graph.parser import Parser
    from enginesmith.graph.rewriter import Rewriter


def slice_of(out: Rewriter, name: str, begin: list[int], end: list[int]) -> str:
    """A slice in the only form that the parser reads correctly: every axis, from the front, in steps of 1."""
    bounds = map(out.constant, (begin, end, [1] * len(begin)))
    return out.emit("StridedSlice", name, *bounds, begin_mask=1, end_mask=1, shrink_axis_mask=0)


def gather_fields(axis: int, dtype: str) -> dict[str, Any]:
    return {"axis": axis, "indices_dtype": DType("int32"), "params_dtype": DType(dtype)}


def gather_of(out: Rewriter, name: str, indices: str, axis: int, dtype: str) -> str:
    return out.emit("GatherV2", name, indices, **gather_fields(axis, dtype))


class StridedSlice(Op):
    operands = 4

    def picks(self, node: Node, shape: Shape, begin: list[int], end: list[int], strides: list[int]) -> list[range]:
        """For each axis, the positions that are kept."""
        picks = [range(size) for size in shape]
        for axis, (first, last, step) in enumerate(zip(begin, end, strides, strict=True)):
            if self._masked(node, "shrink_axis", axis):
                picks[axis] = range(picks[axis][first], picks[axis][first] + 1)
            else:
                start = None if self._masked(node, "begin", axis) else first
                picks[axis] = picks[axis][start : None if self._masked(node, "end", axis) else last : step]
        return picks

    def _masked(self, node: Node, mask: str, axis: int) -> bool:
        return bool(node.attrs.get(f"{mask}_mask", 0) >> axis & 1)

    def _picks(self, node: Node, inferred: ShapeInference) -> list[range]:
        bounds = (inferred.ints(node, name, "bounds") for name in node.inputs[1:])
        return self.picks(node, inferred[node.inputs[0]].shape, *bounds)

    def _kept(self, node: Node, picks: list[range]) -> Shape:
        return tuple(len(pick) for axis, pick in enumerate(picks) if not self._masked(node, "shrink_axis", axis))

    def infer(self, node: Node, inferred: ShapeInference, x: Value, *bounds: Value) -> Value:
        picks = self._picks(node, inferred)
        if not x.constant and inferred.batch > 1 and picks[0] != range(x.shape[0]):
            raise mixes_batch(node)
        shape = self._kept(node, picks)
        return Value(shape, x.dtype, channels_last=x.channels_last and len(shape) == 4, units=x.units)

    def fold(self, node: Node, inferred: ShapeInference, *operands: Tensor) -> Tensor:
        x, *bounds = operands
        picks = self.picks(node, x.shape, *(bound.values() for bound in bounds))
        if len(picks) == 1:  # usually a shape: no need to load numpy
            values = x.values()
            return Tensor.of([values[index] for index in picks[0]], x.dtype, self._kept(node, picks))
        array = x.array()
        for axis, pick in enumerate(picks):
            array = array.take(pick, axis)
        return Tensor.from_array(array.reshape(self._kept(node, picks)))

    def parse_constant(self, node: Node, parser: Parser) -> None:
        parser.constant(node, node.inputs[0])
        begin, end, strides = (parser.ints(node, name) for name in node.inputs[1:])
        if len(parser.inferred[node.inputs[0]].shape) != 1 or strides != [1] or min(begin + end) < 0:
            super().parse_constant(node, parser)

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        """The parser slices the axes as they lie, whatever order is pending."""
        x, inferred = node.inputs[0], parser.inferred
        held, picks = parser.tensor(node, x), self._picks(node, inferred)
        begin, end, strides = (parser.ints(node, name) for name in node.inputs[1:])
        if node.attrs.get("shrink_axis_mask") or not len(picks) == len(begin) == len(held.layout.shape) + 1:
            raise parser.fault(node, "it needs bounds for each of its own axes, and removes none", "refused")
        taken = []
        for axis, size in enumerate(held.layout.shape, 1):
            first = 0 if self._masked(node, "begin", axis) else begin[axis]
            last = size if self._masked(node, "end", axis) else end[axis] + size * (end[axis] < 0)
            step = strides[axis]
            taken.append(range(first, first + (last - first) * step, step))  # it counts as if the step were 1
            if not (0 <= first < min(last, size) and 0 <= taken[-1][-1] < size):
                raise parser.fault(node, f"it would read beyond axis {axis}", "refused")
        labels = parser.labels(node, x)
        if len(picks[0]) != inferred[x].shape[0] or taken != [picks[axis] if axis else range(1) for axis in labels]:
            raise parser.fault(node, f"it holds {x!r} as {list(held.layout.shape)}, and takes other elements")
        return parser.result(node, labels, held.order)

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        x, inferred = node.inputs[0], out.inferred
        item, labels = inferred.item(x), out.labels(x)
        picks = self._picks(node, inferred)
        if inferred.batch > 1:
            picks[0] = range(item[0])
        name, shape = out.arrange(x, labels), Layout.of(item, labels).shape
        ranges = [range(1) if axis is None else picks[axis] for axis in labels]
        spans = [pick if pick.step == 1 else range(size) for pick, size in zip(ranges, shape, strict=True)]
        if tuple(map(len, spans)) != shape:
            name = slice_of(out, name, [0, *(span.start for span in spans)], [1, *(span.stop for span in spans)])
        for place, pick in enumerate(ranges):
            if pick.step != 1:
                name = gather_of(out, name, out.constant(pick), place + 1, inferred[x].dtype)
        sliced = tuple(map(len, picks))
        layout = Layout.of(sliced, labels).reshaped(sliced, inferred.item(node.name))
        assert layout  # only axes of size 1 went
        return EmittedTensor(name, layout)


class GatherV2(Op):
    operands = 2

    def axis(self, node: Node, inferred: ShapeInference) -> int:
        return inferred.axis(node, inferred[node.inputs[0]], node.attrs.get("axis", 0))

    def infer(self, node: Node, inferred: ShapeInference, x: Value, indices: Value) -> Value:
        axis = self.axis(node, inferred)
        if not indices.constant and (axis or not x.constant):
            raise UnsupportedByUff(
                f"{node} takes its indices from the model's input. UFF only does that for rows of a constant table. "
                "Cut the graph before this node."
            )
        if indices.constant and not all(0 <= i < x.shape[axis] for i in inferred.ints(node, node.inputs[1], "indices")):
            raise ModelError(f"{node} has indices beyond axis {axis} of {inferred.show(x)}. Check the input sizes.")
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        return Value(shape, x.dtype, channels_last=x.channels_last and len(indices.shape) == 1)

    def compute(self, node: Node, inferred: ShapeInference, x: Any, indices: Any) -> Any:
        return x.take(indices, self.axis(node, inferred))

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        """The parser gathers along the axes as they lie, whatever order is pending."""
        (x, indices), axis = node.inputs, node.attrs.get("axis", 0)
        table, chosen = parser.tensor(node, x), parser.tensor(node, indices)
        if parser.inferred[x].constant:
            if x in parser.held or axis or not chosen.layout.in_order:
                raise parser.fault(node, "it picks along the wrong axis of the table")
            shape = chosen.layout.shape + table.layout.shape[1:]
            return ParserTensor(Layout.plain(parser.inferred.item(node.name), shape), (), chosen.fresh)
        count = len(chosen.layout.shape)
        if count != 1 and table.order not in (None, tuple(range(len(table.order or ())))):
            raise parser.fault(node, "its pending order has another number of axes", "refused")
        labels = self._labels(parser.labels(node, x, [(axis - 1, axis)]), axis, count)
        return parser.result(node, labels, table.order if count == 1 else ())._replace(fresh=table.fresh)

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        (x, indices), inferred, axis = node.inputs, out.inferred, self.axis(node, out.inferred)
        if inferred[x].constant:
            count = math.prod(inferred.item(indices))
            flat = out.move(indices, Layout.plain(inferred.item(indices), (count, 1, 1)))
            table = out.weights(x, (inferred[x].shape[0], math.prod(inferred[x].shape[1:])))
            shape = at_least_three([size for size in inferred.item(node.name) if size != 1])
            name = out.reshape(gather_of(out, table, flat, 0, inferred[x].dtype), shape)
            return EmittedTensor(name, Layout.plain(inferred.item(node.name), shape))
        labels, chosen = out.labels(x, axis), inferred.ints(node, indices, "indices")
        name = gather_of(out, out.arrange(x, labels), out.constant(chosen), labels.index(axis) + 1, inferred[x].dtype)
        sizes = [
            len(chosen) if label == axis else size
            for label, size in zip(labels, Layout.of(inferred.item(x), labels).shape, strict=True)
        ]
        memory = Layout.of(inferred.item(node.name), self._labels(labels, axis, len(inferred[indices].shape))).memory
        return EmittedTensor(name, Layout(tuple(sizes), memory))

    def _labels(self, labels: AxisMap, axis: int, count: int) -> AxisMap:
        """The labels once `axis` has become `count` axes."""
        found: AxisMap = []
        for label in labels:
            if label == axis:
                found += range(axis, axis + count)
            else:
                found.append(label if label is None or label < axis else label + count - 1)
        return found


class Gather(GatherV2):
    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        raise parser.fault(node, "it picks along the second axis, not the first")
