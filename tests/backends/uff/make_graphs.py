"""Run under TensorFlow 1.14: make_graphs.py FOLDER FIRST_SEED COUNT writes random graphs, each with its results.

A graph is a few steps drawn from STEPS, each applied to a recent tensor, so tensors are often read twice.
"""

import os
import random
import sys

import numpy as np
import tensorflow as tf

STEPS = []


def step(weight, rank=None):
    def register(function):
        STEPS.extend([(function, rank)] * weight)
        return function

    return register


def sizes(x):
    return x.shape.as_list()[1:]


def weights(*shape):
    scale = np.sqrt(np.prod(shape[:-1])) if len(shape) in (2, 4) else 1
    return tf.identity(tf.constant((np.random.normal(size=shape) / scale).astype("float32")))


def an_axis(x, extra=0):
    axis = random.randrange(1, len(x.shape) + extra)
    return axis - (len(x.shape) + extra) * (random.random() < 0.2)


def window(x):
    spans = [random.randint(1, min(3, size)) for size in sizes(x)[:2]]
    return spans, [1, *[random.choice([1, 1, 2])] * 2, 1], random.choice(["SAME", "VALID"])


def peer(x, earlier):
    return random.choice([y for y in earlier if sizes(y) == sizes(x)])


@step(8, 4)
def conv(x, _):
    spans, strides, padding = window(x)
    y = tf.nn.conv2d(x, weights(*spans, sizes(x)[2], random.choice([sizes(x)[2], 1, 3, 4])), strides, padding)
    return tf.nn.bias_add(y, weights(sizes(y)[2])) if random.random() < 0.5 else y


@step(2, 4)
def channels_first_conv(x, _):
    y = tf.nn.conv2d(x, weights(3, 1, sizes(x)[0], 3), [1] * 4, "SAME", data_format="NCHW")
    return tf.nn.bias_add(y, weights(3), "NCHW")


@step(1, 4)
def depthwise(x, _):
    spans, strides, padding = window(x)
    return tf.nn.depthwise_conv2d(x, weights(*spans, sizes(x)[2], random.randint(1, 2)), strides, padding)


@step(1, 4)
def dilated(x, _):
    kernel = weights(random.randint(2, 3), 2, sizes(x)[2], 2)
    convolve = random.choice([tf.nn.atrous_conv2d, lambda x, k, r, p: tf.nn.depthwise_conv2d(x, k, [1] * 4, p, [r, r])])
    return convolve(x, kernel, random.randint(2, 3), "SAME")


@step(1, 3)
def conv_1d(x, _):
    return tf.nn.convolution(x, weights(3, sizes(x)[1], 4), "SAME", dilation_rate=[random.randint(1, 2)])


@step(2, 4)
def deconv(x, _):
    span, stride, padding = random.randint(1, 4), random.randint(1, 2), random.choice(["SAME", "VALID"])
    least = [(size - 1) * stride + (1 if padding == "SAME" else span) for size in sizes(x)[:2]]
    shape = [tf.shape(x)[0], *(size + random.randrange(stride) for size in least), 3]
    y = tf.nn.conv2d_transpose(x, weights(span, span, 3, sizes(x)[2]), shape, [1, stride, stride, 1], padding)
    y.set_shape([None, *shape[1:]])
    return y


@step(3, 4)
def pool(x, _):
    spans, strides, padding = window(x)
    return random.choice([tf.nn.max_pool, tf.nn.avg_pool])(x, [1, *spans, 1], strides, padding)


@step(2, 4)
def batch_norm(x, _):
    gamma, beta, mean = (weights(sizes(x)[2]) for _ in range(3))
    variance = tf.constant(np.random.uniform(0.5, 2, sizes(x)[2]), tf.float32)
    if random.random() < 0.5:
        return tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-3)
    return tf.nn.fused_batch_norm(x, gamma, beta, mean, variance, is_training=False)[0]


@step(1, 4)
def lrn(x, _):
    return tf.nn.lrn(x, random.choice([1, 2, 9]), 2.0, 0.3, 0.75)


@step(2, 4)
def resize(x, _):
    method = random.choice([tf.image.resize_nearest_neighbor, tf.image.resize_bilinear])
    size = [random.choice([2 * old, random.randint(1, 9)]) for old in sizes(x)[:2]]
    return method(x, size, **random.choice([{}, {"align_corners": True}, {"half_pixel_centers": True}]))


