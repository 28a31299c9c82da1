"""Passes over a TensorFlow graph that leave only what inference needs, in ops that UFF has."""

from enginesmith.errors import Inexpressible
from enginesmith.graph.core import PASS_THROUGH, Graph, Node, split
from enginesmith.graph.tensor import Tensor
from enginesmith.workers.tf_predictions import at_inference

CARRIES_TRUTH = *PASS_THROUGH, "PlaceholderWithDefault", "Cast", "Squeeze", "LogicalNot", "Switch"
CONVOLUTIONS = "Conv2D", "DepthwiseConv2dNative"


def leave_training(graph: Graph) -> dict[str, bool]:
    """Give each training flag its value at inference. Returns what was set."""
    switches = [node for node in graph if node.op == "Switch" and len(node.inputs) == 2 and node.inputs[1] in graph]
    branches = {_condition(graph, node.inputs[1])[0].name for node in switches}
    flags = {
        node.name: bool(at_inference(node.name))
        for node in graph
        if node.op in ("Placeholder", "PlaceholderWithDefault")
        and not node.attrs.get("shape")
        and (node.name in branches or (node.attrs.get("dtype") == "bool" and _named_as_flag(node.name)))
    }
    for name, value in flags.items():
        graph[name].become("Const", value=Tensor.of([value], "bool", ()))
    return flags


def _named_as_flag(name: str) -> bool:
    return at_inference(name) is not None or "train" in name.lower()


def leave_out_dropout(graph: Graph) -> dict[str, float]:
    """Make each dropout keep everything, if its rate is an input or drops nothing. Returns those inputs' values."""
    settings: dict[str, float] = {}
    for mask in [node for node in graph if node.op in ("Floor", "GreaterEqual")]:
        # The mask is floor(keep + random) up to TensorFlow 1.13, and random >= rate after that.
        old = mask.op == "Floor"
        operands = graph[mask.inputs[0]].inputs[::-1] if old else mask.inputs
        if len(operands) != 2 or "random_uniform" not in operands[0] or (old and graph[mask.inputs[0]].op[:3] != "Add"):
            continue
        setting, value = _chosen(graph, operands[1]), float(old)
        while setting.op == "Sub" and (one := graph.constant(setting.inputs[0])) and one.values() == [1]:
            setting, value = _chosen(graph, setting.inputs[1]), 1 - value
        if setting.op.startswith("Placeholder"):
            settings[setting.name] = value
        if setting.name in settings or (setting.op == "Const" and setting.attrs["value"].values() == [value]):
            mask.become("Const", value=Tensor.of([1], "float32", ()))
    for name, value in settings.items():
        graph[name].become("Const", value=Tensor.of([value], "float32", ()))
    return settings


def _chosen(graph: Graph, tensor: str) -> Node:
    """The node behind a tensor, which a constant condition may pick from two."""
    node = graph[graph.origin(tensor)]
    truth = _truth(graph, node.inputs[0]) if node.op in ("Select", "SelectV2") else None
    return node if truth is None else graph[graph.origin(node.inputs[1 if truth else 2])]


def leave_out_prints(graph: Graph) -> None:
    for node in [node for node in graph if node.op == "Print"]:
        node.become("Snapshot", node.inputs[:1])


def take_branches(graph: Graph) -> None:
    """Where a condition is constant, keep only the branch that runs."""
    if not any(node.op == "Merge" for node in graph):
        return
    dead: set[str] = set()

    def is_dead(tensor: str) -> bool:
        name, port = split(tensor)
        node = graph.nodes[name]
        return name in dead or (node.op == "Switch" and _truth(graph, node.inputs[1]) == (not port))

    order = graph.ordered()
    for node in order:
        if node.op == "Merge":
            live = [tensor for tensor in node.inputs if not is_dead(tensor)]
            if len(live) == 1:
                node.become("Snapshot", live)
            elif not live:
                dead.add(node.name)
        elif any(map(is_dead, [*node.inputs, *(graph.origin(name) for name in node.controls if name in graph)])):
            dead.add(node.name)
    for node in order:
        for index, tensor in enumerate(node.inputs):
            if graph[tensor].op == "Switch" and _truth(graph, graph[tensor].inputs[1]) is not None:
                node.inputs[index] = graph[tensor].inputs[0]


def _condition(graph: Graph, tensor: str) -> tuple[Node, bool]:
    """The node that decides a condition, and whether it is negated on the way."""
    node, flipped = graph[tensor], False
    for _ in graph:  # a damaged graph may have a loop
        if node.op not in CARRIES_TRUTH or not node.inputs or node.inputs[0] not in graph:
            break
        node, flipped = graph[node.inputs[0]], flipped ^ (node.op == "LogicalNot")
    return node, flipped


def _truth(graph: Graph, tensor: str) -> bool | None:
    node, flipped = _condition(graph, tensor)
    value = node.attrs.get("value") if node.op == "Const" else None
    return bool(value.values()[0]) ^ flipped if isinstance(value, Tensor) and value.size == 1 else None


def join_dilations(graph: Graph) -> None:
    """TensorFlow dilates a convolution by moving pixels into the batch and back. Make that one node again."""
    for back in [node for node in graph if node.op == "BatchToSpaceND"]:
        chain = [graph[graph.origin(back.inputs[0])]]
        while chain[-1].op in ("Squeeze", "ExpandDims", *CONVOLUTIONS):
            chain.append(graph[graph.origin(chain[-1].inputs[0])])
        *middle, there = chain
        kinds = ["Conv" if node.op in CONVOLUTIONS else node.op for node in middle]
        if there.op != "SpaceToBatchND" or kinds not in (["Conv"], ["Squeeze", "Conv", "ExpandDims"]):
            raise Inexpressible(
                f"{back} moves pixels out of the batch, which UFF can only do as part of a dilated convolution. "
                "Cut the graph before its SpaceToBatchND, or use the convolution's `dilation_rate`."
            )
        convolution = middle[kinds.index("Conv")]
        middle[-1].inputs[0] = there.inputs[0]
        _dilate(convolution, [*there.inputs[1:], back.inputs[2]])
        back.become("Snapshot", back.inputs[:1])


def _dilate(convolution: Node, settings: list[str]) -> None:
    attrs = {**convolution.attrs, "depthwise": convolution.op != "Conv2D"}
    convolution.become("DilatedConv", [*convolution.inputs, *settings], **attrs)
