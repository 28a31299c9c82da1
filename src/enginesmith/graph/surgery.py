"""Edits of a graph. None of them moves an operand: a reader's input is only ever replaced in its own position."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import UsageError, suggest
from enginesmith.graph.core import Graph, Node, source, split

SHAPE_READERS = frozenset({"Shape", "Size", "Rank"})


class _Cut(NamedTuple):
    """Nodes that an edit took out. Whether anything still needs them is only known once all edits are made."""

    step: str
    replacement: Node | None
    readers: list[tuple[Node, int, str]]  # who read which of their tensors, at which position


class Surgeon:
    """Makes edits, and follows the graph's outputs through them. Call `finish` after the last."""

    def __init__(self, graph: Graph, find_ends: bool = True) -> None:
        """If the graph names no outputs, `find_ends` takes them to be the results that nothing reads."""
        self.graph = graph
        self.step = "Surgery"  # how errors name the edit in progress
        self.originals: dict[str, str] = {}  # for a new node, the tensor of the unedited graph that it stands for
        self._moved: dict[str, str] = {}
        self._cuts: list[_Cut] = []
        self._lost: dict[str, str] = {}  # for an output that was removed, the step that did it
        self._ends = _ends(graph) if find_ends and not graph.outputs else []

    def fault(self, problem: str) -> UsageError:
        return UsageError(f"{self.step}: {problem}")

    def follow(self, tensor: str) -> str:
        """What has taken a tensor's place, if it is gone."""
        return tensor if tensor in self.graph else self._moved.get(tensor, tensor)

    def tensor(self, name: str) -> str:
        """The tensor that a user means, even if an earlier edit has replaced it. A scope stands for its result."""
        name = self.follow(name.removesuffix(":0"))
        if name in self.graph:
            return name
        members = self._scope(name)
        if not members:
            raise self.fault(f"the graph has no node {name!r}.{self._hint(name)}")
        unread = [end for end in _ends(self.graph) if end in members]
        results = list(filter(self._is_computed, self.results(members))) or unread
        if len(results) != 1:
            raise self.fault(f"{name!r} is a scope that gives {listed(results)}. Name one node.")
        return results[0]

    def node(self, name: str) -> Node:
        """The node that a user means, where a scope cannot stand for one."""
        tensor = self.tensor(name)
        if self.follow(name.removesuffix(":0")) != tensor:
            raise self.fault(f"{name!r} is a scope, which ends in {self.graph[tensor]}. Name one node.")
        return self.graph[tensor]

    def _scope(self, name: str) -> dict[str, Node]:
        stem = name.rstrip("/")
        prefix = stem + "/"
        return {key: node for key, node in self.graph.nodes.items() if key == stem or key.startswith(prefix)}

    def matching(self, pattern: str) -> list[Node]:
        """The node of that name and those in the scope of that name. A `*` stands for any text."""
        stem = pattern.removesuffix(":0").rstrip("/")
        if "*" in stem:
            fits = re.compile(".*".join(map(re.escape, re.split(r"\*+", stem))) + "(/|$)").match
            found = [node for node in self.graph if fits(node.name)]
        else:
            found = list(self._scope(stem).values())
        if not found:
            raise self.fault(f"{pattern!r} matches no node or scope.{self._hint(stem)}")
        return found

    def members(self, patterns: Iterable[str]) -> dict[str, Node]:
        return {node.name: node for pattern in patterns for node in self.matching(pattern)}

    def sources(self, members: Mapping[str, Node]) -> list[str]:
        """The computed tensors that a group reads from outside, in order of first use."""
        read = (t for node in members.values() if node.op not in SHAPE_READERS for t in node.inputs)
        return [t for t in dict.fromkeys(read) if source(t) not in members and self._is_computed(t)]

    def results(self, members: Mapping[str, Node]) -> list[str]:
        """The tensors of a group that are read from outside or are outputs."""
        read = [tensor for _, _, tensor in self._readers(members)]
        return list(dict.fromkeys([*read, *(t for t in [*self.graph.outputs, *self._ends] if source(t) in members)]))

    def collapse(self, members: Mapping[str, Node], node: Node) -> None:
        """Put `node` in the place of a group."""
        for tensor in node.inputs:
            if source(tensor) in members:
                raise self.fault(f"{node} can't read {tensor!r}, which it replaces. Name a tensor that comes before.")
            if not members.keys().isdisjoint(upstream(self.graph.nodes, [tensor])):
                raise self.fault(f"{tensor!r} is computed from the scopes, so this makes a loop. Name an earlier one.")
        if node.name in self.graph.nodes and node.name not in members:
            raise self.fault(f"there is already a node {node.name!r}. Choose another `name`.")
        results = self.results(members)
        if results:
            self.originals[node.name] = self.originals.get(results[0], results[0])
        self._take_out(members, node)
        self.graph.nodes[node.name] = node
        self.redirect(dict.fromkeys(results, node.name))

    def replace_input(self, members: Mapping[str, Node], name: str, shape: Sequence[int], dtype: str) -> None:
        self.collapse(members, Node(name, "Placeholder", attrs={"dtype": DType(dtype), "shape": Dims((-1, *shape))}))

    def bypass(self, patterns: Iterable[str]) -> None:
        """Connect the readers of each node or scope to the one computed tensor that it reads."""
        for pattern in patterns:
            members, moves = self.members([pattern]), {}
            for result in filter(self._is_computed, self.results(members)):
                node, before = self.graph[result], self.sources(upstream(members, [result]))
                if len(before) != 1 or split(result)[1]:
                    problem = f"reads {listed(before)}" if len(before) != 1 else "has several outputs"
                    raise self.fault(f"{node} {problem}, so nothing can stand for it. Use `rewire` on its readers.")
                moves[result] = before[0]
            if not moves:
                raise self.fault(f"no data passes through {pattern!r}. Name a layer, not a constant or a shape.")
            self.skip(moves)

    def skip(self, moves: Mapping[str, str]) -> None:
        """Let each value stand for its key. An output keeps its name."""
        outputs = {*self.graph.outputs, *self._ends}
        for tensor in outputs.intersection(moves):
            self.graph[tensor].become("Identity", [moves[tensor]])
        inner = {old: new for old, new in moves.items() if old not in outputs}
        for old in inner:
            while inner[old] in inner:
                inner[old] = inner[inner[old]]
        self.redirect(inner)

    def remove(self, patterns: Iterable[str]) -> None:
        members = self.members(patterns)
        self._take_out(members, None)
        self._lost |= {name: self.step for name in self.graph.outputs if source(name) in members}
        uncovered = self.sources(members) if any(end in members for end in self._ends) else []
        read = {source(tensor) for node in self.graph for tensor in node.inputs}
        ends = [tensor for tensor in uncovered if source(tensor) not in read and self.graph[tensor].inputs]
        self._ends = [end for end in self._ends if source(end) not in members] + ends

    def rewire(self, name: str, which: int | str, to: str) -> None:
        node, tensor = self.node(name), self.tensor(to)
        if isinstance(which, str):
            old = which.removesuffix(":0")
            positions = [at for at, read in enumerate(node.inputs) if read in (old, self._moved.get(old))]
        else:
            positions = [which] if which < len(node.inputs) else []
        if not positions:
            raise self.fault(f"{node} has no input {which!r}. Counted from 0, it reads {listed(node.inputs)}.")
        if node.name in upstream(self.graph.nodes, [tensor]):
            raise self.fault(f"{tensor!r} is computed from {node}, so this makes a loop. Name an earlier tensor.")
        for position in positions:
            node.inputs[position] = tensor

    def rename(self, names: Mapping[str, str]) -> None:
        """All at once, so two nodes can swap names."""
        names = {source(self.tensor(old)): new for old, new in names.items()}
        taken = set(self.graph.nodes) - set(names)
        for new in names.values():
            if new in taken or ":" in new or new.startswith("^"):
                raise self.fault(f"{new!r} is {'taken' if new in taken else 'no name for a node'}. Choose another.")
            taken.add(new)
        read = {*(t for node in self.graph for t in node.inputs), *self.graph.outputs, *names}
        self.redirect({t: names[source(t)] + t[len(source(t)) :] for t in read if source(t) in names})
        self.originals.update({new: self.originals.pop(old, old) for old, new in names.items()})
        for node in self.graph:
            node.name = names.get(node.name, node.name)
        self.graph.nodes = {node.name: node for node in self.graph}

    def redirect(self, moves: Mapping[str, str]) -> None:
        """Make whatever reads each key read its value."""
        for tensors in (*(node.inputs for node in self.graph), self.graph.outputs, self._ends):
            if not moves.keys().isdisjoint(tensors):
                tensors[:] = [moves.get(tensor, tensor) for tensor in tensors]
        self._moved = {**{old: moves.get(new, new) for old, new in self._moved.items()}, **moves}

    def finish(self) -> None:
        """Drop what the edits left unused, and check that they broke nothing that is still in use."""
        graph = self.graph
        graph.outputs = list(dict.fromkeys(map(self._output, graph.outputs)))
        needed = upstream(graph.nodes, graph.outputs or self._ends)
        for step, replacement, readers in self._cuts:
            self.step = step
            live = [(node, at, old) for node, at, old in readers if needed.get(node.name) is node]
            if replacement is None:
                for node, position, old in live:
                    if node.inputs[position] not in graph:
                        raise self.fault(f"{node} still reads {old!r}. Use `bypass` instead, or `rewire` that input.")
                continue
            used = list(dict.fromkeys(old for node, at, old in live if node.inputs[at] == replacement.name))
            if len(used) > 1:
                raise self.fault(
                    f"{replacement} can stand for one tensor, but {listed(used)} are all in use. "
                    "Take their readers into the scopes, or `remove` those that are not wanted."
                )
            if used:
                self.originals[replacement.name] = self.originals.get(used[0], used[0])
        if all(output in graph for output in graph.outputs):  # or else the caller names the one that is missing
            graph.nodes = {name: node for name, node in graph.nodes.items() if name in needed}
        for node in graph:
            node.controls = []

    def _output(self, name: str) -> str:
        if name in self.graph:
            return name
        if name in self._lost:
            self.step = self._lost[name]
            raise self.fault(f"{name!r} is an output. List only those that you want under the recipe's `outputs`.")
        self.step = "Outputs"
        return self.tensor(name) if self._scope(name) else name

    def _take_out(self, members: Mapping[str, Node], replacement: Node | None) -> None:
        self._cuts.append(_Cut(self.step, replacement, self._readers(members)))
        for name in members:
            del self.graph.nodes[name]

    def _readers(self, members: Mapping[str, Node]) -> list[tuple[Node, int, str]]:
        outside = (node for name, node in self.graph.nodes.items() if name not in members)
        return [(node, at, t) for node in outside for at, t in enumerate(node.inputs) if source(t) in members]

    def _is_computed(self, tensor: str) -> bool:
        """Whether it depends on the values of an input, and so is neither a weight nor a shape."""
        seen, stack = set(), [source(tensor)]
        while stack:
            node = self.graph.nodes.get(stack.pop())
            if node is None or node.name in seen or node.op in SHAPE_READERS:
                continue
            if node.op in ("Placeholder", "PlaceholderWithDefault", "Plugin"):
                return True
            seen.add(node.name)
            stack += map(source, reversed(node.inputs))
        return False

    def _hint(self, name: str) -> str:
        depth = name.count("/") + 1
        scopes = dict.fromkeys("/".join(known.split("/")[:depth]) for known in self.graph.nodes)
        return suggest(name, scopes) or " Check the name against the graph."


def upstream(nodes: Mapping[str, Node], tensors: Iterable[str]) -> dict[str, Node]:
    """Those of `nodes` that the tensors are computed from. Loops and missing nodes do no harm."""
    found: dict[str, Node] = {}
    stack = list(tensors)
    while stack:
        name = source(stack.pop())
        if name not in found and name in nodes:
            found[name] = nodes[name]
            stack += nodes[name].inputs
    return found


def _ends(graph: Graph) -> list[str]:
    read = {source(tensor) for node in graph for tensor in (*node.inputs, *node.controls)}
    return [node.name for node in graph if node.inputs and node.name not in read]


def listed(tensors: Sequence[str]) -> str:
    shown = ", ".join(map(repr, tensors[:8])) + (f" and {len(tensors) - 8} more" if len(tensors) > 8 else "")
    return shown or "nothing"
