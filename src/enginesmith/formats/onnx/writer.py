"""Writes a graph of ONNX operations.

Beside those, the graph has "Input" nodes, "Const" nodes with a numpy array under "value", and "Plugin" nodes.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from enginesmith.formats import wire
from enginesmith.formats.onnx import schema
from enginesmith.graph.core import Graph, Node

TILE = 16  # elements of each row
ATTRIBUTE_TYPES = {"f": 1, "i": 2, "s": 3, "floats": 6, "ints": 7}


class End(NamedTuple):
    """An input or output of the model."""

    dtype: str
    shape: Sequence[int | str]


def write(graph: Graph, inputs: Mapping[str, End], outputs: Mapping[str, End], path: Path) -> None:
    nodes = graph.ordered()
    chunks: wire.Chunks = []
    for node in nodes:
        if node.op not in ("Input", "Const"):
            chunks += wire.wrap(schema.NODE, [_node(node)])
    for node in nodes:
        if node.op == "Const":
            chunks += wire.wrap(schema.INITIALIZER, _initializer(node.name, node.attrs.pop("value")))
    chunks.append(schema.Graph(name="main", input=_ends(inputs), output=_ends(outputs)).SerializeToString())
    opsets: list[dict[str, Any]] = [{"version": schema.OPSET}]
    if any(node.op == "Plugin" for node in nodes):
        opsets.append({"domain": schema.PLUGIN_DOMAIN, "version": 1})
    head = schema.Model(ir_version=schema.IR_VERSION, producer_name="enginesmith", opset_import=opsets)
    wire.save(path, [head.SerializeToString(), *wire.wrap(schema.GRAPH, chunks)])


def _node(node: Node) -> bytes:
    attrs = dict(node.attrs)
    outputs = [node.name, *(f"{node.name}:{port}" for port in range(1, attrs.pop("outputs", 1)))]
    message = schema.Node(input=node.inputs, output=outputs, name=node.name, op_type=node.op)
    if node.op == "Plugin":
        message.op_type, message.domain, attrs = attrs["plugin"], schema.PLUGIN_DOMAIN, attrs["fields"]
    for name in sorted(attrs):
        field, value = _attribute(attrs[name])
        message.attribute.add(name=name, type=ATTRIBUTE_TYPES[field], **{field: value})
    return bytes(message.SerializeToString())


def _attribute(value: Any) -> tuple[str, Any]:
    if isinstance(value, str):
        return "s", value.encode()
    if isinstance(value, list | tuple):
        return "floats" if any(isinstance(item, float) for item in value) else "ints", value
    return ("f", value) if isinstance(value, float) else ("i", int(value))


def _initializer(name: str, array: Any) -> wire.Chunks:
    head = schema.Tensor(dims=array.shape, data_type=schema.DTYPES[array.dtype.name], name=name)
    data = _contiguous(array).reshape(-1).view("uint8").data
    return [head.SerializeToString(), *wire.wrap(schema.RAW_DATA, [data])]


def _contiguous(array: Any) -> Any:
    """Transposed weights are copied a few columns at a time, which keeps to the cache and is several times as fast."""
    if array.flags.c_contiguous or array.ndim < 2:
        return np.ascontiguousarray(array)
    result, step = np.empty(array.shape, array.dtype), max(1, TILE // array[0, 0].size)
    for start in range(0, array.shape[1], step):
        result[:, start : start + step] = array[:, start : start + step]
    return result


def _ends(ends: Mapping[str, End]) -> list[dict[str, Any]]:
    def typed(end: End) -> dict[str, Any]:
        sizes = [{"dim_param" if isinstance(size, str) else "dim_value": size} for size in end.shape]
        return {"tensor_type": {"elem_type": schema.DTYPES[end.dtype], "shape": {"dim": sizes}}}

    return [{"name": name, "type": typed(end)} for name, end in ends.items()]
