"""The task that converts one file, with no recipe."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import enginesmith
from enginesmith.tasks.command import pairs, show, task

if TYPE_CHECKING:
    from enginesmith.api.converting import Conversion


@task(
    src="an .h5, frozen .pb, .uff or .onnx file, a Caffe .prototxt, a checkpoint, or a SavedModel's folder",
    dst="the .pb, .uff or .onnx file to write",
    output="a node to take as an output; may be repeated (default: read from the model)",
    input="an input's sizes without the batch, as NAME=28x28x1; may be repeated",
    with_="a companion: a .caffemodel, a pipeline.config, an architecture's .json or .py, or a .py with custom objects",
    toolchain="the toolchain that freezes the model (default: chosen from its Keras version)",
)
def convert(
    src: str,
    dst: str,
    *,
    output: Sequence[str] = (),
    input: Sequence[str] = (),
    with_: Sequence[str] = (),
    flag: Sequence[str] = (),
    toolchain: str | None = None,
    runner: str | None = None,
    converter: str | None = None,
    json: bool = False,
) -> None:
    """Convert one model, with no recipe. The suffixes tell the formats."""
    call = partial(
        enginesmith.convert,
        src,
        dst,
        input=pairs("input", input, "28x28x1"),
        output=output,
        with_=with_,
        flag=pairs("flag", flag, "false"),
    )
    show(partial(call, toolchain=toolchain, runner=runner, converter=converter), _describe, json)


def describe_tensors(role: str, tensors: Iterable[Mapping[str, Any]]) -> list[str]:
    lines = []
    for tensor in tensors:
        shape = "x".join(map(str, tensor.get("shape", ())))
        lines.append(f"  {role:6}  {tensor['name']}  {shape}  {tensor.get('layout') or ''}".rstrip())
    return lines


def _describe(result: "Conversion") -> Iterator[str]:
    yield f"{result['path']}: {result['nodes']} nodes"
    yield from (*describe_tensors("input", result["inputs"]), *describe_tensors("output", result["outputs"]))
    yield from result["notes"]
