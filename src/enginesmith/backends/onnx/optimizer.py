"""Passes over an ONNX graph that merge a node into the one before or after it."""

from collections import Counter
from typing import Any

import numpy as np

from enginesmith.graph.core import Graph, Node, source

Array = Any


def fold(graph: Graph) -> None:
    nodes = graph.ordered()
    uses = Counter(source(name) for node in nodes for name in node.inputs)
    merged: dict[str, str] = {}
    for node in nodes:
        node.inputs = [merged.get(name, name) for name in node.inputs]
        before = [graph[name] for name in node.inputs if graph[name].op != "Const"]
        if node.op == "Max" and len(before) == 2:
            _make_leaky(graph, node, *before)
        elif len(before) == 1 and uses[before[0].name] == 1:
            _absorb_padding(graph, before[0], node)
            if any(absorb(graph, before[0], node) for absorb in (_absorb_scaling, _absorb_limits, _absorb_resize)):
                merged[node.name], uses[before[0].name] = before[0].name, uses[node.name]


def _value(graph: Graph, name: str) -> Array:
    return graph[name].attrs["value"]


def _absorb_padding(graph: Graph, pad: Node, layer: Node) -> None:
    if pad.op == "Pad" and layer.op == "Conv":
        amounts = _value(graph, pad.inputs[1]).reshape(2, 4)
        if not amounts[:, :2].any():
            layer.inputs[0] = pad.inputs[0]
            layer.attrs["pads"] = (amounts[:, 2:].ravel() + layer.attrs["pads"]).tolist()


def _make_leaky(graph: Graph, node: Node, first: Node, second: Node) -> None:
    """Older TensorFlow writes a leaky ReLU as max(slope * x, x)."""
    for x, product in (first, second), (second, first):
        if product.op == "Mul" and x.name in product.inputs:
            slope = graph[product.inputs[product.inputs[0] == x.name]].attrs.get("value")
            if slope is not None and not slope.ndim and 0 <= slope <= 1:
                node.become("LeakyRelu", [x.name], alpha=float(slope))


def _absorb_limits(graph: Graph, first: Node, second: Node) -> bool:
    """Keras writes a capped ReLU as a ReLU, a minimum and a maximum. As one Clip, it can be fused with its layer."""
    outer, inner = _limits(graph, second), _limits(graph, first)
    if outer is None or inner is None:
        return False
    (operand,) = (name for name in first.inputs if graph[name].op != "Const")
    ends = (
        graph.add(f"{first.name}/limit", "Const", value=np.asarray(end, "float32"))
        for end in np.clip(inner, outer[0], outer[1])
    )
    first.become("Clip", [operand, *ends])
    return True


def _limits(graph: Graph, node: Node) -> list[float] | None:
    """The least and the most that a node lets through, if that is all that it does."""
    constants = [_value(graph, name) for name in node.inputs if graph[name].op == "Const"]
    if node.op not in ("Relu", "Clip", "Min", "Max") or len(constants) < len(node.inputs) - 1:
        return None
    if any(value.ndim for value in constants):
        return None
    most = float(np.finfo("float32").max)
    return {"Relu": [0, most], "Clip": constants, "Min": [-most, *constants], "Max": [*constants, most]}[node.op]


def _absorb_resize(graph: Graph, first: Node, second: Node) -> bool:
    if first.op != "Resize" or second.op != "Resize":
        return False
    graph[first.inputs[2]].attrs["value"] = _value(graph, first.inputs[2]) * _value(graph, second.inputs[2])
    return True


def _absorb_scaling(graph: Graph, layer: Node, node: Node) -> bool:
    """A bias, a batch norm or any other scale and shift of each channel goes into the layer's weights."""
    if layer.op not in ("Conv", "ConvTranspose", "Gemm"):
        return False
    weights = _value(graph, layer.inputs[1])
    axis = 0 if layer.op == "Conv" or layer.attrs.get("transB") else 1  # the one that counts the outputs
    with np.errstate(all="ignore"):
        found = _scaling(graph, node, layer.name, weights.shape[axis])
    if found is None or not all(np.isfinite(part).all() for part in found):
        return False
    scale, shift = (np.broadcast_to(part, weights.shape[axis]) for part in found)
    if (scale != 1).any():
        factors = scale.astype("float32").reshape(-1, *[1] * (weights.ndim - axis - 1))
        graph[layer.inputs[1]].attrs["value"] = weights * factors
    if len(layer.inputs) == 2:
        layer.inputs.append(graph.add(f"{layer.name}/bias", "Const", value=0))
    graph[layer.inputs[2]].attrs["value"] = (_value(graph, layer.inputs[2]) * scale + shift).astype("float32")
    return True


def _scaling(graph: Graph, node: Node, operand: str, channels: int) -> tuple[Array, Array] | None:
    """The factor and the shift, if that is all that the node does."""
    if node.op == "BatchNormalization":
        gamma, beta, mean, variance = (_value(graph, name).astype("float64") for name in node.inputs[1:])
        scale = gamma / np.sqrt(variance + node.attrs["epsilon"])
        return scale, beta - mean * scale
    if node.op not in ("Add", "Sub", "Mul", "Div"):
        return None
    first = node.inputs[0] == operand
    value = _value(graph, node.inputs[first])
    if value.ndim and not (value.ndim > 1 and value.size == value.shape[1] == channels):
        return None
    value = value.ravel().astype("float64")
    if node.op in ("Add", "Sub"):
        return (1, value) if node.op == "Add" else (1, -value) if first else (-1, value)
    return (value, 0) if node.op == "Mul" else (1 / value, 0) if first else None
