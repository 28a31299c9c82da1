"""What an .h5 file holds. Weights stay in the mapped file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from enginesmith.base import files
from enginesmith.base.errors import ModelError

MASK_RCNN_LAYERS = frozenset({"fpn_c5p5", "rpn_model", "mrcnn_class_logits"})


class Weight(NamedTuple):
    name: str  # as its variable was named, such as "conv1/kernel"
    shape: list[int]
    dtype: str  # numpy's code, such as "<f4"
    key: str  # its path within the file
    offset: int | None  # where its bytes start, unless they are compressed or scattered


class Description(NamedTuple):
    version: str | None  # of Keras; Keras 1 did not record it with weights
    backend: str | None
    architecture: str | None  # JSON, which a file of weights lacks
    layers: dict[str, list[Weight]]  # those that have weights, in the file's order

    @property
    def family(self) -> str | None:
        """A kind of model whose definition is shipped, so that its weights are enough."""
        return "mask_rcnn" if self.layers.keys() >= MASK_RCNN_LAYERS else None


_described: dict[tuple[int, ...], Description] = {}  # several stages ask, and a large model takes a while to list


def describe(path: Path, shown: str | None = None) -> Description:
    """`shown` is what messages call the file."""
    files.refuse_placeholder(path, shown)
    identity = files.identity(path.stat())
    if identity not in _described:
        _described[identity] = _describe(path, shown or str(path))
    return _described[identity]


def _describe(path: Path, shown: str) -> Description:
    with _opened(path, shown) as file:
        group = file.get("model_weights", file)
        if "layer_names" not in group.attrs and "layer_names0" not in group.attrs:
            raise ModelError(
                f"{shown} is an HDF5 file, but not one that Keras 2 saved. "
                "Save the model with `model.save` or `model.save_weights` under Keras 2."
            )
        layers = {name: _weights(group[name], shown) for name in _names(group, "layer_names")}
        version, backend, architecture = (
            _text(group.attrs.get(key, file.attrs.get(key))) for key in ("keras_version", "backend", "model_config")
        )
    return Description(version, backend, architecture, {name: weights for name, weights in layers.items() if weights})


def read_architecture(text: str, shown: str) -> dict[str, Any]:
    """What `model.to_json()` gave."""
    try:
        config = json.loads(text)
        if isinstance(config, str):  # json.dump(model.to_json(), file) encodes it twice
            config = json.loads(config)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"The architecture in {shown} is not valid JSON ({error}). Export it again.") from None
    if not isinstance(config, dict) or not {"class_name", "config"} <= config.keys():
        raise ModelError(f"{shown} does not describe a Keras model. Write it with `model.to_json()`.")
    return config


def read_values(path: Path, weight: Weight, shown: str) -> Any:
    """One weight as an array, for when its bytes cannot be used as they lie."""
    with _opened(path, shown) as file:
        return file[weight.key][...]


@contextmanager
def _opened(path: Path, shown: str) -> Iterator[Any]:
    import h5py

    if not h5py.is_hdf5(path):
        is_zip = files.map_file(path)[:2] == b"PK"
        step = "Keras 3 and zip files cannot be read; give the .h5 itself." if is_zip else "Download or save it again."
        raise ModelError(f"{shown} is not a Keras .h5 file. {step}")
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, RuntimeError, ValueError, TypeError) as error:
        cause = "is truncated" if "truncated" in str(error) else f"is damaged ({error})"
        raise ModelError(f"{shown} {cause}. Download or save it again.") from None


def _weights(group: Any, shown: str) -> list[Weight]:
    from h5py import h5d

    weights = []
    for name in _names(group, "weight_names"):
        data = h5d.open(group.id, name.encode())
        offset = data.get_offset()
        if data.fileno != group.id.fileno or (offset is None and (group[name].external or group[name].is_virtual)):
            raise ModelError(f"{shown} keeps the weight {name!r} in another file. Save the model again, as one file.")
        key = f"{group.name}/{name}"
        weights.append(Weight(name.removesuffix(":0"), list(data.shape), data.dtype.str, key, offset))
    return weights


def _names(group: Any, key: str) -> list[str]:
    """Keras splits a list that is too long for one attribute."""
    attrs = group.attrs
    parts = [key] if key in attrs else takewhile(attrs.__contains__, (f"{key}{number}" for number in count()))
    return [_text(name) or "" for part in parts for name in attrs[part]]


def _text(value: Any) -> str | None:
    return value.decode() if isinstance(value, bytes) else None if value is None else str(value)
