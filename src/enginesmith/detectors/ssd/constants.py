"""Computes the part of a graph that makes its anchors.

It is plain Python because loading numpy takes longer than the rest of an SSD's surgery. IEEE 754 fixes the result of
every op here, so all machines compute the same bytes as TensorFlow.
"""

import math
import operator
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from enginesmith.detectors.reading import Reader
from enginesmith.graph.core import PASS_THROUGH, Node, split

MAX_VALUES = 1 << 22  # a million anchors


class Values(NamedTuple):
    shape: tuple[int, ...]
    items: Sequence[Any]  # row-major

    def take(self, picks: Sequence[Sequence[int]]) -> "Values":
        """The entries at these positions of each axis."""
        offsets, shape = [0], tuple(map(len, picks))
        _limit(math.prod(shape))
        for size, chosen in zip(self.shape, picks, strict=True):
            offsets = [offset * size + at for offset in offsets for at in chosen]
        return Values(shape, [self.items[offset] for offset in offsets])

    def reshape(self, sizes: Sequence[int]) -> "Values":
        known = abs(math.prod(sizes))
        shape = tuple(len(self.items) // known if size == -1 else size for size in sizes)
        if math.prod(shape) != len(self.items):
            raise ValueError("sizes that do not fit")
        return Values(shape, self.items)

    def spread(self, shape: tuple[int, ...]) -> Sequence[Any]:
        if len(self.items) in (1, math.prod(shape)):
            return list(self.items) * (math.prod(shape) // len(self.items))
        own = (1,) * (len(shape) - len(self.shape)) + self.shape
        picks = [range(size) if mine == size else [0] * size for mine, size in zip(own, shape, strict=True)]
        return Values(own, self.items).take(picks).items


def evaluate(model: Reader, tensor: str) -> Values:
    results: dict[str, list[Values]] = {}

    def value(name: str) -> Values:
        node, port = split(name)
        return results[node][port]

    for node in model.graph.ordered([tensor]):
        if node.op not in OPS:
            raise model.unsupported(f"computes its anchors from {node}, so they are not fixed")
        try:
            result = OPS[node.op](node, *map(value, node.inputs))
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise model.unsupported(f"has anchors that can't be computed ({node}: {error})") from None
        results[node.name] = [result] if isinstance(result, Values) else result
    return value(tensor)


def _limit(count: int) -> int:
    if count > MAX_VALUES:
        raise ValueError(f"more than {MAX_VALUES} values")
    return count


def _typed(dtype: str, items: Iterable[Any]) -> Sequence[Any]:
    return array("f", items).tolist() if dtype == "float32" else list(map(int, items))


def _elementwise(function: Callable[..., Any]) -> Callable[..., Values]:
    def compute(node: Node, *operands: Values) -> Values:
        rank = max(len(operand.shape) for operand in operands)
        shape = tuple(map(max, zip(*((1,) * (rank - len(x.shape)) + x.shape for x in operands), strict=True)))
        return Values(shape, _typed(node.attrs["T"], map(function, *(x.spread(shape) for x in operands))))

    return compute


def _expand(x: Values, axis: int) -> Values:
    axis %= len(x.shape) + 1
    return Values((*x.shape[:axis], 1, *x.shape[axis:]), x.items)


def _join(parts: Sequence[Values], axis: int) -> Values:
    shape = parts[0].shape
    axis %= len(shape)
    runs = [(part.items, math.prod(part.shape[axis:])) for part in parts]
    items: list[Any] = []
    for row in range(math.prod(shape[:axis])):
        for values, length in runs:
            items += values[row * length : (row + 1) * length]
    return Values((*shape[:axis], sum(part.shape[axis] for part in parts), *shape[axis + 1 :]), items)


def _slice(node: Node, x: Values, begin: Values, size: Values) -> Values:
    bounds = zip(x.shape, begin.items, size.items, strict=True)
    return x.take([range(whole)[at : None if count < 0 else at + count] for whole, at, count in bounds])


def _strided_slice(node: Node, x: Values, begin: Values, end: Values, strides: Values) -> Values:
    def has(mask: str, axis: int) -> bool:
        return bool(node.attrs.get(f"{mask}_mask", 0) >> axis & 1)

    if node.attrs.get("ellipsis_mask") or node.attrs.get("new_axis_mask"):
        raise ValueError("an ellipsis or a new axis")
    picks: list[Sequence[int]] = list(map(range, x.shape))
    for axis, (first, last, step) in enumerate(zip(begin.items, end.items, strides.items, strict=True)):
        part = slice(None if has("begin", axis) else first, None if has("end", axis) else last, step)
        picks[axis] = [picks[axis][first]] if has("shrink_axis", axis) else picks[axis][part]
    return x.take(picks).reshape([len(pick) for axis, pick in enumerate(picks) if not has("shrink_axis", axis)])


def _split(node: Node, axis: Values, x: Values) -> list[Values]:
    along, count = axis.items[0] % len(x.shape), node.attrs["num_split"]
    step = x.shape[along] // count
    parts = (range(part * step, (part + 1) * step) for part in range(count))
    return [x.take([part if at == along else range(size) for at, size in enumerate(x.shape)]) for part in parts]


def _range(node: Node, *bounds: Values) -> Values:
    steps = range(*(bound.items[0] for bound in bounds))
    return Values((_limit(len(steps)),), steps)


OPS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(PASS_THROUGH, lambda _, x: x),
    "Const": lambda node: Values(node.attrs["value"].shape, node.attrs["value"].values()),
    "Placeholder": lambda node: Values((1, *node.attrs["shape"][1:]), []),  # only its shape can be used
    "Shape": lambda _, x: Values((len(x.shape),), x.shape),
    "Rank": lambda _, x: Values((), [len(x.shape)]),
    "Add": _elementwise(operator.add),
    "AddV2": _elementwise(operator.add),
    "Sub": _elementwise(operator.sub),
    "Mul": _elementwise(operator.mul),
    "RealDiv": _elementwise(operator.truediv),
    "Minimum": _elementwise(min),
    "Maximum": _elementwise(max),
    "Sqrt": _elementwise(math.sqrt),
    "Cast": lambda node, x: Values(x.shape, _typed(node.attrs["DstT"], x.items)),
    "Range": _range,
    "Fill": lambda _, shape, x: Values(tuple(shape.items), [x.items[0]] * _limit(math.prod(shape.items))),
    "Tile": lambda _, x, counts: x.take([[*range(n)] * _limit(k) for n, k in zip(x.shape, counts.items, strict=True)]),
    "Reshape": lambda _, x, shape: x.reshape(shape.items),
    "ExpandDims": lambda _, x, axis: _expand(x, axis.items[0]),
    "Pack": lambda node, *parts: _join([_expand(x, node.attrs["axis"]) for x in parts], node.attrs["axis"]),
    "ConcatV2": lambda _, *parts: _join(parts[:-1], parts[-1].items[0]),
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    "Split": _split,
}
