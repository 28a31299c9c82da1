"""Undoes what Keras does to a channels-first model when it sees no GPU.

It then runs each convolution and pool channels-last between two transposes, and adds the bias as a reshaped constant.
"""

from enginesmith.graph.core import Graph, Node
from enginesmith.graph.surgery import Surgeon

TO_LAST, TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
DATA_POSITIONS = {"Conv2D": 0, "MaxPool": 0, "AvgPool": 0, "Conv2DBackpropInput": 2}


def restore(surgeon: Surgeon) -> None:
    """Give the graph the nodes, and the names, that it would have had with a GPU."""
    graph, moves, names = surgeon.graph, {}, {}
    for node in graph:
        if node.op != "Transpose" or not _is_transpose(graph, node, TO_FIRST):
            continue
        layer = graph[node.inputs[0]]
        position = DATA_POSITIONS.get(layer.op)
        if position is not None and _is_transpose(graph, graph[layer.inputs[position]], TO_LAST):
            _turn(graph, layer, position)
            moves[node.name] = layer.name
    if not moves:
        return
    for node in graph:
        if node.op in ("Add", "AddV2") and node.inputs[0] in moves:
            bias = graph[node.inputs[1]]
            if bias.op == "Reshape" and graph.constant(bias.inputs[0]):
                node.become("BiasAdd", [node.inputs[0], bias.inputs[0]], T=node.attrs["T"], data_format="NCHW")
                names[node.name] = node.name.rpartition("/")[0] + "/BiasAdd"
    surgeon.skip(moves)
    surgeon.rename(names)


def _is_transpose(graph: Graph, node: Node, permutation: list[int]) -> bool:
    order = graph.constant(node.inputs[1]) if node.op == "Transpose" else None
    return order is not None and order.values() == permutation


def _turn(graph: Graph, layer: Node, position: int) -> None:
    layer.inputs[position] = graph[layer.inputs[position]].inputs[0]
    layer.attrs["data_format"] = "NCHW"
    for key in ("strides", "ksize", "dilations"):
        if key in layer.attrs:
            layer.attrs[key] = [layer.attrs[key][axis] for axis in TO_FIRST]
    if layer.op == "Conv2DBackpropInput":  # its output's size was picked apart and packed again, channels last
        layer.inputs[0] = graph[graph[layer.inputs[0]].inputs[0]].inputs[0]
