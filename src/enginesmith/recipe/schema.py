"""The recipe's schema. `sources.schema` adds the kinds of source to it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from enginesmith.base import documents
from enginesmith.recipe import sizes
from enginesmith.recipe.engine import Engine
from enginesmith.recipe.fields import FILE_MARK, Count, File, Section, Text
from enginesmith.recipe.flags import value_of
from enginesmith.recipe.settings import RecipeSettings
from enginesmith.recipe.surgery import PluginDeclaration, Step


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"[^./\\\s][^/\\]{0,99}", name) or not name.isprintable():
        raise ValueError("must be fit for a folder's name: up to 100 characters, with no slash and no leading dot")
    return name


Sizes = Annotated[
    list[int],
    BeforeValidator(sizes.of),
    WithJsonSchema({"type": ["string", "integer", "array"], "items": {"type": "integer", "minimum": 1}}),
]
Names = Annotated[
    list[Text],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]
Flag = Annotated[bool | int | float, BeforeValidator(value_of)]


class Expect(Section):
    """What the result must be like, or the build fails."""

    nodes: Count
    """The number of nodes in the UFF."""
    variants: list[Count] = []
    """Other counts that are right for a file given with `--weights`, such as another backbone's."""


class Onnx(Section):
    """How model.onnx is written."""

    plugin_limits: bool = False
    """Accept the limits of TensorRT's plugins, such as 1024 proposals. Every file and engine then keeps to them, and is
    compared with the original model under them."""


class Nvidia(Section):
    """NVIDIA's own uff and graphsurgeon."""

    packages: list[File] = []
    """Wheels, debs or folders that hold them. By default they are taken from the toolchain's image."""
    config: File | None = None
    """A config.py with `preprocess(dynamic_graph)`."""


class NvidiaConverter(Section):
    nvidia: Nvidia


class Recipe(Section):
    """How a trained model becomes a TensorRT engine."""

    format: Literal[1]
    name: Annotated[str, AfterValidator(_folder_name)] | None = None
    """The name of the folder for the results. The default is the recipe file's own."""
    description: str | None = None
    toolchain: Text | None = None
    """A toolchain's name or folder. The default is chosen from the model's own Keras version."""
    source: Section
    inputs: dict[str, Sizes] = {}
    """Sizes that the model leaves open, by input: without the batch, in the graph's own layout."""
    outputs: Names = []
    """The nodes whose values the engine gives. By default they are read from the model."""
    flags: dict[Text, Flag] | None = None
    """Values for the model's own switches and other scalar inputs, such as `is_training`. They override defaults."""
    surgery: list[Step] = []
    """Edits to the graph, in order. With none, SSD and Mask R-CNN graphs are recognised."""
    plugins: list[PluginDeclaration] = []
    """TensorRT plugins of your own."""
    converter: Literal["builtin", "nvidia"] | NvidiaConverter = "builtin"
    onnx: Onnx | None = None
    expect: Expect | None = None
    engine: Engine = Field(default_factory=lambda: Engine.model_validate({}))

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, data: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


def read(path: Path, schema: type[Recipe]) -> tuple[RecipeSettings, dict[str, dict[str, str]]]:
    """A recipe as plain JSON in which each file stands as its dotted key, and the files by those keys."""
    found: dict[str, dict[str, str]] = {}

    def plain(value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [plain(item, f"{key}{index}.") for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if FILE_MARK in value:
            found[key[:-1]] = value[FILE_MARK]
            return key[:-1]
        return {name: plain(item, f"{key}{name}.") for name, item in value.items()}

    recipe = documents.load_yaml(path, schema, "recipe")
    return plain(recipe.model_dump(mode="json", by_alias=True, exclude_none=True), ""), found
