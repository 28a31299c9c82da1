"""Protocol buffers without generated code, and without copying the large fields.

The protobuf library does the parsing and serialising. It copies every byte it is given, though, so `fields` and `wrap`
let readers and writers take weights around it.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from enginesmith.base import files
from enginesmith.base.errors import ModelError

LIMIT = 2**31 - 1  # the largest message that protobuf, and so TensorFlow and TensorRT, will read
Chunks = list[bytes | memoryview]


def messages(package: str, schema: dict[str, str]) -> dict[str, Any]:
    """Message classes from lines such as "name 1 string, input 3 string*". `*` repeats; `|` joins the oneof."""
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name=package, package=package, syntax="proto3")
    for name, line in schema.items():
        message = file.message_type.add(name=name)
        if "|" in line:
            message.oneof_decl.add(name="kind")
        for field_name, number, spelling in map(str.split, line.split(",")):
            kind = spelling.rstrip("*|")
            field = message.field.add(name=field_name, number=int(number))
            field.label = kinds.LABEL_REPEATED if spelling.endswith("*") else kinds.LABEL_OPTIONAL
            if kind in schema:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{package}.{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
            if spelling.endswith("|"):
                field.oneof_index = 0
    found = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    return {name: message_factory.GetMessageClass(kind) for name, kind in found.message_types_by_name.items()}


def load(path: Path) -> memoryview:
    """A model file's bytes, once it is clear that protobuf could hold them."""
    files.refuse_placeholder(path)
    view = files.map_file(path)
    if len(view) > LIMIT:
        raise ModelError(f"{path} is larger than 2 GB, which is the format's limit. Use a smaller model.")
    return view


def fields(view: memoryview) -> Iterator[tuple[int, memoryview | None, memoryview]]:
    """For each field of a message: its number, its content if it has a length, and all of its bytes."""
    at = 0
    while at < len(view):
        start, content = at, None
        tag, at = _read_varint(view, at)
        if tag & 7 == 2:
            size, at = _read_varint(view, at)
            content, at = view[at : at + size], at + size
        elif tag & 7 == 0:
            at = _read_varint(view, at)[1]
        elif tag & 7 in (1, 5):
            at += 8 if tag & 7 == 1 else 4
        else:
            raise DecodeError("unknown wire type")
        if at > len(view) or tag < 8:
            raise DecodeError("truncated")
        yield tag >> 3, content, view[start:at]


def extract(view: memoryview, path: tuple[int, ...]) -> tuple[Chunks, list[memoryview]]:
    """Split a message into what is left of it, and the contents of the fields at `path`."""
    rest: Chunks = []
    found = []
    for number, content, whole in fields(view):
        if number != path[0] or content is None:
            rest.append(whole)
        elif len(path) == 1:
            found.append(content)
        else:
            inner, deeper = extract(content, path[1:])
            rest += wrap(number, inner)
            found += deeper
    return rest, found


def wrap(number: int, content: Chunks) -> Chunks:
    """A field that holds `content`."""
    return [_varint(number << 3 | 2) + _varint(sum(map(len, content))), *content]


def save(path: Path, chunks: Iterable[bytes | memoryview]) -> None:
    listed = list(chunks)
    if sum(map(len, listed)) > LIMIT:
        raise ModelError("The result is larger than 2 GB, which is the format's limit. Use a smaller model.")
    files.write_chunks(path, listed)


def _read_varint(view: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(view[at : at + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, at + count + 1
    raise DecodeError("truncated")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
