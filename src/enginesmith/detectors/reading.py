"""Reads a detector's settings from its graph. Whatever is not where it should be is an error, never a guess."""

import math
from typing import Any

from enginesmith.base.errors import ModelError
from enginesmith.graph.core import Graph, Node, source
from enginesmith.graph.tensor import Tensor

SUPPRESSIONS = tuple(f"NonMaxSuppression{variant}" for variant in ("", "V2", "V3", "V4", "V5", "WithOverlaps"))


class Reader:
    def __init__(self, graph: Graph, family: str, remedy: str) -> None:
        self.graph, self.family, self.remedy = graph, family, remedy

    def unsupported(self, problem: str, remedy: str | None = None) -> ModelError:
        return ModelError(f"This {self.family} {problem}. {remedy or self.remedy}")

    def node(self, name: str) -> Node:
        if name not in self.graph:
            raise self.unsupported(f"has no node {name!r}")
        return self.graph[name]

    def scope(self, name: str, *ops: str) -> list[Node]:
        """The nodes in a scope; only those with one of `ops`, if any are given."""
        prefix = name + "/"
        return [node for node in self.graph if (not ops or node.op in ops) and node.name.startswith(prefix)]

    def some(self, scope: str, *ops: str) -> list[Node]:
        found = self.scope(scope, *ops)
        if not found:
            raise self.unsupported(f"has no {ops[0]} under {scope!r}")
        return found

    def one(self, scope: str, *ops: str) -> Node:
        return self.some(scope, *ops)[0]

    def suppressions(self, scope: str) -> list[Node]:
        return self.some(scope, *SUPPRESSIONS)

    def tensor(self, name: str) -> Tensor:
        value = self.graph.constant(self.node(name).name)
        if not isinstance(value, Tensor):
            raise self.unsupported(f"computes {self.graph[name]} as it runs, where a constant is expected")
        return value

    def number(self, name: str) -> Any:
        """A scalar. A float32 is given as the short decimal that was typed."""
        value = self.tensor(name)
        if value.size != 1:
            raise self.unsupported(f"has {value.size} values in {self.graph[name]}, where one is expected")
        return short(value.values()[0]) if value.dtype == "float32" else value.values()[0]

    def limit(self, name: str) -> str:
        """The Const behind a count, which the graph may lower to the number of boxes there are."""
        node = self.graph[name]
        for tensor in node.inputs if node.op == "Minimum" else [name]:
            if self.graph.constant(tensor) is not None:
                return source(self.graph.origin(tensor))
        raise self.unsupported(f"has no constant limit at {node}")

    def iou_threshold(self, suppression: Node) -> float:
        if suppression.op == "NonMaxSuppression":
            return short(suppression.attrs["iou_threshold"])
        return self.number(suppression.inputs[3])


def short(value: float) -> float:
    """The shortest decimal that is the same float32."""
    if not math.isfinite(value):
        return value
    stored = Tensor.of([value], "float32")
    return next(x for digits in range(1, 10) if Tensor.of([x := float(f"{value:.{digits}g}")], "float32") == stored)
