"""The kinds of model. A kind is a subclass of `base.Source` and a line in KINDS."""

import importlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from enginesmith.base import files
from enginesmith.base.errors import UsageError
from enginesmith.sources.base import Source

# By their key under a recipe's `source`. They are asked to recognise a path in this order, and imported as needed.
KINDS = {
    "frozen": "tensorflow.frozen:FrozenGraph",
    "keras": "keras:KerasSource",
    "caffe": "caffe:CaffeSource",
    "uff": "uff:UffSource",
    "onnx": "onnx:OnnxSource",
    "saved_model": "tensorflow.saved:SavedModelSource",
    "checkpoint": "tensorflow.saved:CheckpointSource",
}


def of_kind(kind: str) -> type[Source]:
    module, _, name = KINDS[kind].partition(":")
    found: type[Source] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    return found


def every_kind() -> Iterator[type[Source]]:
    return map(of_kind, KINDS)


def suffixes() -> list[str]:
    return [suffix for each in every_kind() for suffix in each.suffixes]


def recognise(path: Path, companions: Sequence[Path] = ()) -> type[Source] | None:
    """The kind of model at `path`, or None if neither its name nor a companion's tells."""
    if found := next((each for each in every_kind() if each.recognises(path)), None):
        return found
    if not path.is_file():
        raise UsageError(f"{path} is {'not a file' if path.exists() else 'missing'}. Check the path.")
    given = {companion.suffix.lower() for companion in companions}
    return next((each for each in every_kind() if given.intersection(each.telling_companions)), None)


def require(path: Path, companions: Sequence[Path] = ()) -> type[Source]:
    """Like `recognise`, but a path that is no model is an error."""
    if found := recognise(path, companions):
        return found
    files.refuse_placeholder(path)
    if any(path.suffix.lower() in each.companions for each in every_kind()):
        raise UsageError(
            f"The name of {path} tells no format that holds weights. Give the model's file, and this one with --with."
        )
    raise UsageError(
        f"The name of {path} tells no format that can be read. "
        f"Give a file that ends in {', '.join(suffixes())}, or a SavedModel's folder."
    )
