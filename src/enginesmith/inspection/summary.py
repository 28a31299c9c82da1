"""What a model holds."""

import contextlib
from collections import Counter
from typing import Any

from enginesmith.backends import loading
from enginesmith.base.errors import EnginesmithError
from enginesmith.checks import keras, parsing, shapes
from enginesmith.graph import boundary
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.shape_inference import ANY_BATCH, ShapeInference
from enginesmith.graph.tensor import Tensor
from enginesmith.inspection import scopes
from enginesmith.lowering import dispatch
from enginesmith.sources.model_file import ModelFile

Shape = list[int | None]  # None is a size that is not fixed


def summarise(subject: ModelFile, depth: int) -> dict[str, Any]:
    graph = subject.graph()
    count = len(graph) + (len(graph.outputs) if subject.kind == "uff" else 0)
    graph.outputs = [graph.find(name, "output").name for name in subject.request.outputs] or graph.outputs
    if not graph.outputs and subject.kind == "frozen":
        graph.outputs = boundary.ends(graph)
    found, in_tensorrt = _shapes(subject, graph)
    stored = keras.input_shapes(graph) if subject.kind == "keras" else _input_shapes(graph)
    inputs = [graph.nodes[name] for name in stored]
    for name, shape in stored.items():
        found.setdefault(name, shape)
    return {
        "format": subject.kind,
        "nodes": count,
        "parameters": sum(map(parameters, graph)),
        "inputs": [{"name": node.name, "shape": found[node.name], "dtype": node.attrs.get("dtype")} for node in inputs],
        "outputs": [{"name": name, "shape": found.get(name)} for name in graph.outputs],
        "ops": dict(Counter(kind(node) for node in graph).most_common()),
        "plugins": [
            {"name": node.name, "plugin": kind(node), "inputs": node.inputs, "fields": node.attrs["fields"]}
            for node in graph
            if node.op == "Plugin"
        ],
        "scopes": [
            {
                "name": scope.name,
                "ops": list(dict.fromkeys(kind(node) for node in scope.computing)),
                "nodes": len(scope.nodes),
                "parameters": sum(map(parameters, scope.nodes)),
                "shape": next((found[node.name] for node in reversed(scope.computing) if node.name in found), None),
                "reads": scope.reads,
            }
            for scope in scopes.fold(graph, {node.name for node in inputs}, depth)
        ],
        "shapes": {name: {"model": shape, "tensorrt": in_tensorrt.get(name)} for name, shape in found.items()},
    }


def kind(node: Node) -> str:
    return str(node.attrs["plugin"] if node.op == "Plugin" else node.op)


def parameters(node: Node) -> int:
    value = node.attrs.get("value") if node.op == "Const" else None
    return value.size if isinstance(value, Tensor) and "float" in value.dtype else 0


def _input_shapes(graph: Graph) -> dict[str, Any]:
    """None where the file has none."""
    stored = {node.name: node.attrs.get("shape") or () for node in graph if node.op in ("Input", "Placeholder")}
    return {name: [size if size >= 0 else None for size in shape] or None for name, shape in stored.items()}


def _shapes(subject: ModelFile, graph: Graph) -> tuple[dict[str, Shape], dict[str, list[int]]]:
    """Each tensor's shape in the model and, for a UFF file, in TensorRT: as many as a faulty model allows."""
    with contextlib.suppress(EnginesmithError):
        if subject.kind == "frozen":
            return _spell(dispatch.lowered(loading.load(subject.path, subject.request).graph).inferred), {}
        if subject.kind != "keras":
            shapes.resize(graph, subject.request.inputs)
            inferred = shapes.infer(graph, subject.request.inputs).inferred
            held = parsing.parse(inferred, shapes.declared(graph)).parser.held if subject.kind == "uff" else {}
            return _spell(inferred), {name: list(tensor.layout.shape) for name, tensor in held.items()}
    return {}, {}


def _spell(inferred: ShapeInference) -> dict[str, Shape]:
    open_batch = inferred.batch == ANY_BATCH
    return {
        name: [None, *value.shape[1:]] if open_batch else list(value.shape)
        for name, value in inferred.values.items()
        if not value.constant
    }


def spell(shape: Shape | None) -> str:
    return "" if shape is None else "x".join("?" if size is None else str(size) for size in shape)


def text(summary: dict[str, Any], with_shapes: bool) -> str:
    lines = [f"{summary['nodes']} nodes, {summary['parameters']:,} parameters"]
    for role in ("input", "output"):
        lines += [f"{role:7} {each['name']}  {spell(each['shape'])}".rstrip() for each in summary[f"{role}s"]]
    lines.append(f"ops     {', '.join(f'{op} {count}' for op, count in summary['ops'].items())}")
    for plugin in summary["plugins"]:
        fields = ", ".join(f"{name}={_short(value)}" for name, value in plugin["fields"].items())
        lines.append(f"plugin  {plugin['name']}  {plugin['plugin']}({fields})")
    if with_shapes:
        sizes = [(name, spell(each["model"]), spell(each["tensorrt"])) for name, each in summary["shapes"].items()]
        return "\n".join([*lines, "", *_table([("tensor", "in the model", "in TensorRT"), *sizes])])
    rows = [("scope", "shape", "parameters", "reads")]
    for before, scope in zip([None, *summary["scopes"]], summary["scopes"], strict=False):
        reads = "^" if before and scope["reads"] == [before["name"]] else ", ".join(scope["reads"])
        rows.append(
            (
                scope["name"],
                spell(scope["shape"]),
                f"{scope['parameters'] or '':{',' * bool(scope['parameters'])}}",
                reads,
            )
        )
    return "\n".join([*lines, "", *_table(rows)])


def _short(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_short, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _table(rows: list[Any]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
