"""UFF's operations. Each is one class: what it means, what TensorRT makes of it, and how to make that right."""

from enginesmith.base.errors import ModelError
from enginesmith.graph.core import Node
from enginesmith.graph.ops import (
    convolution,
    elementwise,
    indexing,
    joining,
    onnx_only,
    plugin,
    reduction,
    shaping,
    sources,
)
from enginesmith.graph.ops.base import OPS, Op

__all__ = [
    "convolution",
    "elementwise",
    "indexing",
    "joining",
    "onnx_only",
    "plugin",
    "reduction",
    "shaping",
    "sources",
]


def find(node: Node) -> Op:
    op = OPS.get(node.op)
    if op is None:
        raise ModelError(f"{node} is not a UFF operation. Convert the model again.")
    if op.operands not in (None, len(node.inputs)):
        raise ModelError(f"{node} has {len(node.inputs)} operands, and needs {op.operands}. Convert the model again.")
    return op
