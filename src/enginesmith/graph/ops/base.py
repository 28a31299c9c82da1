"""What must be known of an operation."""

from typing import TYPE_CHECKING, Any, ClassVar

from enginesmith.base.errors import UnsupportedByUff
from enginesmith.graph.core import Node
from enginesmith.graph.layout import EmittedTensor, ParserTensor
from enginesmith.graph.shape_inference import ShapeInference, Value
from enginesmith.graph.tensor import Tensor

if TYPE_CHECKING:
    from enginesmith.graph.parser import Parser
    from enginesmith.graph.rewriter import Rewriter

OPS: dict[str, "Op"] = {}


class Op:
    """Each subclass is the UFF operation of its name."""

    operands: ClassVar[int | None] = 1  # None is any number
    folds: ClassVar[bool] = True  # its result is constant if its operands are
    keeps_axes: ClassVar[bool] = False  # an image in, an image of the same layout out

    def __init_subclass__(cls) -> None:
        OPS[cls.__name__] = cls()

    # What the result is: takes the node, the shape inference so far and each operand's Value.
    infer: Any

    def fold(self, node: Node, inferred: ShapeInference, *operands: Tensor) -> Tensor:
        """The result for constant operands."""
        import numpy as np

        with np.errstate(all="ignore"):
            return Tensor.from_array(np.asarray(self.compute(node, inferred, *(tensor.array() for tensor in operands))))

    # The same on numpy arrays: takes the node, the shape inference and each operand.
    compute: Any

    def parse(self, node: Node, parser: "Parser") -> ParserTensor:
        """What TensorRT's parser makes of the node. Raises its fault if that is not what the node means."""
        raise NotImplementedError

    def parse_constant(self, node: Node, parser: "Parser") -> ParserTensor | None:
        """The same for a constant node. None means that the parser computes the value itself."""
        raise parser.fault(node, "it cannot do this to constants", "refused")

    def rewrite(self, node: Node, out: "Rewriter") -> EmittedTensor:
        """Add nodes that the parser gets right."""
        raise NotImplementedError


def need_floats(node: Node, *values: Value) -> None:
    if not all(value.constant for value in values) and any(not value.dtype.startswith("float") for value in values):
        raise UnsupportedByUff(
            f"{node} computes with integers, and UFF only has arithmetic on floats. Cut the graph before this node."
        )
