"""Operations that put tensors, or zeros, side by side."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from enginesmith.base.errors import ModelError
from enginesmith.graph.core import Node
from enginesmith.graph.layout import AxisMap, EmittedTensor, ParserTensor
from enginesmith.graph.ops.base import Op, need_floats
from enginesmith.graph.shape_inference import Shape, ShapeInference, Value, moves_batch
from enginesmith.graph.tensor import Tensor

if TYPE_CHECKING:
    from enginesmith.graph.parser import Parser
    from enginesmith.graph.rewriter import Rewriter


class Concat(Op):
    operands = None
    keeps_axes = True

    def axis(self, node: Node, inferred: ShapeInference) -> int:
        return inferred.axis(node, _leader(node, inferred), node.attrs["axis"])

    def infer(self, node: Node, inferred: ShapeInference, *values: Value) -> Value:
        first, axis = _leader(node, inferred), self.axis(node, inferred)
        shapes = [shape for value in values for shape in _shapes(value, first)]
        if len({(shape[:axis], shape[axis + 1 :], len(shape)) for shape in shapes}) > 1:
            listed = ", ".join(dict.fromkeys(map(inferred.show, values)))
            raise ModelError(f"{node} cannot join the shapes {listed} along axis {axis}. Check the input sizes.")
        shape = (*first.shape[:axis], sum(shape[axis] for shape in shapes), *first.shape[axis + 1 :])
        return first._replace(shape=shape, others=())

    def compute(self, node: Node, inferred: ShapeInference, *arrays: Any) -> Any:
        import numpy as np

        return np.concatenate(arrays, node.attrs["axis"])

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        """The parser follows the first operand whose order it knows, and tries to bring later ones into line."""
        axis, rank = node.attrs["axis"], len(parser.inferred.item(node.name))
        order: Shape | None = None
        for name in node.inputs:
            held = parser.tensor(node, name)
            if not order:
                order = held.order
            elif _pending(held.order) != _pending(order):
                parser.settle(node, name)
                parser.transpose(node, name, order)
        if axis < 1 or (_pending(order) and axis > len(order or ())):
            verdict: Any = "refused" if _pending(order) else "wrong"
            raise parser.fault(node, "its axis must be counted from the front, after the batch", verdict)
        place = order[axis - 1] if order and _pending(order) else axis - 1
        found = []
        for name in node.inputs:
            shift = rank - len(parser.inferred.item(name))  # a constant lacks the batch axis
            labels = parser.labels(node, name, [(place, axis - shift)])
            found.append([None if label is None else label + shift for label in labels])
        if any(labels != found[0] for labels in found):
            raise parser.fault(node, "it holds the operands with their axes in different places")
        return parser.result(node, found[0], order)

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        axis, rank = self.axis(node, out.inferred), len(out.inferred.item(node.name))
        labels = out.labels(next(name for name in node.inputs if name in out.placed), axis)
        names = [name for name in node.inputs if math.prod(out.inferred.item(name))]
        return out.result(node, _join(node, out, names, labels, labels.index(axis), rank), labels)


class Stack(Op):
    operands = None

    def infer(self, node: Node, inferred: ShapeInference, *values: Value) -> Value:
        first = _leader(node, inferred)
        axis = inferred.axis(node, first, node.attrs["axis"], len(first.shape) + 1)
        if any(_shapes(value, first) != [first.shape] for value in values):
            raise ModelError(f"{node} stacks tensors of different shapes. Check the input sizes.")
        return Value((*first.shape[:axis], len(values), *first.shape[axis:]), first.dtype)

    def fold(self, node: Node, inferred: ShapeInference, *operands: Tensor) -> Tensor:
        if inferred[node.name].dtype.startswith("int") and not operands[0].shape:  # a shape: no need to load numpy
            return Tensor.of([operand.values()[0] for operand in operands], "int64")
        return super().fold(node, inferred, *operands)

    def compute(self, node: Node, inferred: ShapeInference, *arrays: Any) -> Any:
        import numpy as np

        return np.stack(arrays, node.attrs["axis"])

    def parse_constant(self, node: Node, parser: Parser) -> None:
        if node.attrs["axis"] or any(name in parser.held for name in node.inputs):
            super().parse_constant(node, parser)

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        raise parser.fault(node, "it only stacks constants", "refused")

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        axis = node.attrs["axis"] % len(out.inferred.item(node.name))
        labels = out.labels(next(name for name in node.inputs if name in out.placed))
        others = [None if label is None else label + (label >= axis) for label in labels]
        return out.result(node, _join(node, out, node.inputs, [None, *labels], 0), [axis, *others])


class Pad(Op):
    operands = 2
    keeps_axes = True

    def amounts(self, node: Node, inferred: ShapeInference) -> dict[int, tuple[int, int]]:
        """Before and after, for each axis that grows."""
        flat = inferred.ints(node, node.inputs[1], "amounts")
        pairs = zip(inferred[node.inputs[0]].shape, flat[::2], flat[1::2], strict=True)
        return {axis: (before, after) for axis, (_, before, after) in enumerate(pairs) if before or after}

    def infer(self, node: Node, inferred: ShapeInference, x: Value, amounts: Value) -> Value:
        if inferred.for_uff:
            need_floats(node, x)
        shape = list(x.shape)
        for axis, pair in self.amounts(node, inferred).items():
            shape[inferred.axis(node, x, axis)] += sum(pair)
        return x._replace(shape=tuple(shape), others=())

    def compute(self, node: Node, inferred: ShapeInference, x: Any, amounts: Any) -> Any:
        import numpy as np

        return np.pad(x, amounts)

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        """TensorRT only pads the last two axes, and the parser rarely manages to move others there."""
        x, axes = node.inputs[0], list(self.amounts(node, parser.inferred))
        held = parser.tensor(node, x)
        parser.constant(node, node.inputs[1])
        if len(held.layout.shape) != 3 or len(parser.inferred.item(x)) != 4 or len(axes) > 2 or 0 in axes:
            raise parser.fault(node, "it only pads two axes of an image", "abort")
        if not axes:
            parser.look_back(node, "wrong")
            return parser.ignore(node)
        order = held.order or (0, 1, 2)
        if len(order) != 3:
            raise parser.fault(node, "its pending order has another number of axes", "refused")
        if order == (1, 2, 0) and 3 in axes and 1 not in axes:
            held, order = parser.settle(node, x)._replace(order=()), (0, 1, 2)
        if any(order[axis - 1] == 0 for axis in axes):
            raise parser.fault(node, "it takes the padded axis for the channels, and leaves it alone")
        labels = parser.labels(node, x, [(order[axis - 1], axis) for axis in axes])
        return held._replace(layout=parser.result(node, labels).layout, alias=None)

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        amounts = self.amounts(node, out.inferred)
        labels = out.labels(node.inputs[0], *amounts)
        name, shape = out.arrange(node.inputs[0], labels), out.layout(node.inputs[0], labels).shape
        pairs = [amounts.get(axis, (0, 0)) if axis is not None else (0, 0) for axis in labels]
        return out.result(node, _padded(out, name, shape, pairs), labels)


def _padded(out: Rewriter, name: str, shape: Shape, pairs: list[tuple[int, int]]) -> str:
    """A tensor of the new graph, with this many zeros before and after along each of its axes."""

    def pad(name: str, rows: tuple[int, int], columns: tuple[int, int]) -> str:
        return out.emit("Pad", name, out.constant(Tensor.of([0, 0, 0, 0, *rows, *columns], shape=(4, 2))))

    if len(shape) == 3 and not any(pairs[0]):
        return pad(name, *pairs[1:]) if any(map(any, pairs)) else name
    sizes = list(shape)
    for place, pair in enumerate(pairs):  # one axis at a time, as the middle one of three
        if any(pair):
            name = out.reshape(name, (math.prod(sizes[:place]), sizes[place], math.prod(sizes[place + 1 :])))
            name = pad(name, pair, (0, 0))
            sizes[place] += sum(pair)
    return out.reshape(name, sizes)


def _join(node: Node, out: Rewriter, names: list[str], labels: AxisMap, place: int, rank: int | None = None) -> str:
    """TensorRT joins a constant to the first image alone. So its room is padded with zeros, and it is added there."""
    if all(name in out.placed for name in names):
        return out.emit("Concat", *(out.arrange(name, labels, rank) for name in names), axis=place + 1)
    import numpy as np

    shapes = [out.layout(name, labels, rank).shape for name in names]
    ends = np.cumsum([0, *(shape[place] for shape in shapes)]).tolist()
    tensors = [index for index, name in enumerate(names) if name in out.placed]
    parts: list[str] = []
    for index, following in zip(tensors, [*tensors[1:], len(names)], strict=True):
        room = 0 if parts else ends[index], ends[following] - ends[index + 1]
        pairs = [room if at == place else (0, 0) for at in range(len(labels))]
        parts.append(_padded(out, out.arrange(names[index], labels, rank), shapes[index], pairs))
    joined = out.emit("Concat", *parts, axis=place + 1) if parts[1:] else parts[0]
    blocks = [
        np.zeros(shape, "float32") if name in out.placed else out.array(name, labels, rank)
        for name, shape in zip(names, shapes, strict=True)
    ]
    filling = np.concatenate(blocks, place)
    return out.emit("Binary", joined, out.tensor(filling), func="add") if filling.any() else joined


def _leader(node: Node, inferred: ShapeInference) -> Value:
    """The first operand that is no constant. Constants can join it only if each image gets the same single row."""
    values = [inferred[name] for name in node.inputs]
    leader = next((value for value in values if not value.constant), values[0])
    if inferred.batch > 1 and not leader.constant:
        for value in [value for value in values if value.constant and len(value.shape) == len(leader.shape)]:
            if leader.shape[0] != inferred.batch or value.shape[0] == inferred.batch:
                raise moves_batch(node)
    return leader


def _shapes(value: Value, leader: Value) -> list[Shape]:
    """All of a plugin's outputs are joined. A constant is repeated for each image."""
    if value.constant and not leader.constant:
        rest = value.shape if len(value.shape) < len(leader.shape) else value.shape[1:]
        if rest == value.shape or value.shape[0] == 1:
            return [(leader.shape[0], *rest)]
    return [value.shape, *value.others]


def _pending(order: Shape | None) -> Shape | None:
    return None if order is None or order == tuple(range(len(order))) else order
