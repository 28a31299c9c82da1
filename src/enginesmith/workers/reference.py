"""Runs the user's own model on the CPU, one sample at a time, for converted models to be compared with.

Nothing that freezing made is used, and nothing is simplified: flags are fed, and TensorFlow takes the branches.
"""

import os
from typing import Any, Callable, Dict, List

import numpy as np
import protocol
import tf_cpu
import tf_freeze
import tf_graphs
from protocol import Fault
from tf_graphs import UPDATES, VARIABLES, become, by_name, gist, short, source, tf

from enginesmith.contract.records import Arrays


def run(request: Dict[str, Any], inputs: Dict[str, str], out: str) -> Dict[str, Any]:
    """feeds.npz has "SAMPLE/FEED" and fetched.npz gets "SAMPLE/FETCH", all as numbers."""
    model, given, fetched = LOADERS[request["kind"]](request, inputs), np.load(inputs["feeds"]), {}
    for sample in range(request["count"]):
        feeds = {name: given["{}/{}".format(sample, number)] for number, name in enumerate(request["feeds"])}
        if "probes" in request:
            return probe(model, feeds, request["probes"], out)
        for number, value in enumerate(run_one(model.predict, feeds, request["fetches"])):
            fetched["{}/{}".format(sample, number)] = value
    np.savez(os.path.join(out, "fetched.npz"), **fetched)
    return {}


class SessionModel:
    """A graph in a session. `names` has the graph's own tensor for each that the frozen graph calls otherwise."""

    def __init__(
        self, graph: tf.GraphDef, request: Dict[str, Any], names: Dict[str, str], kept: List[str], updates: List[str]
    ) -> None:
        """`kept` names nodes that load the variables, and `updates` those to run with every call."""
        self.names, self.updates, self.settings = names, updates, request["settings"]
        self.states = {
            state[role] + ":0": state["variable"] for state in request["state"] for role in ("input", "output")
        }
        nodes = by_name(graph)
        for name in set(request["constants"]) & set(nodes):
            value = tf.make_tensor_proto(request["constants"][name], nodes[name].attr["dtype"].type)
            nodes[name].attr["value"].tensor.CopyFrom(value)  # its control input stays, which ties it to its loop
        for mask in request["masks"]:
            tf_graphs.become_mean(graph, nodes, *mask)
        ends = [self.states.get(name) or names.get(name, name) for name in request["fetches"] + request["feeds"]]
        for name in [name for name in ends if source(name) not in nodes]:
            raise Fault("The original model has no tensor {!r}. Choose other inputs or outputs.".format(short(name)))
        graph = tf_graphs.extract(graph, ends + kept + updates)
        self.variables = {node.name: node for node in graph.node if node.op in VARIABLES}
        if not self.variables:
            mend_references(graph)
        tf_cpu.transpose_around(graph)
        self.session = tf_graphs.session(tf_graphs.load(graph))
        self.operations = {op.name: op for op in self.session.graph.get_operations()}

    def assign(self, values: Arrays) -> None:
        with self.session.graph.as_default():
            given = {name: tf.placeholder(self.variables[name].attr["dtype"].type) for name in values}
            writes = [tf_freeze.write_variable(self.variables[name], given[name]) for name in values]
        self.session.run(writes, {given[name]: values[name] for name in values})

    def predict(self, feeds: Arrays, fetches: List[str]) -> List[Any]:
        plain = [name for name in fetches if name not in self.states]
        found = dict(zip(plain, self.run(feeds, [self.names.get(name, name) for name in plain])))
        with self.session.graph.as_default():
            states = [name for name in fetches if name not in found]
            reads = {name: tf_freeze.read_variable(self.variables[self.states[name]]) for name in states}
        found.update(self.session.run(reads))
        return [found[name] for name in fetches]

    def run(self, feeds: Arrays, fetches: List[Any]) -> Any:
        fed = {
            op.name: tf_graphs.unused_input(op.outputs[0])
            for op in self.operations.values()
            if op.type == "Placeholder"
        }
        fed.update({name: value for name, value in self.settings.items() if name in self.operations})
        fed.update({short(self.states.get(name) or self.names.get(name, name)): value for name, value in feeds.items()})
        self.assign({name: fed.pop(name) for name in set(fed) & set(self.variables)})
        fed = {name if ":" in name else name + ":0": value for name, value in fed.items()}
        return self.session.run([fetches, self.updates], fed)[0]


