"""The ONNX graph under construction, and where each of the model's tensors lies in it.

Every tensor starts with the batch, and is described by one image's share of it: the shape (3, 8) is [3 x batch, 8].
Transposes and reshapes only change that description. Elements move when an operation needs them somewhere else.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from enginesmith.formats.onnx import schema
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.layout import AxisMap, EmittedTensor, Layout
from enginesmith.graph.shape_inference import Shape, ShapeInference

Array = Any
# Takes the builder, the node and its operands' names. A list of arrays is a result that is the same for every image.
Handler = Callable[..., EmittedTensor | list[Array]]
HANDLERS: dict[str, Handler] = {}
PREDICATES = "Greater", "Less", "Equal", "And", "Or", "Not"


def handles(*ops: str) -> Callable[[Handler], Handler]:
    def register(function: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(ops, function))
        return function

    return register


class Platform(NamedTuple):
    """What a file is written for. By default, that is anything that reads standard ONNX."""

    tensorrt: str | None = None
    plugins: Sequence[str] = ()  # those in the release's registry
    batch: int | None = None  # most plugins need it fixed


class Builder:
    def __init__(self, inferred: ShapeInference, platform: Platform) -> None:
        self.inferred, self.platform = inferred, platform
        self.inputs = [node.name for node in inferred.graph.ordered() if node.op == "Input"]
        self.graph = Graph(
            Node(name, "Input") for name in (*self.inputs, *inferred.graph.outputs)
        )  # reserves the names
        self.readers = inferred.graph.consumers()
        self.placed: dict[str, EmittedTensor] = {}
        self.shared: dict[str, list[Array]] = {}  # each output of a node that only depends on its operands' sizes
        self.shapes: dict[str, Shape] = {}  # of the new tensors, where known
        self.notes: list[str] = []
        self.scope = ""
        self._moves: dict[tuple[Any, ...], str] = {}

    def emit(self, op: str, *inputs: str, **attrs: Any) -> str:
        return self.graph.add(f"{self.scope}/{op}", op, inputs, **attrs)

    def constant(self, value: Any, dtype: str = "float32") -> str:
        return self.emit("Const", value=np.asarray(value, dtype))

    def ints(self, values: Any) -> str:
        return self.constant(values, "int64")

    def cast(self, tensor: str, dtype: str) -> str:
        made = self.graph[tensor]
        if dtype == "bool" and made.op == "Cast" and self.graph[made.inputs[0]].op in PREDICATES:
            return made.inputs[0]
        return self.emit("Cast", tensor, to=schema.DTYPES[dtype])

    def dtype(self, name: str) -> str:
        """The type that a tensor is held in."""
        dtype = str(self.inferred[name].dtype)
        return dtype if dtype == "int64" else "int32" if "int" in dtype else "float32"

    def end_type(self, name: str) -> str:
        """The type of an input or output. An engine has only float32 and int32 there, whatever its format."""
        if self.platform.tensorrt:
            return "float32" if self.dtype(name) == "float32" else "int32"
        return self.inferred.declared.get(name, self.dtype(name))

    def converted(self, tensor: str, given: str, wanted: str) -> str:
        return tensor if given == wanted else self.cast(tensor, wanted)

    def known(self, name: str) -> Array:
        """A tensor's value if it is the same for every image, or else None."""
        if name in self.shared:
            return self.shared[name][0]
        return self.inferred.tensor(name).array() if self.inferred[name].constant else None

    def weights(self, name: str) -> Array:
        return self.inferred.tensor(name).array().astype("float32", copy=False)

    def place(self, name: str, placed: EmittedTensor) -> None:
        self.placed[name], self.shapes[placed.name] = placed, placed.layout.shape

    def at(self, name: str) -> EmittedTensor:
        if name not in self.placed:
            item = self.inferred.item(name)
            shape = item if item[:1] == (1,) else (1, *item)
            tensor = self.repeated(np.reshape(self.known(name), shape), self.dtype(name))
            self.place(name, EmittedTensor(tensor, Layout.plain(item, shape)))
        return self.placed[name]

    @cached_property
    def batch(self) -> str:
        """The number of images, as a vector."""
        if self.platform.batch:
            return self.ints([self.platform.batch])
        return self.emit("Gather", self.emit("Shape", self.inputs[0]), self.ints([0]), axis=0)

    @cached_property
    def numbers(self) -> str:
        """0, 1, 2... for the images."""
        return self.emit("Range", self.ints(0), self.emit("Gather", self.batch, self.ints(0), axis=0), self.ints(1))

    def repeated(self, array: Array, dtype: str = "float32") -> str:
        """A constant whose first axis has size 1, once for each image."""
        if self.platform.batch:
            return self.constant(np.repeat(array, self.platform.batch, 0), dtype)
        shape = self.emit("Concat", self.batch, self.ints(array.shape[1:]), axis=0) if array.ndim > 1 else self.batch
        return self.emit("Expand", self.constant(array, dtype), shape)

    def result(self, node: Node, tensor: str, labels: AxisMap) -> EmittedTensor:
        return EmittedTensor(tensor, Layout.of(self.inferred.item(node.name), labels))

    def labels(self, name: str, *needed: int) -> AxisMap:
        """Labels under which no element has to move, with each of `needed` in a place apart from the batch."""
        layout = self.at(name).layout
        labels = layout.labels(self.inferred.item(name)) or [None, *layout.memory]
        return with_axes(labels, needed)

    def arrange(self, name: str, labels: AxisMap, rank: int | None = None) -> str:
        """An operand with its axes in the given places. With `rank`, the labels count as broadcasting would."""
        item = self.inferred.item(name)
        wanted = _own(labels, item, rank)
        tensor, layout = self.at(name)
        target = Layout.of(item, wanted)
        if layout.memory != target.memory:
            held = self.labels(name)
            if held[0] != wanted[0]:
                held, wanted = ([None, *side] if side[0] is not None else side for side in (held, wanted))
            count = max(len(held), len(wanted))
            held, wanted = ([*side, *[None] * (count - len(side))] for side in (held, wanted))
            units = (place for place, axis in enumerate(held) if axis is None)
            order = [next(units) if axis is None else held.index(axis) for axis in wanted]
            tensor = self.transpose(self.reshape(tensor, Layout.of(item, held).shape), order)
        return self.reshape(tensor, target.shape)

    def laid(self, array: Array, labels: AxisMap, rank: int | None = None) -> Array:
        """The same for a constant."""
        target = Layout.of(array.shape, _own(labels, array.shape, rank))
        order = [sorted(target.memory).index(axis) for axis in target.memory]
        return array.squeeze().transpose(order).reshape(target.shape)

    def in_order(self, name: str, shape: Sequence[int]) -> str:
        """An operand's elements in the model's order, under any shape."""
        tensor, layout = self.at(name)
        if not layout.in_order:
            item = self.inferred.item(name)
            tensor = self.arrange(name, [*[None] * (item[0] != 1), *range(len(item))])
        return self.reshape(tensor, shape)

    def reshape(self, tensor: str, shape: Sequence[int]) -> str:
        shape = tuple(shape)
        if self.shapes.get(tensor) != shape and self.graph[tensor].op == "Reshape":
            tensor = self.graph[tensor].inputs[0]
        if self.shapes.get(tensor) == shape:
            return tensor
        if (tensor, shape) not in self._moves:
            made = self._moves[tensor, shape] = self.emit("Reshape", tensor, self.ints([-1, *shape[1:]]))
            self.shapes[made] = shape
        return self._moves[tensor, shape]

    def transpose(self, tensor: str, order: Sequence[int]) -> str:
        key = tensor, "order", *order
        if key not in self._moves:
            self._moves[key] = self.emit("Transpose", tensor, perm=list(order))
            if tensor in self.shapes:
                self.shapes[self._moves[key]] = tuple(self.shapes[tensor][place] for place in order)
        return self._moves[key]


def with_axes(labels: AxisMap, needed: Sequence[int]) -> AxisMap:
    labels = [None, *labels] if labels[0] in needed else list(labels)
    for axis in needed:
        if axis not in labels:
            labels += [None] * (None not in labels[1:])
            labels[labels.index(None, 1)] = axis
    return labels


def _own(labels: AxisMap, item: Shape, rank: int | None) -> AxisMap:
    """The labels as an operand of this shape counts its axes, without those of size 1."""
    shift = 0 if rank is None else rank - len(item)
    return [None if axis is None or axis < shift or item[axis - shift] == 1 else axis - shift for axis in labels]
