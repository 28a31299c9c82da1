"""Converts a frozen graph with tf2onnx, and describes the result."""

import itertools
import logging
import os
from typing import Any, Dict, List

import protocol
import tf_graphs
import tf_inference
import tf_outputs
import tf_state
from protocol import Fault
from tf_graphs import gist, short, source, tf
from tf_signature import describe, ported

OPSETS = (11, 13, 15)  # the lowest that has every op is taken, so that most releases of TensorRT read the file
RANDOM = ("RandomUniform", "RandomStandardNormal")


def run(request: Dict[str, Any], inputs: Dict[str, str], out: str) -> Dict[str, Any]:
    graph, original = tf.GraphDef(), tf.GraphDef()
    with open(inputs["graph"], "rb") as file:
        original.ParseFromString(file.read())
    graph.CopyFrom(original)
    set_inputs(graph, request["inputs"])
    inference = tf_inference.Inference(graph, request["flags"])
    outputs = tf_outputs.choose(graph, original, dict(request, shown="The graph", surgery=False), [])
    graph, _ = tf_state.prune(graph, outputs)
    reference, notes = inference.finish(graph, outputs)
    for node in graph.node:
        if node.op in RANDOM:
            raise Fault("{} {!r} draws random numbers. Choose outputs that come before it.".format(node.op, node.name))
    loaded = tf_graphs.load(graph)
    given = [node.name for node in graph.node if node.op == "Placeholder"]
    signature = describe(loaded, given, outputs)
    model = convert(graph, given, outputs)
    name_the_batch(model, signature)
    with open(os.path.join(out, "model.onnx"), "wb") as file:
        file.write(model.SerializeToString(deterministic=True))
    opset = model.opset_import[0].version
    return dict(signature, nodes=len(model.graph.node), opset=opset, notes=notes, reference=reference)


def set_inputs(graph: tf.GraphDef, sizes: Dict[str, List[int]]) -> None:
    """The caller has checked the names and sizes."""
    nodes = tf_graphs.by_name(graph)
    for name, given in sizes.items():
        node = nodes[source(name)]
        stored = node.attr["shape"].shape.dim if node.op == "Placeholder" else []
        batch = stored[0].size if stored and stored[0].size > 0 else None
        types = [node.attr[key].type for key in ("dtype", "DstT", "T") if key in node.attr]
        tf_graphs.become(node, "Placeholder", [], dtype=types[0] if types else tf.float32.as_datatype_enum)
        node.attr["shape"].shape.CopyFrom(tf.TensorShape([batch] + given).as_proto())


def convert(graph: tf.GraphDef, given: List[str], outputs: List[str]) -> Any:
    import onnx
    import tf2onnx
    import tf_onnx_handlers

    tf_onnx_handlers.install()
    logging.disable(logging.CRITICAL)  # what it logs as errors is found below
    # It keeps nodes in sets, whose order would follow their addresses and so change the file from run to run.
    serials = itertools.count()
    for kind in tf2onnx.graph.Node, tf2onnx.graph.Graph:
        kind.__hash__ = lambda self: self.__dict__.setdefault("serial", next(serials))
    names = {ported(name): short(name) for name in given + outputs}
    for opset in OPSETS:
        try:
            model, _ = tf2onnx.convert.from_graph_def(
                graph, "main", list(map(ported, given)), list(map(ported, outputs)), opset, tensors_to_rename=names
            )
        except (ValueError, KeyError, AssertionError, NotImplementedError, RuntimeError) as error:
            problem = gist(error)
            continue
        unknown = sorted({node.op_type for node in nodes_of(model.graph) if not onnx.defs.has(node.op_type)})
        del model.opset_import[1:]  # it also declares a domain that it does not use
        problem = "it has no form for " + ", ".join(unknown) if unknown else mistyped(model)
        if not problem:
            return model
    raise Fault("tf2onnx cannot convert the graph: {}. Cut it around that with --input and --output.".format(problem))


def mistyped(model: Any) -> str:
    """What is wrong, if an operation was given a type that this opset does not allow it."""
    import onnx

    try:
        onnx.shape_inference.infer_shapes(model, check_type=True)
    except onnx.shape_inference.InferenceError as error:
        return gist(error) if "unsupported type" in str(error) else ""
    return ""


def nodes_of(graph: Any) -> List[Any]:
    """Those in loops and branches too."""
    bodies = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return list(graph.node) + [node for body in bodies for node in nodes_of(body)]


def name_the_batch(model: Any, signature: Dict[str, Any]) -> None:
    for values, entries in (model.graph.input, signature["inputs"]), (model.graph.output, signature["outputs"]):
        ranks = {entry["name"]: len(entry["shape"]) + 1 for entry in entries if "unbatched" not in entry}
        for value in values:
            sizes = value.type.tensor_type.shape.dim
            if len(sizes) == ranks.get(value.name) and not sizes[0].HasField("dim_value"):
                sizes[0].dim_param = "batch"


if __name__ == "__main__":
    protocol.main(run)
