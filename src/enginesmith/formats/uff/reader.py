"""Reads a UFF file from any converter. Weights stay in the mapped file."""

from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import ModelError
from enginesmith.formats import wire
from enginesmith.formats.uff import schema
from enginesmith.graph import plugin_fields
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.tensor import Tensor

MATRIX_LAYOUTS = {(0, 1): ("NC", "KC"), (1, 0): ("CN", "CK")}  # as the data, and as the weights


def read(path: Path) -> Graph:
    """The file's nodes in their order. The MarkOutput nodes become the graph's outputs."""
    try:
        stored, referenced = _parse(wire.load(path))
    except DecodeError:
        stored, referenced = [], {}
    if not stored:
        raise ModelError(f"{path} is truncated, or is not a UFF file. Download or convert it again.")
    graph = Graph()
    for message in stored:
        if message.id in graph.nodes:
            raise ModelError(f"{path} has two nodes named {message.id!r}. Convert the model again.")
        if message.operation == "MarkOutput":
            graph.outputs += message.inputs
        else:
            graph.nodes[message.id] = _node(message, referenced)
    return graph


def _parse(view: memoryview) -> tuple[list[Any], dict[str, Any]]:
    rest, entries = wire.extract(view, (schema.REFERENCED,))
    referenced = {}
    for entry in entries:
        head, blobs = wire.extract(entry, (schema.VALUE, schema.BLOB))
        message = schema.Entry.FromString(b"".join(head))
        referenced[message.key] = blobs[-1] if blobs else _value(message.value, {})
    file = schema.MetaGraph.FromString(b"".join(rest))
    return list(file.graphs[0].nodes) if file.graphs else [], referenced


def _node(message: Any, referenced: dict[str, Any]) -> Node:
    node = Node(message.id, message.operation, message.inputs)
    try:
        attrs = {entry.key: _value(entry.value, referenced) for entry in message.fields}
    except KeyError as missing:
        raise ModelError(f"{node} refers to {missing}, which the file lacks. Download or convert it again.") from None
    if not node.op.startswith("_"):
        schema.check_fields(node, attrs)
    if isinstance(attrs.get("shape"), list):
        attrs["shape"] = Dims(attrs["shape"])
    if node.op.startswith("_"):
        node.op, attrs = "Plugin", {"plugin": node.op[1:], "fields": plugin_fields.unspell(attrs)}
    elif node.op == "Const":
        attrs = {"value": Tensor(attrs["dtype"], tuple(attrs.get("shape", ())), attrs["values"])}
    node.attrs = attrs
    return node


def _value(data: Any, referenced: dict[str, Any]) -> Any:
    kind = data.WhichOneof("kind")
    if kind is None:
        return None
    value = getattr(data, kind)
    if kind == "ref":
        return referenced[value]
    if kind == "dtype":
        return DType(schema.DTYPES.get(value, value))
    if kind == "orders_list":
        return [_layout(orders, position) for position, orders in enumerate(value.val)]
    return list(value.val) if kind.endswith("_list") else value


def _layout(orders: Any, position: int) -> str:
    axes = tuple(axis for order in orders.orders for axis in order.value.val)
    if axes in MATRIX_LAYOUTS:
        return MATRIX_LAYOUTS[axes][position > 0]
    for name, known in schema.LAYOUTS.items():
        if axes == known:
            return name
    raise ModelError(f"The file uses the axis order {list(axes)}, which no TensorFlow model has. Convert it again.")
