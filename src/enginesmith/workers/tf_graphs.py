"""What the TensorFlow workers share: a quiet start, and edits to a GraphDef."""

import difflib
import gc
import logging
import os
from collections import OrderedDict
from typing import Any, Dict, Iterable, Set

from protocol import Fault

from enginesmith.contract.tf_settings import VARIABLES, source

gc.disable()  # a worker is short-lived, and collecting slows the building of a graph
logging.disable(logging.WARNING)

import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402
from tensorflow.python.util import deprecation  # noqa: E402

deprecation._PRINT_DEPRECATION_WARNINGS = False  # or it inspects the arguments of every op, logged or not

CARRIERS = ("Switch", "Enter", "Identity")  # what takes a variable into a branch or a loop
UPDATES = ("Assign", "AssignSub", "AssignAdd", "AssignVariableOp", "AssignSubVariableOp", "AssignAddVariableOp")
IDLE_AT_INFERENCE = ("exponential_avg_factor", "incompatible_shape_error")
RESOURCE = tf.resource.as_datatype_enum


def short(tensor: str) -> str:
    return tensor[:-2] if tensor.endswith(":0") else tensor


def by_name(graph: tf.GraphDef) -> Dict[str, tf.NodeDef]:
    return OrderedDict((node.name, node) for node in graph.node)


def ancestors(nodes: Dict[str, tf.NodeDef], tensors: Iterable[str]) -> Set[str]:
    """The names of the nodes that `tensors` need, their own included."""
    found = set()  # type: Set[str]
    waiting = [source(tensor) for tensor in tensors]
    while waiting:
        name = waiting.pop()
        if name not in found:
            found.add(name)
            waiting.extend(map(source, nodes[name].input))
    return found


def extract(graph: tf.GraphDef, outputs: Iterable[str]) -> tf.GraphDef:
    """What the outputs need, without anything that tells where or how the graph was run."""
    needed = ancestors(by_name(graph), outputs)
    kept = tf.GraphDef(versions=graph.versions)
    kept.node.extend(node for node in graph.node if node.name in needed)
    _copy_functions(graph, kept)
    for node in kept.node:
        node.ClearField("device")
        for key in [key for key in node.attr if key.startswith("_")]:
            del node.attr[key]
    if any(value.HasField("func") for node in kept.node for value in node.attr.values()):
        raise Fault(
            "The model calls TensorFlow functions, as TensorFlow 2 and its control flow do. "
            "Export it from TensorFlow 1, or freeze it there with convert_variables_to_constants_v2."
        )
    return kept


def _copy_functions(graph: tf.GraphDef, kept: tf.GraphDef) -> None:
    """An op may be a function that the graph defines, as tf.nn.swish is."""
    functions = {function.signature.name: function for function in graph.library.function}
    waiting = [node.op for node in kept.node]
    while waiting:
        function = functions.pop(waiting.pop(), None)
        if function is not None:
            kept.library.function.extend([function])
            waiting.extend(node.op for node in function.node_def)


def become(node: tf.NodeDef, op: str, inputs: Iterable[str], **types: int) -> None:
    """Change what a node does. `types` are its new attributes."""
    inputs = list(inputs)
    node.op = op
    del node.input[:]
    node.input.extend(inputs)
    node.ClearField("attr")
    for key, dtype in types.items():
        node.attr[key].type = dtype


def become_constant(node: tf.NodeDef, tensor: Any) -> None:
    become(node, "Const", [], dtype=tensor.dtype)
    node.attr["value"].tensor.CopyFrom(tensor)


def become_mean(graph: tf.GraphDef, nodes: Dict[str, tf.NodeDef], name: str, setting: str, is_rate: bool) -> None:
    """Make a dropout mask the share that it keeps. The tensor `setting` holds that share, or the rest."""
    mask = nodes[name]
    held = nodes[source(mask.input[0])].attr["T"].type
    if is_rate:
        one = graph.node.add(name=name + "/one")
        become_constant(one, tf.make_tensor_proto(1, held))
        one.input.append("^" + source(setting))  # inside a loop, a constant must join its frame
        become(graph.node.add(name=name + "/kept"), "Sub", [one.name, setting], T=held)
        setting = name + "/kept"
    if mask.op == "Cast" and mask.attr["DstT"].type != held:
        become(mask, "Cast", [setting], SrcT=held, DstT=mask.attr["DstT"].type)
    else:
        become(mask, "Identity", [setting], T=held)


