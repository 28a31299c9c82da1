"""How a tensor of the model lies in a tensor of TensorRT, which has no batch axis and may reorder the rest."""

from collections.abc import Sequence
from typing import NamedTuple

from enginesmith.graph.shape_inference import Shape

# For each of TensorRT's axes, the model's axis that it holds. None is an axis of size 1.
AxisMap = list[int | None]


class Layout(NamedTuple):
    shape: Shape  # TensorRT's
    memory: tuple[int, ...]  # the model's axes, outermost first, without those of size 1

    @classmethod
    def of(cls, item: Shape, labels: Sequence[int | None]) -> "Layout":
        shape = tuple(1 if axis is None else item[axis] for axis in labels)
        return cls(shape, tuple(axis for axis in labels if axis is not None and item[axis] != 1))

    @classmethod
    def plain(cls, item: Shape, shape: Sequence[int]) -> "Layout":
        """The elements in the model's own order."""
        return cls(tuple(shape), long_axes(item))

    @property
    def in_order(self) -> bool:
        return list(self.memory) == sorted(self.memory)

    def labels(self, item: Shape) -> AxisMap | None:
        """None if axes have been merged or split."""
        if [size for size in self.shape if size != 1] != [item[axis] for axis in self.memory]:
            return None
        axes = iter(self.memory)
        return [None if size == 1 else next(axes) for size in self.shape]

    def reshaped(self, before: Shape, after: Shape) -> "Layout | None":
        """The same elements once the model has reshaped them, or None if they would have to move."""
        old, new = long_axes(before), long_axes(after)
        if [before[axis] for axis in old] == [after[axis] for axis in new]:
            return self._replace(memory=tuple(new[old.index(axis)] for axis in self.memory))
        return self._replace(memory=new) if self.in_order else None

    def renumbered(self, numbers: Sequence[int]) -> "Layout":
        return self._replace(memory=tuple(numbers[axis] for axis in self.memory))


class ParserTensor(NamedTuple):
    """A tensor as the parser holds it."""

    layout: Layout
    # The transpose that it believes would give the model's tensor. Some layers leave it empty, and inputs have None.
    order: Shape | None
    fresh: bool = False  # from an input that was registered as NCHW, which the first convolution takes as it is
    alias: str | None = None  # the node whose tensor this is, if no layer was added


class EmittedTensor(NamedTuple):
    """A tensor as the rewriter holds it."""

    name: str  # in the new graph
    layout: Layout


def long_axes(item: Shape) -> tuple[int, ...]:
    return tuple(axis for axis, size in enumerate(item) if size != 1)


def at_least_three(shape: Sequence[int]) -> Shape:
    """Most of TensorRT's layers need three axes, and its parser adds the missing ones at the end."""
    return (*shape, *(1,) * (3 - len(shape)))


def image_axes(item: Shape, order: str) -> AxisMap:
    """The axes as a convolution needs them: any that merely repeat, then channels, height and width."""
    rank = len(item)
    labels: AxisMap = [0, 3, 1, 2] if order == "N+C" else list(range(rank))
    return labels[1:] if item[0] == 1 else labels
