"""The task that writes a first recipe."""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import enginesmith
from enginesmith.tasks.command import pairs, show, task

if TYPE_CHECKING:
    from enginesmith.api.converting import NewRecipe


@task(
    model="an .h5, .pb, .onnx, .uff or .prototxt file, a checkpoint, a SavedModel, or a folder or archive with one",
    with_="a companion: a .caffemodel, a pipeline.config, a .json or a .py (default: looked for beside the model)",
    out="the recipe to write (default: the model's name, with .yaml)",
    input="sizes that the model leaves open, without the batch, as NAME=28x28x1; may be repeated",
    output="a node or layer to take as an output; may be repeated (default: read from the model)",
    seed="for a prototxt with no caffemodel: make the weights up from this number, for timing",
)
def init(
    model: str,
    *,
    with_: str | None = None,
    out: str | None = None,
    input: Sequence[str] = (),
    output: Sequence[str] = (),
    flag: Sequence[str] = (),
    seed: int | None = None,
    json: bool = False,
) -> None:
    """Write a recipe for a model.

    The model is only read: none of its code runs. No file is overwritten.
    """
    options = {"input": pairs("input", input, "28x28x1"), "flag": pairs("flag", flag, "false")}
    show(partial(enginesmith.init, model, with_=with_, out=out, output=output, seed=seed, **options), _describe, json)


def _describe(result: "NewRecipe") -> Iterator[str]:
    from enginesmith.graph.boundary import spell

    found = {"source": result["source"], "family": result["family"], "toolchain": result["toolchain"]}
    yield f"{result['recipe']}: {', '.join(f'{key} {value}' for key, value in found.items() if value)}"
    yield from (f"  input   {name}  {spell(sizes)}" for name, sizes in result["inputs"].items())
    yield from (f"  output  {name}" for name in result["outputs"])
    yield from (*result["notes"], f"Next: enginesmith build {shlex.quote(str(result['recipe']))}")
