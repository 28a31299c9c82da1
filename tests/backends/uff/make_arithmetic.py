"""Run under TensorFlow 1.14: make_arithmetic.py FOLDER FIRST_SEED COUNT writes random graphs, each with its results.

A graph is a few steps that IEEE 754 or integer arithmetic fixes to the bit, and perhaps one that may round otherwise
elsewhere. That one comes last, so that no rounding can flip a comparison. Seeds take the steps in turn.
"""

import os
import random
import sys

import numpy as np
import tensorflow as tf

SHAPE = [4, 5, 3]
FLOAT, BOOL, WIDE, NARROW = ["float32"], ["bool"], ["int32", "int64"], ["uint8", "int8", "int16"]
NUMBERS = FLOAT + WIDE + NARROW
STEPS = []


def steps(types, *functions, **settings):
    STEPS.extend((function, dtype, settings.get("exact", True)) for function in functions for dtype in types)


def hard_values(dtype, shape):
    """Negatives, exact zeros, whole numbers, halves, tiny and large values, and the ends of each narrow type."""
    if dtype == "bool":
        return np.random.rand(*shape) < 0.5
    normal, whole = np.random.normal(size=shape), np.random.randint(-9, 10, shape)
    if dtype == "float32":
        kinds = [normal, normal * 100, normal * 1e-9, normal * 1e-4, normal * 1e4, whole, whole / 2, whole * 0]
    elif dtype in WIDE:
        kinds = [whole, whole * 0, normal * 300, normal * (1e7 if dtype == "int32" else 1e12)]
    else:
        ends = np.iinfo(dtype).min, np.iinfo(dtype).max
        kinds = [whole, np.random.choice(ends, shape), np.random.randint(ends[0], ends[1], shape)]
    return np.choose(np.random.randint(len(kinds), size=shape), kinds).astype(dtype)


def other(x):
    """A constant, or a tensor of the same type and shape."""
    if random.random() < 0.5:
        return x[:, ::-1]
    return tf.constant(hard_values(x.dtype.name, random.choice([[1], [3], [5, 1]])))


def divisor(x):
    return tf.constant(random.choice([2, 3, 7, 41] + [-3, -4] * (x.dtype != tf.uint8)), x.dtype)


def with_other(function):
    return lambda x: function(*random.sample([x, other(x)], 2))


def with_divisor(function):
    return lambda x: function(x, divisor(x))


def cast_to(dtype):
    """A float beyond the type has no defined result, so it is clipped first."""

    def cast(x):
        if x.dtype.is_floating and dtype != "bool" and "float" not in dtype:
            least, most = max(np.iinfo(dtype).min, -(2**30)), min(np.iinfo(dtype).max, 2**30)
            x = tf.clip_by_value(x, least, most)
        return tf.cast(x, dtype)

    return cast


def along_rows(function):
    return lambda x: tf.tile(function(x, 2, keepdims=True), [1, 1, 5, 1])


def guarded(function):
    return lambda x: tf.where(x > 0, function(x), random.choice([tf.zeros_like, tf.negative])(x))


def fake_quantise(x):
    settings = {"num_bits": random.choice([4, 8]), "narrow_range": random.random() < 0.5}
    least, most = np.float32(-np.random.rand(3) * 3), np.float32(np.random.rand(3) * 6)
    if random.random() < 0.4:
        return tf.fake_quant_with_min_max_vars_per_channel(x, least, most, **settings)
    function = random.choice([tf.fake_quant_with_min_max_vars, tf.fake_quant_with_min_max_args])
    return function(x, float(least[0]), float(most[0]), **settings)


def resize(method):
    def apply(x):
        placing = random.choice([{}, {"align_corners": True}, {"half_pixel_centers": True}])
        return method(x, [random.randint(1, 11), random.randint(1, 11)], **placing)

    return apply


def batch_statistics(x):
    return tf.nn.fused_batch_norm(x, np.float32([1, -2, 3]), np.float32([0, 1, 2]), is_training=True)[0]


def keras_elu(x):
    y = tf.nn.elu(x)
    return tf.where(x > 0, y, 1.67 * y)


