"""Operations on each element alone."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from enginesmith.base.errors import ModelError, UnsupportedByUff
from enginesmith.graph.core import Node
from enginesmith.graph.layout import AxisMap, EmittedTensor, ParserTensor, long_axes
from enginesmith.graph.ops.base import Op, need_floats
from enginesmith.graph.shape_inference import Shape, ShapeInference, Value, mixes_batch
from enginesmith.graph.tensor import Tensor

if TYPE_CHECKING:
    from enginesmith.graph.parser import Parser
    from enginesmith.graph.rewriter import Rewriter


# The functions by their names in numpy.
UNARY = {
    name: name for name in ("exp", "log", "abs", "sqrt", "square", "sin", "cos", "tan", "sinh", "cosh", "ceil", "floor")
} | {"neg": "negative"}
UNARY |= {name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")}
BINARY = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "min": "minimum",
    "max": "maximum",
    "pow": "power",
}
ACTIVATIONS = "relu", "relu6", "sigmoid", "tanh", "elu", "selu", "softsign", "softplus"
FOLDED_BY_PARSER = "neg", "exp", "log", "abs", "sqrt", "rsqrt", "square", "sin"


class Identity(Op):
    keeps_axes = True

    def infer(self, node: Node, inferred: ShapeInference, x: Value) -> Value:
        return x._replace(others=())

    def fold(self, node: Node, inferred: ShapeInference, *operands: Tensor) -> Tensor:
        return operands[0]

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        return parser.tensor(node, node.inputs[0])._replace(alias=None)

    parse_constant = parse

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        return out.placed[node.inputs[0]]


class Activation(Identity):
    functions: tuple[str, ...] = ACTIVATIONS
    fold = Op.fold

    def infer(self, node: Node, inferred: ShapeInference, x: Value) -> Value:
        if inferred.for_uff:
            need_floats(node, x)
        if self.functions and node.attrs["func"] not in self.functions:
            raise ModelError(f"{node} has the unknown function {node.attrs['func']!r}. Convert the model again.")
        return super().infer(node, inferred, x)

    def compute(self, node: Node, inferred: ShapeInference, x: Any) -> Any:
        import numpy as np

        return {
            "relu": lambda: np.maximum(x, 0),
            "relu6": lambda: np.clip(x, 0, 6),
            "sigmoid": lambda: 1 / (1 + np.exp(-x)),
            "tanh": lambda: np.tanh(x),
            "elu": lambda: np.where(x > 0, x, np.expm1(x)),
            "selu": lambda: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
            "softsign": lambda: x / (1 + abs(x)),
            "softplus": lambda: np.logaddexp(x, 0),
        }[node.attrs["func"]]().astype(x.dtype)

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        name, layout = out.placed[node.inputs[0]]
        return EmittedTensor(out.emit(node.op, name, **node.attrs), layout)


class LeakyRelu(Activation):
    functions = ()

    def compute(self, node: Node, inferred: ShapeInference, x: Any) -> Any:
        return x.clip(0, None) + x.clip(None, 0) * x.dtype.type(node.attrs["alpha"])


class Unary(Activation):
    functions = (*UNARY, "rsqrt")

    def compute(self, node: Node, inferred: ShapeInference, x: Any) -> Any:
        import numpy as np

        return np.reciprocal(np.sqrt(x)) if node.attrs["func"] == "rsqrt" else getattr(np, UNARY[node.attrs["func"]])(x)

    def parse_constant(self, node: Node, parser: Parser) -> ParserTensor | None:  # type: ignore[override]
        if node.inputs[0] in parser.held:
            return self.parse(node, parser)
        return None if node.attrs["func"] in FOLDED_BY_PARSER else Op.parse_constant(self, node, parser)


class Binary(Op):
    operands = 2
    keeps_axes = True

    def infer(self, node: Node, inferred: ShapeInference, a: Value, b: Value) -> Value:
        if inferred.for_uff:
            need_floats(node, a, b)
        BINARY[node.attrs["func"]]
        return broadcast(node, inferred, a, b)

    def compute(self, node: Node, inferred: ShapeInference, a: Any, b: Any) -> Any:
        import numpy as np

        if node.attrs["func"] == "div" and a.dtype.kind == b.dtype.kind == "i":
            return (a - np.fmod(a, b)) // b  # towards zero
        return getattr(np, BINARY[node.attrs["func"]])(a, b).astype(np.result_type(a, b))

    def parse_constant(self, node: Node, parser: Parser) -> None:
        a, b = (parser.inferred[name].shape for name in node.inputs)
        if any(name in parser.held for name in node.inputs) or node.attrs["func"] == "pow":
            super().parse_constant(node, parser)
        if a != b and a not in ((), (1,)) and b not in ((), (1,)):
            raise parser.fault(node, "it cannot combine constants of different shapes", "refused")

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        a, b = node.inputs
        if a not in parser.held or b not in parser.held:
            return self._parse_scale(node, parser, *((a, b) if a in parser.held else (b, a)))
        first, second = parser.held[a], parser.held[b]
        if node.attrs["func"] == "pow":
            raise parser.fault(node, "it only has constant exponents", "refused")
        if first.layout == second.layout and parser.inferred.item(a) == parser.inferred.item(b):
            return first._replace(alias=None)
        if len(first.layout.shape) != len(second.layout.shape):
            raise parser.fault(node, "it holds the operands with different numbers of axes", "refused")
        rank = len(parser.inferred.item(node.name))
        x, y = (
            [
                axis if axis is None else axis + rank - len(parser.inferred.item(name))
                for axis in parser.labels(node, name)
            ]
            for name in node.inputs
        )
        labels = [q if p is None else p for p, q in zip(x, y, strict=True)]
        used = [axis for axis in labels if axis is not None]
        if len(set(used)) < len(used) or any(q not in (None, axis) for q, axis in zip(y, labels, strict=True)):
            raise parser.fault(node, "it holds the operands with their axes in different orders")
        return first._replace(layout=parser.result(node, labels).layout, alias=None)

    def _parse_scale(self, node: Node, parser: Parser, tensor: str, constant: str) -> ParserTensor:
        """With a constant operand the parser makes a scale layer, and picks its mode by the count of values alone."""
        held, function, item = parser.tensor(node, tensor), node.attrs["func"], parser.inferred.item(node.name)
        if function in ("min", "max") or (constant == node.inputs[0] and function not in ("add", "mul")):
            raise parser.fault(node, f"it has no {function} with a constant on that side", "refused")
        if len(held.layout.shape) < 3:
            raise parser.fault(node, "a constant operand needs a tensor with three axes", "refused")
        varies = long_axes(_widen(parser.inferred[constant].shape, len(item)))
        count = math.prod(item[axis] for axis in varies)
        if count not in (1, held.layout.shape[-3], math.prod(held.layout.shape)):
            raise parser.fault(node, f"{count} values fit neither the channels nor the whole tensor", "refused")
        whole = varies == held.layout.memory and math.prod(held.layout.shape[-3:]) == count
        if item != parser.inferred.item(tensor) or not (
            count == 1 or whole or varies == (parser.labels(node, tensor)[-3],)
        ):
            raise parser.fault(node, "it spreads the constant along the wrong axis")
        return held._replace(alias=None)

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        inferred, function, item = out.inferred, node.attrs["func"], out.inferred.item(node.name)
        main = max(
            (name for name in node.inputs if name in out.placed), key=lambda name: math.prod(inferred.item(name))
        )
        shift = len(item) - len(inferred.item(main))
        labels = [None if axis is None else axis + shift for axis in out.labels(main)]
        for axis in long_axes(item):
            if axis not in labels:
                labels = [*labels, axis] if None not in labels else _fill(labels, axis)
        constant = next((name for name in node.inputs if name not in out.placed), None)
        if constant and inferred.item(main) == item:
            varies = long_axes(_widen(inferred[constant].shape, len(item)))
            fits = function in ("add", "mul") or (function in ("sub", "div", "pow") and constant == node.inputs[1])
            if fits and not varies:
                name, layout = out.with_three_axes(main)
                return EmittedTensor(out.emit("Binary", name, out.weights(constant, ()), func=function), layout)
            if fits and len(varies) == 1 and (varies[0] == labels[-3] or function == "pow"):
                labels.remove(varies[0])
                labels.insert(len(labels) - 2, varies[0])
                weights = out.weights(constant, (item[varies[0]], 1, 1))
                return out.result(node, out.emit("Binary", out.arrange(main, labels), weights, func=function), labels)
        if function == "pow":
            raise UnsupportedByUff(
                f"{node} needs an exponent that is constant, and varies along one axis at most. "
                "If the base is positive, write it as exp(exponent * log(base))."
            )
        operands = [out.arrange(name, labels, len(item)) for name in node.inputs]
        return out.result(node, out.emit("Binary", *operands, func=function), labels)


def broadcast(node: Node, inferred: ShapeInference, *values: Value) -> Value:
    """The result of an element-wise operation on these operands."""
    rank = max(len(value.shape) for value in values)
    shapes = [_widen(value.shape, rank) for value in values]
    sizes = [set(column) - {1} or {1} for column in zip(*shapes, strict=True)]
    if any(len(found) > 1 for found in sizes):
        raise ModelError(
            f"{node} combines tensors of shapes {' and '.join(map(inferred.show, values))}, which do not fit. "
            "Check the input sizes and their order."
        )
    first = next((value for value in values if not value.constant), values[-1])
    if inferred.batch > 1 and not first.constant:
        for value, shape in zip(values, shapes, strict=True):
            if shape[0] != 1 if value.constant else len(value.shape) < rank:
                raise mixes_batch(node)
    return first._replace(shape=tuple(size for (size,) in sizes), others=())


def _widen(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _fill(labels: AxisMap, axis: int) -> AxisMap:
    place = labels.index(None)
    return [*labels[:place], axis, *labels[place + 1 :]]
