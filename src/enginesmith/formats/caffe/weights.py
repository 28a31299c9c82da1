"""Reads and writes a caffemodel. Only its layers' names and blobs matter, and they stay in the mapped file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from google.protobuf.message import DecodeError

from enginesmith.base.errors import ModelError
from enginesmith.formats import wire
from enginesmith.graph.tensor import Tensor, item_size, narrow

Stored = dict[str, list[Tensor]]  # by layer

_Blob = wire.messages(
    "caffe",
    {
        "Blob": "num 1 int32, channels 2 int32, height 3 int32, width 4 int32, data 5 float*, shape 7 Shape, "
        "double_data 8 double*, raw_type 10 int32, raw_data 12 bytes",
        "Shape": "dim 1 int64*",
    },
)["Blob"]
LAYER, NAME, BLOBS, DATA = 100, 1, 7, 5
LAYERS = {LAYER: (NAME, BLOBS), 2: (4, 6)}  # the fields of `layer`, and of an old file's `layers`
RAW_TYPES = "float64", "float32", "float16"  # in NVIDIA's Caffe


def read(path: Path) -> Stored:
    stored: Stored = {}
    try:
        for number, layer, _ in wire.fields(wire.load(path)):
            if number in LAYERS and layer is not None:
                name, blobs = _layer(layer, *LAYERS[number])
                if blobs:
                    stored[name] = blobs
    except (DecodeError, IndexError):
        raise ModelError(
            f"{path} is truncated, or is not a caffemodel. Download it again, or give the snapshot's .caffemodel."
        ) from None
    return stored


def write(stored: Mapping[str, Sequence[Tensor]], path: Path) -> None:
    chunks: wire.Chunks = []
    for name, blobs in stored.items():
        layer = wire.wrap(NAME, [name.encode()])
        for blob in blobs:
            head = _Blob(shape={"dim": blob.shape or (1,)}).SerializeToString()
            layer += wire.wrap(BLOBS, [*wire.wrap(DATA, [blob.data]), head])
        chunks += wire.wrap(LAYER, layer)
    wire.save(path, [*wire.wrap(NAME, [b"weights"]), *chunks])


def _layer(view: memoryview, name_field: int, blob_field: int) -> tuple[str, list[Tensor]]:
    name, blobs = "", []
    for number, content, _ in wire.fields(view):
        if number == name_field and content is not None:
            name = bytes(content).decode(errors="replace")
        elif number == blob_field and content is not None:
            blobs.append(_blob(content))
    return name, blobs


def _blob(view: memoryview) -> Tensor:
    rest, packed = wire.extract(view, (DATA,))
    blob = _Blob.FromString(b"".join(rest))
    legacy = blob.num, blob.channels, blob.height, blob.width
    shape = legacy if any(legacy) else tuple(blob.shape.dim)
    if packed:
        tensor = Tensor("float32", shape, packed[0] if len(packed) == 1 else b"".join(packed))
    elif blob.raw_data:
        tensor = Tensor(RAW_TYPES[blob.raw_type], shape, blob.raw_data)
    else:
        tensor = Tensor.of(blob.data or blob.double_data, "float32" if blob.data else "float64", shape)
    if min(shape, default=0) < 0 or len(tensor.data) != tensor.size * item_size(tensor.dtype):
        raise DecodeError("a blob's shape does not fit its values")
    return narrow(tensor)
