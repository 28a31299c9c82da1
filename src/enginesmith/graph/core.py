"""Nodes and graphs.

A tensor is named by the node that makes it, with ":N" added for any output but the first. A graph read from
TensorFlow has TensorFlow's ops and attributes, and one read from UFF has UFF's. In both, a constant is a "Const" with
a Tensor under "value", and a TensorRT plugin is a "Plugin" with its registry name under "plugin" and its typed values
under "fields".
"""

from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any

from enginesmith.base.errors import ModelError, UnsupportedByUff, UsageError, suggest
from enginesmith.graph.tensor import Tensor

PASS_THROUGH = frozenset({"Identity", "StopGradient", "PreventGradient", "Snapshot", "CheckNumerics"})


class Node:
    __slots__ = ("attrs", "controls", "inputs", "name", "op")

    def __init__(
        self,
        name: str,
        op: str,
        inputs: Iterable[str] = (),
        attrs: MutableMapping[str, Any] | None = None,
        controls: Iterable[str] = (),
    ) -> None:
        self.name, self.op, self.inputs = name, op, list(inputs)
        self.attrs: MutableMapping[str, Any] = {} if attrs is None else attrs
        self.controls = list(controls)  # nodes that only have to run first

    def __repr__(self) -> str:
        return f"{self.attrs['plugin'] if self.op == 'Plugin' else self.op} {self.name!r}"

    def become(self, op: str, inputs: Iterable[str] = (), /, **attrs: Any) -> None:
        """Change what the node does. Its consumers stay connected."""
        self.op, self.inputs, self.attrs = op, list(inputs), attrs


def source(tensor: str) -> str:
    """The name of the node that makes `tensor`."""
    return split(tensor)[0] if ":" in tensor else tensor


def split(tensor: str) -> tuple[str, int]:
    name, colon, port = tensor.rpartition(":")
    return (name, int(port)) if colon and port.isdecimal() else (tensor, 0)


class Graph:
    def __init__(self, nodes: Iterable[Node] = (), outputs: Iterable[str] = ()) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.outputs = list(outputs)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    def __len__(self) -> int:
        return len(self.nodes)

    def __contains__(self, tensor: str) -> bool:
        return source(tensor) in self.nodes

    def __getitem__(self, tensor: str) -> Node:
        return self.nodes[source(tensor)]

    def find(self, tensor: str, role: str = "node") -> Node:
        """The node behind a name that a user typed."""
        if tensor not in self:
            raise UsageError(f"The graph has no {role} {tensor!r}.{suggest(source(tensor), self.nodes)}")
        return self[tensor]

    def add(self, name: str, op: str, inputs: Iterable[str] = (), /, **attrs: Any) -> str:
        """Add a node under `name`, or under the first free name like it, and return the name used."""
        chosen, count = name, 0
        while chosen in self.nodes:
            count += 1
            chosen = f"{name}_{count}"
        self.nodes[chosen] = Node(chosen, op, inputs, attrs)
        return chosen

    def add_constant(self, name: str, value: Tensor) -> str:
        return self.add(name, "Const", value=value)

    def origin(self, tensor: str) -> str:
        """The tensor that `tensor` is a plain copy of."""
        for _ in self.nodes:
            node = self[tensor]
            if node.op not in PASS_THROUGH:
                return tensor
            tensor = node.inputs[0]
        raise _cycle(self[tensor])

    def constant(self, tensor: str) -> Tensor | None:
        node = self[self.origin(tensor)]
        return node.attrs["value"] if node.op == "Const" else None

    def consumers(self) -> dict[str, list[Node]]:
        """For each node's name, the nodes that read any of its outputs, as the graph stands now."""
        found: dict[str, list[Node]] = {name: [] for name in self.nodes}
        for node in self:
            for name in dict.fromkeys(map(source, node.inputs)):
                found.setdefault(name, []).append(node)
        return found

    def ordered(self, outputs: Iterable[str] | None = None) -> list[Node]:
        """The nodes that the outputs need, each after its inputs."""
        done: dict[str, Node] = {}
        open_: set[str] = set()
        ends = list(self.outputs if outputs is None else outputs)
        if missing := [name for name in ends if name not in self]:
            raise ModelError(f"The output {missing[0]!r} is not in the graph. Export the model again.")
        stack = [self[name] for name in reversed(ends)]
        while stack:
            node = stack[-1]
            if node.name in open_ or node.name in done:
                open_.discard(node.name)
                done.setdefault(node.name, stack.pop())
                continue
            open_.add(node.name)
            for name in map(source, reversed(node.inputs)):
                if name in open_:
                    raise _cycle(node)
                if name not in self.nodes:
                    raise ModelError(f"{node} reads {name!r}, which is not in the graph. Export the model again.")
                if name not in done:
                    stack.append(self.nodes[name])
        return list(done.values())

    def prune(self) -> None:
        """Keep only the nodes whose values the outputs need."""
        needed = {node.name for node in self.ordered()}
        self.nodes = {name: node for name, node in self.nodes.items() if name in needed}
        for node in self:
            node.controls = []

    def copy(self) -> "Graph":
        """A graph that can be edited apart from this one. Weights are shared."""
        return Graph((Node(n.name, n.op, n.inputs, dict(n.attrs), n.controls) for n in self), self.outputs)


def _cycle(node: Node) -> ModelError:
    return UnsupportedByUff(
        f"{node} is part of a loop, and UFF has no loops. Convert the model to ONNX, "
        "unroll the loop (in Keras, `unroll=True`), or choose outputs that come before it."
    )
