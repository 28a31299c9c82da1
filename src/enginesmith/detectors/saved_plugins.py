"""Takes over a frozen graph that already has plugin nodes, as graphsurgeon saves it."""

from collections.abc import Mapping

from enginesmith.base.attribute_types import Dims
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.catalogue.spec import Plugin
from enginesmith.graph import plugin_fields
from enginesmith.graph.core import Graph, Node


def adopt(graph: Graph, known: Mapping[str, Plugin]) -> None:
    # TensorFlow has a CropAndResize of its own, with four inputs.
    nodes = [node for node in graph if node.op in known and (node.op, len(node.inputs)) != ("CropAndResize", 4)]
    for node in nodes:
        _adopt(node, known[node.op])
    if nodes:
        _turn_inputs(graph)


def _adopt(node: Node, plugin: Plugin) -> None:
    """Fields that the plugin would ignore are dropped."""
    stored = plugin_fields.unspell(node.attrs)
    fields = {name: value for name, value in stored.items() if name == "dtype"}
    try:
        fields |= plugin.typed({name: stored[name] for name in plugin.fields if name in stored}, str(node))
    except UsageError as error:
        raise ModelError(str(error)) from None
    node.become("Plugin", node.inputs, plugin=plugin.name, fields=fields)
    if plugin.outputs:
        node.attrs["shapes"] = plugin.outputs


def _turn_inputs(graph: Graph) -> None:
    """Scripts declare an image channels first, as they will register it, though the graph reads it channels last."""
    for node in graph:
        if node.op in ("Conv2D", "DepthwiseConv2dNative") and all(tensor in graph for tensor in node.inputs):
            image = graph[graph.origin(node.inputs[0])]
            if image.op == "Placeholder" and node.attrs.get("data_format", "NHWC") == "NHWC":
                shape, kernel = list(image.attrs.get("shape") or ()), graph.constant(node.inputs[1])
                if kernel and len(shape) == 4 and shape[1] == kernel.shape[2] != shape[3]:
                    image.attrs["shape"] = Dims((shape[0], *shape[2:], shape[1]))
