"""Arithmetic that adds ONNX nodes as it goes, so that a plugin's form reads like its description."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from enginesmith.backends.onnx.builder import Array, Builder
from enginesmith.graph.layout import Layout
from enginesmith.graph.shape_inference import Shape


def _operator(op: str, reflected: bool = False) -> Callable[["Term", Any], "Term"]:
    def apply(self: "Term", other: Any) -> "Term":
        return self.lift(other).apply(op, self) if reflected else self.apply(op, other)

    return apply


class Term:
    """A tensor whose first axis is the batch, or a multiple of it. Numbers and arrays mix with it freely."""

    __array_ufunc__ = None  # makes numpy leave `array * term` to this class

    def __init__(self, out: Builder, name: str, dtype: str = "float32") -> None:
        self.out, self.name, self.dtype = out, name, dtype

    def lift(self, value: Any) -> "Term":
        return value if isinstance(value, Term) else Term(self.out, self.out.constant(value, self.dtype), self.dtype)

    def ints(self, values: Any) -> "Term":
        return Term(self.out, self.out.ints(values), "int64")

    def apply(self, op: str, *others: Any, dtype: str | None = None, **attrs: Any) -> "Term":
        operands = (self.lift(other).name for other in others)
        return Term(self.out, self.out.emit(op, self.name, *operands, **attrs), dtype or self.dtype)

    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("Add", "Sub", "Mul", "Div"))
    __radd__, __rsub__, __rmul__ = (_operator(op, reflected=True) for op in ("Add", "Sub", "Mul"))

    def __getitem__(self, key: tuple[Any, slice | list[int]]) -> "Term":
        """Only `[..., columns]`."""
        columns = key[1]
        if isinstance(columns, slice):
            return self.apply("Slice", *(self.ints([bound]) for bound in (columns.start, columns.stop, -1)))
        return self.apply("Gather", self.ints(columns), axis=-1)

    def above(self, limit: Any) -> "Term":
        """1 where it is greater, and 0 elsewhere."""
        return self.apply("Greater", limit).cast("float32")

    def cast(self, dtype: str) -> "Term":
        return Term(self.out, self.out.cast(self.name, dtype), dtype)

    def clip(self, least: float, most: float) -> "Term":
        return self.apply("Clip", least, most)

    def reshape(self, *shape: int) -> "Term":
        """To one image's share."""
        return Term(self.out, self.out.reshape(self.name, shape), self.dtype)

    def being(self, *shape: int) -> "Term":
        """Record the shape that it has."""
        self.out.shapes[self.name] = shape
        return self

    def transpose(self, *order: int) -> "Term":
        return Term(self.out, self.out.transpose(self.name, order), self.dtype)

    def best(self, count: int) -> tuple["Term", "Term"]:
        """The largest values along the last axis, and their positions."""
        values = self.apply("TopK", self.ints([count]), axis=-1, outputs=2)
        return values, Term(self.out, f"{values.name}:1", "int64")

    def images(self, rank: int) -> "Term":
        """The number of each image in the batch, with axes of size 1 after it."""
        if self.out.platform.batch:
            return self.ints(np.arange(self.out.platform.batch).reshape(-1, *[1] * (rank - 1)))
        return Term(self.out, self.out.numbers, "int64").reshape(*[1] * rank)

    def rows(self, count: int, width: int, positions: "Term") -> "Term":
        """Each image has `count` rows here, and picks its own: [batch, K] positions give [batch, K, width]."""
        return self.reshape(count, width).apply("Gather", positions + self.images(2) * count, axis=0)


def join(terms: Sequence[Term], axis: int = -1) -> Term:
    return terms[0].apply("Concat", *terms[1:], axis=axis) if terms[1:] else terms[0]


class Operand(NamedTuple):
    """One of a plugin's inputs, as TensorRT's UFF parser would hand it over."""

    out: Builder
    name: str
    layout: Layout

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def array(self) -> Array:
        """Its value if that is the same for every image, or else None."""
        known = self.out.known(self.name)
        if known is None:
            return None
        return self.out.laid(known.reshape(self.out.inferred.item(self.name)), [*self.layout.memory]).reshape(
            self.shape
        )

    def term(self, *shape: int) -> Term:
        """Under its own shape, or another."""
        if self.layout.in_order:
            return Term(self.out, self.out.in_order(self.name, (1, *(shape or self.shape))))
        planar = self.out.arrange(self.name, [0, 3, 1, 2])
        return Term(self.out, planar).reshape(1, *(shape or self.shape))

    def pixels(self) -> Term:
        """A feature map as a row of channels for each pixel."""
        channels, height, width = self.shape
        return self.term().transpose(0, 2, 3, 1).reshape(1, height * width, channels)


Fields = Mapping[str, Any]
# Takes the fields and the operands. Returns the first output, in the plugin's shape unless another is recorded for it,
# or all the outputs if they are constants.
Form = Callable[..., Term | list[Array]]
FORMS: dict[str, Form] = {}


def form(*plugins: str) -> Callable[[Form], Form]:
    def register(function: Form) -> Form:
        FORMS.update(dict.fromkeys(plugins, function))
        return function

    return register
