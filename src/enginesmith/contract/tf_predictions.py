"""Finds the outputs of a graph that may also hold its loss, its optimizer and its saver. It needs no TensorFlow."""

import re
from typing import Any, Dict, Iterable, List, Sequence, Set, Tuple

from .tf_settings import VARIABLES, source

Nodes = Dict[str, Any]  # each has a NodeDef's `op` and `input`

WEIGHTED = ("Conv2D", "Conv3D", "DepthwiseConv2dNative", "MatMul", "BatchMatMul", "BatchMatMulV2")
HEADS = ("Softmax", "Sigmoid", "Tanh", "BiasAdd", "Add", "AddV2", "MatMul")
TRAINING_OP = re.compile(r"Apply|Assign|Scatter(Add|Sub|Update)|Summary|^Save|^Restore|Initialized|CrossEntropy")
GRADIENT = re.compile(r"(^|/)gradients(_\d+)?/")


def guess(nodes: Nodes, original: Sequence[Any]) -> Tuple[List[str], bool]:
    """The likely outputs, and whether they are beyond doubt. `original` has the nodes as they were saved."""
    computed = predictions(nodes)
    read = {source(tensor) for node in original for tensor in node.input}
    usual = [name for name in computed if name not in read and nodes[name].op not in ("Shape", "Exit", "Assert")]
    is_clear = len(usual) == 1 or (bool(usual) and not any("Apply" in node.op for node in original))
    return usual or [name for name in computed if nodes[name].op in HEADS][-2:], is_clear


def predictions(nodes: Nodes) -> List[str]:
    """The nodes that need the model's inputs and weights and nothing else, in the order in which they were made."""
    operands = {name: [source(tensor) for tensor in node.input] for name, node in nodes.items()}
    readers = {}  # type: Dict[str, List[str]]
    for name in nodes:
        for operand in operands[name]:
            readers.setdefault(operand, []).append(name)
    training = reach(readers, {name for name in nodes if TRAINING_OP.search(nodes[name].op) or GRADIENT.search(name)})
    weighted = [name for name, node in nodes.items() if node.op in WEIGHTED and name not in training]
    given = {name for name, node in nodes.items() if node.op == "Placeholder"}
    given = given or {name for name, node in nodes.items() if node.op == "PlaceholderWithDefault"}
    inputs = given & reach(operands, weighted) or given
    variables = {name for name, node in nodes.items() if node.op in VARIABLES}
    labelled = reach(readers, given - inputs)  # a loss or a metric
    found = (reach(readers, inputs) & reach(readers, variables or inputs)) - training - labelled
    return [name for name in nodes if name in found]


def reach(edges: Dict[str, List[str]], names: Iterable[str]) -> Set[str]:
    """`names`, and every node that the edges lead to from them."""
    found = set(names)
    waiting = list(found)
    while waiting:
        fresh = set(edges.get(waiting.pop(), ())) - found
        found |= fresh
        waiting.extend(fresh)
    return found
