"""A Keras file as a graph of its layers and weights, to look at. It is not what the model is converted from."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from enginesmith.base import files
from enginesmith.base.errors import ModelError
from enginesmith.formats.keras import reader
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.tensor import Tensor


def read(path: Path, companion: Path | None = None) -> Graph:
    """A layer's op is its class, and its attributes are its settings. With no architecture, each op is "Weights"."""
    import numpy as np

    description, view = reader.describe(path), files.map_file(path)
    has_json = companion is not None and companion.suffix.lower() == ".json"
    text = files.read_text(companion) if companion and has_json else description.architecture
    try:
        graph = Graph(_layers(reader.read_architecture(text, str(companion if has_json else path)), "") if text else ())
    except (AttributeError, KeyError, TypeError, IndexError, RecursionError):
        raise ModelError(f"The architecture of {path} is damaged. Save the model again.") from None
    for layer, weights in description.layers.items():
        node = graph.nodes.setdefault(layer, Node(layer, "Weights"))
        for weight in weights:
            dtype = np.dtype(weight.dtype)
            if weight.offset is None or dtype != dtype.newbyteorder("<"):
                value = Tensor.from_array(reader.read_values(path, weight, str(path)))
            else:
                size = dtype.itemsize * int(np.prod(weight.shape))
                value = Tensor(dtype.name, tuple(weight.shape), view[weight.offset : weight.offset + size])
            node.inputs.append(graph.add_constant(f"{layer}/{weight.name.removeprefix(layer + '/')}", value))
    for node in graph:
        node.inputs = [name for name in node.inputs if name in graph.nodes]
    used = {name for node in graph for name in node.inputs}
    graph.outputs = [node.name for node in graph if node.name not in used and "/" not in node.name]
    return graph


def named_in(tensors: Any) -> list[str]:
    """The layers in any nesting of [layer, call, result] entries. tf.keras nests them as the model's code did."""
    if isinstance(tensors, list) and tensors and isinstance(tensors[0], str):
        return [tensors[0]]
    inner = tensors.values() if isinstance(tensors, dict) else tensors if isinstance(tensors, list) else ()
    return [name for item in inner for name in named_in(item)]


def _layers(model: dict[str, Any], scope: str) -> Iterator[Node]:
    config = model["config"]
    previous: list[str] = []
    for layer in config["layers"] if isinstance(config, dict) else config:
        name = scope + (layer.get("name") or layer["config"]["name"])
        calls = layer.get("inbound_nodes")
        inputs = previous if calls is None else [scope + other for other in named_in(calls)]
        if "layers" in layer["config"] or isinstance(layer["config"], list):
            yield from _layers(layer, f"{name}/")
            yield Node(name, "Model", inputs)
        else:
            yield Node(name, layer["class_name"], inputs, layer["config"])
        previous = [name]
