"""Replaces the handlers with which tf2onnx approximates an op, or writes it in a type that ONNX does not allow."""

import functools
from typing import Any, Callable, Dict, Optional

import numpy as np
from onnx import TensorProto as Types
from tf2onnx import utils
from tf2onnx.handler import tf_op
from tf2onnx.optimizer import back_to_back_optimizer
from tf_graphs import tf

NARROW = (Types.UINT8, Types.INT8, Types.UINT16, Types.INT16)
INTEGERS = (Types.INT32, Types.INT64)
# The ops that are computed in int32 where their type is narrower.
WIDENED = {
    "Add", "AddV2", "AddN", "Sub", "Mul", "Div", "TruncateDiv", "FloorDiv", "FloorMod", "Minimum", "Maximum", "Relu",
    "Relu6", "Neg", "Abs", "Square", "Greater", "Less", "GreaterEqual", "LessEqual", "Equal", "NotEqual", "Select",
    "SelectV2", "Sum", "Prod", "Min", "Max", "Pad", "PadV2",
}  # fmt: skip
FORMS: Dict[str, Callable[..., Optional[str]]] = {}


class Builder:
    """Adds ONNX nodes in place of one of TensorFlow's."""

    def __init__(self, graph: Any, node: Any, op: str) -> None:
        self.graph, self.node, self.op, self.dtype = graph, node, op, graph.get_dtype(node.input[0])

    def __call__(self, op: str, *inputs: Any, **attrs: Any) -> str:
        """An operand that is no name is a constant of the node's type."""
        names = [x if isinstance(x, str) else self.constant(x, self.dtype) for x in inputs]
        return str(self.graph.make_node(op, names, attr=attrs, op_name_scope=self.node.name).output[0])

    def constant(self, value: Any, dtype: int) -> str:
        array = np.asarray(value, utils.map_onnx_to_numpy_type(dtype))
        return str(self.graph.make_const(utils.make_name(self.node.name), array).output[0])

    def finish(self, result: str) -> None:
        self.node.type = "Identity"
        self.graph.replace_inputs(self.node, [result])


def form(*ops: str) -> Callable[..., Any]:
    """The function gives the op's result, or None where tf2onnx's own handler is right."""

    def register(function: Callable[..., Optional[str]]) -> Callable[..., Optional[str]]:
        FORMS.update(dict.fromkeys(ops, function))
        return function

    return register


@functools.lru_cache(maxsize=1)
def install() -> None:
    del back_to_back_optimizer._func_map[("Cast",)]  # it drops the first of two casts, even one that rounds
    opsets = tf_op.get_opsets()[""]
    for op in sorted(set(FORMS).union(WIDENED)):
        for handlers in [handlers for handlers in opsets if op in handlers] or [opsets[1]]:
            theirs, settings = handlers.get(op, (None, {}))
            handlers[op] = functools.partial(handle, op, theirs), settings


def handle(op: str, theirs: Any, graph: Any, node: Any, **settings: Any) -> None:
    if op in WIDENED:
        widen(graph, node)
    out = Builder(graph, node, op)
    result = FORMS[op](out, *node.input) if op in FORMS else None
    if result:
        out.finish(result)
    else:
        theirs(graph, node, **settings)


def widen(graph: Any, node: Any) -> None:
    """Casting the result back wraps it."""
    for index, name in enumerate(list(node.input)):
        if graph.get_dtype(name) in NARROW:
            graph.replace_input(node, name, graph.make_node("Cast", [name], {"to": Types.INT32}).output[0], index)
    dtype = graph.get_dtype(node.output[0])
    if dtype in NARROW:
        graph.set_dtype(node.output[0], Types.INT32)
        cast = graph.insert_new_node_on_output("Cast", node.output[0], utils.make_name(node.name), to=dtype)
        graph.set_dtype(cast.output[0], dtype)


@form("Select", "SelectV2")
def select(out: Builder, condition: str, a: str, b: str) -> None:
    """Without this attribute, it multiplies each side by a mask."""
    if out.graph.get_dtype(a) in (Types.FLOAT, Types.DOUBLE, Types.FLOAT16):
        out.node.set_attr("handles_nan", 1)


@form("GreaterEqual", "LessEqual")
def compare(out: Builder, a: str, b: str) -> Optional[str]:
    """Negating the opposite is wrong for NaN."""
    return None if out.dtype in INTEGERS else out("Or", out(out.op[: -len("Equal")], a, b), out("Equal", a, b))


@form("Minimum", "Maximum")
def extreme(out: Builder, a: str, b: str) -> Optional[str]:
    if out.dtype not in INTEGERS:
        return None
    return out("Where", out("Less" if out.op == "Minimum" else "Greater", a, b), a, b)


@form("Relu", "Relu6")
def relu(out: Builder, x: str) -> Optional[str]:
    if out.dtype not in INTEGERS:
        return None
    x = out("Where", out("Less", x, 0), 0, x)
    return out("Where", out("Less", x, 6), x, 6) if out.op == "Relu6" else x


@form("AddN")
def add_all(out: Builder, *operands: str) -> Optional[str]:
    return functools.reduce(functools.partial(out, "Add"), operands) if out.dtype in INTEGERS else None


@form("Square")
def square(out: Builder, x: str) -> Optional[str]:
    """A power is computed in floats, so it does not wrap."""
    return out("Mul", x, x) if out.dtype in INTEGERS else None


@form("SquaredDifference")
def squared_difference(out: Builder, a: str, b: str) -> Optional[str]:
    return square(out, out("Sub", a, b)) if out.dtype in INTEGERS else None


