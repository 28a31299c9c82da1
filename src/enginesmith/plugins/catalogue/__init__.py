"""The plugins that come with TensorRT, and those that a recipe declares."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from enginesmith.errors import ModelError
from enginesmith.graph.core import Node
from enginesmith.plugins.catalogue import general, rcnn, ssd
from enginesmith.plugins.catalogue.spec import Field, Plugin, Shape, Violation, require

CATALOGUE = {plugin.name: plugin for module in (general, ssd, rcnn) for plugin in module.PLUGINS}


def including(declarations: Iterable[Mapping[str, Any]]) -> dict[str, Plugin]:
    """The catalogue with a recipe's own plugins. One that only names a library for a known plugin changes nothing."""
    known = dict(CATALOGUE)
    for declared in declarations:
        if declared["name"] not in CATALOGUE or declared.get("fields"):
            fields = {name: Field(kind) for name, kind in declared.get("fields", {}).items()}
            inputs = tuple(declared.get("inputs") or ())
            outputs = [inputs.index(o) if isinstance(o, str) else tuple(o) for o in declared.get("outputs") or ()]
            known[declared["name"]] = Plugin(declared["name"], fields, inputs or None, None, outputs=outputs)
    return known


def release(version: str | None) -> tuple[int, ...]:
    """A TensorRT version as (major, minor). An unknown one is taken to be the last that reads UFF."""
    return tuple(map(int, f"{version or '8.6'}.0".split(".")[:2]))


def output_shapes(node: Node, input_shapes: Sequence[Sequence[int]]) -> list[Shape]:
    """The shapes of a plugin's outputs, without the batch axis. Whatever the plugin would assert is an error here."""
    inputs = [tuple(shape) for shape in input_shapes]
    if "shapes" in node.attrs:  # each is a shape, or the position of the input whose shape it has
        return [inputs[shape] if isinstance(shape, int) else tuple(shape) for shape in node.attrs["shapes"]]
    plugin = CATALOGUE.get(node.attrs["plugin"])
    if plugin is None or plugin.shapes is None:
        raise ModelError(
            f"The shape that {node} gives is not known. Declare it, with its `outputs`, under the recipe's `plugins`."
        )
    fields = plugin.defaults()
    fields.update(node.attrs["fields"])
    try:
        if plugin.inputs is not None:
            wanted = f"{len(plugin.inputs)} ({', '.join(plugin.inputs)})"
            require(len(inputs) == len(plugin.inputs), f"has {len(inputs)} inputs, but takes {wanted}")
        for name, field in plugin.fields.items():
            require(name in fields or field.optional, f"lacks the field {name}")
        return plugin.shapes(fields, inputs)
    except Violation as problem:
        raise type(problem)(f"{node} {problem}. Correct the plugin's inputs or fields.") from None
