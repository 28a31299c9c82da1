"""Finds how a graph's inputs must be registered with TensorRT's parser for it to compute what the graph means."""

import itertools
from collections.abc import Iterator
from typing import Literal

from enginesmith.contract.signature import Registration
from enginesmith.graph import ops
from enginesmith.graph.layout import at_least_three
from enginesmith.graph.parser import Parser
from enginesmith.graph.shape_inference import Shape, ShapeInference

MOST_TRIED = 64  # of the combinations, where there are many inputs

ImageLayout = Literal["NHWC", "NCHW"]


def input_layouts(inferred: ShapeInference) -> dict[str, ImageLayout]:
    """The layout of each input that the graph treats as an image."""
    found: dict[str, ImageLayout] = {}
    for node in reversed([node for node in inferred.graph.ordered() if node.name in inferred.values]):
        if isinstance(ops.find(node), ops.convolution.Pool):
            found[node.inputs[0]] = "NHWC" if node.attrs["inputs_orders"][0] == "N+C" else "NCHW"
        elif node.name in found and (ops.find(node).keeps_axes or node.op in ("StridedSlice", "GatherV2")):
            found |= {name: found[node.name] for name in node.inputs if len(inferred[name].shape) == 4}
        elif (
            node.name in found and node.op == "Reshape" and inferred[node.name].shape == inferred[node.inputs[0]].shape
        ):
            found[node.inputs[0]] = found[node.name]
        elif node.op == "Transpose" and (found.get(node.name), node.attrs["permutation"]) in SWAPS:
            found[node.inputs[0]] = "NHWC" if found[node.name] == "NCHW" else "NCHW"
    images = {node.name for node in inferred.graph if node.op == "Input" and node.attrs.get("dtype") != "int32"}
    return {name: layout for name, layout in found.items() if name in images}


SWAPS = ("NCHW", [0, 3, 1, 2]), ("NHWC", [0, 2, 3, 1])


def find(inferred: ShapeInference, layouts: dict[str, ImageLayout]) -> dict[str, Registration]:
    """The first way that is right, preferring inputs as the model takes them. If none is, raises the latest fault."""
    faults = []
    for registrations in candidates(inferred, layouts):
        fault = next(Parser(inferred, registrations).faults(), None)
        if fault is None:
            return registrations
        faults.append(fault)
    position = {node.name: index for index, node in enumerate(inferred.graph.ordered())}
    raise max(faults, key=lambda fault: position[fault.node.name])


def candidates(inferred: ShapeInference, layouts: dict[str, ImageLayout]) -> Iterator[dict[str, Registration]]:
    inputs = [node.name for node in inferred.graph.ordered() if node.op == "Input" and node.name in inferred.values]
    choices = [_choices(inferred.item(name)[1:], layouts.get(name)) for name in inputs]
    alike = ([ways[min(index, len(ways) - 1)] for ways in choices] for index in range(3))
    tried = []
    for combination in map(list, itertools.islice(itertools.chain(alike, itertools.product(*choices)), MOST_TRIED)):
        if combination not in tried:
            tried.append(combination)
            yield dict(zip(inputs, combination, strict=True))


def _choices(shape: Shape, layout: ImageLayout | None) -> list[Registration]:
    padded = list(at_least_three(shape))
    plain = Registration(shape=padded, order="NCHW", permutation=None)
    if len(padded) > 3:
        return [plain]
    last = Registration(shape=padded, order="NHWC", permutation=None)
    if len(shape) < 3:
        unpadded = Registration(shape=list(shape), order="NCHW", permutation=None)
        return [unpadded, plain, last] if shape else [plain, last]
    planar = Registration(shape=[shape[2], shape[0], shape[1]], order="NCHW", permutation=[2, 0, 1])
    return [plain, last] if layout == "NCHW" else [last, planar, plain]
