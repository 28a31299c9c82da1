"""The recipe's `source.frozen`, `source.checkpoint` and `source.saved_model`."""

from enginesmith.recipe.fields import File, Section, Text


class Frozen(Section):
    """A TensorFlow graph whose weights are constants."""

    graph: File
    """The .pb file."""
    config: File | None = None
    """An Object Detection API model's pipeline.config."""


class Checkpoint(Section):
    """A TensorFlow 1 checkpoint with its .meta file."""

    path: File
    """Its prefix, one of its files, or its folder."""


class SavedModel(Section):
    """A TensorFlow 1 SavedModel."""

    path: File
    """The folder that holds saved_model.pb."""
    signature: Text | None = None
    """The signature that names the outputs. The default is `serving_default`, or the only one."""
    tags: list[Text] | None = None
    """Which of its graphs to take. The default is `[serve]`, or the only one."""
