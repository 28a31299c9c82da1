"""Makes Keras and tf.keras build the same inference graph on every host, and build it quickly."""

import importlib
import random
from collections import namedtuple
from typing import Any, List  # noqa: F401

import numpy as np
from tf_graphs import tf

# isort: split
from tensorflow.core.framework.variable_pb2 import VariableDef
from tensorflow.python.ops import gen_state_ops, variables

Undrawn = namedtuple("Undrawn", "shape draw")

NOISE = ("Dropout", "GaussianNoise", "GaussianDropout", "AlphaDropout")

# The names of noise layers that the model calls with training=True
silenced = []  # type: List[str]


def prepare() -> None:
    """For a trace."""
    keras = prepare_original(same_names=True)
    if keras and not hasattr(keras.backend.tensorflow_backend, "tf_utils"):
        _skip_training_ops(keras)


def prepare_original(same_names: bool) -> Any:
    """For `predict`. With `same_names`, its tensors are named as a trace's are. Returns Keras, if it is there."""
    random.seed(0)
    np.random.seed(0)
    _pin(importlib.import_module("tensorflow.python.keras.backend"), tf.keras.layers, same_names)
    try:
        import keras
    except ImportError:  # a toolchain may have tf.keras alone
        return None
    _pin(keras.backend.tensorflow_backend, keras.layers, same_names)
    if hasattr(keras.backend.tensorflow_backend, "tf_utils"):  # 2.3
        _allow_fixed_phase(keras.backend.tensorflow_backend.tf_utils)
    return keras


def _pin(backend: Any, layers: Any, same_names: bool) -> None:
    if same_names:
        backend.set_learning_phase(0)
        backend._has_nchw_support = lambda: True  # or a host with no GPU gets transposes around channels-first layers
    call, noise = layers.Layer.__call__, tuple(getattr(layers, name) for name in NOISE)

    def call_without_noise(layer: Any, *inputs: Any, **options: Any) -> Any:
        if options.get("training") is True and isinstance(layer, noise):
            silenced.append(layer.name)
            options["training"] = False
        return call(layer, *inputs, **options)

    layers.Layer.__call__ = call_without_noise


class LazyWeight(variables.RefVariable):
    """A variable whose first value gets its ops only if a definition's code reads or sets it."""

    def __init__(self, name: str, shape: Any, dtype: Any, draw: Any) -> None:
        with tf.name_scope(name, "Variable") as scope:
            held = gen_state_ops.variable_v2(shape, dtype, name=scope)
            read = tf.identity(held, "read")
        parts = VariableDef(variable_name=held.name, initializer_name=held.op.name, snapshot_name=read.name)
        super().__init__(variable_def=parts)
        self.draw, self._keras_shape, self._uses_learning_phase = draw, tuple(held.shape.as_list()), False
        tf.add_to_collection(tf.GraphKeys.GLOBAL_VARIABLES, self)

    @property
    def initial_value(self) -> tf.Tensor:
        return tf.cast(self.draw(self._keras_shape), self.dtype.base_dtype)

    @property
    def initializer(self) -> tf.Operation:
        return self.assign(self.initial_value).op


def _skip_training_ops(keras: Any) -> None:
    """Most of Keras 2.1's time goes on ops that initialise or update weights, which a trace does not need."""
    add_weight, variable = keras.layers.Layer.add_weight, keras.backend.variable

    def add_lazy_weight(layer: Any, *arguments: Any, **options: Any) -> Any:
        if "initializer" in options:
            draw = keras.initializers.get(options["initializer"])
            options.update(initializer=lambda shape: Undrawn(shape, draw), regularizer=None)
        return add_weight(layer, *arguments, **options)

    def make_variable(value: Any, dtype: Any = None, name: Any = None, constraint: Any = None) -> Any:
        if isinstance(value, Undrawn):
            return LazyWeight(name, value.shape, dtype, value.draw)
        return variable(value, dtype, name, constraint)

    keras.layers.Layer.add_weight, keras.backend.variable = add_lazy_weight, make_variable
    keras.backend.moving_average_update = lambda average, *_, **__: average


def _allow_fixed_phase(tf_utils: Any) -> None:
    """Keras 2.3's recurrent layers look for the learning phase in the graph, and fail when it is a number."""
    reachable = tf_utils.get_reachable_from_inputs
    tf_utils.get_reachable_from_inputs = lambda inputs, targets=None: reachable(
        [tensor for tensor in tf.nest.flatten(inputs) if not isinstance(tensor, int)], targets
    )
