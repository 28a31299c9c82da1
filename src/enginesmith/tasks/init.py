"""The task that writes a first recipe."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from enginesmith.base.errors import UsageError
from enginesmith.recipe import flags
from enginesmith.tasks.command import report, task
from enginesmith.tasks.convert import parse_inputs


@task(
    model="an .h5, .pb, .uff or .prototxt file, a checkpoint, a SavedModel, or a folder or archive that holds one",
    with_="a companion: a .caffemodel, a pipeline.config, a .json or a .py (default: looked for beside the model)",
    out="the recipe to write (default: the model's name, with .yaml)",
    input="sizes that the model leaves open, without the batch, as NAME=28x28x1; may be repeated",
    output="a node or layer to take as an output; may be repeated (default: read from the model)",
    flag=flags.HELP,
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
    from enginesmith.base.urls import is_url
    from enginesmith.graph.boundary import spell
    from enginesmith.graph.request import Request
    from enginesmith.sources import drafting, recipe_text

    if is_url(model):
        raise UsageError("`init` reads a file on this machine. Download it, then put `url` for `path` in the recipe.")
    if seed is not None and not 0 <= seed < 2**32:
        raise UsageError(f"--seed is {seed}. Give a number from 0 to {2**32 - 1}.")
    source = Path(os.path.expanduser(model))
    path = Path(os.path.expanduser(out)) if out else recipe_text.default_path(source)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise UsageError(f"--out names the recipe's file, and {path} is no such name. End it in .yaml.")
    recipe_text.require_free(path)
    given = Request(list(dict.fromkeys(output)), parse_inputs(input), flags=flags.parse(flag))
    draft = drafting.draft(source, Path(os.path.expanduser(with_)) if with_ else None, given, seed)
    recipe_text.write(draft, given, path)

    outputs = given.outputs or draft.outputs
    found = {"source": draft.kind, "family": draft.family, "toolchain": draft.toolchain}
    lines = [f"{path}: {', '.join(f'{key} {value}' for key, value in found.items() if value)}"]
    lines += [f"  input   {name}  {spell(sizes)}" for name, sizes in draft.inputs.items()]
    lines += [f"  output  {name}" for name in outputs]
    lines += [*draft.notes, f"Next: enginesmith build {shlex.quote(str(path))}"]
    result = {"recipe": path, **found, "inputs": draft.inputs, "outputs": outputs, "notes": draft.notes}
    report(result, "\n".join(lines), json)
