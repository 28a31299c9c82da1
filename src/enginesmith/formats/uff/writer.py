"""Writes a graph of UFF operations. Map keys are sorted, so the bytes are the same every time."""

from pathlib import Path
from typing import Any

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.formats import wire
from enginesmith.formats.uff import schema
from enginesmith.graph import plugin_fields
from enginesmith.graph.core import Graph, Node

TYPE_NUMBERS = {name: number for number, name in schema.DTYPES.items()}
LISTS = {str: "s", float: "d", bool: "b", int: "i"}


def write(graph: Graph, path: Path) -> None:
    """Nodes are written in the graph's order, then a MarkOutput for each output."""
    descriptors = ["tensorflow_extension", *(["custom"] if any(node.op == "Plugin" for node in graph) else [])]
    file = schema.MetaGraph(version=1, core_version=1, descriptors=[{"id": id, "version": 1} for id in descriptors])
    nodes = file.graphs.add(id="main").nodes
    referenced: dict[str, wire.Chunks] = {}
    for node in graph:
        operation = f"_{node.attrs['plugin']}" if node.op == "Plugin" else node.op
        fields = _fields(node, referenced)
        entries = [{"key": key, "value": fields[key]} for key in sorted(fields)]
        nodes.add(id=node.name, inputs=node.inputs, operation=operation, fields=entries)
    marks = Graph(graph)
    for index, output in enumerate(graph.outputs):
        nodes.add(id=marks.add(f"MarkOutput_{index}", "MarkOutput"), inputs=[output], operation="MarkOutput")
    chunks: wire.Chunks = [file.SerializeToString()]
    for key in sorted(referenced):
        entry = wire.wrap(schema.KEY, [key.encode()]) + wire.wrap(schema.VALUE, referenced[key])
        chunks += wire.wrap(schema.REFERENCED, entry)
    wire.save(path, chunks)


def _fields(node: Node, referenced: dict[str, wire.Chunks]) -> dict[str, Any]:
    attrs = plugin_fields.spell(node.attrs["fields"]) if node.op == "Plugin" else dict(node.attrs)
    references = {}
    if node.op == "Const":
        value = attrs["value"]
        attrs = {"dtype": DType(value.dtype), "shape": Dims(value.shape)}
        references["values"] = key = f"weights_{node.name}"
        referenced[key] = wire.wrap(schema.BLOB, [value.data])
    for field in ("inputs_orders", "outputs_orders"):
        if layouts := attrs.pop(field, None):
            references[field] = key = "_".join(["orders", *layouts])
            if key not in referenced:
                orders = [{"orders": [{"key": -1, "value": {"val": schema.LAYOUTS[name]}}]} for name in layouts]
                referenced[key] = [schema.Entry(value={"orders_list": {"val": orders}}).value.SerializeToString()]
    return {name: _data(value) for name, value in attrs.items()} | {n: {"ref": key} for n, key in references.items()}


def _data(value: Any) -> dict[str, Any]:
    if isinstance(value, DType):
        return {"dtype": TYPE_NUMBERS.get(value) or int(value)}
    if isinstance(value, bytes | memoryview):
        return {"blob": bytes(value)}
    if isinstance(value, list | tuple):
        return {f"{LISTS[type(value[0])] if value else 'i'}_list": {"val": value}}
    return {} if value is None else {LISTS[type(value)]: value}
