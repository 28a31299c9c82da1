"""Writes a graph as a GraphDef, with the same bytes every time."""

from pathlib import Path
from typing import Any

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.formats import wire
from enginesmith.formats.tensorflow import schema
from enginesmith.graph import plugin_fields
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.tensor import Tensor

TYPE_NUMBERS = {name: number for number, name in schema.DTYPES.items()}


def write(graph: Graph, path: Path) -> None:
    """Plugins are written the way graphsurgeon does it, so NVIDIA's converter can take the file."""
    wire.save(path, (chunk for node in graph for chunk in wire.wrap(schema.NODE, _node(node))))


def _node(node: Node) -> wire.Chunks:
    op, attrs = node.op, dict(node.attrs)
    if op == "Plugin":
        op, attrs = attrs["plugin"], plugin_fields.spell(attrs["fields"])
    elif op == "Const" and isinstance(attrs["value"], Tensor):
        attrs["dtype"] = DType(attrs["value"].dtype)
    inputs = [*node.inputs, *(f"^{name}" for name in node.controls)]
    chunks: wire.Chunks = [schema.NodeDef(name=node.name, op=op, input=inputs).SerializeToString()]
    entry, value, *_ = schema.CONTENT
    for key in sorted(attrs):
        chunks += wire.wrap(entry, wire.wrap(1, [key.encode()]) + wire.wrap(value, _attribute(attrs[key])))
    return chunks


def _attribute(value: Any) -> wire.Chunks:
    if isinstance(value, schema.Opaque):
        return [value.data]
    if isinstance(value, Tensor):
        *_, tensor, content = schema.CONTENT
        head = schema.Attr(tensor={"dtype": TYPE_NUMBERS[value.dtype], "shape": _plain(Dims(value.shape))[1]})
        return wire.wrap(tensor, [head.tensor.SerializeToString(), *wire.wrap(content, [value.data])])
    if isinstance(value, list):
        items = [_plain(item) for item in value]
        kind, stored = "list", {items[0][0]: [item for _, item in items]} if items else {}
    else:
        kind, stored = _plain(value)
    return [schema.Attr(**{kind: stored}).SerializeToString()]


def _plain(value: Any) -> tuple[str, Any]:
    if isinstance(value, DType):
        return "type", TYPE_NUMBERS.get(value) or int(value)
    if isinstance(value, str):
        return "s", value.encode(errors="surrogateescape")
    if value is None:
        return "shape", {"unknown_rank": True}
    if isinstance(value, Dims):
        return "shape", {"dim": [{"size": size} for size in value]}
    return {bool: "b", int: "i", float: "f"}[type(value)], value
