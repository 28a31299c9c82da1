"""Operations on an image's channels and neighbourhoods, and dense layers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from enginesmith.base.errors import ModelError
from enginesmith.graph.core import Node
from enginesmith.graph.layout import EmittedTensor, Layout, ParserTensor, image_axes
from enginesmith.graph.ops.base import Op, need_floats
from enginesmith.graph.ops.indexing import slice_of
from enginesmith.graph.shape_inference import Shape, ShapeInference, Value, WeightError, mixes_batch
from enginesmith.graph.tensor import Tensor

if TYPE_CHECKING:
    from enginesmith.graph.parser import Parser
    from enginesmith.graph.rewriter import Rewriter


CHANNELS_LAST = 1, 2, 0  # the order that is pending after a channels-last operation


def image_sizes(node: Node, inferred: ShapeInference, x: Value) -> tuple[int, int, int]:
    """Channels, height and width. Channels-first images may be stacked along further axes."""
    need_floats(node, x)
    order = node.attrs["inputs_orders"][0]
    if x.constant or len(x.shape) < 4 or (order == "N+C" and len(x.shape) > 4):
        raise ModelError(
            f"{node} needs an image as its first operand, but {node.inputs[0]!r} is "
            f"{'a constant ' if x.constant else ''}of shape {inferred.show(x)}. "
            "Check the input sizes and the operands' order."
        )
    channels, height, width = (x.shape[axis] for axis in ((3, 1, 2) if order == "N+C" else (-3, -2, -1)))
    return channels, height, width


def image_of(node: Node, x: Value, channels: int, height: int, width: int) -> Value:
    if node.attrs["inputs_orders"][0] == "N+C":
        return Value((x.shape[0], height, width, channels), x.dtype, channels_last=True)
    return Value((*x.shape[:-3], channels, height, width), x.dtype)


def slide(node: Node, sizes: Shape, window: Shape) -> list[int]:
    """How many places a window has in the height and the width."""
    strides, attrs = node.attrs["strides"], node.attrs
    if attrs.get("implicit_padding") == "same":
        return [-(-size // stride) for size, stride in zip(sizes, strides, strict=True)]
    settings = zip(sizes, window, strides, attrs.get("padding", (0, 0)), attrs.get("dilation", (1, 1)), strict=True)
    return [(size + 2 * pad - (span - 1) * gap - 1) // stride + 1 for size, span, stride, pad, gap in settings]


def check_channels(node: Node, inferred: ShapeInference, found: int, expected: int) -> None:
    if found != expected:
        raise WeightError(
            f"{node} has weights for {expected} channels, but {node.inputs[0]!r} has {found}, in shape "
            f"{inferred.show(inferred[node.inputs[0]])}. Check the input sizes and their order."
        )


class Pool(Op):
    folds = False
    reads_transposed = True  # the parser brings an operand's channels to the front, and uses the result

    def infer(self, node: Node, inferred: ShapeInference, x: Value, *weights: Value) -> Value:
        channels, *sizes = image_sizes(node, inferred, x)
        return image_of(node, x, channels, *slide(node, tuple(sizes), node.attrs["kernel"]))

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        x, last = node.inputs[0], node.attrs["inputs_orders"][0] == "N+C"
        for name in node.inputs[1:]:
            parser.constant(node, name)
        held = parser.tensor(node, x)
        if not held.fresh and not (last and held.order == CHANNELS_LAST):
            parser.settle(node, x)
            if last:
                parser.transpose(node, x, (2, 0, 1))
            held = parser.held[x] if self.reads_transposed else held
        item = parser.inferred.item(x)
        labels = image_axes(item, node.attrs["inputs_orders"][0])
        if held.layout != Layout.of(item, labels):
            found, needed = held.layout.shape, Layout.of(item, labels).shape
            refused = node.op != "Pool" and found[-3:-2] != needed[-3:-2]
            reason = f"it holds {x!r} as {list(found)}, which is not channels, height and width"
            raise parser.fault(node, reason, "refused" if refused else "wrong")
        return parser.result(node, labels, CHANNELS_LAST if last else (0, 1, 2))

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        order, *others = node.attrs["inputs_orders"]
        labels = image_axes(out.inferred.item(node.inputs[0]), order)
        operands = out.arrange(node.inputs[0], labels), *map(out.weights, node.inputs[1:])
        return out.result(
            node, out.emit(node.op, *operands, **{**node.attrs, "inputs_orders": ["NC+", *others]}), labels
        )


class LRN(Pool):
    def infer(self, node: Node, inferred: ShapeInference, x: Value, *weights: Value) -> Value:
        return image_of(node, x, *image_sizes(node, inferred, x))

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        if node.attrs["window_size"] not in range(1, 16, 2):
            raise parser.fault(node, "its window must be odd, and at most 15", "refused")
        return super().parse(node, parser)


class BatchNorm(Pool):
    operands = 5
    reads_transposed = False

    def infer(self, node: Node, inferred: ShapeInference, x: Value, *weights: Value) -> Value:
        sizes = image_sizes(node, inferred, x)
        for name, value in zip(node.inputs[1:], weights, strict=True):
            inferred.require_constant(node, name, "statistics")
            check_channels(node, inferred, sizes[0], math.prod(value.shape))
        return image_of(node, x, *sizes)


class Conv(Pool):
    operands = 2

    def infer(self, node: Node, inferred: ShapeInference, x: Value, *weights: Value) -> Value:
        channels, *sizes = image_sizes(node, inferred, x)
        inferred.require_constant(node, node.inputs[1], "kernel")
        *window, inputs, outputs = self._kernel(node, weights[0].shape)
        check_channels(node, inferred, channels, inputs)
        outputs *= node.attrs.get("number_groups", 1)  # a depthwise kernel holds the outputs for each input
        return image_of(node, x, outputs, *slide(node, tuple(sizes), tuple(window)))

    def _kernel(self, node: Node, shape: Shape) -> Shape:
        """The shape that a file gives the kernel. One from Caffe, "KC+", is outputs by inputs of a group."""
        if node.attrs["inputs_orders"][1] != "KC+":
            return shape
        (outputs, inputs, *window), groups = shape, node.attrs.get("number_groups", 1)
        return (*window, inputs * groups, outputs // groups)

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        """A file's kernels are always "+CK", which every release of the parser is known to read."""
        placed = super().rewrite(node, out)
        if node.attrs["inputs_orders"][1] == "KC+":
            made = out.graph[placed.name]
            kernel = out.graph[made.inputs[1]].attrs
            turned = Tensor.from_array(kernel["value"].array().transpose(2, 3, 1, 0))
            kernel["value"] = turned._replace(shape=self._kernel(node, kernel["value"].shape))
            made.attrs["inputs_orders"] = ["NC+", "+CK"]
        return placed


