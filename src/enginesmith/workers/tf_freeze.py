"""Freezes a TensorFlow 1 checkpoint or SavedModel, for inference."""

import os
from typing import Any, Dict, List, Tuple

import protocol
import tf_graphs
import tf_inference
import tf_outputs
import tf_state
from google.protobuf import message, text_format
from protocol import Fault
from tf_graphs import VARIABLES, gist, short, source, tf

FOLDER = "model"  # a link to the input, since TensorFlow takes some characters of a path for a pattern


def freeze(request: Dict[str, Any], inputs: Dict[str, str], out: str) -> Dict[str, Any]:
    meta, prefix = read(request, inputs)
    if request["kind"] == "checkpoint":
        # The Object Detection API's exporter lists its outputs here.
        outputs = [short(name) for name in meta.collection_def["inference_op"].node_list.value]
    else:
        outputs = signature_outputs(meta, request, request["shown"])
    graph = tf.GraphDef()
    graph.CopyFrom(meta.graph_def)
    pipelines = cut_input_pipelines(graph)
    inference = tf_inference.Inference(graph, request["flags"])
    outputs = tf_outputs.choose(graph, meta.graph_def, request, outputs)
    graph, states = tf_state.prune(graph, outputs)
    reference, notes = inference.finish(graph, outputs)
    tf_graphs.freeze_variables(graph, restore(meta, prefix, graph, request["shown"]))
    notes += tf_state.add_inputs(graph, states)
    tf_graphs.save(graph, out, "model.pb")
    fed = [node.name for node in graph.node if node.op == "Placeholder"]
    notes += [
        "{!r} was fed by an input pipeline, and is now an input.".format(name) for name in fed if name in pipelines
    ]
    original = dict(reference, kind=request["kind"], tags=request["tags"], state=states)
    return {"inputs": fed, "outputs": outputs, "notes": notes, "original": original}


def read(request: Dict[str, Any], inputs: Dict[str, str]) -> Tuple[Any, str]:
    """The MetaGraphDef, and the prefix of the files that hold its variables."""
    os.symlink(inputs["path"], FOLDER)
    if request["kind"] == "checkpoint":
        return read_checkpoint(request["shown"])
    return read_saved_model(request["tags"], request["shown"]), os.path.join(FOLDER, "variables", "variables")


def cut_input_pipelines(graph: tf.GraphDef) -> List[str]:
    """Put an input in the place of each tensor that a tf.data iterator or a queue gives, and return their names."""
    names = {}
    for node in [node for node in graph.node if node.op.startswith(("IteratorGetNext", "QueueDequeue"))]:
        is_queue = node.op.startswith("Queue")
        dtypes = list(node.attr["component_types" if is_queue else "output_types"].list.type)
        shapes = [
            tf.TensorShape(shape) for shape in node.attr["_output_shapes" if is_queue else "output_shapes"].list.shape
        ]
        for port, (dtype, shape) in enumerate(zip(dtypes, shapes)):
            given = graph.node.add(name="{}/output_{}".format(node.name, port)) if port else node
            tf_graphs.become(given, "Placeholder", [], dtype=dtype)
            given.attr["shape"].shape.CopyFrom(shape.as_proto())
            names[short("{}:{}".format(node.name, port))] = given.name
    for node in graph.node if names else ():
        node.input[:] = [names.get(tensor, tensor) for tensor in node.input]
    return list(names.values())


def parse(path: str, into: Any, shown: str) -> Any:
    with open(path, "rb") as file:
        data = file.read()
    try:
        if path.endswith(".pbtxt"):
            return text_format.Parse(data.decode("utf-8-sig"), into)
        into.ParseFromString(data)
    except (message.DecodeError, text_format.ParseError, UnicodeDecodeError):
        raise damaged(os.path.basename(path), shown) from None
    return into


def damaged(name: str, shown: str) -> Fault:
    return Fault("{} of {} is truncated or damaged. Copy or export the model again.".format(name, shown))


