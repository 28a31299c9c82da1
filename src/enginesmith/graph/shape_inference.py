"""Shape inference: each node's shape, its type and, for a constant, its value.

This is the meaning that TensorFlow gave the graph, which is not always what TensorRT makes of it (see `parser`).
"""

import math
from typing import NamedTuple

from enginesmith.base.errors import ModelError, UnsupportedByUff
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.tensor import Tensor

# An unknown batch size is given this value, so that shape arithmetic needs no symbols. It is a prime, which lets a
# multiple of the batch be told from any other size.
ANY_BATCH = 1009
MAX_ELEMENTS = 2**31 - 1  # for one image: TensorRT's limit
MAX_RANK = 8

Shape = tuple[int, ...]


class Value(NamedTuple):
    shape: Shape  # the first size is a multiple of the batch, unless the value is constant
    dtype: str = "float32"
    constant: bool = False
    channels_last: bool = False  # it comes from a channels-last convolution or pool, so plugins get it transposed
    units: int = 0  # trailing axes of size 1 that TensorRT adds, and plugins expect
    others: tuple[Shape, ...] = ()  # a plugin's further outputs


class BatchError(ModelError):
    """A node moves or counts the batch axis, so the graph may still work for one image at a time."""


class WeightError(ModelError):
    """A layer's weights are for another number of channels than it gets."""


class ShapeInference:
    def __init__(self, graph: Graph, batch: int, for_uff: bool = True) -> None:
        self.graph, self.batch = graph, batch
        self.for_uff = for_uff  # if not, the graph may compute with integers and hold `ops.onnx_only`
        self.declared: dict[str, str] = {}  # the model's own type for each input and output that is held in another
        self.values: dict[str, Value] = {}
        self._tensors: dict[str, Tensor] = {}

    @classmethod
    def of(cls, graph: Graph, batch: int) -> "ShapeInference":
        inferred = cls(graph, batch)
        for node in graph.ordered():
            inferred.add(node)
        return inferred

    def add(self, node: Node) -> Value:
        """Work out the value of a node whose inputs are known."""
        from enginesmith.graph import ops

        op = ops.find(node)
        inputs = [self.values[name] for name in node.inputs]
        try:
            value = op.infer(node, self, *inputs)
        except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
            raise malformed(node, error) from None
        if inputs and op.folds:
            value = value._replace(constant=all(operand.constant for operand in inputs))
        if not value.constant and self.batch > 1 and (not value.shape or value.shape[0] % self.batch):
            raise mixes_batch(node)
        self.values[node.name] = value
        item = self.item(node.name)
        if math.prod(item) > MAX_ELEMENTS or len(item) > MAX_RANK or min(item, default=1) < (not value.constant):
            raise ModelError(
                f"{node} would have shape {self.show(value)}. TensorRT needs 1 to {MAX_ELEMENTS} elements for each "
                f"image, in at most {MAX_RANK} axes. Check the input sizes and their order."
            )
        return value

    def __getitem__(self, name: str) -> Value:
        return self.values[name]

    def item(self, name: str) -> Shape:
        """One image's share of a tensor. The first axis stays, usually with size 1."""
        value = self.values[name]
        return value.shape if value.constant or self.batch == 1 else (value.shape[0] // self.batch, *value.shape[1:])

    def show(self, value: Value) -> str:
        sizes = list(map(str, value.shape))
        if sizes and self.batch == ANY_BATCH and not value.constant and not value.shape[0] % ANY_BATCH:
            sizes[0] = "batch" if value.shape[0] == ANY_BATCH else f"{value.shape[0] // ANY_BATCH} x batch"
        return f"[{', '.join(sizes)}]"

    def axis(self, node: Node, value: Value, axis: int, rank: int | None = None) -> int:
        """An axis that `node` works along, counted from the front."""
        rank = len(value.shape) if rank is None else rank
        if not -rank <= axis < rank:
            raise ModelError(
                f"{node} names axis {axis} of a tensor of shape {self.show(value)}. Check the input sizes."
            )
        if axis % rank == 0 and self.batch > 1 and not value.constant:
            raise mixes_batch(node)
        return axis % rank

    def require_constant(self, node: Node, name: str, role: str) -> None:
        if not self.values[name].constant:
            raise UnsupportedByUff(
                f"{node} takes its {role} from {name!r}, which depends on the model's input. TensorRT needs a constant "
                "there. If the operands were rewired, check their order; otherwise cut the graph before this node."
            )

    def ints(self, node: Node, name: str, role: str) -> list[int]:
        self.require_constant(node, name, role)
        return [int(value) for value in self.tensor(name).values()]

    def tensor(self, name: str, known: dict[str, Tensor] | None = None) -> Tensor:
        """A constant's value. It is computed on first use, from the values in `known` if that is given."""
        from enginesmith.graph import ops

        known = self._tensors if known is None else known
        waiting = [name]
        while name not in known:
            node = self.graph.nodes[waiting[-1]]
            operands = [] if node.op == "Shape" else node.inputs
            if missing := [operand for operand in operands if operand not in known]:
                waiting += missing
            else:
                known[waiting.pop()] = ops.find(node).fold(node, self, *(known[operand] for operand in operands))
        return known[name]


def malformed(node: Node, error: Exception) -> ModelError:
    return ModelError(
        f"{node} has operands or attributes that do not fit its kind ({type(error).__name__}: {error}). "
        "Check the input sizes, or export the model again."
    )


def moves_batch(node: Node) -> BatchError:
    return BatchError(str(mixes_batch(node)))


def mixes_batch(node: Node) -> ModelError:
    return UnsupportedByUff(
        f"{node} works across the batch axis, and a UFF engine treats each image alone. "
        "Export the model with a first axis of size 1, or cut the graph before this node."
    )
