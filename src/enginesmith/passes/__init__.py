"""Passes take ONNX and give ONNX, so each serves every source. A pass is one module here, written on onnx-ir."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import onnx
import onnx_ir as ir

from enginesmith.base import files


class Pass(Protocol):
    def apply(self, model: ir.Model) -> None:
        """Edit the model in place."""


def apply(model: onnx.ModelProto, passes: Sequence[Pass]) -> onnx.ModelProto:
    if not passes:
        return model
    edited = ir.from_proto(model)
    for each in passes:
        each.apply(edited)
    return ir.to_proto(edited)


def run(model: onnx.ModelProto, destination: Path, passes: Sequence[Pass]) -> None:
    """Write the result. The same model and passes give the same bytes."""
    with files.atomic_write(destination) as file:
        file.write(apply(model, passes).SerializeToString(deterministic=True))
