"""Attribute values that a plain tuple or string would not tell apart."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass


class Dims(tuple[int, ...]):
    """A shape as an attribute: -1 is an unknown size. An attribute of unknown rank is None."""


class DType(str):
    """An element type by numpy's name for it, such as "float32"."""
