"""Element-wise operations that ONNX has and UFF lacks. A truth value is held as the float 0.0 or 1.0."""

from __future__ import annotations

from typing import Any

from enginesmith.graph.core import Node
from enginesmith.graph.ops.base import Op
from enginesmith.graph.ops.elementwise import broadcast
from enginesmith.graph.shape_inference import ShapeInference, Value

# The functions that give truth values, by their names in numpy.
COMPARISONS = {
    "Greater": "greater", "Less": "less", "GreaterEqual": "greater_equal", "LessEqual": "less_equal",
    "Equal": "equal", "NotEqual": "not_equal",
}  # fmt: skip
LOGIC = {"And": "logical_and", "Or": "logical_or", "Not": "logical_not"}
PREDICATES = COMPARISONS | LOGIC
FUNCTIONS = PREDICATES | {"Where": "where", "Round": "rint", "Mod": "fmod"}


class Elementwise(Op):
    """One of FUNCTIONS, named by "func"."""

    operands = None
    keeps_axes = True

    def infer(self, node: Node, inferred: ShapeInference, *values: Value) -> Value:
        dtype = "float32" if node.attrs["func"] in PREDICATES else values[-1].dtype
        return broadcast(node, inferred, *values)._replace(dtype=dtype)

    def compute(self, node: Node, inferred: ShapeInference, *arrays: Any) -> Any:
        import numpy as np

        return np.asarray(getattr(np, FUNCTIONS[node.attrs["func"]])(*arrays), inferred[node.name].dtype)


class Cast(Op):
    """To the type "to". A float16 result is rounded to that type, and held as float32."""

    keeps_axes = True

    def infer(self, node: Node, inferred: ShapeInference, x: Value) -> Value:
        return x._replace(dtype="float32" if node.attrs["to"] == "float16" else node.attrs["to"], others=())

    def compute(self, node: Node, inferred: ShapeInference, x: Any) -> Any:
        return x.astype(node.attrs["to"]).astype(inferred[node.name].dtype)


class Quantize(Op):
    """Marks values that fake quantisation has put on a grid, whose widest spacing is "step"."""

    keeps_axes = True

    def infer(self, node: Node, inferred: ShapeInference, x: Value) -> Value:
        return x

    def compute(self, node: Node, inferred: ShapeInference, x: Any) -> Any:
        return x


class BatchReduce(Op):
    """The mean or maximum along the batch axis, repeated for each image."""

    keeps_axes = True

    def infer(self, node: Node, inferred: ShapeInference, x: Value) -> Value:
        return x
