"""Turns a graph that was built for training into the one that it computes at inference."""

from typing import Dict, List, Optional, Set, Tuple

from protocol import Fault
from tf_graphs import VARIABLES, become, become_constant, by_name, short, source, tf
from tf_predictions import at_inference

Nodes = Dict[str, tf.NodeDef]

SWITCHES, MERGES = ("Switch", "RefSwitch"), ("Merge", "RefMerge")
READS = ("Identity", "ReadVariableOp")
COPIES = READS + ("Squeeze", "Cast", "Reshape")
UPDATES = ("Assign", "AssignSub", "AssignAdd", "AssignVariableOp", "AssignSubVariableOp", "AssignAddVariableOp")


def switch_off_training(graph: tf.GraphDef) -> List[str]:
    """Edit the graph in place, and return a note on each kind of change. What is no longer needed stays in it."""
    nodes = by_name(graph)
    ops = {node.op for node in graph.node}
    notes = set_flags(nodes)
    if ops.intersection(SWITCHES):
        fold_branches(graph, nodes)
        nodes = by_name(graph)
    if ops.intersection(UPDATES):
        notes += use_moving_averages(graph, nodes)
        nodes = by_name(graph)
        drop_updates(nodes)
    if "RandomUniform" in ops:
        notes += remove_dropout(nodes)
    return notes


def behind(nodes: Nodes, tensor: str, through: Tuple[str, ...] = COPIES) -> str:
    """The tensor from which `tensor` comes through nothing but ops in `through`."""
    while nodes[source(tensor)].op in through:
        tensor = nodes[source(tensor)].input[0]
    return short(tensor)


def set_flags(nodes: Nodes) -> List[str]:
    """Fix each input or variable that chooses between training and inference."""
    conditions = [node.input[1] for node in nodes.values() if node.op in SWITCHES]
    conditions += [node.input[0] for node in nodes.values() if node.op in ("Select", "SelectV2")]
    flags = {source(behind(nodes, tensor, COPIES + SWITCHES + ("LogicalNot",))) for tensor in conditions}
    branches = {source(behind(nodes, node.input[1])) for node in nodes.values() if node.op in SWITCHES}
    notes = []
    for name in sorted(flags):
        node = nodes[name]
        if node.op not in ("Placeholder", "PlaceholderWithDefault") + VARIABLES or node.attr["shape"].shape.dim:
            continue
        if at_inference(name) is None and not (node.op == "Placeholder" and name in branches):
            continue
        value = bool(at_inference(name))
        dtype = tf.as_dtype(node.attr["dtype"].type)
        become_constant(node, tf.make_tensor_proto(dtype.as_numpy_dtype(value)))
        notes.append("The switch {!r} is fixed at {}, for inference.".format(name, value))
    return notes


def truth(nodes: Nodes, tensor: str) -> Optional[bool]:
    """A condition's value, if it is constant."""
    node = nodes[source(behind(nodes, tensor, COPIES + SWITCHES))]
    if node.op == "Const":
        value = tf.make_ndarray(node.attr["value"].tensor)
        return bool(value) if value.size == 1 and value.dtype.kind in "biu" else None
    if node.op == "LogicalNot":
        inner = truth(nodes, node.input[0])
        return None if inner is None else not inner
    if node.op in ("LogicalAnd", "LogicalOr"):
        decisive = node.op == "LogicalOr"
        sides = [truth(nodes, side) for side in node.input[:2]]
        return decisive if decisive in sides else None if None in sides else not decisive
    return None


def fold_branches(graph: tf.GraphDef, nodes: Nodes) -> None:
    """Remove each branch that a constant condition never takes, and the Switch and Merge nodes around the other."""
    known = {name: truth(nodes, node.input[1]) for name, node in nodes.items() if node.op in SWITCHES}
    taken = {name: value for name, value in known.items() if value is not None}
    shut = {name if value else name + ":1" for name, value in taken.items()}
    dead = never_run(nodes, shut)
    pivots = {"^" + name for name, node in nodes.items() if node.op == "Identity" and source(node.input[0]) in taken}
    pivots.update("^" + name for name in taken)

    def bypass(tensor: str) -> str:
        while source(tensor) in taken:
            tensor = nodes[source(tensor)].input[0]
        return tensor

    for name, node in nodes.items():
        if name in dead or name in taken:
            continue
        live = [tensor for tensor in node.input if source(tensor) not in dead and short(tensor) not in shut]
        lost_a_branch = len(live) < len(node.input)
        node.input[:] = [bypass(tensor) for tensor in live if tensor not in pivots]
        if lost_a_branch:
            become(node, "Identity", node.input, T=node.attr["T"].type)
    for place in reversed(range(len(graph.node))):
        if graph.node[place].name in dead or graph.node[place].name in taken:
            del graph.node[place]