class ConvTranspose(Pool):
    operands = 3

    def infer(self, node: Node, inferred: ShapeInference, x: Value, *weights: Value) -> Value:
        channels = image_sizes(node, inferred, x)[0]
        inferred.require_constant(node, node.inputs[1], "kernel")
        if len(weights[0].shape) != 4:
            raise ModelError(f"{node} has {node.inputs[1]!r} where its kernel should be. Check the operands' order.")
        *_, outputs, inputs = weights[0].shape
        check_channels(node, inferred, channels, inputs)
        if len(x.shape) > 4:  # the shape operand was written for a single image, and the parser ignores it
            return image_of(node, x, outputs, *self._natural(node, inferred))
        return image_of(node, x, outputs, *self._sizes(node, inferred.ints(node, node.inputs[2], "output shape")))

    def _sizes(self, node: Node, shape: list[int] | Shape) -> Shape:
        return tuple(shape[1:3] if node.attrs["inputs_orders"][0] == "N+C" else shape[-2:])

    def _natural(self, node: Node, inferred: ShapeInference, same: bool | None = None) -> Shape:
        """The size that TensorRT's layer gives."""
        same = node.attrs.get("implicit_padding") == "same" if same is None else same
        sizes, window = self._sizes(node, inferred[node.inputs[0]].shape), inferred[node.inputs[1]].shape[:2]
        settings = zip(sizes, window, node.attrs["strides"], strict=True)
        return tuple(size * stride if same else (size - 1) * stride + span for size, span, stride in settings)

    def _is_plain(self, node: Node, inferred: ShapeInference) -> bool:
        """Whether TensorRT's idea of the padding is TensorFlow's."""
        if node.attrs.get("implicit_padding") != "same":
            return True
        sizes = self._sizes(node, inferred[node.name].shape)
        covered = all(map(int.__le__, sizes, self._natural(node, inferred, same=False)))
        return covered and sizes == self._natural(node, inferred)

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        held, shape = super().parse(node, parser), parser.inferred[node.name].shape
        if not self._is_plain(node, parser.inferred):
            raise parser.fault(node, "it pads the result on other sides than TensorFlow does")
        if len(held.layout.shape) == 3 and self._sizes(node, parser.ints(node, node.inputs[2])) != self._sizes(
            node, shape
        ):
            raise parser.fault(node, "it computes another output shape")
        return held

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        inferred, (x, kernel, _) = out.inferred, node.inputs
        labels = image_axes(inferred.item(x), node.attrs["inputs_orders"][0])
        *stack, channels, height, width = Layout.of(inferred.item(node.name), labels).shape
        attrs = {**node.attrs, "inputs_orders": ["NC+", "+KC"]}
        start, size = [0, 0], [height, width]
        if not self._is_plain(node, inferred):  # take the unpadded result, and cut out TensorFlow's part
            del attrs["implicit_padding"]
            full = self._natural(node, inferred, same=False)
            start = [max(whole - part, 0) // 2 for whole, part in zip(full, size, strict=True)]
            size = list(map(max, full, size))
        if stack and tuple(size) != self._natural(node, inferred, "implicit_padding" in attrs):
            raise ModelError(f"{node} pads a stack of images, which UFF cannot. Cut the graph before this node.")
        name = out.emit(
            node.op, out.arrange(x, labels), out.weights(kernel), out.constant([1, channels, *size]), **attrs
        )
        if size != [height, width]:
            begin = [0] * (len(labels) - 1) + start
            end = [1, *stack, channels, start[0] + height, start[1] + width]
            name = slice_of(out, name, begin, end)
        return out.result(node, name, labels)


class FullyConnected(Op):
    operands = 2

    def infer(self, node: Node, inferred: ShapeInference, x: Value, weights: Value) -> Value:
        need_floats(node, x)
        inferred.require_constant(node, node.inputs[1], "weights")
        if node.attrs["inputs_orders"][0] != "NC":
            raise mixes_batch(node)
        inputs, outputs = weights.shape[:: 1 if node.attrs["inputs_orders"][1] == "CK" else -1]
        rows = x.shape[:-3] if len(x.shape) > 3 else x.shape[:-1]  # as in TensorRT, an image counts as one row
        check_channels(node, inferred, math.prod(x.shape[len(rows) :]), inputs)
        return Value((*rows, outputs), x.dtype, units=2)

    def compute(self, node: Node, inferred: ShapeInference, x: Any, weights: Any) -> Any:
        return x @ (weights if node.attrs["inputs_orders"][1] == "CK" else weights.T)

    def parse(self, node: Node, parser: Parser) -> ParserTensor:
        x, weights = node.inputs
        parser.constant(node, weights)
        held = parser.tensor(node, x)
        if held.order != CHANNELS_LAST and not held.fresh:
            held = parser.settle(node, x)
        shape, item = held.layout.shape, parser.inferred.item(node.name)
        if len(shape) < 3 or math.prod(shape[:-3]) != math.prod(item[:-1]):
            raise parser.fault(node, f"it holds {x!r} as {list(shape)}, and needs each row in three axes", "refused")
        if not held.layout.in_order:
            raise parser.fault(node, f"it flattens {x!r} while its axes are in another order")
        return ParserTensor(Layout.plain(item, (*shape[:-3], item[-1], 1, 1)), (0,))

    def rewrite(self, node: Node, out: Rewriter) -> EmittedTensor:
        """As a 1 x 1 convolution, which TensorRT would turn it into anyway."""
        (x, weights), item = node.inputs, out.inferred.item(node.name)
        matrix = out.inferred.tensor(weights)
        if node.attrs["inputs_orders"][1] == "KC":
            matrix = Tensor.from_array(matrix.array().T)
        rows = [size for size in item[:-1] if size != 1]
        name = out.move(x, Layout.plain(out.inferred.item(x), (*rows, matrix.shape[0], 1, 1)))
        kernel = out.constant(matrix._replace(shape=(1, 1, *matrix.shape)))
        name = out.emit("Conv", name, kernel, strides=[1, 1], inputs_orders=["NC+", "+CK"])
        return EmittedTensor(name, Layout.plain(item, (*rows, item[-1], 1, 1)))
