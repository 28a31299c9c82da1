"""The walk over a network's layers, and what each layer's handler has to work with."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from enginesmith import catalogue
from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import ModelError
from enginesmith.formats.caffe.network import Blob, Layer, Network, kind_of
from enginesmith.formats.caffe.settings import Schema, Settings
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering.caffe.blob_lookup import BlobLookup, Need
from enginesmith.lowering.core import Lowering

# Takes the builder, the layer's settings and the node of each bottom. Returns the node of each top.
Function = Callable[..., str | list[str]]
MANY = 2**31
LARGEST_MADE = 2**27
CUT = "End the network before it with --output"
PLUGIN = "Map it to a plugin under the recipe's `source.caffe.layers`"
PLUGIN_OR_CUT = f"{PLUGIN}, or end the network before it with --output"


class Handler(NamedTuple):
    type: str  # as Caffe spells it
    function: Function
    block: str  # the field that holds its settings
    schema: Schema
    bottoms: range


HANDLERS: dict[str, Handler] = {}


def handles(
    *types: str, block: str = "", schema: Schema | None = None, bottoms: int | tuple[int, int] = 1
) -> Callable[[Function], Function]:
    """Register a handler. Any further types are other names for the first."""
    fewest, most = bottoms if isinstance(bottoms, tuple) else (bottoms, bottoms)

    def register(function: Function) -> Function:
        handler = Handler(types[0], function, block, {**(schema or {}), "engine": None}, range(fewest, most + 1))
        HANDLERS.update(dict.fromkeys(map(kind_of, types), handler))
        return function

    return register


def settings_of(layer: Layer) -> Settings:
    """As in Caffe, the settings of another kind of layer are passed over."""
    handler = HANDLERS[layer.kind]
    others = dict.fromkeys(("blobs", *(other.block for other in HANDLERS.values())))
    found: Settings = getattr(layer.settings(layer.fields, {**others, handler.block: handler.schema}), handler.block)
    return found


class Refusal(Exception):
    """A layer cannot be translated. The message continues a sentence that names it."""


def require(condition: Any, problem: str, way_out: str = "Correct it") -> None:
    if not condition:
        raise Refusal(f"{problem}. {way_out}.")


def require_room(*sizes: int) -> None:
    """For a constant that a layer's sizes alone call for."""
    count = math.prod(sizes)
    require(count <= LARGEST_MADE, f"would need a constant of {count} values, and the limit is 2^27", "Check its sizes")


def node_name(name: str) -> str:
    """In a graph, a colon would pick one of a node's outputs."""
    return name.replace(":", "_") or "unnamed"


