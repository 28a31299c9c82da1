"""Reads a frozen graph. Weights stay in the mapped file, and a node's attributes are decoded on first use."""

import math
from collections import UserDict
from functools import cached_property
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import ModelError
from enginesmith.formats import wire
from enginesmith.formats.tensorflow import schema
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.tensor import CODES, Tensor, item_size

LARGE_NODE = 1 << 14  # smaller ones are quicker to copy than to step through
VALUE_LISTS = {
    "float32": "floats", "float64": "doubles", "float16": "halves", "bool": "bools",
    "int64": "longs", "uint32": "uints", "uint64": "ulongs",
}  # fmt: skip


def read(path: Path) -> Graph:
    view = wire.load(path)
    try:
        nodes = [_node(content) for number, content, _ in wire.fields(view) if number == schema.NODE and content]
    except DecodeError:
        nodes = []
    if not nodes or not all(node.name and node.op for node in nodes):
        raise ModelError(f"{path} {_what_else(path, view)}")
    graph = Graph(nodes)
    if len(graph) < len(nodes):
        twice = next(node for node in nodes if graph.nodes[node.name] is not node)
        raise ModelError(f"{path} has two nodes named {twice.name!r}. Export the model again.")
    return graph


def _what_else(path: Path, view: memoryview) -> str:
    head = bytes(view[:64])
    if head.startswith(b"\x08\x01\x12"):
        return f"belongs to a SavedModel. Name its folder, {path.parent}, instead."
    if head.startswith(b"\x08\x01\x10\x01"):
        return "is a UFF file, not a frozen graph. Give it the suffix .uff."
    if head.startswith(b"\x89HDF"):
        return "is a Keras file, not a frozen graph. Give it the suffix .h5."
    if b"node {" in head:
        return "is a graph in text form. Save it with `as_text=False`."
    return "is truncated, or is not a frozen TensorFlow graph. Download or export it again."


def _node(view: memoryview) -> Node:
    message, content = None, None
    if len(view) > LARGE_NODE:
        rest, contents = wire.extract(view, schema.CONTENT)
        if len(contents) == 1:
            message, content = schema.NodeDef.FromString(b"".join(rest)), contents[0]
    if message is None or message.op != "Const":
        message, content = schema.NodeDef.FromString(bytes(view)), None
    node = Node(message.name, message.op, attrs=_Attributes(message, content))
    for name in message.input:
        if name.startswith("^"):
            node.controls.append(name[1:])
        else:
            node.inputs.append(name.removesuffix(":0"))
    return node


class _Attributes(UserDict[str, Any]):
    def __init__(self, message: Any, content: memoryview | None) -> None:
        self.message, self.content = message, content

    @cached_property
    def data(self) -> dict[str, Any]:  # type: ignore[override]
        attrs = {entry.key: self._decode(entry.value) for entry in self.message.attr}
        if self.message.op.startswith("Placeholder") and not isinstance(attrs.get("shape"), Dims):
            sizes = attrs.get("shape")  # graphsurgeon scripts give a list
            is_list = isinstance(sizes, list) and all(isinstance(size, int) for size in sizes)
            attrs["shape"] = Dims(sizes or ()) if is_list else None
        return attrs

    def _decode(self, attr: Any) -> Any:
        kind = attr.WhichOneof("kind")
        if kind == "list":
            return [_plain(field.name, item) for field, items in attr.list.ListFields() for item in items]
        if kind == "tensor" and schema.DTYPES.get(attr.tensor.dtype) in CODES:
            return self._tensor(attr.tensor)
        if kind in (None, "tensor"):
            return schema.Opaque(attr.SerializeToString())
        return _plain(kind, getattr(attr, kind))

    def _tensor(self, message: Any) -> Tensor:
        dtype, shape = schema.DTYPES[message.dtype], tuple(dim.size for dim in message.shape.dim)
        count, width = math.prod(shape), item_size(dtype)
        data = self.content or message.content
        if not data and min(shape, default=0) >= 0 and count * width <= wire.LIMIT:
            listed = getattr(message, VALUE_LISTS.get(dtype, "ints"))
            data = bytes(Tensor.of(listed or [0] * min(count, 1), "uint16" if dtype == "float16" else dtype).data)
            data += data[-width:] * (count - len(data) // width)  # the last value stands for all that follow
        if len(data) != count * width or min(shape, default=0) < 0:
            raise ModelError(
                f"Const {self.message.name!r} has shape {list(shape)} but holds {len(data) // width} values. "
                "The file is damaged: export it again."
            )
        return Tensor(dtype, shape, data)


def _plain(kind: str, value: Any) -> Any:
    if kind == "s":
        return value.decode(errors="surrogateescape")
    if kind == "type":
        return DType(schema.DTYPES.get(value, value))
    if kind == "shape":
        return None if value.unknown_rank else Dims(dim.size for dim in value.dim)
    return value
