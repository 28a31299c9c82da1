"""A model of TensorRT's UFF parser, which tells whether it would compute what a graph means.

The parser never sees the original model. It keeps a pending axis order for each tensor and guesses when to apply it,
and many guesses are wrong without a message. This follows those guesses beside the true layout. Its rules come from
running the 8.5 parser; tests/backends/uff/test_random_graphs.py holds them against it.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from enginesmith.base.errors import ModelError
from enginesmith.contract.signature import Registration
from enginesmith.graph import ops
from enginesmith.graph.core import Node
from enginesmith.graph.layout import AxisMap, Layout, ParserTensor, at_least_three, image_axes
from enginesmith.graph.shape_inference import Shape, ShapeInference
from enginesmith.graph.tensor import Tensor

Verdict = Literal["wrong", "refused", "abort"]


class ParserFault(ModelError):
    def __init__(self, node: Node, reason: str, verdict: Verdict = "wrong") -> None:
        outcome = {"wrong": "compute the wrong result for", "refused": "refuse", "abort": "abort on"}[verdict]
        super().__init__(f"TensorRT would {outcome} {node}: {reason}.")
        self.node, self.reason, self.verdict = node, reason, verdict


def batch_faults(inferred: ShapeInference) -> Iterator[ParserFault]:
    """The nodes that are right in an engine for batch 1, and in no other."""
    for node in inferred.graph:
        joins = node.op == "Concat" and node.name in inferred.values
        if joins and {inferred[name].constant for name in node.inputs} == {True, False}:
            yield ParserFault(node, "it gives a constant operand to a batch's first image alone")


class Parser:
    def __init__(self, inferred: ShapeInference, registrations: Mapping[str, Registration]) -> None:
        self.inferred, self.registrations = inferred, registrations
        self.held: dict[str, ParserTensor] = {}  # a constant that the parser computes by itself has no entry
        self.moved: set[str] = set()
        self.twins: dict[str, set[str]] = {}  # the nodes for which it keeps a single record
        self.stale: set[str] = set()  # those whose record it has changed for a twin
        self.known: dict[str, Tensor] = {}  # the values of constants, as the parser sees them

    def faults(self) -> Iterator[ParserFault]:
        """Each node that goes wrong. Later nodes are judged as if it had not."""
        graph, known = self.inferred.graph, self.inferred.values
        for node in graph.ordered(name for name in graph.nodes if name in known):  # the file's order counts
            op = ops.find(node)
            try:
                held = op.parse_constant(node, self) if known[node.name].constant else op.parse(node, self)
            except ParserFault as fault:
                yield fault
                held = self._as_meant(node)
            if held is not None:
                self.held[node.name] = held
        taken = {*self.registrations, *(held.alias for name, held in self.held.items() if name not in graph.outputs)}
        for name in filter(known.__contains__, graph.outputs):
            try:
                taken.add(self._finish(graph[name], taken))
            except ParserFault as fault:
                yield fault

    def _as_meant(self, node: Node) -> ParserTensor | None:
        value, item = self.inferred[node.name], self.inferred.item(node.name)
        if value.constant:
            return None
        if value.channels_last:
            return self.result(node, image_axes(item, "N+C"), (1, 2, 0))
        return ParserTensor(
            Layout.plain(item, at_least_three(item[1:] if item[:1] == (1,) else item)), tuple(range(len(item) - 1))
        )

    def _finish(self, node: Node, taken: set[str | None]) -> str:
        """Make a node an output, and return the name of its tensor."""
        if self.twins.get(node.name, set()).intersection(self.inferred.graph.outputs) - {node.name}:
            raise self.fault(node, "it keeps one tensor for this output and another, which loses its name")
        if node.name in self.moved | self.stale:
            raise self.fault(node, "it has transposed this output for a later node", "abort")
        held = self.settle(node, node.name)
        if (held.alias or node.name) in taken:
            raise self.fault(node, "it adds no layer for a neighbouring node, so the output loses its name")
        if held.layout.labels(self.inferred.item(node.name)) is None or not held.layout.in_order:
            raise self.fault(node, f"it gives this output as {list(held.layout.shape)}, in another layout")
        return held.alias or node.name

    @staticmethod
    def fault(node: Node, reason: str, verdict: Verdict = "wrong") -> ParserFault:
        return ParserFault(node, reason, verdict)

    def tensor(self, node: Node, name: str) -> ParserTensor:
        """An operand that must be a tensor of the network."""
        if name in self.stale:
            raise self.fault(node, f"it has transposed {name!r} for a node that reads it under another name")
        if name in self.held:
            return self.held[name]
        if self.inferred.graph[name].op != "Const":
            raise self.fault(node, f"the computed constant {name!r} cannot be used as a tensor", "refused")
        shape = self.inferred[name].shape
        return ParserTensor(Layout.plain(shape, shape), None)

    def constant(self, node: Node, name: str) -> None:
        """An operand that the parser must have computed itself."""
        if name in self.held:
            raise self.fault(node, f"it does not see that {name!r} is constant", "abort")

    def ints(self, node: Node, name: str) -> list[int]:
        self.constant(node, name)
        try:
            return self.inferred.tensor(name, self.known).values()
        except (ValueError, IndexError):
            raise self.fault(node, f"it computes {name!r} from a shape with other axes", "refused") from None

    def labels(self, node: Node, name: str, wanted: Iterable[tuple[int, int]] = ()) -> AxisMap:
        """An operand's labels. For each (place, axis) in `wanted`, the parser takes `place` to hold `axis`."""
        layout, item = self.tensor(node, name).layout, self.inferred.item(name)
        labels = layout.labels(item)
        if labels is None:
            raise self.fault(node, f"it still holds {name!r} with shape {list(layout.shape)}")
        for place, axis in wanted:
            if not 0 <= place < len(labels):
                raise self.fault(node, f"it finds no axis {axis} in {name!r}", "refused")
            if labels[place] != (axis if item[axis] != 1 else None):
                raise self.fault(node, f"it holds {name!r} as {list(layout.shape)}, and picks another axis than {axis}")
            labels[place] = axis
        return labels

    def transpose(self, node: Node, name: str, permutation: Shape) -> ParserTensor:
        """Transpose an operand as the parser does: in place, so that later readers get the result too."""
        held = self.tensor(node, name)
        if permutation == tuple(range(len(permutation))):
            return held
        if len(permutation) != len(held.layout.shape):
            raise self.fault(node, f"it has added axes to {name!r} that its order does not cover", "refused")
        shape = tuple(held.layout.shape[place] for place in permutation)
        moved = [place for place in permutation if held.layout.shape[place] != 1]
        layout = held.layout._replace(shape=shape)
        if moved != sorted(moved):
            labels = self.labels(node, name)
            layout = Layout.of(self.inferred.item(name), [labels[place] for place in permutation])
        self.moved.add(name)
        return self.change(name, held._replace(layout=layout, alias=None))

    def change(self, name: str, held: ParserTensor) -> ParserTensor:
        """Alter an operand's record."""
        self.held[name] = held
        self.stale |= self.twins.get(name, set()) - {name}
        return held

    def look_back(self, node: Node, verdict: Verdict) -> None:
        """For some nodes the parser follows first operands upstream, and a constant there misleads it."""
        producer = self.inferred.graph[node.inputs[0]]
        while producer.op == "Flatten":
            producer = self.inferred.graph[producer.inputs[0]]
        if producer.op == "Binary" and producer.inputs[0] not in self.held:
            raise self.fault(node, f"it follows {producer}, which has a constant on the left", verdict)

    def ignore(self, node: Node) -> ParserTensor:
        """The parser adds no layer for the node, and gives it the very record of its operand."""
        x = node.inputs[0]
        held = self.tensor(node, x)
        self.twins[node.name] = self.twins.setdefault(x, {x})
        self.twins[x].add(node.name)
        return held._replace(layout=self.reshaped(node, held), alias=held.alias or x)

    def settle(self, node: Node, name: str) -> ParserTensor:
        """Apply an operand's pending order. The parser forgets that it has, and does it again for the next reader."""
        return self.transpose(node, name, self.tensor(node, name).order or ())

    def result(self, node: Node, labels: AxisMap, order: Shape | None = ()) -> ParserTensor:
        """The node's tensor with these labels. No transpose is pending unless `order` says so."""
        layout = Layout.of(self.inferred.item(node.name), labels)
        return ParserTensor(layout, order)

    def reshaped(self, node: Node, held: ParserTensor) -> Layout:
        """The first operand's elements under the node's own shape."""
        layout = held.layout.reshaped(self.inferred.item(node.inputs[0]), self.inferred.item(node.name))
        if layout is None:
            raise self.fault(node, f"it reshapes {node.inputs[0]!r} while its axes are in another order")
        return layout