@form("Sum", "Mean", "Prod")
def reduce(out: Builder, x: str, _: str) -> Optional[str]:
    """onnxruntime's reductions go through doubles, and saturate where TensorFlow's integers wrap.

    A vector, which is usually a shape, and an axis of unknown size are left to them.
    """
    shape = out.graph.get_shape(x) or []
    if out.dtype not in INTEGERS or len(shape) < 2 or not out.node.inputs[1].is_const():
        return None
    axes = sorted({axis % len(shape) for axis in np.ravel(out.node.inputs[1].get_tensor_value())}, reverse=True)
    if any(shape[axis] < 1 for axis in axes):
        return None
    for axis in axes:
        x = pairwise(out, "Mul" if out.op == "Prod" else "Add", x, int(axis), shape[axis])
        if not out.node.get_attr_value("keep_dims", 0):
            x = out("Gather", x, out.constant(0, Types.INT64), axis=int(axis))
    return out("Div", x, np.prod([shape[axis] for axis in axes])) if out.op == "Mean" else x


def pairwise(out: Builder, op: str, x: str, axis: int, size: int) -> str:
    """Combine one half of an axis with the other, until one element is left."""

    def part(start: int, end: int) -> str:
        return out("Gather", x, out.constant(np.arange(start, end), Types.INT64), axis=axis)

    if size == 1:
        return x
    half = size // 2
    paired = pairwise(out, op, out(op, part(0, half), part(half, 2 * half)), axis, half)
    return out(op, paired, part(size - 1, size)) if size % 2 else paired


@form("TruncateDiv")
def divide(out: Builder, a: str, b: str) -> Optional[str]:
    return out("Div", a, b) if out.dtype in INTEGERS else None


@form("FloorDiv", "FloorMod")
def floor_division(out: Builder, a: str, b: str) -> Optional[str]:
    whole = out.dtype in INTEGERS
    if not whole and out.op == "FloorDiv":
        return None
    rest = out("Sub", a, out("Mul", out("Div", a, b), b)) if whole else out("Mod", a, b, fmod=1)
    overshoots = out("Less", out("Where", out("Less", b, 0), out("Neg", rest), rest), 0)
    if out.op == "FloorMod":
        return out("Where", overshoots, out("Add", rest, b), rest)
    return out("Sub", out("Div", a, b), out("Cast", overshoots, to=out.dtype))


@form("LeakyRelu")
def leaky_relu(out: Builder, x: str) -> Optional[str]:
    alpha = out.node.get_attr_value("alpha", 0.2)
    return out("Max", x, out("Mul", x, alpha)) if alpha > 1 else None


@form("Log1p")
def log1p(out: Builder, x: str) -> str:
    """As in the built-in converter: asinh((x + x / (1 + x)) / 2)."""
    capped = out("Min", x, 4096)
    root = out("Sqrt", out("Add", capped, 1))
    return out("Asinh", out("Mul", out("Add", x, out("Div", out("Div", capped, root), root)), 0.5))


@form("Expm1")
def expm1(out: Builder, x: str) -> str:
    return out("Mul", out("Tanh", out("Mul", x, 0.5)), out("Add", out("Exp", x), 1))


@form("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(out: Builder, x: str, gamma: str, beta: str, *_: str) -> Optional[str]:
    if not out.node.get_attr_value("is_training", 1):
        return None
    last = out.node.is_nhwc()
    axes, shape = [0, 1, 2] if last else [0, 2, 3], out.constant([-1] if last else [-1, 1, 1], Types.INT64)
    deviation = out("Sub", x, out("ReduceMean", x, axes=axes))
    variance = out("ReduceMean", out("Mul", deviation, deviation), axes=axes)
    standard = out("Div", deviation, out("Sqrt", out("Add", variance, out.node.get_attr_value("epsilon", 1e-4))))
    out.node.output = out.node.output[:1]
    return out("Add", out("Mul", standard, out("Reshape", gamma, shape)), out("Reshape", beta, shape))


@form("ResizeBilinear", "ResizeNearestNeighbor")
def resize(out: Builder, x: str, sizes: str) -> None:
    """Constant sizes become factors, which can round down. Those that are no whole factor are hidden behind a copy."""
    shape, constant = out.graph.get_shape(x), out.node.inputs[1]
    if shape and constant.is_const() and any(new % old for old, new in zip(shape[1:3], constant.get_tensor_value())):
        out.graph.replace_input(out.node, sizes, out("Identity", sizes), 1)
    if out.op == "ResizeBilinear" and out.dtype != Types.FLOAT:
        out.graph.replace_input(out.node, x, out("Cast", x, to=Types.FLOAT), 0)


@form("ResizeBicubic")
def resize_bicubic(out: Builder, x: str, _: str) -> str:
    """A product for each axis, with the matrix that TensorFlow makes of an identity matrix."""
    shape, sizes = out.graph.get_shape(x), out.node.inputs[1]
    if not shape or min(shape[1:3]) < 1 or not sizes.is_const():
        raise ValueError("ResizeBicubic {!r} needs fixed sizes".format(out.node.name))
    placing = {name: bool(out.node.get_attr_value(name, 0)) for name in ("align_corners", "half_pixel_centers")}
    x = out("Cast", x, to=Types.FLOAT)
    for old, new in zip(shape[1:3], sizes.get_tensor_value()):
        with tf.Graph().as_default(), tf.Session() as session:
            matrix = session.run(tf.image.resize_bicubic(np.eye(old)[:, :, None, None], [new, 1], **placing))
        x = out("MatMul", out("Transpose", x, perm=[0, 2, 3, 1]), out.constant(matrix[:, :, 0, 0], Types.FLOAT))
    return out("Transpose", x, perm=[0, 2, 3, 1])