class Builder(Lowering):
    def __init__(self, network: Network, blob_lookup: BlobLookup, batch: int, tensorrt: str | None) -> None:
        self.ends = _end_names(network)
        names = [*self.ends.values(), *(node_name(layer.name) for layer in network.layers)]
        super().__init__(Graph(Node(name, "") for name in names), batch)
        self.network, self.blob_lookup = network, blob_lookup
        self.can_slice = catalogue.release(tensorrt) >= (5, 1)
        self.declared_batch = max((shape[0] for shape in network.inputs.values()), default=1)
        self.blobs: dict[Blob, str] = {}
        self.layer = network.layers[0]

    def build(self, custom: Mapping[int, Function]) -> None:
        """`custom` has the functions that replace a handler, by the layer's position."""
        for blob, shape in self.network.inputs.items():
            attrs = {"shape": Dims((1 if self.inferred.batch == 1 else -1, *shape[1:])), "dtype": DType("float32")}
            self.blobs[blob] = self._add(self.ends[blob], "Input", [], attrs)
        for position, layer in enumerate(self.network.layers):
            self.layer = layer
            self.node, before = Node(node_name(self.layer.name), self.layer.type), len(self.graph)
            try:
                made = self._translate(custom.get(position))
            except Refusal as refusal:
                raise self.layer.fault(str(refusal)) from None
            if len(self.graph) > before and len(made) == 1 and made[0] == next(reversed(self.graph.nodes)):
                made = [self._name(made[0])]
            self.blobs.update(zip(self.layer.tops, made, strict=False))
            for blob in self.layer.tops[len(made) :]:
                if blob in self.network.outputs or any(blob in other.bottoms for other in self.network.layers):
                    raise self.layer.fault(f"cannot give its top {blob.name!r}, only its first. {CUT}.")
        for blob in self.network.outputs:
            name = self.ends[blob]
            if name not in self.graph.nodes:
                self._add(name, "Identity", [self.blobs[blob]], {})
            self.graph.outputs.append(name)

    def _translate(self, custom: Function | None) -> list[str]:
        bottoms = [self.blobs[blob] for blob in self.layer.bottoms]
        if custom:
            made = custom(self, *bottoms)
        else:
            handler = HANDLERS[self.layer.kind]
            require(len(bottoms) in handler.bottoms, f"cannot have {len(bottoms)} bottoms", PLUGIN_OR_CUT)
            made = handler.function(self, settings_of(self.layer), *bottoms)
        return [made] if isinstance(made, str) else made

    def _name(self, last: str) -> str:
        """Give a layer's last node the name of its output or, where that is free, of the layer."""
        name = self.ends.get(self.layer.tops[0]) if self.layer.tops[0] in self.network.outputs else None
        if name is None and (self.node.name in self.ends.values() or self.node.name in self.graph.nodes):
            return last
        node = self.graph.nodes.pop(last)
        del self.inferred.values[last]
        return self._add(name or self.node.name, node.op, node.inputs, dict(node.attrs))

    def step(self, op: str, *inputs: str, **attrs: Any) -> str:
        try:
            return super().step(op, *inputs, **attrs)
        except ModelError as error:
            raise Refusal(f"does not fit its bottoms: {error}") from None

    def shape(self, x: str) -> tuple[int, ...]:
        return self[x].shape

    def show(self, x: str) -> str:
        return self.inferred.show(self[x])

    def image(self, x: str) -> tuple[int, ...]:
        """Channels, height and width."""
        is_image = len(self.shape(x)) == 4 and not self[x].constant
        require(is_image, f"needs an image with channels, height and width, but gets {self.show(x)}", PLUGIN_OR_CUT)
        return self.shape(x)[1:]

    def along(self, x: str, axis: int) -> int:
        """An axis that the layer works along, counted from the front."""
        rank = len(self.shape(x))
        require(-rank <= axis < rank, f"names axis {axis} of a blob of shape {self.show(x)}")
        across = axis % rank == 0 and self.inferred.batch > 1 and not self[x].constant
        require(not across, "works across the batch, and an engine treats each image alone", "Use a batch of 1")
        return axis % rank

    def is_detections(self, x: str) -> bool:
        return x in self.graph.nodes and self.graph[self.graph.origin(x)].attrs.get("plugin") == "NMS_TRT"

    def learned(self, *needs: Need) -> list[Tensor]:
        return self.blob_lookup.blobs(self.layer, needs)

    def relu(self, x: str) -> str:
        return self.step("Activation", x, func="relu")

    def affine(self, x: str, factor: float, offset: float = 0.0) -> str:
        x = x if factor == 1 else self.binary("mul", x, factor)
        return x if offset == 0 else self.binary("add", x, offset)

    def spread(self, values: Tensor, x: str, axis: int = 1) -> str:
        """A constant whose first axis lies along `axis` of `x`."""
        if values.size == 1:
            return self.constant(values._replace(shape=()))
        return self.constant(
            values._replace(shape=(*values.shape, *(1,) * len(self.shape(x)))[: len(self.shape(x)) - axis])
        )

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return x if tuple(shape) == self.shape(x) else super().reshape(x, shape)

    def reduce(self, function: str, x: str, axes: Sequence[int]) -> str:
        return self.step("Reduce", x, func=function, axes=list(axes), keepdims=True) if axes else x

    def pad(self, x: str, amounts: Mapping[int, tuple[int, int]]) -> str:
        """Zeros before and after, by axis."""
        flat = [amount for axis in range(len(self.shape(x))) for amount in amounts.get(axis, (0, 0))]
        return self.step("Pad", x, self.constant(Tensor.of(flat, shape=(len(flat) // 2, 2)))) if any(flat) else x

    def cut(self, x: str, spans: Mapping[int, range]) -> str:
        """The positions to keep, by axis."""
        spans = {axis: span for axis, span in spans.items() if len(span) != self.shape(x)[axis]}
        if not spans or not self.can_slice:
            for axis, span in spans.items():
                x = self.gather(x, axis, span)
            return x
        picks = [spans.get(axis, range(0)) for axis in range(len(self.shape(x)))]
        whole = sum(1 << axis for axis in range(len(picks)) if axis not in spans)
        bounds = [pick.start for pick in picks], [pick.stop for pick in picks], [1] * len(picks)
        masks = {"begin_mask": whole, "end_mask": whole, "shrink_axis_mask": 0}
        return self.step("StridedSlice", x, *map(self.constant, bounds), **masks)


def _end_names(network: Network) -> dict[Blob, str]:
    """Inputs and outputs keep their blobs' names. Where two share one, the later takes its layer's."""
    writers = {blob: layer.name for layer in network.layers for blob in layer.tops}
    latest = {blob.name: blob for layer in network.layers for blob in layer.tops if blob in network.outputs}
    taken = Graph()
    names = {blob: taken.add(node_name(blob.name), "") for blob in network.inputs}
    for blob in network.outputs:
        is_free = latest[blob.name] == blob and node_name(blob.name) not in taken.nodes
        names[blob] = taken.add(node_name(blob.name if is_free else writers[blob]), "")
    return names
