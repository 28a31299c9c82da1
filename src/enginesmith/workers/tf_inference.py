"""Fixes a graph's flags, removes the branches that they shut, and switches dropout off."""

from collections import OrderedDict, namedtuple
from typing import Any, Dict, Iterable, List, Tuple

from protocol import Fault
from tf_graphs import ancestors, become, become_constant, become_mean, by_name, short, tf

from enginesmith.contract import tf_settings
from enginesmith.contract.tf_branches import Branches
from enginesmith.contract.tf_settings import SWITCHES, source

Nodes = Dict[str, tf.NodeDef]
Operands = namedtuple("Operands", "input")

READS = ("Identity", "ReadVariableOp")
COPIES = READS + ("Squeeze", "Cast", "Reshape")


class Inference:
    """Edits the graph in place. What is no longer needed stays in it."""

    def __init__(self, graph: tf.GraphDef, flags: Dict[str, Any]) -> None:
        self.nodes = by_name(graph)
        self.saved = {name: Operands(list(node.input)) for name, node in self.nodes.items()}
        self.settings = tf_settings.Settings(lambda name: described(self.nodes[name]), flags)
        try:
            self.fix(self.settings.switches(ops_of(graph)))
        except tf_settings.FlagError as error:
            raise Fault(str(error), 2) from None
        if any(node.op in SWITCHES for node in graph.node):
            fold_branches(graph, self.nodes)
            self.nodes = by_name(graph)
        masks, copies = self.settings.dropout(ops_of(graph))
        self.fix(self.settings.fed)
        for mask in masks:
            become_mean(graph, self.nodes, *mask)
        for name, tensor in copies.items():
            become(self.nodes[name], "Identity", [tensor], T=self.nodes[name].attr["T"].type)

    def fix(self, values: Dict[str, Any]) -> None:
        for name in [name for name in values if name in self.nodes]:
            dtype = tf.as_dtype(self.nodes[name].attr["dtype"].type)
            become_constant(self.nodes[name], tf.make_tensor_proto(dtype.as_numpy_dtype(values[name])))
        for node in self.nodes.values() if values else ():
            if node.op == "ReadVariableOp" and node.input[0] in values:
                become(node, "Identity", node.input, T=node.attr["dtype"].type)

    def finish(self, pruned: tf.GraphDef, outputs: Iterable[str]) -> Tuple[Dict[str, Any], List[str]]:
        """Ask for flags that are still open. Returns how the original model is run, and notes."""
        self.nodes = by_name(pruned)
        try:
            self.settings.require_values(ops_of(pruned))
        except tf_settings.FlagError as error:
            raise Fault(str(error), 2) from None
        reference, notes = self.settings.summary(ancestors(self.saved, [o for o in outputs if source(o) in self.saved]))
        by_batch = [node.name for node in pruned.node if normalises_by_batch(node)]
        return reference, notes + [tf_settings.batch_statistics_note(name) for name in by_batch[:1]]


def ops_of(graph: tf.GraphDef) -> Dict[str, str]:
    return OrderedDict((node.name, node.op) for node in graph.node)


def described(node: tf.NodeDef) -> tf_settings.Node:
    types = [node.attr[key].type for key in ("dtype", "DstT", "T") if key in node.attr and node.attr[key].type]
    dtype, shape, value = tf.as_dtype(types[0]).name if types else "", None, None
    if "shape" in node.attr and not node.attr["shape"].shape.unknown_rank:
        shape = tuple(dim.size for dim in node.attr["shape"].shape.dim)
    if (
        node.op == "Const"
        and dtype != "string"
        and all(d.size == 1 for d in node.attr["value"].tensor.tensor_shape.dim)
    ):
        value = tf.make_ndarray(node.attr["value"].tensor).item()
    return tf_settings.Node(node.op, [tensor for tensor in node.input if tensor[0] != "^"], dtype, shape, value)


def behind(nodes: Nodes, tensor: str, through: Tuple[str, ...] = COPIES) -> str:
    """The tensor from which `tensor` comes through nothing but ops in `through`."""
    while nodes[source(tensor)].op in through:
        tensor = nodes[source(tensor)].input[0]
    return short(tensor)


def fold_branches(graph: tf.GraphDef, nodes: Nodes) -> None:
    """Remove each branch that a constant condition never takes, and the Switch and Merge nodes around the other."""
    operands = {name: list(node.input) for name, node in nodes.items()}
    branches = Branches(lambda name: described(nodes[name]), operands, ops_of(graph))
    taken, gone = branches.taken, branches.dead.union(branches.taken)
    pivots = {"^" + name for name, node in nodes.items() if node.op == "Identity" and source(node.input[0]) in taken}
    pivots.update("^" + name for name in taken)
    for node in [node for name, node in nodes.items() if name not in gone]:
        live = [tensor for tensor in node.input if not branches.is_dead(tensor)]
        lost_a_branch = len(live) < len(node.input)
        node.input[:] = [branches.bypass(tensor) for tensor in live if tensor not in pivots]
        if lost_a_branch:
            become(node, "Identity", node.input, T=node.attr["T"].type)
    for place in reversed(range(len(graph.node))):
        if graph.node[place].name in gone:
            del graph.node[place]


def normalises_by_batch(node: tf.NodeDef) -> bool:
    is_fused = node.op in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
    return is_fused and ("is_training" not in node.attr or node.attr["is_training"].b)