def read_checkpoint(shown: str) -> Tuple[Any, str]:
    names = sorted(name[: -len(".meta")] for name in os.listdir(FOLDER) if name.endswith(".meta"))
    if not names:
        raise Fault("{} has no .meta file, which holds the graph. Copy it from the training folder.".format(shown))
    if len(names) > 1:
        raise Fault("{} holds several checkpoints: {}. Name one of them.".format(shown, ", ".join(names)), 2)
    meta = parse(os.path.join(FOLDER, names[0] + ".meta"), tf.MetaGraphDef(), shown)
    if not meta.graph_def.node:
        raise damaged(names[0] + ".meta", shown)
    return meta, os.path.join(FOLDER, names[0])


def read_saved_model(tags: Any, shown: str) -> Any:
    from tensorflow.core.protobuf import saved_model_pb2

    names = [name for name in ("saved_model.pb", "saved_model.pbtxt") if os.path.isfile(os.path.join(FOLDER, name))]
    if not names:
        raise Fault("{} is not a folder with a saved_model.pb. Name the folder that holds that file.".format(shown), 2)
    graphs = parse(os.path.join(FOLDER, names[0]), saved_model_pb2.SavedModel(), shown).meta_graphs
    if not graphs:
        raise damaged(names[0], shown)
    for meta in graphs:
        if set(meta.meta_info_def.tags) == set(tags or ["serve"]) or (len(graphs) == 1 and not tags):
            return meta
    known = " or ".join("[{}]".format(", ".join(meta.meta_info_def.tags)) for meta in graphs)
    raise Fault("{} has no graph tagged {}. Set `tags` to {}.".format(shown, ", ".join(tags or ["serve"]), known), 2)


def signature_outputs(meta: Any, request: Dict[str, Any], shown: str) -> List[str]:
    known = sorted(name for name in meta.signature_def if not name.startswith("__"))
    name = request["signature"] or (known[0] if len(known) == 1 else "serving_default")
    if name in known:
        outputs = meta.signature_def[name].outputs
        return [short(outputs[key].name) for key in sorted(outputs)]
    if request["signature"] or (known and not request["outputs"]):
        step = "Set `signature` to {}.".format(" or ".join(known)) if known else "Name its `outputs` instead."
        raise Fault("{} has no signature {!r}. {}".format(shown, name, step), 2)
    return []


def restore(meta: Any, prefix: str, graph: tf.GraphDef, shown: str) -> Dict[str, Any]:
    """The value of each of the graph's variables, loaded by the model's own saver."""
    variables = [node for node in graph.node if node.op in VARIABLES]
    if not variables:
        return {}
    saver = meta.saver_def
    if not saver.restore_op_name:
        raise Fault("{} has variables but no saver. Save it again with tf.train.Saver.".format(shown))
    needed = [saver.restore_op_name, saver.filename_tensor_name] + [node.name for node in variables]
    loaded = tf_graphs.load(tf_graphs.extract(meta.graph_def, needed))
    with loaded.as_default():
        reads = {node.name: read_variable(node) for node in variables}
    session = tf_graphs.session(loaded)
    try:
        session.run(source(saver.restore_op_name), {saver.filename_tensor_name: prefix})
        return {name: tf.make_tensor_proto(value) for name, value in session.run(reads).items()}
    except tf.errors.OpError as error:
        raise Fault(
            "The weights of {} are incomplete or damaged ({}). Copy its .index and .data files again, "
            "or save every variable.".format(shown, gist(error).replace(FOLDER + "/", ""))
        ) from None


def read_variable(node: tf.NodeDef) -> tf.Tensor:
    from tensorflow.python.ops import gen_resource_variable_ops

    tensor = tf.get_default_graph().get_tensor_by_name(node.name + ":0")
    if node.op != "VarHandleOp":
        return tensor
    return gen_resource_variable_ops.read_variable_op(tensor, tf.as_dtype(node.attr["dtype"].type))


def write_variable(node: tf.NodeDef, value: tf.Tensor) -> Any:
    from tensorflow.python.ops import gen_resource_variable_ops

    tensor = tf.get_default_graph().get_tensor_by_name(node.name + ":0")
    if node.op != "VarHandleOp":
        return tf.assign(tensor, value, validate_shape=False).op
    return gen_resource_variable_ops.assign_variable_op(tensor, value)


if __name__ == "__main__":
    protocol.main(freeze)
