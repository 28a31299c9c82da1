"""Runs a recipe's surgery steps."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from enginesmith import catalogue
from enginesmith.base.attribute_types import DType
from enginesmith.base.errors import ModelError, suggest
from enginesmith.catalogue.spec import Plugin, Shape
from enginesmith.graph import boundary
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.surgery import Surgeon, listed
from enginesmith.graph.tensor import Tensor

if TYPE_CHECKING:
    from enginesmith.graph.request import Request

Settings = Mapping[str, Any]


def plugin_node(graph: Graph, name: str, plugin: Plugin, inputs: list[str], fields: Settings, where: str) -> Node:
    """A node with its fields typed. It is not yet in the graph."""
    if not inputs:  # before 8.5, the parser fails on a plugin that has none
        inputs = [graph.add_constant(f"{name}_unused", Tensor.of([1.0, 1.0], "float32"))]
    return Node(name, "Plugin", inputs, {"plugin": plugin.name, "fields": plugin.typed(fields, where)})


def joined_anchors(graph: Graph, name: str, plugin: str) -> Node:
    """GridAnchor has an output for each layer. UFF can't name them, but joining the plugin takes them all."""
    axis = graph.add_constant(f"{name}/axis", Tensor.of([2], shape=()))
    return Node(name, "ConcatV2", [plugin, axis], {"T": DType("float32")})


def collapse(surgeon: Surgeon, settings: Settings, request: "Request") -> None:
    plugin = _plugin(surgeon, settings["plugin"], request)
    members = surgeon.members(settings["scopes"])
    name = settings.get("name") or settings["scopes"][0].rstrip("/")
    if "*" in name or ":" in name:
        raise surgeon.fault(f"{name!r} is no name for a node. Give the plugin a `name`.")
    fields = plugin.typed(settings.get("fields", {}), surgeon.step)
    inputs = _inputs(surgeon, plugin, plugin.roles(fields), settings.get("inputs"), members)
    node = plugin_node(surgeon.graph, name, plugin, inputs, fields, surgeon.step)
    if not plugin.reads_inputs:
        layers = surgeon.graph.add(f"{name}/layers", "Plugin", node.inputs, **node.attrs)
        node = joined_anchors(surgeon.graph, name, layers)
    if plugin.shapes is None:
        node.attrs["shapes"] = plugin.outputs or [_replaced_shape(surgeon, members, node, request)]
    surgeon.collapse(members, node)


def _plugin(surgeon: Surgeon, name: str, request: "Request") -> Plugin:
    known = catalogue.including(request.plugins)
    if name not in known:
        hint = suggest(name, known)
        raise surgeon.fault(f"{name!r} is not a known plugin.{hint} Declare one of your own under `plugins`.")
    return known[name]


def _inputs(
    surgeon: Surgeon, plugin: Plugin, roles: tuple[str, ...] | None, given: Any, members: Mapping[str, Node]
) -> list[str]:
    takes = f"{plugin.name} takes {', '.join(roles)}" if roles else f"{plugin.name} takes a list of inputs"
    if isinstance(given, Mapping):
        if sorted(given) != sorted(roles or ()):
            raise surgeon.fault(f"`inputs` names {', '.join(given)}, but {takes}. Correct `inputs`.")
        given = [given[role] for role in roles or ()]
    elif given is None and plugin.reads_inputs:
        given = surgeon.sources(members)
        lone = [node for node in members.values() if node.op != "Const"]
        if len(given) > 1 and len(lone) > 1:
            raise surgeon.fault(f"{takes}, and the scopes read {listed(given)}. Say which is which under `inputs`.")
        given = [tensor for tensor in lone[0].inputs if tensor in given] if len(lone) == 1 else given
    inputs = [surgeon.tensor(name) for name in given or ()]
    if roles is not None and len(inputs) != len(roles):
        raise surgeon.fault(f"{takes}, but would get {listed(inputs)}. Correct `inputs`.")
    return inputs


def _replaced_shape(surgeon: Surgeon, members: Mapping[str, Node], node: Node, request: "Request") -> Shape:
    """The shape of the scopes' result, laid out as a plugin gives it."""
    from enginesmith.lowering import dispatch

    graph = surgeon.graph.copy()
    graph.outputs = [*surgeon.results(members)[:1], node.inputs[0]]
    try:
        boundary.set_inputs(graph, {name: shape for name, shape in request.inputs.items() if name in graph})
        inferred = dispatch.lowered(graph).inferred
    except ModelError as error:
        raise surgeon.fault(
            f"the shape of what {node} replaces can't be worked out ({str(error).splitlines()[0].rstrip('.:')}). "
            "Add `outputs` to the plugin's declaration."
        ) from None
    shape = inferred.item(inferred.graph.outputs[0])[1:]
    return (shape[2], *shape[:2]) if inferred[inferred.graph.outputs[-1]].channels_last and len(shape) == 3 else shape


def set_fields(surgeon: Surgeon, settings: Settings, request: "Request") -> None:
    node = surgeon.node(settings["node"])
    if node.op != "Plugin":
        raise surgeon.fault(f"{node} is not a plugin. Name one that an earlier step made.")
    plugin = _plugin(surgeon, node.attrs["plugin"], request)
    present = node.attrs["fields"]
    known = {name: value for name, value in present.items() if name in plugin.fields}
    present.update(plugin.typed({**known, **settings["fields"]}, surgeon.step))


def replace_input(surgeon: Surgeon, settings: Settings, request: "Request") -> None:
    old = settings["node"].removesuffix(":0").rstrip("/")
    members = {old: surgeon.graph[old]} if old in surgeon.graph.nodes else surgeon.members([old])
    surgeon.replace_input(members, settings.get("name") or old, settings["shape"], settings.get("dtype", "float32"))


STEPS: dict[str, Callable[[Surgeon, Any, "Request"], None]] = {
    "collapse": collapse,
    "set": set_fields,
    "replace_input": replace_input,
    "bypass": lambda surgeon, names, _: surgeon.bypass(names),
    "remove": lambda surgeon, names, _: surgeon.remove(names),
    "rename": lambda surgeon, names, _: surgeon.rename(names),
    "rewire": lambda surgeon, step, _: surgeon.rewire(step["node"], step["input"], step["to"]),
}
