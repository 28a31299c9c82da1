"""What is known about one plugin: its fields and their types, its inputs, and the shapes that it takes and gives."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import ModelError, UsageError, suggest

Shape = tuple[int, ...]
Fields = Mapping[str, Any]

KINDS = {
    "int": "a whole number",
    "float": "a number",
    "string": "text",
    "ints": "a list of whole numbers",
    "floats": "a list of numbers",
    "dims": "a list of sizes",
    "dtype": "one of float32, float16, int32 and int8",
}
FLOAT32_MAX = 3.4028234e38


class Violation(ModelError):
    """A plugin's inputs or fields are not ones that it works with."""


class WrongShape(Violation):
    """The plugin would assert on an input's shape."""


class Unnoticed(Violation):
    """The plugin would run, and give a wrong result."""


def require(condition: Any, problem: str, kind: type[Violation] = Violation) -> None:
    """`problem` continues a sentence that starts with the node."""
    if not condition:
        raise kind(problem)


def require_positive(fields: Fields, *names: str) -> None:
    for name in names:
        require(fields[name] > 0, f"has {name} = {fields[name]}, but it must be above 0")


def require_shape(role: str, shape: Shape, wanted: Sequence[int | str], why: str = "") -> None:
    """A letter in `wanted` stands for any size."""
    fits = len(shape) == len(wanted) and all(isinstance(w, str) or w == s for s, w in zip(shape, wanted, strict=True))
    require(fits, f"needs its {role} as [{', '.join(map(str, wanted))}]{why}, but gets {list(shape)}", WrongShape)


class Field(NamedTuple):
    kind: str  # a key of KINDS
    default: Any = None  # written when the user gives none, since most plugins do not reset a field between nodes
    optional: bool = False  # may be left out of the file: the plugin has a default of its own
    length: int | None = None


class Plugin(NamedTuple):
    name: str  # in TensorRT's registry
    fields: Mapping[str, Field]
    inputs: tuple[str, ...] | None  # what each input is, in order; None where there may be any number
    shapes: Callable[[Fields, Sequence[Shape]], list[Shape]] | None  # without the batch; raises Violation
    since: str | None = None  # the first release of TensorRT's open-source plugins that has it
    reads_inputs: bool = True
    order_field: str | None = None  # a field that gives the position of each of `inputs`
    outputs: Sequence[Shape | int] = ()  # as declared for a user's plugin: a shape, or the input whose shape it has

    def defaults(self) -> dict[str, Any]:
        return {name: field.default for name, field in self.fields.items() if field.default is not None}

    def roles(self, fields: Fields) -> tuple[str, ...] | None:
        """What each input is, in the order that a node with these fields reads them."""
        if self.inputs is None or self.order_field is None:
            return self.inputs
        return tuple(role for _, role in sorted(zip(fields[self.order_field], self.inputs, strict=True)))

    def typed(self, given: Fields, where: str) -> dict[str, Any]:
        """The fields that a user gave, each in the type that the plugin reads it as, with the defaults added."""
        for name in given:
            if name not in self.fields:
                known = suggest(name, self.fields) or f" Its fields are: {', '.join(self.fields) or 'none'}."
                raise UsageError(f"{where}: {self.name} has no field {name!r}.{known}")
        typed = {}
        for name, field in self.fields.items():
            value = given.get(name, field.default)
            if value is None and field.optional:
                continue
            wanted = KINDS[field.kind] + (f", {field.length} in all" if field.length else "")
            if value is None:
                raise UsageError(f"{where}: {self.name} needs the field {name!r}. Give it {wanted}.")
            try:
                typed[name] = _coerce(value, field)
            except (TypeError, ValueError, OverflowError):
                raise UsageError(f"{where}: {self.name} can't take {name} = {value!r}. Give it {wanted}.") from None
        return typed


def _coerce(value: Any, field: Field) -> Any:
    if field.kind in ("int", "float"):
        return _number(value, field.kind)
    if field.kind in ("string", "dtype"):
        if not isinstance(value, str) or (
            field.kind == "dtype" and value not in ("float32", "float16", "int32", "int8")
        ):
            raise ValueError
        return DType(value) if field.kind == "dtype" else value
    listed = value if isinstance(value, list | tuple) else [value]
    items = [_number(item, "float" if field.kind == "floats" else "int") for item in listed]
    if field.length not in (None, len(items)):
        raise ValueError
    return Dims(items) if field.kind == "dims" else items


def _number(value: Any, kind: str) -> Any:
    number = float(value)  # YAML reads 1e-6 as text
    if kind == "float" and math.isfinite(number) and abs(number) <= FLOAT32_MAX and not isinstance(value, bool):
        return number
    if kind == "int" and number.is_integer() and -(2**31) <= number < 2**31:
        return int(number)
    raise ValueError
