"""A frozen graph cut back to chosen outputs, with chosen input sizes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from enginesmith.base.attribute_types import Dims
from enginesmith.base.errors import UsageError
from enginesmith.base.files import copy_file
from enginesmith.formats.tensorflow import reader, writer
from enginesmith.graph.core import Graph, Node, source


def trim(pb: Path, destination: Path, outputs: Sequence[str], inputs: Mapping[str, Sequence[int]]) -> dict[str, Any]:
    """With nothing to change, the file is copied as it is."""
    graph = reader.read(pb)
    if outputs:
        graph = _needed(graph, [graph.find(name, "output").name for name in outputs])
    for name, sizes in inputs.items():
        _set_sizes(graph.find(name, "input"), sizes)
    if outputs or inputs:
        writer.write(graph, destination)
    else:
        copy_file(pb, destination)
    read = {source(name) for node in graph for name in (*node.inputs, *node.controls)}
    return {
        "nodes": len(graph),
        "inputs": [
            {"name": node.name, "shape": list(node.attrs.get("shape") or ())[1:]}
            for node in graph
            if node.op == "Placeholder"
        ],
        "outputs": [{"name": name} for name in outputs or (node.name for node in graph if node.name not in read)],
    }


def _needed(graph: Graph, outputs: list[str]) -> Graph:
    """Unlike `Graph.prune`, this keeps loops and control inputs: TensorFlow must still be able to run the result."""
    needed, waiting = set(outputs), list(outputs)
    while waiting:
        node = graph[waiting.pop()]
        earlier = {source(name) for name in (*node.inputs, *node.controls) if name in graph} - needed
        needed |= earlier
        waiting += earlier
    for name in needed:
        graph[name].attrs.pop("_class", None)  # it may name a node that is gone
    return Graph(node for node in graph if node.name in needed)


def _set_sizes(node: Node, sizes: Sequence[int]) -> None:
    if node.op != "Placeholder":
        raise UsageError(f"{node} is not an input of the graph. Give --input the name of a Placeholder.")
    batch, *known = node.attrs.get("shape") or [-1] * (len(sizes) + 1)
    if len(known) != len(sizes) or any(old not in (-1, new) for old, new in zip(known, sizes, strict=True)):
        raise UsageError(f"{node} has the sizes {known}, which {list(sizes)} does not fit. Leave out the batch.")
    node.attrs["shape"] = Dims([batch, *sizes])
