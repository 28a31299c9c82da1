"""The task that converts one file, with no recipe."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from enginesmith.base.errors import UsageError
from enginesmith.recipe import flags
from enginesmith.tasks.command import report, task


@task(
    src="an .h5, .hdf5 or frozen .pb file, a .uff, a Caffe .prototxt, a checkpoint, or a SavedModel's folder",
    dst="the .pb, .uff or .onnx file to write",
    output="a node to take as an output; may be repeated (default: read from the model)",
    input="an input's sizes without the batch, as NAME=28x28x1; may be repeated",
    with_="a companion: a .caffemodel, a pipeline.config, an architecture's .json or .py, or a .py with custom objects",
    flag=flags.HELP,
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
    from enginesmith.pipeline import direct

    source, destination, *companions = (Path(os.path.expanduser(name)) for name in (src, dst, *with_))
    sizes, settings = parse_inputs(input), flags.parse(flag)
    job = direct.Job(source, destination, companions, list(output), sizes, toolchain, runner, converter, settings)
    result = direct.convert(job)
    lines = [f"{destination}: {result['nodes']} nodes"]
    lines += [line for role in ("input", "output") for line in describe_tensors(role, result[f"{role}s"])]
    report({"path": destination, **result}, "\n".join([*lines, *result["notes"]]), json)


def describe_tensors(role: str, tensors: Iterable[Mapping[str, Any]]) -> list[str]:
    lines = []
    for tensor in tensors:
        shape = "x".join(map(str, tensor.get("shape", ())))
        lines.append(f"  {role:6}  {tensor['name']}  {shape}  {tensor.get('layout') or ''}".rstrip())
    return lines


def parse_inputs(words: Sequence[str]) -> dict[str, list[int]]:
    from enginesmith.recipe import sizes

    found: dict[str, list[int]] = {}
    for word in words:
        name, _, text = (part.strip() for part in word.rpartition("="))
        if not name:
            raise UsageError(f"--input {word} names no input. Write it as NAME=28x28x1.")
        if name in found:
            raise UsageError(f"--input gives {name} twice. Keep one.")
        try:
            found[name] = sizes.parse(text)
        except ValueError as error:
            raise UsageError(f"In --input {word}, what follows `=` {error}.") from None
    return found