steps(NUMBERS, *map(with_other, [tf.add, tf.subtract, tf.multiply, tf.greater, tf.less_equal, tf.equal]))
steps(FLOAT + WIDE, *map(with_other, [tf.minimum, tf.maximum, tf.less, tf.greater_equal, tf.not_equal]))
steps(FLOAT + WIDE, tf.sign, tf.abs, tf.negative, tf.square, tf.nn.relu6, lambda x: tf.clip_by_value(x, -3, 200))
steps(FLOAT + WIDE, *map(with_divisor, [tf.floordiv, tf.floormod, tf.truncatemod]), with_other(tf.squared_difference))
steps([*WIDE, "uint8", "int16"], with_divisor(tf.truncatediv))
steps(["uint8"], with_divisor(tf.floordiv))
steps(WIDE, lambda x: (x % 1000) ** 3, lambda x: tf.gather(np.float32([5, -1, 0.5]), x % 3))
steps(NUMBERS, *map(cast_to, ["float32", "int32", "int64", "uint8", "int8", "bool"]))
steps(NUMBERS, lambda x: tf.where(x > other(x), x, x[:, :, ::-1]), lambda x: tf.add_n([x, x[:, ::-1], x]))
steps(NUMBERS, lambda x: tf.where(x[:, 0, 0, 0] > 1, x, tf.ones_like(x)), along_rows(tf.reduce_max))
steps(WIDE + NARROW, *map(along_rows, [tf.reduce_sum, tf.reduce_mean, tf.reduce_min, tf.reduce_prod]))
steps(NUMBERS, lambda x: tf.pad(x, [[0, 0], [1, 0], [0, 0], [0, 0]], constant_values=random.choice([0, 3]))[:, :4])
steps(FLOAT, tf.round, tf.floor, tf.ceil, with_other(tf.div_no_nan), lambda x: tf.cast(tf.cast(x, "float16"), x.dtype))
steps(FLOAT, *[lambda x, alpha=alpha: tf.nn.leaky_relu(x, alpha) for alpha in (-2, 0.25, 1.5)])
steps(FLOAT, lambda x: tf.is_nan(tf.sqrt(x)), lambda x: tf.is_inf(1 / x), lambda x: tf.is_finite(tf.log(x)))
steps(FLOAT, lambda x: tf.sqrt(x) >= 0, lambda x: tf.where(x > 0, x, 0.25 * x), lambda x: x // 4, lambda x: x % 8)
steps(BOOL, *map(with_other, [tf.logical_and, tf.logical_or, tf.logical_xor, tf.equal]), tf.logical_not)
steps(BOOL, along_rows(tf.reduce_any), along_rows(tf.reduce_all), cast_to("float32"), cast_to("int32"))
steps(BOOL, lambda x: tf.where(x, x[:, ::-1], x[:, :, ::-1]))
steps(FLOAT, *map(guarded, [tf.sqrt, tf.log, tf.rsqrt, tf.exp, lambda x: tf.sin(x) / x]), exact=False)
steps(FLOAT, tf.log1p, tf.expm1, tf.nn.softplus, lambda x: tf.log1p(tf.exp(x)), keras_elu, exact=False)
steps(FLOAT, lambda x: 2.0**x, lambda x: x ** x[:, ::-1], lambda x: x**3, exact=False)
steps(FLOAT, *[fake_quantise] * 4 + [batch_statistics] * 3, exact=False)
steps([*FLOAT, "uint8", "int32"], *map(resize, [tf.image.resize_bicubic, tf.image.resize_bilinear] * 2), exact=False)
steps(["uint8", "int32"], resize(tf.image.resize_nearest_neighbor), lambda x: tf.argmax(x, 2), exact=False)
steps(["uint8"], lambda x: tf.nn.max_pool(x, [1, 2, 2, 1], [1] * 4, "SAME"), exact=False)


def make(seed, folder):
    random.seed(seed)
    np.random.seed(seed)
    function, dtype, exact = STEPS[seed % len(STEPS)]
    batch = random.choice([None, None, 1])
    x = tf.placeholder(dtype, [batch, *SHAPE], "x")
    y = function(x)
    for _ in range(random.randint(0, 3) if exact else 0):
        y = random.choice([step for step, takes, fixed in STEPS if fixed and takes == y.dtype.name])(y)
    y = tf.identity(y, "y")
    values = hard_values(dtype, [batch or 3, *SHAPE])
    with tf.Session() as session:
        result = session.run(y, {x: values})
    os.makedirs(folder)
    np.savez(os.path.join(folder, "io.npz"), **{"input x": values, "output y": result})
    with open(os.path.join(folder, "model.pb"), "wb") as file:
        file.write(tf.get_default_graph().as_graph_def().SerializeToString())


if __name__ == "__main__":
    for seed in range(int(sys.argv[2]), int(sys.argv[2]) + int(sys.argv[3])):
        with tf.Graph().as_default():
            make(seed, os.path.join(sys.argv[1], str(seed)))
