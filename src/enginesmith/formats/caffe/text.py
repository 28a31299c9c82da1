"""Protocol buffers' text format, read with no schema: every fork of Caffe has fields of its own."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from enginesmith.base import files
from enginesmith.base.errors import ModelError

MAX_BYTES = 16 << 20
MAX_DEPTH = 32
TOKEN = re.compile(r"""#.*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\w.+-]+|\S""")
CLOSERS = {"{": "}", "<": ">"}


class Field(NamedTuple):
    name: str
    value: "str | list[Field]"  # a number or a word is kept as it was written
    line: int


class Word(str):
    """A value that is written without quotes."""


def read(path: Path) -> list[Field]:
    files.refuse_placeholder(path)
    view = files.map_file(path)
    if b"\0" in bytes(view[:4096]) and bytes(view[:2]) not in (b"\xff\xfe", b"\xfe\xff"):
        raise ModelError(f"{path} is not text, so it is no prototxt. Give the prototxt first, then the caffemodel.")
    if len(view) > MAX_BYTES:
        raise ModelError(f"{path} is larger than {MAX_BYTES >> 20} MB, the limit for a prototxt. Check the path.")
    return _Parser(path, files.read_text(path)).block(None, 0)


def spell(message: Mapping[str, Any]) -> str:
    """The text of a message in which a list is a repeated field."""
    words = []
    for name, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, Mapping):
                words.append(f"{name} {{ {spell(value)} }}")
            elif type(value) is str:
                quoted = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % ord(found[0]), value.encode())
                words.append(f'{name}: "{quoted.decode()}"')
            elif value is not None:
                words.append(f"{name}: {str(value).lower() if isinstance(value, bool) else value}")
    return " ".join(words)


class _Parser:
    def __init__(self, path: Path, text: str) -> None:
        self.path, self.line = path, 1
        self.tokens = self._split(text)
        self.token = next(self.tokens, "")

    def _split(self, text: str) -> Iterator[str]:
        for self.line, content in enumerate(text.removesuffix("\n").split("\n"), 1):
            yield from (token for token in TOKEN.findall(content) if token[0] != "#")

    def take(self) -> str:
        taken, self.token = self.token, next(self.tokens, "")
        return taken

    def skip(self, *tokens: str) -> bool:
        return self.token in tokens and bool(self.take())

    def block(self, opened: tuple[str, int] | None, depth: int) -> list[Field]:
        """`opened` is the bracket before the fields, and its line."""
        fields = []
        while not (self.skip(CLOSERS[opened[0]]) if opened else not self.token):
            if opened and not self.token:
                raise self.fault(f"a `{CLOSERS[opened[0]]}` for the `{opened[0]}` in line {opened[1]}")
            if not self.token.isidentifier():
                raise self.fault("a field's name")
            line, name = self.line, self.take()
            if not self.skip(":") and self.token not in CLOSERS:
                raise self.fault(f"`:` or `{{` after {name!r}")
            if self.skip("["):
                while not self.skip("]"):
                    fields.append(Field(name, self.value(depth), line))
                    self.skip(",")
            else:
                fields.append(Field(name, self.value(depth), line))
            self.skip(",", ";")
        return fields

    def value(self, depth: int) -> str | list[Field]:
        if self.token in CLOSERS and depth < MAX_DEPTH:
            line = self.line
            return self.block((self.take(), line), depth + 1)
        if re.match(r"[\w.+-]", self.token):
            return self.take()
        pieces = []
        while len(self.token) > 1 and self.token[0] in "\"'":
            pieces.append(self.take()[1:-1])
        if not pieces:
            raise self.fault("a value")
        return _unescape("".join(pieces))

    def fault(self, wanted: str) -> ModelError:
        found = f"has {self.token[:40]!r}" if self.token else "ends"
        return ModelError(
            f"{self.path}, line {self.line}: the file {found} where a prototxt needs {wanted}. "
            "Correct it, or get the file again."
        )


def _unescape(text: str) -> str:
    if "\\" not in text:
        return text
    from google.protobuf import text_encoding

    try:
        return text_encoding.CUnescape(text).decode()
    except ValueError:  # a Windows path, say
        return text