def freeze_variables(graph: tf.GraphDef, tensors: Dict[str, Any]) -> None:
    """Make each variable a constant that holds its TensorProto, and each read of one a plain op."""
    nodes = by_name(graph)

    def held_type(node: tf.NodeDef) -> int:
        while node.op in CARRIERS:
            node = nodes[source(node.input[0])]
        if node.name in tensors:
            return tensors[node.name].dtype
        return node.attr["dtype"].type if node.op == "Const" else RESOURCE

    for node in list(graph.node):
        if node.op in VARIABLES:
            become_constant(node, tensors[node.name])
        elif node.op == "ReadVariableOp":
            become(node, "Identity", node.input, T=node.attr["dtype"].type)
        elif node.op == "ResourceGather":
            axis = graph.node.add(name=node.name + "/axis")
            become_constant(axis, tf.make_tensor_proto(0))
            types = {"Tparams": node.attr["dtype"].type, "Tindices": node.attr["Tindices"].type}
            become(node, "GatherV2", node.input[:2] + [axis.name], Taxis=axis.attr["dtype"].type, **types)
        elif node.op in ("RefSwitch", "RefEnter", "RefIdentity"):
            node.op = node.op[len("Ref") :]
        elif node.op in CARRIERS and node.attr["T"].type == RESOURCE:
            node.attr["T"].type = held_type(node)


def session(graph: tf.Graph) -> tf.Session:
    """A session that runs the graph as it is written, and only the part that is asked for."""
    config = tf.ConfigProto(allow_soft_placement=True)
    config.graph_options.place_pruned_graph = True
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return tf.Session(graph=graph, config=config)


def unused_input(tensor: tf.Tensor, count: int = 1) -> Any:
    """For an input that must be fed though the results should not depend on it. If they do, they are not numbers."""
    sizes = tensor.shape.as_list() if tensor.shape.ndims else []
    filler = np.nan if tensor.dtype.is_floating else b"" if tensor.dtype == tf.string else 0
    shape = [size or (1 if axis else count) for axis, size in enumerate(sizes)]
    return np.full(shape, filler, tensor.dtype.as_numpy_dtype)


def load(graph: tf.GraphDef) -> tf.Graph:
    drop_newer_attributes(graph)
    with tf.Graph().as_default() as loaded:
        try:
            tf.import_graph_def(graph, name="")
        except (ValueError, tf.errors.OpError) as error:
            raise Fault(
                "TensorFlow {} cannot load the graph: {}. If a newer release made it, "
                "set `toolchain: tf1.15` in the recipe.".format(tf.__version__, gist(error))
            ) from None
    return loaded


def drop_newer_attributes(graph: tf.GraphDef) -> None:
    """Later releases write options that this one would refuse, even where they are not in use."""
    from tensorflow.python.framework import op_def_registry

    known = {name: {attr.name for attr in op.attr} for name, op in op_def_registry.get_registered_ops().items()}
    for node in graph.node:
        for key in set(node.attr) - known.get(node.op, set(node.attr)):
            value = node.attr[key]
            is_off = not (value.b or value.i or value.f or value.s or value.type or value.list.ByteSize())
            if is_off or key in IDLE_AT_INFERENCE:
                del node.attr[key]


def gist(error: BaseException) -> str:
    """An exception's message, without the dump of the stack or of the graph that may follow."""
    text = str(getattr(error, "message", error)).strip().split("\n")[0]
    return text.split(" in binary running on")[0][:400].rstrip(". ") or type(error).__name__


def suggest(word: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(word, sorted(known))
    return " Did you mean {}?".format(" or ".join(map(repr, near))) if near else ""


def save(graph: tf.GraphDef, folder: str, name: str) -> None:
    if graph.ByteSize() >= 2**31:
        raise Fault("The frozen graph is larger than 2 GB, which is the format's limit. Use a smaller model.")
    with open(os.path.join(folder, name), "wb") as file:
        file.write(graph.SerializeToString(deterministic=True))
