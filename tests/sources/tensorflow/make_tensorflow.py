"""Save training graphs with what they compute at inference: make_tensorflow.py FOLDER. Runs in a toolchain."""

import os
import sys

import numpy as np
import tensorflow as tf

random = np.random.RandomState(0)
IMAGES = random.uniform(-1, 1, (3, 6, 6, 2)).astype("float32")


def network(training, keep=1.0, batch=None, resource=False):
    with tf.variable_scope("net", use_resource=resource):
        image = tf.placeholder(tf.float32, (batch, 6, 6, 2), "image")
        x = tf.layers.batch_normalization(tf.layers.conv2d(image, 4, 3), training=training, momentum=0.5)
        x = tf.layers.dropout(tf.layers.flatten(tf.nn.relu(x)), 0.5, training=training)
        x = tf.layers.batch_normalization(tf.layers.dense(x, 8), training=training, momentum=0.5, fused=False)
        logits = tf.layers.dense(tf.nn.dropout(x, keep), 3)
    return image, logits, tf.nn.softmax(logits, name="scores")


def train(name, training, keep=None, frozen=False, **options):
    """`training` makes the switch, or is True for a graph that has none."""
    os.mkdir(name)
    with tf.Graph().as_default(), tf.Session() as session:
        switch = training() if callable(training) else training
        keep = tf.placeholder(tf.float32, name="keep_prob") if keep is None else keep
        image, logits, scores = network(switch, keep, **options)
        labels = tf.placeholder(tf.int64, [None], "labels")
        tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32), name="accuracy")
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            step = tf.train.AdamOptimizer(0.01).minimize(tf.losses.sparse_softmax_cross_entropy(labels, logits))
        feeds = {image: IMAGES, labels: [0, 1, 2]}
        feeds.update(
            {tensor: value for tensor, value in ((switch, True), (keep, 0.5)) if isinstance(tensor, tf.Tensor)}
        )
        session.run(tf.global_variables_initializer())
        for _ in range(3):
            session.run(step, feeds)
        prefix = tf.train.Saver().save(session, os.path.join(name, "model.ckpt"))
        tf.saved_model.simple_save(session, name + "_saved", {"image": image}, {"scores": scores})
        graph = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["scores"]) if frozen else None
    if graph:
        tf.train.write_graph(graph, ".", name + ".pb", as_text=False)
    with tf.Graph().as_default(), tf.Session() as session:
        image, _, scores = network(False, **options)
        tf.train.Saver().restore(session, prefix)
        np.savez(name + ".npz", input0=IMAGES, output0=session.run(scores, {image: IMAGES}))


def from_pipeline():
    os.mkdir("pipeline")
    with tf.Graph().as_default(), tf.Session() as session:
        batches = tf.data.Dataset.from_tensor_slices(([0, 1, 2], IMAGES)).batch(3)
        labels, image = batches.make_one_shot_iterator().get_next()
        logits = tf.layers.dense(tf.nn.swish(tf.layers.flatten(image)), 3)
        scores = tf.nn.softmax(logits, name="scores")
        tf.train.AdamOptimizer().minimize(tf.losses.sparse_softmax_cross_entropy(labels, logits))
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, "pipeline/model.ckpt")
        np.savez("pipeline.npz", input0=IMAGES, output0=session.run(scores))


def save(name, session, outputs, expected):
    """As a checkpoint and as a frozen graph. `expected` has arrays by output, and the input's under "x"."""
    os.mkdir(name)
    tf.train.Saver().save(session, name + "/model.ckpt")
    graph = tf.graph_util.convert_variables_to_constants(session, session.graph_def, outputs)
    tf.train.write_graph(graph, ".", name + ".pb", as_text=False)
    np.savez(name + ".npz", **expected)


def idioms():
    """Ways to write dropout and flags. Each output comes with what it is at inference, written without them."""
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, (None, 4), "x")
        h = tf.layers.dense(x, 4)
        swish = h * tf.sigmoid(h)
        keep, rate = tf.placeholder(tf.float32, (), "keep"), tf.placeholder_with_default(0.3, (), "rate")
        deterministic = tf.placeholder(tf.bool, (), "deterministic")
        gain = tf.placeholder_with_default(1.0, (), "gain")

        def noise():
            return tf.random_uniform(tf.shape(x))

        def chosen(flag):
            return tf.cond(flag, lambda: h * 3, lambda: h - 1)

        pairs = {
            "mask_then_scale": (swish * tf.floor(keep + noise()) / keep, swish),
            "mask_first": (tf.floor(noise() + keep) * (h / 4), h / 4),
            "scaled_mask": (tf.cast(noise() < keep, tf.float32) / keep * swish, swish),
            "rate_with_default": (tf.nn.dropout(swish * 2, rate=rate), swish * 2),
            "always_on": (tf.nn.dropout(swish, rate=0.25), swish),
            "always_on_unscaled": (swish * tf.floor(0.75 + noise()), swish * 0.75),
            "pretrained": (chosen(tf.placeholder_with_default(True, (), "use_pretrained")), h * 3),
            "default_stands": (chosen(tf.placeholder_with_default(True, (), "is_training")), h * 3),
            "saved_value_stands": (chosen(tf.Variable(True, False, name="trained").value()), h * 3),
            "is_test": (chosen(tf.placeholder(tf.bool, (), "mode/is_test")), h * 3),
            "given": (chosen(deterministic) * gain, h * 6),
        }
        for name, (output, _) in pairs.items():
            tf.identity(output, "out/" + name)
        session.run(tf.global_variables_initializer())
        values = IMAGES.reshape(-1, 4)[:3]
        expected = session.run({"out/" + name: pair[1] for name, pair in pairs.items()}, {x: values})
        save("idioms", session, sorted(expected), dict(expected, x=values))


def batch_statistics():
    """The moving averages are updated, but no output uses them."""
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, (1, 6, 6, 2), "x")
        h = tf.layers.batch_normalization(tf.layers.conv2d(x, 4, 3), training=True, momentum=0.5)
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            y = tf.tanh(h, "y")
        session.run(tf.global_variables_initializer())
        save("statistics", session, ["y"], {"x": IMAGES[:1], "y": session.run(y, {x: IMAGES[:1]})})
        tf.saved_model.simple_save(session, "statistics_saved", {"x": x}, {"y": y})


def stateful():
    """A recurrent cell that keeps its state in a variable."""
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, (1, 4), "x")
        memory = tf.get_variable("cell/memory", initializer=tf.zeros((1, 3)), trainable=False, use_resource=True)
        h = tf.tanh(tf.layers.dense(tf.concat([x, memory], 1), 3))
        with tf.control_dependencies([memory.assign(h)]):
            y = tf.multiply(h, 2.0, "y")
        session.run(tf.global_variables_initializer())
        values = IMAGES.reshape(-1, 1, 4)[:3]
        save("stateful", session, ["y"], {"x": values, "y": [session.run(y, {x: step}) for step in values]})


os.chdir(sys.argv[1])
train("switch", lambda: tf.placeholder(tf.bool, name="is_training"))
train("as_users_freeze", lambda: tf.placeholder(tf.bool, name="is_training"), frozen=True, batch=3)
train("resource", lambda: tf.placeholder_with_default(True, (), "phase"), resource=True)
from_pipeline()
idioms()
batch_statistics()
stateful()
