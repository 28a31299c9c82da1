"""How a plugin's fields are spelt in a file: the name ends in the value's type, for the parser to go by."""

from collections.abc import Mapping
from typing import Any

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.graph.tensor import Tensor

SUFFIXES = "_u_int", "_u_float", "_u_str", "_u_ilist", "_u_flist", "_u_bool"


def spell(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Typed values under their stored names. Floats are rounded to the float32 that the plugin will get."""
    spelt: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, DType | Dims):
            spelt[name] = value
        elif isinstance(value, str):
            spelt[f"{name}_u_str"] = value
        elif isinstance(value, float):
            spelt[f"{name}_u_float"] = Tensor.of([value], "float32").values()[0]
        elif isinstance(value, int):
            spelt[f"{name}_u_int"] = int(value)
        elif any(isinstance(item, float) for item in value):
            spelt[f"{name}_u_flist"] = Tensor.of(value, "float32").values()
        elif value:
            spelt[f"{name}_u_ilist"] = list(map(int, value))
    return spelt


def unspell(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name.rpartition("_u_")[0] if name.endswith(SUFFIXES) else name: value for name, value in stored.items()}
