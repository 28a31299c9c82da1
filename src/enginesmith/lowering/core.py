"""The walk over a TensorFlow graph, and what each op's handler has to work with."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from enginesmith.base.errors import ModelError, UnsupportedByUff
from enginesmith.formats.uff import schema
from enginesmith.graph.core import Graph, Node, split
from enginesmith.graph.ops.indexing import gather_fields
from enginesmith.graph.ops.onnx_only import COMPARISONS
from enginesmith.graph.shape_inference import ANY_BATCH, ShapeInference, Value, malformed
from enginesmith.graph.tensor import INTEGER_RANGES, NARROW_INTEGERS, Tensor, narrow

# Takes the lowering, the node and its operands' UFF names. Returns the UFF name of each output.
Function = Callable[..., str | list[str]]


class Handler(NamedTuple):
    function: Function
    operands: int | None


HANDLERS: dict[str, Handler] = {}
HELD_TYPES = "float32", "int32", "int64"
PREDICATES = *COMPARISONS, "LogicalAnd", "LogicalOr", "LogicalNot", "All", "Any", "IsNan", "IsInf", "IsFinite"


def handles(*ops: str, operands: int | None = 1) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        HANDLERS.update(dict.fromkeys(ops, Handler(function, operands)))
        return function

    return register


def result_type(node: Node) -> str | None:
    """The type that a TensorFlow node gives, if it says."""
    if node.op in PREDICATES:
        return "bool"
    if node.op in ("ResizeBilinear", "ResizeBicubic"):
        return "float32"
    return next(
        (node.attrs[key] for key in ("DstT", "output_type", "Tparams", "T", "dtype") if key in node.attrs), None
    )


class Lowering:
    def __init__(self, source: Graph, batch: int, for_uff: bool = True) -> None:
        self.source, self.graph = source, Graph()
        self.inferred = ShapeInference(self.graph, batch, for_uff)
        self.tensors: dict[str, str] = {}  # the UFF node for each TensorFlow tensor
        self.biases: set[str] = set()  # the nodes that were a BiasAdd
        self.notes: list[str] = []
        self.must_rewrite = False  # a constant was computed from the stand-in for the batch size
        self.may_lack_uff = False  # a node was given a form that only ONNX has
        self.node = Node("", "")

    def run(self) -> None:
        for node in self.source.ordered():
            self.node = node
            function, count = HANDLERS[self.node.op]
            if count not in (None, len(self.node.inputs)):
                raise self.refusal(f"has {len(self.node.inputs)} operands, and needs {count}", "Export the model again")
            operands = list(map(self._operand, self.node.inputs))
            try:
                made = function(self, self.node, *operands)
            except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
                raise malformed(self.node, error) from None
            for port, name in enumerate([made] if isinstance(made, str) else made):
                self.tensors[f"{self.node.name}:{port}" if port else self.node.name] = name
        self.graph.outputs = list(map(self._output, self.source.outputs))
        for name, tensor in zip(self.graph.outputs, self.source.outputs, strict=True):
            self.declare(name, result_type(self.source[tensor]))

    def declare(self, name: str, dtype: str | None) -> None:
        """Record the model's type for an input or output, unless it is a plain float or index."""
        if dtype in ("bool", *NARROW_INTEGERS) or (dtype in INTEGER_RANGES and self[name].dtype == "float32"):
            self.inferred.declared[name] = str(dtype)

    def _operand(self, tensor: str) -> str:
        """As in NVIDIA's converter, one Identity is skipped, but not a second."""
        producer = self.source[tensor]
        return self._lowered(producer.inputs[0] if producer.op == "Identity" else tensor)

    def _lowered(self, tensor: str) -> str:
        if tensor not in self.tensors:
            name, port = split(tensor)
            raise UnsupportedByUff(
                f"Output {port} of {self.source[name]} is used, but has no UFF form. Use its first output."
            )
        return self.tensors[tensor]

    def _output(self, tensor: str) -> str:
        """A UFF node has one output, so "split:1" is named "split_1"."""
        made, name = self._lowered(tensor), tensor.replace(":", "_")
        if made == name:
            return name
        return self._add(
            name if name == tensor and name not in self.graph.nodes else self._free(name), "Identity", [made], {}
        )

    def emit(self, op: str, *inputs: str, **attrs: Any) -> str:
        """Add the node that stands for the current one, under its name."""
        return self._add(self.node.name, op, inputs, attrs)

    def step(self, op: str, *inputs: str, **attrs: Any) -> str:
        """Add a node on the way there."""
        return self._add(self._free(f"{self.node.name}/{op}"), op, inputs, attrs)

    def _free(self, name: str) -> str:
        chosen, count = name, 0
        while chosen in self.graph.nodes or chosen in self.source.nodes:
            count += 1
            chosen = f"{name}_{count}"
        return chosen

    def _add(self, name: str, op: str, inputs: Sequence[str], attrs: dict[str, Any]) -> str:
        if op in ("Binary", "Concat", "Stack", "Elementwise"):
            first = int(attrs.get("func") == "Where")  # its condition has a type of its own
            inputs = self._per_image([*inputs[:first], *self._alike(inputs[first:])])
        if op in ("Concat", "Stack", "Pad") and any(self[operand].constant for operand in inputs):
            varying = {self[operand].dtype for operand in inputs if not self[operand].constant}
            if varying - {"float32"}:
                self.require_onnx("joins a constant to integers")
        self.graph.nodes[name] = Node(name, op, inputs, attrs)
        if op not in ("Const", "Plugin"):
            schema.check_fields(self.graph.nodes[name], attrs)
        self.inferred.add(self.graph.nodes[name])
        return name

    def _alike(self, operands: Sequence[str]) -> Sequence[str]:
        """The operands in one type. Whole numbers may be held as floats or as integers of either width."""
        types = {self[name].dtype for name in operands}
        varying = {self[name].dtype for name in operands if not self[name].constant}
        if len(types) == 1 or not varying:
            return operands
        if self.inferred.for_uff:
            return [self.convert(name, min(varying)) for name in operands]
        return [self.convert(name, max(types, key=HELD_TYPES.index)) for name in operands]

    def convert(self, x: str, dtype: str) -> str:
        """The same numbers, held in another of HELD_TYPES. Floats are truncated."""
        if self[x].dtype == dtype:
            return x
        if self[x].constant:
            return self.step("Const", value=Tensor.from_array(self.array(x).astype(dtype)))
        self.require_onnx(f"turns {self[x].dtype} values into {dtype}")
        return self.step("Cast", x, to=dtype)

    def require_onnx(self, reason: str) -> None:
        """Called before the current node is given a form that only ONNX has."""
        self.may_lack_uff = True
        if self.inferred.for_uff:
            raise self.refusal(
                f"{reason}, which UFF cannot do exactly",
                "Convert the model to ONNX, or cut the graph around this node with --input and --output",
            )

    def apply(self, function: str, *operands: str) -> str:
        """One of the element-wise functions that only ONNX has. On constants, it is computed here."""
        if not all(self[name].constant for name in operands):
            self.require_onnx(f"needs ONNX's {function}")
            return self.step("Elementwise", *operands, func=function)
        name = self.step("Elementwise", *operands, func=function)
        value = self.storable(self.inferred.tensor(name))
        self.must_rewrite |= value.dtype == "int32"
        return self._add(name, "Const", [], {"value": value})

    def storable(self, value: Tensor) -> Tensor:
        """A constant in 32 bits or, for ONNX, in 64 if it needs them."""
        narrowed = narrow(value)
        if value.dtype in ("int64", "uint32") and narrowed.values() != value.values():
            readers = self.source.consumers().get(self.node.name, ())
            if not all(reader.op == "StridedSlice" for reader in readers):  # any bound past the end is as good
                self.require_onnx("holds numbers beyond 32 bits")
                return Tensor.of(value.values(), "int64", value.shape)
        return narrowed

    @cached_property
    def _plain_uses(self) -> set[str]:
        """The tensors that something other than a channels-first BiasAdd reads."""
        return {
            self.source.origin(tensor)
            for node in self.source
            if node.op != "Identity" and not (node.op == "BiasAdd" and node.attrs.get("data_format") == "NCHW")
            for tensor in node.inputs
        }

    def only_a_bias(self, name: str) -> bool:
        return name not in self._plain_uses

    def __getitem__(self, name: str) -> Value:
        return self.inferred[name]

    def ints(self, name: str, role: str) -> list[int]:
        return self.inferred.ints(self.node, name, role)

    def array(self, name: str, role: str = "operand") -> Any:
        self.inferred.require_constant(self.node, name, role)
        return self.inferred.tensor(name).array()

    def axis(self, name: str, axis: int, rank: int | None = None) -> int:
        return self.inferred.axis(self.node, self[name], axis, rank)

    def constant(self, value: Tensor | Sequence[int] | float) -> str:
        if not isinstance(value, Tensor):
            value = Tensor.of(value) if isinstance(value, Sequence) else Tensor.of([value], "float32", ())
        return self.step("Const", value=narrow(value))

    def folded(self, array: Any) -> str:
        """The current node as a constant."""
        value = self.storable(Tensor.from_array(array))
        self.must_rewrite |= value.dtype == "int32"
        return self.emit("Const", value=value)

    def counts_images(self, sizes: Any) -> bool:
        """Whether any of these whole numbers comes from the stand-in for the batch size."""
        import numpy as np

        sizes = np.asarray(sizes, "int64")
        return self.inferred.batch == ANY_BATCH and bool((sizes[sizes != 0] % ANY_BATCH == 0).any())

    def _per_image(self, operands: Sequence[str]) -> list[str]:
        """The operands, where a constant that only repeats itself for each image of a fixed batch is kept once."""
        ranks = {len(self[name].shape) for name in operands if not self[name].constant}
        found = list(operands)
        for place, name in enumerate(operands):
            shape = self[name].shape
            if self[name].constant and shape and len(shape) in ranks and 1 < self.inferred.batch <= shape[0]:
                rows = self.array(name)
                if (rows == rows[:1]).all():
                    found[place] = self.constant(Tensor.from_array(rows[:1]))
        return found

    def unary(self, function: str, x: str) -> str:
        return self.step("Unary", x, func=function)

    def binary(self, function: str, a: str | float, b: str | float) -> str:
        return self.step("Binary", *(x if isinstance(x, str) else self.constant(x) for x in (a, b)), func=function)

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return self.step("Reshape", x, self.constant(shape if self[x].constant else [-1, *shape[1:]]))

    def gather(self, x: str, axis: int, indices: Sequence[int]) -> str:
        return self.step("GatherV2", x, self.constant(indices), **gather_fields(axis, self[x].dtype))

    def refusal(
        self, reason: str, way_out: str = "Cut the graph before it, or collapse it into a plugin"
    ) -> ModelError:
        return UnsupportedByUff(f"{self.node} {reason}. {way_out}.")
