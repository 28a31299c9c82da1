"""Converting one model, and writing a first recipe for one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from enginesmith.api import arguments
from enginesmith.api.arguments import Flags, Many, PathLike, Sizes, public
from enginesmith.base.errors import UsageError
from enginesmith.contract.signature import Input, Output


class Conversion(TypedDict):
    """For a .uff or an .onnx file, it also has the other keys of the model's signature."""

    path: Path
    nodes: int
    inputs: list[Input]
    outputs: list[Output]
    notes: list[str]
    family: NotRequired[str | None]
    plugins: NotRequired[list[str]]


class NewRecipe(TypedDict):
    recipe: Path
    source: str  # the kind
    family: str | None
    toolchain: str | None
    inputs: Mapping[str, Sequence[int]]
    outputs: Sequence[str]
    notes: list[str]


@public
def convert(
    src: PathLike,
    dst: PathLike,
    *,
    output: Many[str] = (),
    input: Sizes | None = None,
    with_: Many[PathLike] = (),
    flag: Flags | None = None,
    toolchain: str | None = None,
    runner: str | None = None,
    converter: str | None = None,
) -> Conversion:
    """Convert one model, with no recipe. The suffixes tell the formats."""
    from enginesmith.pipeline import direct

    source, destination, *companions = map(arguments.path, (src, dst, *arguments.listed(with_)))
    job = direct.Job(
        source, destination, companions, arguments.request(output, input, flag), toolchain, runner, converter
    )
    return cast(Conversion, {"path": destination, **direct.convert(job)})


@public
def init(
    model: PathLike,
    *,
    with_: PathLike | None = None,
    out: PathLike | None = None,
    input: Sizes | None = None,
    output: Many[str] = (),
    flag: Flags | None = None,
    seed: int | None = None,
) -> NewRecipe:
    """Write a recipe for a model. None of the model's code runs, and no file is overwritten."""
    from enginesmith.pipeline.stores import open_store
    from enginesmith.sources import recipe_text
    from enginesmith.sources.drafting import Drafter

    if seed is not None and not 0 <= seed < 2**32:
        raise UsageError(f"--seed is {seed}. Give a number from 0 to {2**32 - 1}.")
    source = arguments.path(model)
    path = arguments.optional_path(out) or recipe_text.default_path(source)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise UsageError(f"--out names the recipe's file, and {path} is no such name. End it in .yaml.")
    recipe_text.require_free(path)
    given = arguments.request(output, input, flag)
    draft = Drafter(open_store(), source, arguments.optional_path(with_), given, seed).run()
    recipe_text.write(draft, given, path)
    return NewRecipe(
        recipe=path,
        source=draft.kind,
        family=draft.family,
        toolchain=draft.toolchain,
        inputs={name: list(sizes) for name, sizes in draft.inputs.items()},
        outputs=given.outputs or draft.outputs,
        notes=draft.notes,
    )
