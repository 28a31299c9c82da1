"""Writes a graph whose shapes have been inferred as an ONNX file."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from enginesmith.backends.onnx import arithmetic, layers, optimizer, plugins, shapes
from enginesmith.backends.onnx.builder import HANDLERS, Builder, Platform
from enginesmith.base.errors import ModelError
from enginesmith.formats.onnx import schema, writer
from enginesmith.formats.onnx.writer import End
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.layout import EmittedTensor
from enginesmith.graph.shape_inference import Shape, ShapeInference, malformed

__all__ = ["Platform", "Written", "arithmetic", "layers", "plugins", "shapes", "write"]


class Written(NamedTuple):
    graph: Graph  # in ONNX's operations, without its weights
    notes: list[str]
    types: dict[str, str]  # of the inputs and outputs


def write(
    inferred: ShapeInference,
    path: Path,
    platform: Platform | None = None,
    probes: Mapping[str, np.ndarray] | None = None,
) -> Written:
    """`probes` adds outputs: for a node, its elements at the given positions, as "probe/NAME"."""
    out = Builder(inferred, platform or Platform())
    for node in inferred.graph.ordered():
        if not inferred[node.name].constant:
            _lower(out, node)
    inputs = {name: _end(out, out.end_type(name), inferred.item(name)) for name in out.inputs}
    outputs = {name: _output(out, inferred.graph[name]) for name in inferred.graph.outputs}
    for name, positions in (probes or {}).items():
        out.scope = f"probe/{name}"
        flat = out.in_order(name, (1, math.prod(inferred.item(name))))
        probe = out.graph.add(out.scope, "Identity", [out.emit("Gather", flat, out.ints(positions), axis=1)])
        outputs[probe] = _end(out, out.dtype(name), (1, len(positions)))
    out.graph.outputs = list(outputs)
    optimizer.fold(out.graph)
    _name_outputs(out.graph)
    writer.write(out.graph, inputs, outputs, path)
    return Written(out.graph, out.notes, {name: end.dtype for name, end in (inputs | outputs).items()})


def _lower(out: Builder, node: Node) -> None:
    if node.op not in HANDLERS:
        raise ModelError(f"{node} has no ONNX form. Cut the graph before this node.")
    out.scope = node.name
    try:
        made = HANDLERS[node.op](out, node, *node.inputs)
    except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
        raise malformed(node, error) from None
    if isinstance(made, EmittedTensor):
        out.place(node.name, made)
    else:
        out.shared[node.name] = made


def _output(out: Builder, node: Node) -> End:
    if node.op == "Input" or out.inferred[node.name].constant:
        raise ModelError(f"The output {node.name!r} is not computed from the input. Choose another output.")
    out.scope, item = node.name, out.inferred.item(node.name)
    # A first axis that is a multiple of the batch stays so, as in the model. An engine keeps the batch apart.
    as_it_is = item[:1] == (1,) or (out.inferred.batch > 1 and not out.platform.tensorrt)
    shape = item if as_it_is else (1, *item)
    dtype = out.end_type(node.name)
    tensor = out.converted(out.in_order(node.name, shape), out.dtype(node.name), dtype)
    out.graph.nodes[node.name].become("Identity", [tensor])
    return _end(out, dtype, shape)


def _end(out: Builder, dtype: str, shape: Shape) -> End:
    count, fixed = shape[0], out.platform.batch
    first = count * fixed if fixed else schema.BATCH if count == 1 else f"{count}*{schema.BATCH}"
    return End(dtype, [first, *shape[1:]])


def _name_outputs(graph: Graph) -> None:
    """Where it can, the node that computes an output takes its name from the Identity that holds it."""
    names: dict[str, str] = {}
    for name in graph.outputs:
        (tensor,) = graph[name].inputs
        maker = graph[tensor]
        if maker.op not in ("Input", "Const") and tensor not in names and tensor not in graph.outputs:
            names |= {f"{tensor}:{port}": f"{name}:{port}" for port in range(1, maker.attrs.get("outputs", 1))}
            names[tensor] = name
            graph[name].become(maker.op, maker.inputs, **maker.attrs)
    for node in graph:
        node.inputs = [names.get(name, name) for name in node.inputs]
    graph.prune()