@step(1, 4)
def blocks(x, _):
    if sizes(x)[2] % 4 == 0:
        return tf.depth_to_space(x, 2)
    return x if sizes(x)[0] % 2 or sizes(x)[1] % 2 else tf.space_to_depth(x, 2)


@step(4)
def activation(x, _):
    nn = tf.nn
    return random.choice(
        [nn.relu, nn.relu6, nn.elu, nn.selu, nn.softsign, nn.softplus, nn.leaky_relu, tf.tanh, tf.sigmoid, tf.identity,
         tf.negative, tf.abs, tf.sin, lambda x: tf.rsqrt(tf.square(x) + 1), lambda x: tf.maximum(x, tf.tanh(x)),
         lambda x: tf.clip_by_value(x, -0.5, 0.5), lambda x: x**2, lambda x: 1 / (2 + tf.cos(x))]
    )(x)  # fmt: skip


@step(4)
def with_constant(x, _):
    shape = random.choice([[], sizes(x)[-1:], [random.choice([1, size]) for size in sizes(x)]])
    operands = random.sample([x, weights(*shape)], 2)
    return random.choice([tf.add, tf.add, tf.multiply, tf.subtract, tf.maximum])(*operands)


@step(4)
def with_tensor(x, earlier):
    other = peer(x, earlier) if random.random() < 0.7 else tf.reduce_mean(x, an_axis(x), keepdims=True)
    return random.choice([tf.add, tf.multiply, tf.subtract, tf.minimum])(*random.sample([x, other], 2))


@step(3)
def join(x, earlier):
    parts = random.sample([x, peer(x, earlier)], 2)
    return tf.stack(parts, an_axis(x, 1)) if random.random() < 0.2 else tf.concat(parts, an_axis(x))


@step(3)
def pad(x, _):
    amounts = [[0, 0] for _ in x.shape]
    for axis in random.choice([[an_axis(x)], [an_axis(x), an_axis(x)], range(1, min(3, len(x.shape)))]):
        amounts[axis] = random.choice([[1, 1], [0, 1], [1, 0]])
    return tf.pad(x, amounts, **random.choice([{}] * 6 + [{"mode": "SYMMETRIC"}, {"constant_values": 0.5}]))


@step(3)
def cut(x, _):
    ways = [slice(None)] * 6 + [slice(-2, None), slice(None, None, 2), slice(None, None, -1), slice(0, 1), 0, -1]
    index = [random.choice(ways + [slice(1, None), slice(None, -1)] * 2 * (size > 1)) for size in sizes(x)]
    return x[random.choice([(slice(None), *index)] * 4 + [(..., index[-1], None)])]


@step(1)
def split(x, _):
    axis = an_axis(x)
    size = x.shape.as_list()[axis]
    return random.choice(tf.split(x, [1, -1], axis) if size > 1 and random.random() < 0.7 else tf.unstack(x, axis=axis))


@step(1)
def gather(x, _):
    axis = an_axis(x)
    return tf.gather(x, np.random.randint(x.shape.as_list()[axis], size=random.choice([3, 3, (), (2, 2)])), axis=axis)


@step(3)
def reduce(x, _):
    function = random.choice([tf.reduce_mean, tf.reduce_sum, tf.reduce_max, tf.reduce_min])
    axes = {an_axis(x) % len(x.shape) for _ in range(2)}
    return function(x, list(axes) if len(axes) > 1 else an_axis(x), keepdims=random.random() < 0.5)


@step(3)
def softmax(x, _):
    return random.choice([tf.nn.softmax] * 3 + [tf.nn.log_softmax])(x, random.choice([-1, -1, an_axis(x)]))


@step(3)
def transpose(x, _):
    return tf.transpose(x, [0, *random.sample(range(1, len(x.shape)), len(x.shape) - 1)])


@step(3)
def reshape(x, _):
    shape, count = [], int(np.prod(sizes(x)))
    for _ in range(random.randint(0, 3)):
        shape.append(random.choice([size for size in range(1, 9) if count % size == 0]))
        count //= shape[-1]
    return tf.reshape(x, [random.choice([-1, tf.shape(x)[0]]), *shape, count])


