"""A draft as a short, commented recipe."""

import os
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import yaml

from enginesmith.base import paths
from enginesmith.base.errors import UsageError
from enginesmith.graph.boundary import spell
from enginesmith.graph.request import Request
from enginesmith.sources.drafting import Draft
from enginesmith.store.location import ARCHIVES

WIDTH = 118
LONGEST_NAME = 60
EXPORTERS_NAMES = "frozen_inference_graph", "saved_model", "checkpoint"
ENGINE = """\
engine:
  precision: fp32 # fp16 is faster on a Jetson; int8 needs `calibration`
  batch: 1
  # samples: images/ # real inputs to check on, or an .npz; by default they are made up
"""


def default_path(model: Path) -> Path:
    """In the current folder, named after the model or, where every export has the same name, after its folder."""
    model = Path(os.path.abspath(model))
    archive = next((ending for ending in ARCHIVES if model.name.lower().endswith(ending)), None)
    name = model.name[: -len(archive)] if archive else model.name if model.is_dir() else model.stem
    for folder in model.parents:
        if name not in EXPORTERS_NAMES:
            break
        name = folder.name
    return Path(f"{name.lstrip('.-')[:LONGEST_NAME] or 'model'}.yaml")


def require_free(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and `init` overwrites nothing. Name another recipe with --out.")


def write(draft: Draft, given: Request, path: Path) -> None:
    """`given` has the sizes and outputs that the user gave."""
    definition = path.with_suffix(".architecture.py")
    made = {definition: draft.definition.read_bytes()} if draft.definition else {}
    made[path] = "\n".join([*_lines(draft, given, definition), ENGINE]).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    started = []
    try:
        for name, content in made.items():
            require_free(name)
            with open(name, "xb") as file:
                started.append(name)
                file.write(content)
    except BaseException:
        for name in started:
            name.unlink()
        raise


def _lines(draft: Draft, given: Request, definition: Path) -> Iterator[str]:
    yield f"# yaml-language-server: $schema={(paths.shipped('recipes') / 'recipe.schema.json').resolve().as_uri()}"
    for note in draft.notes:
        yield from _comment(note)
    yield "format: 1"
    if draft.toolchain:
        yield f"toolchain: {_scalar(draft.toolchain)} # runs the original model, which the results are checked against"
    yield from (
        "",
        "# A build stops if a file no longer has its checksum. Remove that line while the model still changes.",
    )
    yield from ("source:", f"  {draft.kind}:")
    for key, location in draft.files.items():
        assert location.path
        parts = key.split(".")
        yield from (f"{'  ' * depth}{part}:" for depth, part in enumerate(parts, 2))
        place = {"path": _relative(location.path, definition.parent), "member": location.member}
        for name, value in (place | {"sha256": draft.checksums[key]}).items():
            if value:
                yield f"{'  ' * (len(parts) + 2)}{name}: {_scalar(value)}"
    if draft.definition:
        yield "    architecture:"
        yield f"      python: {{path: {_scalar(_relative(definition, definition.parent))}}}"
        yield f"      size: {draft.size} # of the image; the class count and the backbone are read from the weights"
    if draft.seed is not None:
        yield f"    seed: {draft.seed}"
    if draft.preset:
        yield from (
            "surgery:",
            f"  - preset: {draft.preset} # puts TensorRT's plugins in, with the model's own settings",
        )
    yield ""
    yield from _ends(draft, given)
    if given.flags:
        yield from ("flags:", *(f"  {_scalar(name)}: {str(value).lower()}" for name, value in given.flags.items()))
    yield ""


def _ends(draft: Draft, given: Request) -> Iterator[str]:
    """As settings where they were given or are certain, and otherwise as comments."""
    inputs, outputs = (draft.inputs, draft.outputs) if draft.pins_ends else (given.inputs, given.outputs)
    if inputs := {name: sizes for name, sizes in inputs.items() if sizes}:
        yield "inputs: # without the batch, in the model's own layout"
        yield from (f"  {_scalar(name)}: {list(sizes)}" for name, sizes in inputs.items())
    for name, sizes in draft.inputs.items():
        if name not in inputs:
            yield from _comment(f"Input: {name}, {spell(sizes)}")
    if outputs:
        yield from ("outputs:", *(f"  - {_scalar(name)}" for name in outputs))
    else:
        own = f"Outputs: {', '.join(draft.outputs)}" if draft.outputs else "The build finds the model's outputs"
        yield from _comment(f"{own}. Set `outputs` for others.")


def _relative(path: Path, folder: Path) -> str:
    """Links among the folders are followed, as they are for the `..` in the result."""
    text = os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
    if any("\ud800" <= letter <= "\udfff" for letter in text):
        raise UsageError(f"The path {text!a} is not UTF-8, so a recipe cannot hold it. Rename it.")
    return f"./{text}" if text.startswith("~") else text


def _scalar(text: str) -> str:
    if re.fullmatch(r"[0-9a-f]{64}", text) and not text.isdecimal():
        return text
    if re.fullmatch(r"(\.\./)*[A-Za-z_][\w./-]*", text) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=1 << 30).rstrip("\n")


def _comment(text: str) -> list[str]:
    plain = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    return [f"# {line}" for line in textwrap.wrap(plain, WIDTH, break_on_hyphens=False)]
