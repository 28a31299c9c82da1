"""Rewrites a UFF graph into a form that TensorRT's parser cannot get wrong.

In that form the parser never has a transpose pending. Convolutions are channels-first, constants are folded, and a
tensor is moved, by a Transpose and a Reshape, only when an op needs its axes somewhere else.
"""

from collections.abc import Sequence
from typing import Any

from enginesmith.base.errors import ModelError
from enginesmith.graph import ops
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.layout import AxisMap, EmittedTensor, Layout, at_least_three
from enginesmith.graph.shape_inference import Shape, ShapeInference
from enginesmith.graph.tensor import Tensor, narrow


def is_rewritten(graph: Graph) -> bool:
    """Whether the graph has the nodes that every rewritten one starts with."""
    return any(f"{node.name}/{op}" in graph.nodes for node in graph if node.op == "Input" for op in ("Pool", "Reshape"))


class Rewriter:
    def __init__(self, inferred: ShapeInference, layouts: dict[str, str]) -> None:
        self.inferred = inferred
        self.layouts = layouts  # "NHWC" or "NCHW" for each input that is an image
        self.graph = Graph(outputs=inferred.graph.outputs)
        self.placed: dict[str, EmittedTensor] = {}
        self._moved: dict[tuple[str, Layout], str] = {}
        self._names: dict[str, str] = {}  # the old name that a new node takes at the end
        self._reused: set[str] = set()
        self._scope = ""

    def run(self) -> Graph:
        # The old names are held back, so that the last node made for each can take its name at the end.
        old = self.inferred.graph
        self.graph.nodes = dict(old.nodes)
        names = self._names
        for node in old.ordered():
            if not self.inferred[node.name].constant:
                self._scope, count = node.name, len(self.graph)
                self.placed[node.name] = ops.find(node).rewrite(node, self)
                if len(self.graph) > count and node.op != "Input" and node.name not in old.outputs:
                    names.setdefault(self.placed[node.name].name, node.name)
        for name in old.outputs:
            names[self._finish(old[name])] = name
        made = [node for node in self.graph if node is not old.nodes.get(node.name)]
        for node in made:
            node.name, node.inputs = names.get(node.name, node.name), [names.get(name, name) for name in node.inputs]
        return Graph(made, old.outputs)

    def _finish(self, node: Node) -> str:
        if node.name not in self.placed or node.op == "Input":
            raise ModelError(f"The output {node.name!r} is not computed from the input. Choose another output.")
        self._scope, item = node.name, self.inferred.item(node.name)
        shape = item[1:] if item[:1] == (1,) else item
        name = self.move(node.name, Layout.plain(item, shape))
        if self._names.get(name) in self.graph.outputs or self.graph[name].op == "Input":
            name = self.emit("Identity", name)
        return name

    def emit(self, op: str, *inputs: str, **attrs: Any) -> str:
        return self.graph.add(f"{self._scope}/{op}", op, inputs, **attrs)

    def constant(self, value: Tensor | Sequence[int]) -> str:
        return self.emit("Const", value=value if isinstance(value, Tensor) else Tensor.of(value))

    def weights(self, name: str, shape: Shape | None = None) -> str:
        """A constant of the old graph, folded, and perhaps with another shape."""
        value = narrow(self.inferred.tensor(name))
        made = self.constant(value if shape is None else value._replace(shape=shape))
        if name not in self._reused:
            self._reused.add(name)
            self._names[made] = name
        return made

    def reshape(self, name: str, shape: Sequence[int]) -> str:
        return self.emit("Reshape", name, self.constant([-1, *shape]))

    def result(self, node: Node, name: str, labels: AxisMap) -> EmittedTensor:
        return EmittedTensor(name, self.layout(node.name, labels))

    def labels(self, name: str, *needed: int) -> AxisMap:
        """At least three labels that include `needed`, chosen so that the tensor does not have to move."""
        layout = self.placed[name].layout
        labels = layout.labels(self.inferred.item(name)) or list(layout.memory)
        labels += [None] * (3 - len(labels))
        for axis in needed:
            if axis not in labels:
                if None not in labels:
                    labels.insert(0, None)
                labels[labels.index(None)] = axis
        return labels

    def layout(self, name: str, labels: AxisMap, rank: int | None = None) -> Layout:
        """A node's, with its axes in the given places. With `rank`, the labels count as broadcasting would."""
        item = self.inferred.item(name)
        shift = 0 if rank is None else rank - len(item)
        return Layout.of(item, [None if axis is None or axis < shift else axis - shift for axis in labels])

    def arrange(self, name: str, labels: AxisMap, rank: int | None = None) -> str:
        """An operand in that layout."""
        if name in self.placed:
            return self.move(name, self.layout(name, labels, rank))
        return self.tensor(self.array(name, labels, rank))

    def array(self, name: str, labels: AxisMap, rank: int | None = None) -> Any:
        """A constant's values in that layout."""
        shape, memory = self.layout(name, labels, rank)
        values = self.inferred.tensor(name).array().squeeze()
        return values.transpose([sorted(memory).index(axis) for axis in memory]).reshape(shape)

    def tensor(self, array: Any) -> str:
        """A constant as a tensor of the network."""
        return self.emit("Identity", self.constant(Tensor.from_array(array)))

    def move(self, name: str, target: Layout) -> str:
        tensor, layout = self.placed[name]
        if layout == target:
            return tensor
        if (name, target) not in self._moved:
            if layout.memory != target.memory:
                # The first Reshape also keeps the Transpose from changing the order of a tensor that others read.
                labels = self.labels(name)
                tensor = self.reshape(tensor, self.layout(name, labels).shape)
                places = [labels.index(axis) for axis in target.memory]
                places += [place for place, axis in enumerate(labels) if axis is None]
                tensor = self.emit("Transpose", tensor, permutation=[0, *(place + 1 for place in places)])
            self._moved[name, target] = self.reshape(tensor, target.shape)
        return self._moved[name, target]

    def with_three_axes(self, name: str) -> EmittedTensor:
        """The operand as it lies, for a layer that treats all elements alike."""
        layout = self.placed[name].layout
        layout = layout._replace(shape=at_least_three(layout.shape))
        return EmittedTensor(self.move(name, layout), layout)