def never_run(nodes: Nodes, shut: Set[str]) -> Set[str]:
    """The nodes that get no value once the tensors in `shut` have none."""
    dead = set()  # type: Set[str]
    size = -1
    while size < len(dead):
        size = len(dead)
        for name, node in nodes.items():
            forward = [tensor for tensor in node.input if nodes[source(tensor)].op != "NextIteration"]
            lost = [source(tensor) in dead or short(tensor) in shut for tensor in forward]
            if lost and (all(lost) if node.op in MERGES else any(lost)):
                dead.add(name)
    return dead


def moving_averages(nodes: Nodes) -> Dict[str, str]:
    """Each batch statistic's variable, found from its update: variable -= (variable - statistic) * rate."""
    found = {}
    for update in nodes.values():
        if not update.op.startswith("AssignSub"):
            continue
        variable, change = behind(nodes, update.input[0]), nodes[source(behind(nodes, update.input[1]))]
        gap = nodes[source(change.input[0])] if change.op == "Mul" else change
        if gap.op == "Sub" and behind(nodes, gap.input[0]) == variable and not variable.endswith("/biased"):
            found[short(gap.input[1])] = variable
    return found


def use_moving_averages(graph: tf.GraphDef, nodes: Nodes) -> List[str]:
    """Make batch normalisation that was built with `training=True` use the averages that it gathered."""
    averages = moving_averages(nodes)
    fused = {behind(nodes, tensor, COPIES + ("Mul",)): variable for tensor, variable in averages.items()}
    changed = 0

    def read(name: str, variable: str) -> str:
        node = nodes.get(name) or graph.node.add(name=name)
        dtype = nodes[variable].attr["dtype"].type
        if nodes[variable].op == "VarHandleOp":
            become(node, "ReadVariableOp", [variable], dtype=dtype)
        else:
            become(node, "Identity", [variable], T=dtype)
        return name

    for name, node in nodes.items():
        if normalises_by_batch(node) and name + ":1" in fused and name + ":2" in fused:
            node.input[3] = read(name + "/moving_mean", fused[name + ":1"])
            node.input[4] = read(name + "/moving_variance", fused[name + ":2"])
            node.attr["is_training"].b = False
            changed += 1
    for tensor, variable in sorted(averages.items()):
        statistic = behind(nodes, tensor, ("Identity",))
        if nodes[source(statistic)].op == "Squeeze" and nodes[source(behind(nodes, statistic))].op == "Mean":
            read(statistic, variable)  # from tf.nn.moments
            changed += 1
    return ["Batch normalisation that was built for training uses its moving averages."] if changed else []


def normalises_by_batch(node: tf.NodeDef) -> bool:
    is_fused = node.op in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
    return is_fused and ("is_training" not in node.attr or node.attr["is_training"].b)


def drop_updates(nodes: Nodes) -> None:
    """Nothing needs to wait for a variable's update any more."""

    def is_update(name: str) -> bool:
        node = nodes[source(behind(nodes, name, READS))]
        return node.op in UPDATES or (node.op == "NoOp" and any(is_update(other[1:]) for other in node.input))

    stale = {tensor for node in nodes.values() for tensor in node.input if tensor[0] == "^" and is_update(tensor[1:])}
    for node in nodes.values():
        node.input[:] = [tensor for tensor in node.input if tensor not in stale]


def remove_dropout(nodes: Nodes) -> List[str]:
    """Dropout is a scaled tensor times a mask, which is floor(keep + random) or, from 1.14, random >= rate."""

    def is_random(tensor: str) -> bool:
        node = nodes[source(tensor)]
        return node.op == "RandomUniform" or (node.op in ("Add", "AddV2", "Mul") and any(map(is_random, node.input)))

    count = 0
    for node in nodes.values():
        if node.op != "Mul":
            continue
        scaled, mask = nodes[source(node.input[0])], nodes[source(behind(nodes, node.input[1], ("Cast",)))]
        if scaled.op in ("RealDiv", "Div", "Mul") and mask.op in ("Floor", "GreaterEqual") and is_random(mask.input[0]):
            become(node, "Identity", scaled.input[:1], T=node.attr["T"].type)
            count += 1
    return ["Dropout is removed, for inference."] if count else []


def require_inference(graph: tf.GraphDef) -> None:
    """Refuse a pruned graph that still needs state or batch statistics."""
    for node in graph.node:
        if normalises_by_batch(node) or node.op in UPDATES:
            raise Fault(
                "{} {!r} works as in training, and the graph does not show what it should do at inference. "
                "Build the model with training=False, restore its weights and save it again.".format(node.op, node.name)
            )
