"""What a UFF file from any converter means, as far as the file alone still tells."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.graph.boundary import example, spell
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.rewriter import is_rewritten
from enginesmith.graph.shape_inference import ANY_BATCH, ShapeInference, malformed
from enginesmith.graph.tensor import CODES, Tensor, narrow
from enginesmith.lowering.core import Lowering
from enginesmith.lowering.tensorflow import HANDLERS
from enginesmith.lowering.tensorflow.layers import never_negative

AGAIN = "Convert the frozen graph instead, if you still have it"
DILATING = "SpaceToBatchND", "BatchToSpaceND"
SEVERAL_RESULTS = "Split", "SplitV", "Unpack", "IdentityN"


def recover(
    graph: Graph, outputs: Sequence[str], inputs: Mapping[str, Sequence[int]], for_uff: bool = True
) -> ShapeInference:
    """The shapes of a graph like `graph`, in which TensorFlow's ops that were written as plugins are UFF's own."""
    graph.outputs = [graph.find(name, "output").name for name in dict.fromkeys(outputs or graph.outputs)]
    if not graph.outputs:
        raise ModelError("The file marks no output. Name one with --output.")
    planar = {name for name, sizes in inputs.items() if _set_sizes(graph.find(name, "input"), sizes)}
    graph.prune()
    starts = [node for node in graph if node.op == "Input"]
    for node in starts:
        _require_sizes(node, graph)
    stored = next((node.attrs["shape"][0] for node in starts if node.attrs["shape"][0] > 0), ANY_BATCH)
    # Scripts often declare an image channels-first, as it will be registered, in a graph that is channels-last.
    images = {node.name for node in starts if len(node.attrs["shape"]) == 4}
    failures = []
    for turned, batch in itertools.product([planar, images][: 1 + (planar != images)], (stored, 1)):
        recovery = _Recovery(graph, batch, for_uff)
        try:
            return recovery.rebuild(turned)
        except ModelError as error:
            failures.append((len(recovery.tensors), error))
    raise max(failures, key=lambda failure: failure[0])[1]  # from the reading that got furthest


def is_nvidias_lrn(graph: Graph, node: Node) -> bool:
    """NVIDIA's converter calls every LRN channels-first, and stores its radius as its width."""
    if node.op != "LRN" or node.attrs["inputs_orders"][0] != "NC+":
        return False
    return not is_rewritten(graph)


def _set_sizes(node: Node, sizes: Sequence[int]) -> bool:
    """Returns whether they are the channels-first form of those in the file."""
    stored = node.attrs.get("shape") if node.op == "Input" else None
    dtype = node.attrs.get("dtype") if node.op == "Input" else DType("float32")
    node.become("Input", dtype=dtype, shape=Dims((stored[0] if stored else -1, *sizes)))
    if not stored or (len(stored) == len(sizes) + 1 and all(map(_fits, stored[1:], sizes))):
        return False
    if len(stored) == len(sizes) + 1 == 4:
        if all(map(_fits, stored[1:], (*sizes[1:], sizes[0]))):
            return True
        if all(map(_fits, stored[1:], (sizes[2], *sizes[:2]))):  # the file is the one that has them channels-first
            return False
    raise UsageError(
        f"The file's input {node.name!r} is {spell(stored[1:])}, not {spell(sizes)}. Give its own sizes, or none."
    )


def _fits(stored: int, given: int) -> bool:
    return stored in (-1, given)


def _require_sizes(node: Node, graph: Graph) -> None:
    if node.name in graph.outputs:
        raise ModelError(f"The file's output {node.name!r} is its input, so it holds no model. {AGAIN}.")
    shape = node.attrs.get("shape")
    if not shape or min(shape[1:], default=1) < 1:
        sizes = example(shape[1:]) if shape else "28x28x1"
        raise UsageError(
            f"The file does not store the sizes of its input {node.name!r}. "
            f"Give them without the batch, as in `--input {node.name}={sizes}`."
        )


