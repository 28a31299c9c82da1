"""The recipe's `source.keras`."""

from pydantic import ConfigDict, Field, JsonValue, model_validator

from enginesmith.recipe.fields import File, Section, Text


class Architecture(Section):
    """What the weights belong to. With `python`, every other key is an argument of the function."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]

    json_file: File | None = Field(None, alias="json")
    """What `model.to_json()` gave."""
    python: File | None = None
    """A Python file with a function that returns the Keras model."""
    function: Text | None = None
    """That function's name. The default is `build`."""

    @model_validator(mode="after")
    def _has_one_form(self) -> "Architecture":
        if (self.json_file is None) == (self.python is None):
            raise ValueError("needs either `json` or `python`, and not both")
        others = [*(self.model_extra or ()), *(["function"] if self.function else [])]
        if self.json_file and others:
            raise ValueError(f"cannot have `{others[0]}` beside `json`: only a `python` definition takes arguments")
        return self


class Keras(Section):
    """A whole model, or weights and their architecture."""

    model: File | None = None
    """An .h5 file from `model.save()`."""
    weights: File | None = None
    """An .h5 file from `model.save_weights()`. Beside `model`, it replaces that file's own weights."""
    architecture: Architecture | None = None
    custom_objects: File | None = None
    """A Python file that defines the model's own layers and functions."""

    @model_validator(mode="after")
    def _is_complete(self) -> "Keras":
        if self.model and self.architecture:
            raise ValueError("cannot have both `model` and `architecture`; rename `model` to `weights`")
        if not self.model and not (self.weights and self.architecture):
            raise ValueError("needs either `model`, or `weights` and `architecture`")
        return self
