"""A graph folded by the scopes in its nodes' names."""

from collections.abc import Container
from typing import NamedTuple

from enginesmith.graph.core import Graph, Node, source


class Scope(NamedTuple):
    name: str
    nodes: list[Node]
    computing: list[Node]  # those that depend on an input, in the order of the data
    reads: list[str]


def fold(graph: Graph, inputs: Container[str], depth: int) -> list[Scope]:
    """The scopes that the data passes through, in that order. Loops are allowed."""
    readers = graph.consumers()
    scopes: dict[str, Scope] = {}
    order = _downstream([node for node in graph if node.name in inputs], readers)

    def name_of(node: Node) -> str:
        return "/".join(node.name.lstrip("/").split("/")[:depth])

    for node in order:
        scopes.setdefault(name_of(node), Scope(name_of(node), [], [], [])).computing.append(node)
    computed = {node.name for node in order}
    for node in order:
        scope = scopes[name_of(node)]
        for name in filter(computed.__contains__, map(source, node.inputs)):
            if (other := name_of(graph[name])) != scope.name and other not in scope.reads:
                scope.reads.append(other)
    for node in graph:  # a constant outside every such scope goes with its first reader
        owner, seen = node, set()
        while name_of(owner) not in scopes and readers[owner.name] and owner.name not in seen:
            seen.add(owner.name)
            owner = readers[owner.name][0]
        if name_of(owner) in scopes:
            scopes[name_of(owner)].nodes.append(node)
    return list(scopes.values())


def _downstream(starts: list[Node], readers: dict[str, list[Node]]) -> list[Node]:
    """Every node that the starts lead to, each before its readers wherever no loop forbids it."""
    seen, finished = {node.name for node in starts}, []
    stack = [(node, iter(readers[node.name])) for node in starts]
    while stack:
        waiting = stack[-1][1]
        reader = next((reader for reader in waiting if reader.name not in seen), None)
        if reader is None:
            finished.append(stack.pop()[0])
        else:
            seen.add(reader.name)
            stack.append((reader, iter(readers[reader.name])))
    return finished[::-1]