class _Recovery(Lowering):
    """UFF's own nodes are copied, and TensorFlow's go through the converter's handlers."""

    def rebuild(self, turned: set[str]) -> ShapeInference:
        for node in self.source.ordered():
            self.node = node
            operands = [self.tensors[name] for name in node.inputs]
            try:
                self.tensors[node.name] = self._rebuilt(node, operands, node.name in turned)
            except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
                raise malformed(node, error) from None
        self.graph.outputs = list(map(self._output, self.source.outputs))
        return self.inferred

    def _rebuilt(self, node: Node, operands: list[str], turned: bool) -> str:
        attrs = dict(node.attrs)
        if node.op == "Input":
            attrs["dtype"] = DType("int32" if "int" in str(attrs.get("dtype")) else "float32")
            made = self.emit("Input", **attrs)
            return self.step("Transpose", made, permutation=[0, 2, 3, 1]) if turned else made
        if node.op == "Const":
            if attrs["value"].dtype not in CODES or not attrs["value"].size:
                raise self.refusal("lost its values when the file was written", AGAIN)
            self.emit("Const", **attrs)
            return self.emit("Const", value=narrow(attrs["value"]))
        if node.op == "Reduce" and not attrs.get("axes"):
            raise self.refusal("lost its axes when the file was written", AGAIN)
        if node.op == "Reduce":
            attrs.setdefault("keepdims", False)
        elif is_nvidias_lrn(self.source, node):
            settings = {"depth_radius": attrs["window_size"], "bias": attrs["k"], **attrs}
            return self._translated("LRN", settings, operands)
        elif node.op == "Pool" and attrs["func"] == "max" and attrs["inputs_orders"][0] == "N+C":
            operands = [self._with_zeros(operands[0], attrs)]
        elif node.op == "Plugin" and attrs["plugin"] in DILATING:
            return self._dilated(node, operands[0])
        elif node.op == "Plugin" and attrs["plugin"] in HANDLERS:
            return self._translated(attrs["plugin"], attrs["fields"], operands)
        elif node.op == "Conv" and self.source[node.inputs[0]].attrs.get("plugin") == "SpaceToBatchND":
            return operands[0]  # made with its BatchToSpaceND
        return self.emit(node.op, *operands, **attrs)

    def _with_zeros(self, x: str, attrs: dict[str, Any]) -> str:
        """TensorFlow's pools have no amounts of padding. These were a Pad, whose zeros count in a maximum."""
        if not any(attrs.get("padding", ())) or never_negative(self.graph, x):
            return x
        rows, columns = attrs.pop("padding")
        return self.step("Pad", x, self.constant(Tensor.of([0, 0, rows, rows, columns, columns, 0, 0], shape=(4, 2))))

    def _translated(self, op: str, fields: Mapping[str, Any], operands: list[str]) -> str:
        if op in SEVERAL_RESULTS:
            raise self.refusal("has several results, and the file does not say which of them each node reads", AGAIN)
        attrs = {name: _unmangled(value) for name, value in fields.items()}
        if op == "Cast" and attrs["DstT"] not in CODES:
            raise self.refusal("lost its type when the file was written", AGAIN)
        made = HANDLERS[op].function(self, Node(self.node.name, op, self.node.inputs, attrs), *operands)
        return made if isinstance(made, str) else made[0]

    def _dilated(self, node: Node, x: str) -> str:
        """The converter leaves a dilated depthwise convolution between the two nodes that do the dilating."""
        if node.attrs["plugin"] == "SpaceToBatchND":
            if any(reader.op != "Conv" for reader in self.source.consumers()[node.name]):
                raise self.refusal("is no part of a plain dilated convolution", AGAIN)
            return x
        conv = self.source[node.inputs[0]]
        there = self.source[conv.inputs[0]]
        if conv.op != "Conv" or there.attrs.get("plugin") != "SpaceToBatchND":
            raise self.refusal("is no part of a plain dilated convolution", AGAIN)
        settings = {
            "data_format": "NHWC" if conv.attrs["inputs_orders"][0] == "N+C" else "NCHW",
            "padding": "SAME" if "implicit_padding" in conv.attrs else "VALID",
            "strides": [1, 1, 1, 1] if set(conv.attrs["strides"]) == {1} else conv.attrs["strides"],
            "depthwise": "number_groups" in conv.attrs,
        }
        operands = conv.inputs[1], *there.inputs[1:], node.inputs[2]
        return self._translated("DilatedConv", settings, [x, *(self.tensors[name] for name in operands)])


def _unmangled(value: Any) -> Any:
    """Under Python 3, NVIDIA's converter writes the text NHWC as b'NHWC'."""
    return re.sub(r"^b'(.*)'$", r"\1", value) if type(value) is str else value
