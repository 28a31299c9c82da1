"""Gives a message's fields their types and defaults.

A schema maps each field to its default (`1`, `0.75`, `True`), to a type if it has none, to a `Choice`, to another
schema, or to a list of one of these if it is repeated. None marks a field that makes no difference to inference.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from enginesmith.base.errors import suggest
from enginesmith.formats.caffe.text import Field, Word

Schema = Mapping[str, Any]
TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
SHAPE = {"dim": [int]}


class Choice(NamedTuple):
    names: str  # in the order of their numbers
    default: str | None = None
    first: int = 0


class Misfit(Exception):
    """A field that does not fit the schema. The message continues a sentence that names the message."""

    def __init__(self, field: Field, problem: str, is_unknown: bool = False) -> None:
        super().__init__(problem)
        self.line, self.is_unknown = field.line, is_unknown


class Settings:
    """Every field of a schema, as attributes."""

    def __init__(self, fields: Sequence[Field], schema: Schema) -> None:
        self._schema = schema
        self._values: dict[str, Any] = {}
        for field in fields:
            if field.name not in schema:
                hint = suggest(field.name, schema) if field.name.lower() in schema else ""
                raise Misfit(field, f"has the field {field.name!r}, which Caffe does not have.{hint}", True)
            kind = schema[field.name]
            if isinstance(kind, list):
                self._values.setdefault(field.name, []).append(_convert(field, kind[0]))
            elif kind is not None:
                value = _convert(field, kind)
                if self._values.setdefault(field.name, value) != value:
                    raise Misfit(field, f"gives {field.name} twice. Keep one.")

    def __getattr__(self, name: str) -> Any:
        kind = self._schema[name]
        if name in self._values:
            return self._values[name]
        if isinstance(kind, Choice):
            return kind.default and Word(kind.default)
        if isinstance(kind, Mapping):
            return Settings((), kind)
        return [] if isinstance(kind, list) else None if isinstance(kind, type) else kind

    def __contains__(self, name: str) -> bool:
        """Whether the file gives this field."""
        return name in self._values

    def plain(self) -> dict[str, Any]:
        def convert(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(convert, value))
            return value.plain() if isinstance(value, Settings) else value

        return {name: convert(getattr(self, name)) for name, kind in self._schema.items() if kind is not None}


def untyped(fields: Sequence[Field]) -> dict[str, Any]:
    """Fields that have no schema, each as what it looks like. A repeated one is a list."""
    found: dict[str, list[Any]] = {}
    for field in fields:
        found.setdefault(field.name, []).append(_guess(field))
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}


def _guess(field: Field) -> Any:
    if isinstance(field.value, list):
        return untyped(field.value)
    for kind in (int, float):
        try:
            return _scalar(field.value, kind)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(field.value.lower(), field.value)


def _convert(field: Field, kind: Any) -> Any:
    if isinstance(kind, Mapping):
        if isinstance(field.value, str):
            raise Misfit(field, f"has {field.name}: {field.value[:40]}, but that needs fields in braces. Correct it.")
        return Settings(field.value, kind)
    kind = kind if isinstance(kind, type | Choice) else type(kind)
    try:
        if isinstance(field.value, str):
            return _choose(field.value, kind) if isinstance(kind, Choice) else _scalar(field.value, kind)
    except (ValueError, KeyError):
        pass
    wanted = f"one of {', '.join(kind.names.split())}" if isinstance(kind, Choice) else KINDS[kind]
    found = field.value[:40] if isinstance(field.value, str) else "{...}"
    raise Misfit(field, f"has {field.name}: {found}, but that must be {wanted}. Correct it.")


def _choose(text: str, choice: Choice) -> Word:
    names = choice.names.split()
    known = {str(number): name for number, name in enumerate(names, choice.first)} | {name: name for name in names}
    return Word(known[text.upper()])


def _scalar(text: str, kind: type) -> Any:
    if kind is str:
        return text
    if kind is bool:
        return TRUTH[text.lower()]
    if kind is int:
        is_octal = text.lstrip("-").startswith("0") and text.lstrip("-").isdecimal()
        whole = int(text, 8 if is_octal else 0)
        if abs(whole) >= 2**31:
            raise ValueError(text)
        return whole
    number = float(text if text.lower().endswith("inf") else text.lower().removesuffix("f"))
    if math.isnan(number):
        raise ValueError(text)
    return max(-3.4028234e38, min(number, 3.4028234e38))
