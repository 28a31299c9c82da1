"""A validated recipe as plain JSON, which is cached, so that reading it again needs neither YAML nor pydantic."""

from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from enginesmith.contract.records import EngineSettings, JsonObject
from enginesmith.store.location import Location


class RecipeSettings(TypedDict, total=False):
    """The keys of `schema.Recipe`. A file stands as its dotted key, such as "source.keras.model"."""

    format: int
    name: str
    description: str
    toolchain: str | None
    source: dict[str, JsonObject]  # one kind, with its section
    inputs: dict[str, list[int]]
    outputs: list[str]
    flags: dict[str, bool | float] | None
    surgery: list[JsonObject]
    plugins: list[JsonObject]
    converter: str | JsonObject
    onnx: dict[str, bool]
    expect: dict[str, Any]
    engine: EngineSettings


class Recipe(NamedTuple):
    settings: RecipeSettings
    inputs: dict[str, Location]  # by key
    path: Path | None = None

    @property
    def name(self) -> str:
        return self.settings["name"]

    @property
    def home(self) -> Path:
        return self.path.parent if self.path else Path()

    @property
    def model_inputs(self) -> dict[str, Location]:
        return {key: location for key, location in self.inputs.items() if key.startswith("source.")}

    @property
    def kind(self) -> str:
        return next(iter(self.settings["source"]))

    @property
    def section(self) -> JsonObject:
        """What the recipe has under `source` and its kind."""
        return self.settings["source"][self.kind]
