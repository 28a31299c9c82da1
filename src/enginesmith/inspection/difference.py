"""How two graphs differ, with like differences grouped."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from enginesmith.graph.core import Graph, Node, source
from enginesmith.graph.tensor import CODES, Tensor
from enginesmith.inspection.summary import kind

MOST_NAMED = 8
SMALL = 8  # a constant of no more values is shown


class Difference(NamedTuple):
    kind: str  # "outputs", "only in A", "only in B", "op", "inputs", "settings", "shape" or "weights"
    what: str
    nodes: list[str]
    largest: float | None = None  # of the changes in value


def compare(a: Graph, b: Graph) -> list[Difference]:
    groups: dict[tuple[str, str], Difference] = {}
    for found in _each(a, b):
        group = groups.setdefault((found.kind, found.what), found._replace(nodes=[]))
        group.nodes.extend(found.nodes)
        if found.largest is not None and not found.largest <= (group.largest or 0):
            groups[found.kind, found.what] = group._replace(largest=found.largest)
    return [group._replace(nodes=sorted(group.nodes)) for group in groups.values()]


def _each(a: Graph, b: Graph) -> Iterator[Difference]:
    if a.outputs != b.outputs:
        yield Difference("outputs", f"{a.outputs} against {b.outputs}", [])
    for side, ours, theirs in (("A", a, b), ("B", b, a)):
        yield from (
            Difference(f"only in {side}", kind(node), [node.name]) for node in ours if node.name not in theirs.nodes
        )
    for node in a:
        if other := b.nodes.get(node.name):
            if kind(node) != kind(other):
                yield Difference("op", f"{kind(node)} against {kind(other)}", [node.name])
                continue
            first, second = _inputs(node, a, b), _inputs(other, b, a)
            if first != second:
                how = "in another order" if sorted(first) == sorted(second) else "from other nodes"
                yield Difference("inputs", f"{kind(node)} with its inputs {how}", [node.name])
            yield from _settings(node, other)


def _inputs(node: Node, graph: Graph, other: Graph) -> list[str]:
    """Seen through the nodes that only this graph has, which are reported as such."""
    found = []
    for name in node.inputs:
        seen = set()
        while source(name) not in other.nodes and name in graph and graph[name].inputs and name not in seen:
            seen.add(name)
            name = graph[name].inputs[0]
        found.append(name)
    return found


def _settings(node: Node, other: Node) -> Iterator[Difference]:
    ours, theirs = (each.attrs["fields"] if each.op == "Plugin" else each.attrs for each in (node, other))
    for name in sorted(ours.keys() | theirs.keys()):
        x, y = ours.get(name), theirs.get(name)
        if isinstance(x, Tensor) and isinstance(y, Tensor):
            yield from _values(node.name, x, y)
        elif _plain(x) != _plain(y):
            yield Difference("settings", f"{kind(node)} with {name} {_plain(x)} against {_plain(y)}", [node.name])


def _plain(value: Any) -> str:
    """Floats as the float32 that they are used as."""
    if isinstance(value, list | tuple) and not isinstance(value, Tensor):
        return f"[{', '.join(map(_plain, value))}]"
    return "unset" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)[:200]


def _values(name: str, x: Tensor, y: Tensor) -> Iterator[Difference]:
    import numpy as np

    if (x.dtype, x.shape, len(x.data)) != (y.dtype, y.shape, len(y.data)):
        yield Difference("shape", f"{x.dtype} {list(x.shape)} against {y.dtype} {list(y.shape)}", [name])
    elif not np.array_equal(np.frombuffer(x.data, "u1"), np.frombuffer(y.data, "u1")):
        if x.dtype not in CODES:
            yield Difference("weights", "Const with other values", [name])
        elif x.size <= SMALL and "int" in x.dtype:
            yield Difference("settings", f"Const {x.values()} against {y.values()}", [name])
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                largest = float(np.abs(x.array().astype("f4", copy=False) - y.array().astype("f4", copy=False)).max())
            yield Difference("weights", "Const with other values", [name], largest)


def text(differences: list[Difference]) -> list[str]:
    lines = []
    for found in differences:
        change = "" if found.largest is None else f", by up to {found.largest:.3g}"
        lines.append(f"{found.kind}: {f'{len(found.nodes)} x ' * bool(found.nodes)}{found.what}{change}")
        lines += [f"  {name}" for name in _abridged(found.nodes)]
    return lines


def _abridged(names: list[str]) -> list[str]:
    """A long list is cut down to the names' patterns, and then to the first of those."""
    if len(names) <= MOST_NAMED:
        return names
    patterns: dict[str, list[str]] = {}
    for name in names:
        patterns.setdefault(re.sub(r"\d+", "#", name), []).append(name)
    lines = [f"{pattern} ({len(alike)})" if alike[1:] else alike[0] for pattern, alike in patterns.items()]
    rest = sum(map(len, list(patterns.values())[MOST_NAMED:]))
    return lines[:MOST_NAMED] + [f"and {rest} more"] * bool(rest)
