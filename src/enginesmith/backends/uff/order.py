"""The order of a file's nodes, which is the one that NVIDIA's converter uses, so that files and counts compare."""

from collections.abc import Container

from enginesmith.graph.core import Graph, Node


def arrange(graph: Graph, biases: Container[str] = ()) -> Graph:
    """The nodes that the outputs need, from the last output back to the inputs.

    A bias goes just before the node in `biases` that adds it. Each further use of a shared bias brings an unused copy,
    and the usual count for a model, such as 3049 for Mask R-CNN, includes those.
    """
    placed = Graph(outputs=graph.outputs)
    stack = list(graph.outputs)
    while stack:
        node = graph.nodes[stack.pop()]
        if node.name in placed.nodes:
            continue
        if node.name in biases:
            bias = graph.nodes[node.inputs[1]]
            name, count = bias.name, 0
            while name in placed.nodes or (count and name in graph.nodes):
                name, count = f"{bias.name}_{count}", count + 1
            placed.nodes[name] = Node(name, "Const", attrs=bias.attrs)
        placed.nodes[node.name] = node
        stack += reversed(node.inputs) if node.op == "ConvTranspose" else node.inputs
    return placed
