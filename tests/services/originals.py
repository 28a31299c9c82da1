"""Running an original TensorFlow model through the reference stage."""

from pathlib import Path

import numpy as np

from enginesmith import runners, toolchains
from enginesmith.evaluation.reference import reference
from enginesmith.sources.tensorflow.original import TensorFlowModel, TensorFlowOriginal
from enginesmith.store.cache import Store


def tensorflow_samples(model, signature, toolchain=toolchains.DEFAULT, **options):
    """The arrays of the samples' file. `model` is an original, or the path of a frozen graph."""
    model = TensorFlowModel(model) if isinstance(model, Path) else model
    original = TensorFlowOriginal(runners.choose("local"), toolchains.load(toolchain), model)
    return np.load(reference(Store(), original, signature, **options))
