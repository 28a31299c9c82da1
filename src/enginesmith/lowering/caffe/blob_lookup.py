"""Finds the blobs that a layer has learned, and says so when the caffemodel does not fit."""

import math
import mmap
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from enginesmith.base.errors import UsageError, suggest
from enginesmith.formats import wire
from enginesmith.formats.caffe import weights
from enginesmith.formats.caffe.network import Layer
from enginesmith.formats.caffe.settings import SHAPE, Settings
from enginesmith.graph.tensor import Tensor

FILLER = {"type": "constant", "value": 0.0} | dict.fromkeys(("min", "max", "mean", "std", "sparse", "variance_norm"))
INLINE = {"blobs": [{"shape": SHAPE, "data": [float]} | dict.fromkeys(("num", "channels", "height", "width"), 1)]}


class Need(NamedTuple):
    """One of a layer's blobs."""

    shape: tuple[int, ...]
    role: Literal["kernel", "offset", "factor"]  # what a seeded value should look like
    fixed: float | Literal["bilinear"] | None = None  # what the prototxt fills it with, if that is of any use
    fan_in: int = 1


def fixed_by(filler: Settings) -> float | Literal["bilinear"] | None:
    if filler.type == "bilinear":
        return "bilinear"
    return filler.value if filler.type == "constant" and "value" in filler else None


class BlobLookup:
    def __init__(self, caffemodel: Path | None, shapes_only: bool, seed: int | None = None) -> None:
        self.caffemodel, self.shapes_only, self.seed = caffemodel, shapes_only, seed
        self.stored = weights.read(caffemodel) if caffemodel else {}
        self.used: weights.Stored = {}
        self.filled: list[str] = []  # the layers whose blobs come from the prototxt
        self.seeded: list[str] = []

    def blobs(self, layer: Layer, needs: Sequence[Need]) -> list[Tensor]:
        if sum(4 * math.prod(need.shape) for need in needs) > wire.LIMIT:
            raise layer.fault("would have more than 2 GB of weights, which is the format's limit. Check its sizes.")
        found = self.present(layer) or self._made(layer, needs)
        if [_squeezed(blob.shape) for blob in found] != [_squeezed(need.shape) for need in needs]:
            raise layer.fault(
                f"needs weights of {_show(needs)}, but {self._origin(layer)} holds {_show(found)} for it. They belong "
                "to another network, or to another input size. Give the caffemodel that was trained with this prototxt."
            )
        self.used[layer.name] = [blob._replace(shape=need.shape) for blob, need in zip(found, needs, strict=True)]
        return self.used[layer.name]

    def present(self, layer: Layer) -> list[Tensor]:
        """The layer's blobs in the caffemodel or, failing that, those that the prototxt spells out."""
        if layer.name in self.stored:
            return self.stored[layer.name]
        found = []
        for blob in layer.settings([field for field in layer.fields if field.name == "blobs"], INLINE).blobs:
            shape = blob.shape.dim or [blob.num, blob.channels, blob.height, blob.width]
            if math.prod(shape) != len(blob.data):
                raise layer.fault(f"has a blob of shape {shape} with {len(blob.data)} values. Correct it.")
            found.append(Tensor.of(blob.data, "float32", shape))
        if found:
            self.filled.append(layer.name)
        return found

    def _origin(self, layer: Layer) -> str:
        return str(self.caffemodel) if layer.name in self.stored else "the prototxt"

    def _made(self, layer: Layer, needs: Sequence[Need]) -> list[Tensor]:
        if needs[0].fixed and all(need.fixed is not None for need in needs):
            self.filled.append(layer.name)
            return list(map(_fill, needs))
        if self.caffemodel:
            names = list(self.stored)
            held = f"It holds those of {', '.join(names[:3])}{', ...' * (len(names) > 3)}" if names else "It holds none"
            raise layer.fault(
                f"has no weights in {self.caffemodel}.{suggest(layer.name, names) or f' {held}.'} "
                "Caffe would start it from random values. Give the caffemodel that was trained with this prototxt."
            )
        if self.seed is not None:
            self.seeded.append(layer.name)
            return _draw(needs, [self.seed, zlib.crc32(layer.name.encode())])
        if not self.shapes_only:
            beside = sorted(layer.path.parent.glob("*.caffemodel"))
            raise UsageError(
                f"The layer {layer.name!r} of {layer.path} has learned weights, which are in a caffemodel. "
                f"Name it, as in `--with {beside[0] if len(beside) == 1 else 'model.caffemodel'}`, "
                "or under the recipe's `source.caffe.weights`."
            )
        return [Tensor("float32", need.shape, memoryview(mmap.mmap(-1, 4 * math.prod(need.shape)))) for need in needs]


def _draw(needs: Sequence[Need], seed: list[int]) -> list[Tensor]:
    """Values that keep a signal's size from layer to layer, and that are the same on every machine."""
    import numpy as np

    random, drawn = np.random.RandomState(seed), []
    for need in needs:
        reach = {"kernel": math.sqrt(6 / need.fan_in), "offset": 0.1, "factor": 0.25}[need.role]
        values = np.frombuffer(random.bytes(2 * math.prod(need.shape)), "<i2") * np.float32(reach / 2**15)
        drawn.append(Tensor.from_array((values + 1 if need.role == "factor" else values).reshape(need.shape)))
    return drawn


def _fill(need: Need) -> Tensor:
    if need.fixed != "bilinear":
        return Tensor("float32", need.shape, bytes(Tensor.of([need.fixed], "float32").data) * math.prod(need.shape))
    height, width = (1, 1, *need.shape)[-2:]
    reach = (width + 1) // 2
    middle = (width - 1) / (2 * reach)
    tent = [(1 - abs(x / reach - middle)) * (1 - abs(y / reach - middle)) for y in range(height) for x in range(width)]
    return Tensor("float32", need.shape, bytes(Tensor.of(tent, "float32").data) * math.prod(need.shape[:-2]))


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _show(blobs: Sequence[Need] | Sequence[Tensor]) -> str:
    return " and ".join("x".join(map(str, blob.shape)) or "1" for blob in blobs)
