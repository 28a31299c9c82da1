"""Save test models with what Keras predicts for them: make_keras.py keras|tf.keras FOLDER. Runs in a toolchain."""

import os
import sys

import numpy as np
import tensorflow as tf

keras = __import__("keras") if sys.argv[1] == "keras" else tf.keras
K, layers = keras.backend, keras.layers
random = np.random.RandomState(0)

SCALE = """
import keras

class Scale(keras.layers.Layer):
    def build(self, shape):
        self.factor = self.add_weight(name="factor", shape=shape[-1:], initializer="ones")
        self.shift = keras.backend.variable([1.0, 2.0, 3.0])

    def call(self, x):
        return x * self.factor + self.shift

def swish(x):
    return x * keras.backend.sigmoid(x)
"""


def own_start(shape, **_):
    return tf.zeros(shape)


def own_penalty(weights):
    return K.sum(weights)


def tangled():
    """A shared layer, a nested model that is partly frozen, a Lambda, two inputs and three outputs."""
    left, right = layers.Input((6, 6, 2), name="left"), layers.Input((6, 6, 2), name="right")
    tower = keras.Sequential(
        [
            layers.Conv2D(4, 3, input_shape=(6, 6, 2), trainable=False),
            layers.BatchNormalization(),
            layers.Conv2D(4, 1, activation="relu"),
            layers.SpatialDropout2D(0.5),
            layers.GlobalAveragePooling2D(),
        ]
    )
    shared = layers.Dense(4, name="shared", kernel_initializer=own_start, bias_regularizer=own_penalty)
    a, b = shared(tower(left)), shared(tower(right))
    gap = layers.Lambda(lambda pair: K.abs(pair[0] - pair[1]) * tf.constant(2.0), name="gap")([a, b])
    gap = layers.GaussianNoise(1.0)(layers.Dropout(0.5)(gap))
    return keras.Model([left, right], [layers.Dense(3, activation="softmax")(gap), a, layers.Dense(4)(b)])


def borrowed():
    """Lambdas whose functions are the libraries' own."""
    values = layers.Input((3, 4))
    x = layers.Lambda(K.l2_normalize, arguments={"axis": -1})(layers.Lambda(tf.nn.tanh)(layers.Dense(4)(values)))
    return keras.Model(values, layers.Lambda(K.mean, arguments={"axis": 1})(layers.Lambda(tf.nn.relu6)(x)))


def channels_first():
    first = {"data_format": "channels_first"}
    image = layers.Input((3, 12, 10))
    x = layers.BatchNormalization(axis=1)(layers.Conv2D(4, 3, strides=(2, 1), padding="same", **first)(image))
    x = layers.SeparableConv2D(5, 3, padding="same", **first)(layers.MaxPooling2D((1, 2), **first)(x))
    x = layers.AveragePooling2D(2, **first)(layers.Conv2DTranspose(2, 3, strides=2, **first)(x))
    return keras.Model(image, layers.Conv2D(2, 2, dilation_rate=2, **first)(x))


def recurrent():
    numbers = layers.Input((5,), dtype="int32")
    x = layers.Bidirectional(layers.LSTM(3, return_sequences=True, dropout=0.5))(layers.Embedding(7, 4)(numbers))
    return keras.Model(numbers, layers.TimeDistributed(layers.Dense(2))(x))


def custom():
    names = {}
    exec(SCALE, names)
    with open("objects.py", "w") as file:
        file.write(SCALE)
    return keras.Sequential([layers.Dense(3, activation=names["swish"], input_shape=(4,)), names["Scale"]()])


def plain():
    values = layers.Input((4,), name="values")
    x = layers.Dropout(0.5, name="drop")(layers.Dense(4)(values))
    return keras.Model(values, layers.Dense(4)(layers.BatchNormalization(name="norm")(x)))


def stateful():
    """Two layers with state. Keras cannot run one that is in a nested model."""
    values = layers.Input(batch_shape=(2, 3, 4), name="x")
    first = layers.GRU(3, stateful=True, return_sequences=True, unroll=True)
    model = keras.Model(values, layers.LSTM(2, stateful=True, unroll=True)(first(values)))
    model.save("stateful.h5")
    steps = random.uniform(-1, 1, (3, 2, 3, 4)).astype("float32")
    np.savez("stateful.npz", x=steps, y=[model.predict(step, batch_size=2) for step in steps])


def insistent():
    """Batch normalisation and dropout that are called with training=True. The results are those with no dropout."""
    image = layers.Input((6, 6, 2), name="x")
    x = layers.BatchNormalization(name="norm")(layers.Conv2D(3, 3)(image), training=True)
    keras.Model(image, layers.Dropout(0.5, name="drop")(x, training=True)).save("insistent.h5")
    values = random.uniform(0, 4, (1, 6, 6, 2)).astype("float32")
    np.savez("insistent.npz", x=values, y=keras.Model(image, x).predict(values))


def save(name, model):
    model.set_weights([random.uniform(0.1, 1, w.shape) - 0.5 * (w.ndim > 1) for w in model.get_weights()])
    inputs = [random.uniform(0, 4, (3, *K.int_shape(x)[1:])).astype(K.dtype(x)) for x in model.inputs]
    outputs = model.predict(inputs)
    arrays = {"input" + str(number): array for number, array in enumerate(inputs)}
    for number, array in enumerate(outputs if isinstance(outputs, list) else [outputs]):
        arrays["output" + str(number)] = array
    np.savez(name + ".npz", **arrays)
    model.save(name + ".h5")
    model.save_weights(name + "_weights.h5")
    with open(name + ".json", "w") as file:
        file.write(model.to_json())


os.chdir(sys.argv[2])
save("tangled", tangled())
save("borrowed", borrowed())
if sys.argv[1] == "keras":
    save("channels_first", channels_first())
    save("recurrent", recurrent())
    save("custom", custom())
    model = plain()
    save("plain", model)
    save("retrained", model)
else:
    save("recurrent", recurrent())
insistent()
stateful()
