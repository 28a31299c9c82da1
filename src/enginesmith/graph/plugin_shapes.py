"""The shapes that a plugin node gives."""

from collections.abc import Sequence

from enginesmith.base.errors import ModelError
from enginesmith.catalogue import CATALOGUE
from enginesmith.catalogue.spec import Shape, Violation, require
from enginesmith.graph.core import Node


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
