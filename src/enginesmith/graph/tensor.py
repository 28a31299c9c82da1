"""Constants. Their bytes stay in the mapped file until somebody needs the numbers."""

import math
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

CODES = {
    "float16": "e", "float32": "f", "float64": "d", "bool": "?",
    "int8": "b", "int16": "h", "int32": "i", "int64": "q", "uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q",
}  # fmt: skip
# The least value of each integer type, and the first that is too large.
INTEGER_RANGES = {f"uint{bits}": (0, 2**bits) for bits in (8, 16, 32, 64)}
INTEGER_RANGES |= {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1)) for bits in (8, 16, 32, 64)}
NARROW_INTEGERS = "int8", "uint8", "int16", "uint16"


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    data: bytes | memoryview  # little-endian and row-major

    @classmethod
    def of(cls, values: Sequence[Any], dtype: str = "int32", shape: Sequence[int] | None = None) -> "Tensor":
        """A tensor from a flat list. It is a vector unless `shape` says otherwise."""
        data = struct.pack(f"<{len(values)}{CODES[dtype]}", *values)
        return cls(dtype, (len(values),) if shape is None else tuple(shape), data)

    @classmethod
    def from_array(cls, array: Any) -> "Tensor":
        return cls(array.dtype.name, array.shape, array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def values(self) -> list[Any]:
        """The elements as a flat list. For small tensors, this saves loading numpy."""
        return list(struct.unpack(f"<{self.size}{CODES[self.dtype]}", self.data))

    def array(self) -> "np.ndarray[Any, Any]":
        import numpy as np

        return np.frombuffer(self.data, "<" + CODES[self.dtype]).reshape(self.shape)


def item_size(dtype: str) -> int:
    return struct.calcsize("<" + CODES[dtype])


def narrow(value: Tensor) -> Tensor:
    """TensorRT's parser has 32-bit integers and floats. Truth values become 0.0 and 1.0."""
    if value.dtype in ("float32", "int32"):
        return value
    if "int" in value.dtype:
        return Tensor.of([max(-(2**31), min(item, 2**31 - 1)) for item in value.values()], "int32", value.shape)
    return Tensor.from_array(value.array().astype("float32"))
