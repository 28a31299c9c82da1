"""Turns the variables that a model carries from one call to the next into inputs and outputs."""

from typing import Any, Dict, List, Tuple

from protocol import Fault
from tf_graphs import CARRIERS, UPDATES, VARIABLES, ancestors, become, by_name, extract, short, source, tf
from tf_inference import READS, behind

# {"variable": its node, "input": the input in its place, "output": the value for the next call}
State = Dict[str, str]


def drop_updates(graph: tf.GraphDef, outputs: List[str]) -> List[tf.NodeDef]:
    """Make the outputs wait for no variable's update, and return the updates that they did wait for."""
    nodes = by_name(graph)
    waited = [nodes[name] for name in sorted(ancestors(nodes, outputs)) if nodes[name].op in UPDATES]
    if not waited:
        return []

    def is_update(name: str) -> bool:
        node = nodes[source(behind(nodes, name, READS))]
        reads_result = any(other[0] == "^" and nodes[other[1:]].op in UPDATES for other in nodes[name].input)
        is_group = node.op == "NoOp" and any(is_update(other[1:]) for other in node.input)
        return node.op in UPDATES or is_group or (nodes[name].op == "ReadVariableOp" and reads_result)

    stale = {tensor for node in nodes.values() for tensor in node.input if tensor[0] == "^" and is_update(tensor[1:])}
    assigned = {update.name: update.input[1] for update in waited if update.op == "Assign"}
    for node in nodes.values():
        before = [nodes[tensor[1:]] for tensor in node.input if tensor in stale]
        node.input[:] = [assigned.get(tensor, tensor) for tensor in node.input if tensor not in stale]
        for update in before if node.op == "ReadVariableOp" else ():
            if update.op == "AssignVariableOp" and update.input[0] == node.input[0]:
                become(node, "Identity", update.input[1:2], T=node.attr["dtype"].type)
    for name in ancestors(nodes, outputs):
        if nodes[name].op in UPDATES:
            raise Fault(
                "{} {!r} works as in training, and the graph does not show what it should do at inference. "
                "Build the model with training=False, restore its weights and save it again.".format(
                    nodes[name].op, name
                )
            )
    return waited


def add_outputs(graph: tf.GraphDef, outputs: List[str], updates: List[tf.NodeDef]) -> List[State]:
    """An update is state if the outputs read its variable and its new value depends on an input."""
    nodes = by_name(graph)
    states = []  # type: List[State]
    needed = ancestors(nodes, outputs) if updates else set()
    for update in updates:
        variable = nodes[source(behind(nodes, update.input[0], CARRIERS + ("RefSwitch",)))]
        inputs = [nodes[name] for name in ancestors(nodes, update.input[1:2]) if nodes[name].op == "Placeholder"]
        if variable.op not in VARIABLES or variable.name not in needed or not inputs:
            continue
        _require_batch(variable, inputs, states)
        scope = variable.name.rpartition("/")[0] or variable.name
        number = sum(state["input"].rpartition("/")[0] == scope for state in states)
        names = {"input": "{}/state_{}".format(scope, number), "output": "{}/next_state_{}".format(scope, number)}
        states.append(dict(names, variable=variable.name))
        op = next((op for op in ("Add", "Sub") if op in update.op), "Identity")
        operands = [update.input[1]] if op == "Identity" else [variable.name, update.input[1]]
        become(graph.node.add(name=names["output"]), op, operands, T=variable.attr["dtype"].type)
    return states


def _require_batch(variable: tf.NodeDef, inputs: List[tf.NodeDef], others: List[State]) -> None:
    sizes = [dim.size for dim in variable.attr["shape"].shape.dim]
    batches = {dim.size for node in inputs for dim in node.attr["shape"].shape.dim[:1]} - {-1}
    if len(sizes) < 2 or (batches and sizes[0] not in batches):
        cause = "and its first axis is not the batch"
    elif any(state["variable"] == variable.name for state in others):
        cause = "more than once"
    else:
        return
    raise Fault(
        "Each call of the model changes its variable {!r}, {}, so an engine cannot carry it over. Build the model "
        "with training=False or with that state as an input and an output, and save it again.".format(
            variable.name, cause
        )
    )


def add_inputs(graph: tf.GraphDef, states: List[State]) -> List[str]:
    """Put an input in the place of each state's variable, which is a constant by now. Returns a note."""
    nodes = by_name(graph)
    for state in states:
        held, given = nodes[state["variable"]], graph.node.add(name=state["input"])
        become(given, "Placeholder", [], dtype=held.attr["dtype"].type)
        given.attr["shape"].shape.CopyFrom(held.attr["value"].tensor.tensor_shape)
        become(held, "Identity", [given.name], T=given.attr["dtype"].type)
    pairs = ", ".join("{output} to {input}".format(**state) for state in states)
    note = "The model has state. Start it at zero, and feed each call's results to the next: {}. The runtime does both."
    return [note.format(pairs)] if states else []


def prune(graph: tf.GraphDef, outputs: List[str], others: Any = ()) -> Tuple[tf.GraphDef, List[State]]:
    """What the outputs and the state's next values need. `others` names updates that run beside the outputs."""
    nodes = by_name(graph)
    updates = [nodes[short(name)] for name in others if name in nodes]
    states = add_outputs(graph, outputs, updates + drop_updates(graph, outputs))
    return extract(graph, outputs + [state["output"] for state in states]), states
