"""Traces a Keras architecture into a skeleton: its frozen graph, with an empty constant for each weight.

The weights are not an input, so one trace serves every training of the architecture.
"""

import contextlib
import os
import re
from typing import Any, Dict, List

import keras_models
import keras_setup
import protocol
import tf_graphs
import tf_inference
import tf_state
import user_code
from protocol import Fault
from tf_graphs import short, tf

from enginesmith.contract import tf_settings


def trace(request: Dict[str, Any], inputs: Dict[str, str], out: str) -> Dict[str, Any]:
    keras_setup.prepare()
    with user_code.entered(request, inputs) as paths, contextlib.ExitStack() as stack:
        if paths:
            stack.enter_context(user_code.Recorder(inputs["code"], out))
        model, shown = keras_models.build(request, paths), request["shown"]["architecture"]
    outputs, updates = [short(tensor.name) for tensor in model.outputs], keras_models.state_updates(model)
    traced = model.outputs[0].graph
    graph = tf_graphs.extract(traced.as_graph_def(), outputs + updates)
    inference = tf_inference.Inference(graph, request["flags"])
    graph, states = tf_state.prune(graph, outputs, updates)
    reference, notes = inference.finish(graph, outputs)
    if keras_setup.silenced:
        notes.append(tf_settings.live_dropout_note(sorted(set(keras_setup.silenced))))
    if request.get("config"):
        notes += keras_models.unrecorded(request["config"], request["version"])

    layers = [layer for layer in model.layers if layer.weights]
    tensors = {variable.op.name: blank(variable) for layer in layers for variable in layer.weights}
    loose = [node.name for node in graph.node if node.op in tf_graphs.VARIABLES and node.name not in tensors]
    tensors.update(first_values(traced, loose, shown))
    tf_graphs.freeze_variables(graph, tensors)
    notes += tf_state.add_inputs(graph, states)
    tf_graphs.save(graph, out, "skeleton.pb")

    carried = {state["variable"] for state in states}
    places = {node.name: place for place, node in enumerate(graph.node) if node.name not in carried}
    ends = {"inputs": [tensor.op.name for tensor in model.inputs], "outputs": outputs}
    return {
        "inputs": [name for name in ends["inputs"] if name in places] + [state["input"] for state in states],
        "outputs": outputs,
        "layer_outputs": layer_outputs(model, places),
        "layers": [describe(layer, places) for layer in layers],
        "notes": notes,
        "original": dict(reference, kind="keras", traced=ends, state=states),
    }


def blank(variable: tf.Variable) -> Any:
    tensor = tf.AttrValue().tensor
    tensor.dtype = variable.dtype.base_dtype.as_datatype_enum
    tensor.tensor_shape.CopyFrom(variable.shape.as_proto())
    return tensor


def first_values(graph: tf.Graph, names: List[str], shown: str) -> Dict[str, Any]:
    """Variables that belong to no layer are never saved, so they hold what they were made with."""
    if not names:
        return {}
    variables = graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    firsts = {variable.op.name: variable.initial_value for variable in variables if variable.op.name in names}
    nodes = tf_graphs.by_name(graph.as_graph_def())
    for name in names:
        needs = tf_graphs.ancestors(nodes, [firsts[name].name if name in firsts else name])
        if any(graph.get_operation_by_name(need).op_def.is_stateful for need in needs):
            raise Fault(
                "The variable {!r} in {} belongs to none of the model's layers, so Keras never saved its value. "
                "Take it out of its Lambda, or make it with `add_weight`, and train again.".format(name, shown)
            )
    values = tf_graphs.session(graph).run(firsts)
    return {name: tf.make_tensor_proto(value) for name, value in values.items()}


def describe(layer: Any, places: Dict[str, int]) -> Dict[str, Any]:
    """A layer's weights, in the order in which Keras saves them."""
    kinds = owners(layer)
    weights = [
        {
            "name": variable.op.name,
            "place": places.get(variable.op.name),
            "shape": variable.shape.as_list(),
            "dtype": variable.dtype.base_dtype.name,
            "owner": kinds[variable.op.name],
        }
        for variable in layer.trainable_weights + layer.non_trainable_weights
    ]
    stem = re.sub(r"_\d+$", "", layer.name).replace("_", "")
    return {"name": layer.name, "numbered": stem == type(layer).__name__.lower(), "weights": weights}


def owners(layer: Any) -> Dict[str, str]:
    """For each weight, the class of the innermost layer that has it."""
    found = {variable.op.name: type(layer).__name__ for variable in layer.weights}
    for inner in getattr(layer, "layers", None) or [getattr(layer, "layer", None)]:
        if hasattr(inner, "weights"):
            found.update(owners(inner))
    return found


def layer_outputs(model: Any, places: Dict[str, int]) -> Dict[str, str]:
    """The tensor of each layer that has exactly one in the graph."""
    found = {}
    for layer in model.layers:
        calls = getattr(layer, "_inbound_nodes", None) or getattr(layer, "inbound_nodes", [])
        results = [call.output_tensors for call in calls]
        tensors = [tensor for result in results for tensor in (result if isinstance(result, list) else [result])]
        names = {short(tensor.name) for tensor in tensors if isinstance(tensor, tf.Tensor) and tensor.op.name in places}
        if len(names) == 1:
            found[layer.name] = names.pop()
    return found


if __name__ == "__main__":
    protocol.main(trace)
    os._exit(0)  # freeing a large graph, object by object, takes half a second
