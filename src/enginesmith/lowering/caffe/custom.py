"""Layers that a recipe maps to a plugin. Each becomes a node of its own, and so gets a plugin object of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from enginesmith import catalogue
from enginesmith.base.errors import UsageError, suggest
from enginesmith.formats.caffe.network import Layer, kind_of
from enginesmith.formats.caffe.settings import untyped
from enginesmith.lowering.caffe.builder import Builder, Function, require

Rule = Mapping[str, Any]  # an entry of a recipe's `source.caffe.layers`


def assign(layers: Sequence[Layer], rules: Sequence[Rule], names: set[str]) -> dict[int, Rule]:
    """The rule for each layer that has one, by position. A rule for a name comes before one for a type."""
    by_name = {rule["name"]: rule for rule in rules if "name" in rule}
    by_type = {kind_of(rule["type"]): rule for rule in rules if "type" in rule}
    for name in by_name.keys() - names:
        raise UsageError(f"The recipe maps the layer {name!r}, which the prototxt lacks.{suggest(name, names)}")
    found = {position: by_name.get(layer.name) or by_type.get(layer.kind) for position, layer in enumerate(layers)}
    return {position: rule for position, rule in found.items() if rule}


def settings_of(layer: Layer) -> dict[str, Any]:
    """The fields of all the layer's blocks, such as `scale` in `upsample_param`."""
    fields = [field for field in layer.fields if field.name != "blobs"]
    return untyped([inner for field in fields for inner in (field.value if isinstance(field.value, list) else [field])])


def handler(rule: Rule, declarations: Sequence[Mapping[str, Any]]) -> Function:
    known = catalogue.including(declarations)
    if rule["plugin"] not in known:
        hint = suggest(rule["plugin"], known)
        raise UsageError(f"{rule['plugin']!r} is not a known plugin.{hint} Declare one of your own under `plugins`.")
    plugin = known[rule["plugin"]]

    def translate(net: Builder, *bottoms: str) -> str:
        takes = len(plugin.inputs or bottoms)
        require(bottoms and len(bottoms) == takes, f"has {len(bottoms)} bottoms, but {plugin.name} takes {takes}")
        blobs, names = net.blob_lookup.present(net.layer), rule.get("blobs", [])
        problem = f"has {len(blobs)} learned blobs, and the recipe names {len(names)} fields for them"
        require(len(blobs) == len(names), problem, "Check its `blobs`, and the caffemodel")
        net.blob_lookup.used[net.layer.name] = blobs
        fields = {name: value for name, value in settings_of(net.layer).items() if name in plugin.fields}
        fields |= {name: blob.values() for name, blob in zip(names, blobs, strict=True)} | rule.get("fields", {})
        attrs: dict[str, Any] = {"plugin": plugin.name, "fields": plugin.typed(fields, f"Layer {net.layer.name!r}")}
        if plugin.shapes is None:
            attrs["shapes"] = plugin.outputs or [0]
        # Plugins for Caffe expect channels, height and width.
        operands = [net.reshape(x, (*net.shape(x), *(1,) * (4 - len(net.shape(x))))) for x in bottoms]
        made = net.step("Plugin", *operands, **attrs)
        return net.reshape(made, net.shape(bottoms[0])) if net.shape(made) == net.shape(operands[0]) else made

    return translate
