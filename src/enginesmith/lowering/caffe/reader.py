"""Reads a prototxt and its caffemodel into a channels-first graph of UFF operations."""

from pathlib import Path
from typing import NamedTuple

from enginesmith.base.errors import ModelError, UsageError
from enginesmith.catalogue.ssd import COLUMNS, COMPARE
from enginesmith.formats.caffe import network
from enginesmith.formats.caffe.network import Network
from enginesmith.graph.core import Graph
from enginesmith.graph.request import Request
from enginesmith.graph.shape_inference import ANY_BATCH
from enginesmith.graph.surgery_result import SurgeryResult
from enginesmith.lowering.caffe import custom, layers
from enginesmith.lowering.caffe.blob_lookup import BlobLookup
from enginesmith.lowering.caffe.builder import CUT, HANDLERS, PLUGIN, PLUGIN_OR_CUT, Builder

__all__ = ["Model", "layers", "load", "read"]

MOST_LISTED = 6


class Model(NamedTuple):
    graph: Graph
    prepared: SurgeryResult
    builder: Builder  # knows the layers, their weights and the node for each blob
    rules: dict[int, custom.Rule]


def read(prototxt: Path, caffemodel: Path | None = None, request: Request | None = None) -> Graph:
    """With no caffemodel, zeros that take no memory stand in for the weights."""
    return load(prototxt, (request or Request())._replace(companion=caffemodel, shapes_only=True)).graph


def load(prototxt: Path, request: Request) -> Model:
    """The request's companion is the caffemodel."""
    if request.surgery:
        raise UsageError("`surgery` edits TensorFlow graphs. For Caffe, use `inputs`, `outputs` and `layers`.")
    net = network.read(prototxt, request.inputs, request.outputs)
    rules = custom.assign(net.layers, (request.caffe or {}).get("layers", ()), net.names)
    _refuse_unknown(net, rules)
    batches = {max(shape[0], 1): blob.name for blob, shape in net.inputs.items()}
    if len(batches) > 1:
        listed = " and ".join(f"{size} for {name!r}" for size, name in batches.items())
        raise ModelError(f"The first axis must be the batch in every input, but it is {listed}. Make them equal.")
    try:
        builder = _build(net, rules, request, ANY_BATCH)
    except ModelError:
        if 1 not in batches:
            raise
        builder = _build(net, rules, request, 1)
        builder.notes.append("The network is written for one image at a time. The engine runs it on each image alone.")
    _drop_constant_outputs(builder, asked=bool(request.outputs))
    builder.graph.prune()
    return Model(builder.graph, _prepared(builder), builder, rules)


def _build(net: Network, rules: dict[int, custom.Rule], request: Request, batch: int) -> Builder:
    blob_lookup = BlobLookup(request.companion, request.shapes_only, (request.caffe or {}).get("seed"))
    builder = Builder(net, blob_lookup, batch, request.tensorrt)
    builder.build({position: custom.handler(rule, request.plugins) for position, rule in rules.items()})
    return builder


def _refuse_unknown(net: Network, rules: dict[int, custom.Rule]) -> None:
    unknown = [layer for at, layer in enumerate(net.layers) if at not in rules and layer.kind not in HANDLERS]
    if not unknown:
        return
    first = {layer.type: layer for layer in reversed(unknown)}
    others = [f"{layer.type} ({layer.name!r})" for layer in unknown[1:] if first[layer.type] is layer]
    more = f" Nor are {', '.join(others[:MOST_LISTED])}{', ...' * (len(others) > MOST_LISTED)}." if others else ""
    way_out = f"UFF can pass on only one of its two tops. {CUT}" if unknown[0].kind == "rproi" else PLUGIN_OR_CUT
    ends = " --output ".join(blob.name for blob in unknown[0].bottoms if blob not in net.inputs)
    way_out = f"{way_out} {ends}" if ends else PLUGIN
    raise unknown[0].fault(f"is of a type that is not supported.{more} {way_out}.")


def _drop_constant_outputs(builder: Builder, asked: bool) -> None:
    """An engine can only give what depends on its input."""
    graph = builder.graph
    fixed = [name for name in graph.outputs if builder[name].constant]
    graph.outputs = [name for name in graph.outputs if name not in fixed]
    if fixed and (asked or not graph.outputs):
        raise UsageError(f"{fixed[0]!r} is the same for every input, so no engine can give it. Choose other outputs.")
    builder.notes += [f"{name!r} is the same for every input, so it is no output." for name in fixed]


def _prepared(builder: Builder) -> SurgeryResult:
    graph, blob_lookup = builder.graph, builder.blob_lookup
    notes = [*builder.network.notes, *dict.fromkeys(builder.notes)]
    if blob_lookup.caffemodel and blob_lookup.filled:
        notes.append(
            f"The caffemodel lacks {_some(blob_lookup.filled)}, so the prototxt's own values are used, as in Caffe."
        )
    if blob_lookup.seeded:
        notes.append("The weights are made up from a seed, so the engine is only good for timing. Give --weights.")
    if spare := [name for name in blob_lookup.stored if name not in builder.network.names]:
        notes.append(f"The caffemodel also has weights for {_some(spare)}, which the prototxt lacks.")
    detections = {
        "compare": COMPARE,
        "columns": COLUMNS,
    }
    outputs = {name: detections for name in graph.outputs if builder.is_detections(name)}
    inputs = {
        node.name: {"sample_range": [-1, 1]} | ({"layout": "NCHW"} if len(node.attrs["shape"]) == 4 else {})
        for node in graph
        if node.op == "Input"
    }
    return SurgeryResult(family="ssd" if outputs else None, notes=notes, inputs=inputs, outputs=outputs)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(repr, names[:MOST_LISTED])) + more