@step(2)
def unit_axes(x, _):
    ones = [axis + 1 for axis, size in enumerate(sizes(x)) if size == 1]
    return tf.squeeze(x, random.sample(ones, 1)) if ones else tf.expand_dims(x, an_axis(x, 1))


@step(4)
def dense(x, _):
    if len(x.shape) > 2 and random.random() < 0.3:
        return tf.tensordot(x, weights(sizes(x)[-1], 3), 1)
    if len(x.shape) > 2:
        with tf.name_scope(random.choice(["flatten", "rows"])):
            x = tf.reshape(x, [-1, int(np.prod(sizes(x)))])
    if random.random() < 0.2:
        return tf.matmul(x, weights(5, sizes(x)[0]) / 4, transpose_b=True)
    return tf.nn.bias_add(tf.matmul(x, weights(sizes(x)[0], 5)), weights(5))


def make(seed, folder):
    random.seed(seed)
    np.random.seed(seed)
    shape = [random.choice([1, 3, 4, 4, 5, 6]) for _ in range(random.choice([1, 2, 3, 3, 3, 3, 3, 4]))]
    batch = random.choice([None, None, None, 1])
    inputs = [tf.placeholder(tf.float32, [batch, *shape], name) for name in ["a", "b"][: random.choice([1, 1, 1, 2])]]
    tensors = list(inputs)
    for _ in range(random.randint(1, 9)):
        x = tensors[-1] if random.random() < 0.8 else random.choice(tensors)
        y = random.choice([function for function, rank in STEPS if rank in (None, len(x.shape))])(x, tensors)
        if y is not x and 1 < len(y.shape) < 6 and all(sizes(y)) and np.prod(sizes(y)) < 2000:
            tensors.append(y)
    outputs = tensors[len(inputs) :][-1:] or [tf.tanh(inputs[0])]
    outputs += [y for y in tensors[len(inputs) : -1] if random.random() < 0.1]
    if random.random() < 0.05:
        outputs.append(tf.argmax(conv(inputs[0], []) if len(shape) == 3 else inputs[0], random.choice([1, -1])))
    values = {x: np.random.normal(size=[2, *shape]).astype("float32") for x in inputs}
    with cpu_session() as session:  # one image at a time, since the graph may fix its batch
        results = [session.run([y.name for y in outputs], {x.name: values[x][[i]] for x in inputs}) for i in range(2)]
    arrays = {"input " + x.op.name: values[x] for x in inputs}
    arrays.update({"output " + y.name: np.concatenate(pair) for y, pair in zip(outputs, zip(*results))})
    os.makedirs(folder)
    np.savez(os.path.join(folder, "io.npz"), **arrays)
    with open(os.path.join(folder, "model.pb"), "wb") as file:
        file.write(tf.get_default_graph().as_graph_def().SerializeToString())


def cpu_session():
    """TensorFlow's CPU kernels have no channels-first convolution, so the copy that runs gets transposes."""
    graph = tf.get_default_graph().as_graph_def()
    for node in [node for node in graph.node if node.op == "Conv2D" and node.attr["data_format"].s == b"NCHW"]:
        inner = graph.node.add()
        inner.CopyFrom(node)
        inner.name, inner.attr["data_format"].s = node.name + "/inner", b"NHWC"
        before = graph.node.add(name=node.name + "/before", input=node.input[:1])
        inner.input[0], node.input[:] = before.name, [inner.name]
        node.ClearField("attr")
        for move, order in ((before, [0, 2, 3, 1]), (node, [0, 3, 1, 2])):
            constant = graph.node.add(name=move.name + "/order", op="Const")
            constant.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(order))
            constant.attr["dtype"].type = tf.int32.as_datatype_enum
            move.op, move.attr["T"].type = "Transpose", tf.float32.as_datatype_enum
            move.input.append(constant.name)
    with tf.Graph().as_default():
        tf.import_graph_def(graph, name="")
        return tf.Session()


if __name__ == "__main__":
    for seed in range(int(sys.argv[2]), int(sys.argv[2]) + int(sys.argv[3])):
        with tf.Graph().as_default():
            make(seed, os.path.join(sys.argv[1], str(seed)))
