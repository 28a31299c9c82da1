"""What a model holds."""

from collections import Counter
from typing import Any, TypedDict

from enginesmith.base.text import spell_shape, table
from enginesmith.contract.records import JsonObject
from enginesmith.graph.core import Node
from enginesmith.graph.tensor import Tensor
from enginesmith.inspection import scopes
from enginesmith.sources.model_file import ModelFile, Shape


class ScopeSummary(TypedDict):
    name: str
    ops: list[str]
    nodes: int
    parameters: int
    shape: Shape | None
    reads: list[str]


class Summary(TypedDict):
    format: str
    nodes: int
    parameters: int
    inputs: list[JsonObject]  # each has a name, a shape and a dtype
    outputs: list[JsonObject]
    ops: dict[str, int]
    plugins: list[JsonObject]
    scopes: list[ScopeSummary]
    shapes: dict[str, JsonObject]  # by tensor: in the "model" and in "tensorrt"


def summarise(model: ModelFile, depth: int) -> Summary:
    graph = model.graph()
    count = len(graph) + len(graph.outputs) * model.counts_outputs
    graph.outputs = model.outputs(graph)
    (inferred, in_tensorrt), stored = model.shapes(graph), model.input_shapes(graph)
    inputs = [graph.nodes[name] for name in stored]
    found: dict[str, Shape | None] = inferred | {name: shape for name, shape in stored.items() if name not in inferred}
    return {
        "format": model.format,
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


def text(summary: Summary, with_shapes: bool) -> str:
    lines = [f"{summary['nodes']} nodes, {summary['parameters']:,} parameters"]
    for role, tensors in (("input", summary["inputs"]), ("output", summary["outputs"])):
        lines += [f"{role:7} {each['name']}  {spell_shape(each['shape'])}".rstrip() for each in tensors]
    lines.append(f"ops     {', '.join(f'{op} {count}' for op, count in summary['ops'].items())}")
    for plugin in summary["plugins"]:
        fields = ", ".join(f"{name}={_short(value)}" for name, value in plugin["fields"].items())
        lines.append(f"plugin  {plugin['name']}  {plugin['plugin']}({fields})")
    if with_shapes:
        sizes = [
            (name, spell_shape(each["model"]), spell_shape(each["tensorrt"]))
            for name, each in summary["shapes"].items()
        ]
        return "\n".join([*lines, "", *table([("tensor", "in the model", "in TensorRT"), *sizes])])
    rows = [("scope", "shape", "parameters", "reads")]
    for before, scope in zip([None, *summary["scopes"]], summary["scopes"], strict=False):
        reads = "^" if before and scope["reads"] == [before["name"]] else ", ".join(scope["reads"])
        rows.append(
            (
                scope["name"],
                spell_shape(scope["shape"]),
                f"{scope['parameters'] or '':{',' * bool(scope['parameters'])}}",
                reads,
            )
        )
    return "\n".join([*lines, "", *table(rows)])


def _short(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_short, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)
