"""Puts an .h5 file's weights into a traced skeleton, which makes it a frozen graph.

A traced layer is {"name", "numbered", "weights": [{"name", "place", "shape", "dtype", "owner"}]}. `numbered` says that
Keras made its name up, `place` is the index of the weight's node and `owner` is the class of the innermost layer.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from enginesmith.base import files
from enginesmith.base.errors import ModelError
from enginesmith.formats import wire
from enginesmith.formats.keras import reader
from enginesmith.formats.keras.reader import Description, Weight
from enginesmith.formats.tensorflow import schema

Traced = dict[str, Any]

STORED_AS = {"float16": "<f2", "float32": "<f4", "float64": "<f8", "int32": "<i4", "int64": "<i8"}
NEXT_STEP = "Check that the weights and the architecture are from the same model, with the same settings."


def fill(skeleton: Path, layers: list[Traced], path: Path, saved: Description, shown: str, out: Path) -> dict[str, Any]:
    """Write the frozen graph to `out`. Returns `notes` for the user, and how Keras must be told to load the file."""
    names = match_layers(layers, saved, shown)
    matched = [
        pair
        for layer, name in zip(layers, names, strict=True)
        for pair in match_weights(layer, saved.layers[name], shown)
    ]
    pairs = {wanted["place"]: (wanted, weight) for wanted, weight in matched}
    mapped = files.map_file(path)

    def content(wanted: Traced, weight: Weight) -> bytes | memoryview:
        _refuse_keras_1_layout(wanted, saved, shown)
        # Theano's convolution mirrors its kernel, and TensorFlow's does not.
        mirrored = saved.backend == "theano" and "Conv" in wanted["owner"] and len(weight.shape) > 2
        if weight.offset is not None and weight.dtype == STORED_AS.get(wanted["dtype"]) and not mirrored:
            size = math.prod(weight.shape) * int(weight.dtype[2:])
            return mapped[weight.offset : weight.offset + size]
        values = reader.read_values(path, weight, shown)
        if mirrored:
            values = values[(slice(None, None, -1),) * (values.ndim - 2)]
        return bytes(values.astype(wanted["dtype"]).tobytes())

    def chunks() -> Iterator[bytes | memoryview]:
        # The nodes come first in a GraphDef, so a field's index is its node's.
        for place, (number, node, whole) in enumerate(wire.fields(files.map_file(skeleton))):
            if place in pairs and node:
                yield from wire.wrap(number, _insert(node, schema.CONTENT, content(*pairs[place])))
            else:
                yield whole

    wire.save(out, chunks())
    unused = [name for name in saved.layers if name not in names]
    notes = [f"The weights of {_some(unused)} are not used: the architecture has no such layer."] if unused else []
    in_file = [weight for name in names for weight in saved.layers[name]]
    return {"notes": notes, "by_name": names != list(saved.layers), "weight_keys": _weight_keys(matched, in_file)}


def _weight_keys(matched: list[tuple[Traced, Weight]], in_file: list[Weight]) -> dict[str, str] | None:
    """Where each variable's value is, if the names show that Keras's own loading would mix them up.

    Any other change of order is not passed on, so that the reference does not share a fault of the matching.
    """
    moved = [(wanted, weight) for (wanted, weight), stored in zip(matched, in_file, strict=True) if weight != stored]
    is_named_so = all(_role(wanted["name"]) == _role(weight.name) for wanted, weight in moved)
    return {wanted["name"]: weight.key for wanted, weight in matched} if moved and is_named_so else None


def _role(name: str) -> str:
    """Such as `kernel` or `gamma`."""
    return re.sub(r"(_\d+)?(:\d+)?$", "", name.rpartition("/")[2])


def match_layers(layers: list[Traced], saved: Description, shown: str) -> list[str]:
    """Each layer's name in the file.

    Names such as dense_3 depend on what else a program built, so they prove nothing, and order decides, as it does in
    Keras. Once a name that somebody chose is out of order, or the counts differ, names decide.
    """
    stored = list(saved.layers)
    if len(layers) == len(stored) and all(
        layer["numbered"] or layer["name"] == name or layer["name"] not in stored
        for layer, name in zip(layers, stored, strict=True)
    ):
        return stored
    missing = [layer["name"] for layer in layers if layer["name"] not in saved.layers]
    if missing:
        raise ModelError(
            f"{shown} has no weights for {_some(missing)}. It has {len(stored)} layers with weights, "
            f"and the architecture has {len(layers)}. {NEXT_STEP}"
        )
    return [layer["name"] for layer in layers]


def match_weights(layer: Traced, stored: list[Weight], shown: str) -> list[tuple[Traced, Weight]]:
    """By name where the names agree, since freezing part of a nested model changes the order of its weights."""
    wanted = layer["weights"]
    if len(wanted) != len(stored):
        kinds = {weight.name.rpartition("/")[2] for weight in stored}
        lacking = [entry["name"] for entry in wanted if entry["name"].rpartition("/")[2] not in kinds]
        detail = f" It lacks {', '.join(lacking[:4])}." if lacking else ""
        raise ModelError(
            f"The layer {layer['name']!r} has {len(wanted)} weights, but {shown} holds {len(stored)} for it.{detail} "
            f"{NEXT_STEP}"
        )
    for spell in (_inner_name, _inner_name_without_count):
        by_name = {spell(weight.name): weight for weight in stored}
        if len(by_name) == len(stored) and by_name.keys() == {spell(entry["name"]) for entry in wanted}:
            stored = [by_name[spell(entry["name"])] for entry in wanted]
            break
    pairs = list(zip(wanted, stored, strict=True))
    for entry, weight in pairs:
        if entry["shape"] != weight.shape:
            raise ModelError(
                f"The weight {entry['name']!r} has shape {weight.shape} in {shown}, "
                f"but the architecture needs {entry['shape']}. {NEXT_STEP}"
            )
    return pairs


def _inner_name(name: str) -> str:
    return "/".join(name.split("/")[-2:])


def _inner_name_without_count(name: str) -> str:
    """TensorFlow makes conv_1/kernel of conv/kernel when a program builds the layer a second time."""
    return re.sub(r"_\d+(?=/|$)", "", _inner_name(name))


def _refuse_keras_1_layout(wanted: Traced, saved: Description, shown: str) -> None:
    """Other changes of layout since Keras 1 show in a weight's shape; this one need not."""
    if wanted["owner"] == "Conv2DTranspose" and (saved.version or "1").startswith("1"):
        raise ModelError(
            f"{shown} is from Keras 1, which stored {wanted['name']!r} in another order. "
            "Load the weights in Keras 2 and save them again."
        )


def _insert(message: memoryview, path: tuple[int, ...], content: bytes | memoryview) -> wire.Chunks:
    """The message with `content` as the field at `path`."""
    if len(path) == 1:
        return [message, *wire.wrap(path[0], [content])]
    chunks: wire.Chunks = []
    for number, inner, whole in wire.fields(message):
        chunks += wire.wrap(number, _insert(inner, path[1:], content)) if number == path[0] and inner else [whole]
    return chunks


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 4} more" if len(names) > 4 else ""
    return ", ".join(map(repr, names[:4])) + more