def mend_references(graph: tf.GraphDef) -> None:
    """TensorFlow's freezing leaves ops that take a variable where there is now a constant, and cannot load them."""
    tf_graphs.freeze_variables(graph, {})
    for node in graph.node:
        if node.op in UPDATES:
            dtype = node.attr["dtype" if "dtype" in node.attr else "T"].type
            become(node, "Identity", node.input[1:], T=dtype)


def load_frozen(request: Dict[str, Any], inputs: Dict[str, str]) -> SessionModel:
    graph = tf.GraphDef()
    with open(inputs["path"], "rb") as file:
        graph.ParseFromString(file.read())
    return SessionModel(graph, request, {}, [], [])


def load_saved(request: Dict[str, Any], inputs: Dict[str, str]) -> SessionModel:
    """A checkpoint or a SavedModel, restored by its own saver."""
    meta, prefix = tf_freeze.read(request, inputs)
    saver, graph = meta.saver_def, meta.graph_def
    tf_freeze.cut_input_pipelines(graph)  # the samples take the place of the training set
    kept = [saver.restore_op_name, saver.filename_tensor_name] if saver.restore_op_name else []
    model = SessionModel(graph, request, {}, kept, [])
    if kept:
        model.session.run(source(saver.restore_op_name), {saver.filename_tensor_name: prefix})
    return model


def load_keras(request: Dict[str, Any], inputs: Dict[str, str]) -> Any:
    """Where `predict` cannot do what is asked, a session runs the graph and the weights that Keras has loaded."""
    from keras_original import KerasOriginal

    original = KerasOriginal(request, inputs)
    updates, graph = original.updates(), original.graph.as_graph_def()
    if original.is_whole and not tf_cpu.channels_first(graph):
        return original
    model = SessionModel(graph, request, original.names, [], updates)
    model.assign(original.values(sorted(model.variables)))
    return model


LOADERS = {"frozen": load_frozen, "checkpoint": load_saved, "saved_model": load_saved, "keras": load_keras}


def probe(model: SessionModel, feeds: Arrays, wanted: Dict[str, Any], out: str) -> Dict[str, Any]:
    """Some elements of each of the nodes that the graph has, which fetched.npz gets in order, and their shapes."""
    names, fetches = [], []
    with model.session.graph.as_default():
        for op in model.operations.values():
            size = wanted["sizes"].get(op.name)
            if size and op.outputs and op.outputs[0].dtype.is_floating and op.name not in model.variables:
                flat, count = tf.reshape(op.outputs[0], [-1]), wanted["count"]
                positions = np.arange(size) if size <= count else np.arange(count) * wanted["step"] % size
                elements = tf.gather(tf.pad(flat, [[0, 1]]), tf.minimum(positions.astype("int32"), tf.size(flat)))
                names.append(op.name)
                fetches.append([tf.shape(op.outputs[0]), elements])
    results = run_one(model.run, feeds, fetches)
    np.savez(os.path.join(out, "fetched.npz"), *[elements for _, elements in results])
    return {"nodes": [[name, shape.tolist()] for name, (shape, _) in zip(names, results)]}


def run_one(predict: Callable[[Arrays, List[Any]], Any], feeds: Arrays, fetches: List[Any]) -> Any:
    try:
        return predict(feeds, fetches)
    except tf.errors.ResourceExhaustedError:
        raise MemoryError from None
    except (tf.errors.OpError, ValueError) as error:
        raise Fault(
            "TensorFlow cannot run the original model, so there is nothing to check against: {}. "
            "Check the sizes given for its inputs.".format(gist(error))
        ) from None


if __name__ == "__main__":
    protocol.main(run)
    os._exit(0)  # freeing a large graph, object by object, takes half a second
