"""The recipe's `source.caffe`."""

from pydantic import Field, model_validator

from enginesmith.recipe.fields import File, Section, Text
from enginesmith.recipe.surgery import Values


class CustomLayer(Section):
    """Layers that a plugin computes. Each gets a plugin object of its own."""

    type: Text | None = None
    """Every layer of this type."""
    name: Text | None = None
    """The one layer of this name."""
    plugin: Text
    """Its name in TensorRT's registry. Declare one of your own under `plugins`."""
    fields: Values = Field(default_factory=dict)
    """Any of the plugin's fields that the layer's own settings do not give under the same name."""
    blobs: list[Text] = Field(default_factory=list)
    """For each of the layer's learned blobs, the field that takes its values."""
    reference: File | None = None
    """A Python file with `forward(bottoms, settings, blobs)`, which computes the layer for the engine's check."""

    @model_validator(mode="after")
    def _picks_layers(self) -> "CustomLayer":
        if (self.type is None) == (self.name is None):
            raise ValueError("needs either `type` or `name`, and not both")
        return self


class Caffe(Section):
    """A Caffe network."""

    prototxt: File
    """The deploy definition."""
    weights: File | None = None
    """The .caffemodel. A network with no learned layers needs none."""
    seed: int | None = Field(None, ge=0, lt=2**32, strict=True)
    """With no `weights`, make them up from this number, for timing."""
    layers: list[CustomLayer] = Field(default_factory=list)
