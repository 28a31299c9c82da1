"""Lets TensorFlow run a channels-first graph on a CPU."""

from typing import Any, List

import numpy as np
from tf_graphs import become, become_constant, source, tf

CHANNELS_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC"}
PER_AXIS = ("strides", "ksize", "dilations", "explicit_paddings")


def channels_first(graph: tf.GraphDef) -> List[tf.NodeDef]:
    laid_out = [node for node in graph.node if "data_format" in node.attr and node.op != "BiasAdd"]
    return [node for node in laid_out if node.attr["data_format"].s in CHANNELS_LAST]


def transpose_around(graph: tf.GraphDef) -> None:
    nodes = channels_first(graph)
    for node in nodes:
        run_channels_last(graph, node)
    moved = {node.name for node in nodes}
    for node in graph.node if moved else ():  # batch normalisation has further results
        for place, tensor in enumerate(node.input):
            name, _, port = tensor.partition(":")
            if name in moved and port not in ("", "0"):
                node.input[place] = "{}/channels_last:{}".format(name, port)


def run_channels_last(graph: tf.GraphDef, node: tf.NodeDef) -> None:
    """TensorFlow has few channels-first kernels for the CPU, so put the channels-last one between transposes."""
    rank = len(node.attr["data_format"].s)
    to_last, to_first = [0] + list(range(2, rank)) + [1], [0, rank - 1] + list(range(1, rank - 1))
    dtype, index = node.attr["T"].type, tf.int32.as_datatype_enum

    def constant(suffix: str, value: Any) -> str:
        added = graph.node.add(name=node.name + suffix)
        become_constant(added, tf.make_tensor_proto(value, tf.int32))
        added.input.extend("^" + source(tensor) for tensor in anchor)  # inside a loop, a constant must join its frame
        return str(added.name)

    inner = graph.node.add()
    inner.CopyFrom(node)
    inner.name = node.name + "/channels_last"
    inner.attr["data_format"].s = CHANNELS_LAST[node.attr["data_format"].s]
    for key in PER_AXIS:
        if key in inner.attr and inner.attr[key].list.i:
            inner.attr[key].list.i[:] = np.reshape(node.attr[key].list.i, [rank, -1])[to_last].ravel().tolist()
    data = 2 if "BackpropInput" in node.op else 0
    anchor = [node.input[data]]
    order = constant("/to_last", to_last)
    moved = graph.node.add(name=node.name + "/data")
    become(moved, "Transpose", [node.input[data], order], T=dtype, Tperm=index)
    inner.input[data] = moved.name
    if data:
        sizes = graph.node.add(name=node.name + "/sizes")
        become(sizes, "Gather", [node.input[0], order], Tparams=index, Tindices=index)
        inner.input[0] = sizes.name
    become(node, "Transpose", [inner.name, constant("/to_first", to_first)], T=dtype, Tperm=index)
