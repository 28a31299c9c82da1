"""Gives a model's inputs their sizes, and cuts it at chosen tensors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import onnx_ir as ir
from onnx_ir.passes import common

from enginesmith.base.errors import UsageError, suggest
from enginesmith.base.text import spell_shape


class SetBoundary(NamedTuple):
    inputs: Mapping[str, Sequence[int]]  # sizes without the batch; an inner tensor becomes an input
    outputs: Sequence[str]  # tensors or nodes; none keeps the model's own

    def apply(self, model: ir.Model) -> None:
        graph = model.graph
        common.RemoveInitializersFromInputsPass()(model)
        infer_shapes = common.ShapeInferencePass(check_type=False, strict_mode=False)
        infer_shapes(model)  # for the types of inner tensors
        known = {node.name: node.outputs[0] for node in graph if node.name and node.outputs}
        known |= ir.convenience.create_value_mapping(graph, include_subgraphs=False)
        if self.outputs:
            chosen = list(dict.fromkeys(_find(known, name, "output") for name in self.outputs))
            graph.outputs.clear()
            graph.outputs.extend(chosen)
        for name, sizes in self.inputs.items():
            value = _find(known, name, "input")
            _set_sizes(value if value.is_graph_input() else _cut(graph, value), sizes)
        common.RemoveUnusedNodesPass()(model)
        for value in [value for value in graph.inputs if not value.uses() and not value.is_graph_output()]:
            graph.inputs.remove(value)
        infer_shapes(model)


def _find(known: Mapping[str, ir.Value], name: str, role: str) -> ir.Value:
    if name not in known or known[name].is_initializer():
        raise UsageError(f"The graph has no {role} {name!r}.{suggest(name, known.keys() - {name})}")
    return known[name]


def _cut(graph: ir.Graph, inner: ir.Value) -> ir.Value:
    """An input that takes the place of an inner tensor."""
    if inner.is_graph_output() or inner.type is None:
        raise UsageError(f"{inner.name!r} is an output, or its type is unknown. Choose another input.")
    start = ir.Value(name=inner.name, type=inner.type, shape=inner.shape)
    inner.replace_all_uses_with(start)
    inner.name = f"{start.name}/unused"
    graph.inputs.append(start)
    return start


def _set_sizes(value: ir.Value, sizes: Sequence[int]) -> None:
    dims: list[Any] = list(value.shape or ["batch", *sizes])
    batch, *stored = dims
    fixed = [size if isinstance(size, int) and size > 0 else None for size in stored]
    if len(fixed) != len(sizes) or any(old not in (None, new) for old, new in zip(fixed, sizes, strict=True)):
        raise UsageError(
            f"The input {value.name!r} is {spell_shape(fixed)} without its batch, "
            f"which {spell_shape(sizes)} does not fit. Leave out the batch, or export the model with open sizes."
        )
    value.shape = ir.Shape([batch, *sizes])
