"""Reads everything about an SSD from the graph that TensorFlow's Object Detection API exported."""

import re
from typing import NamedTuple

from enginesmith.detectors.reading import Reader, short
from enginesmith.graph.core import PASS_THROUGH, Node, source
from enginesmith.graph.surgery import upstream

PRE, POST = "Preprocessor", "Postprocessor"
DECODE = f"{POST}/Decode"
RESIZES = "ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"
SCORE_STEPS = PASS_THROUGH | {"Slice", "Reshape", "Sigmoid", "Softmax", "Mul", "RealDiv"}
BATCH_SUPPRESSION = (f"{POST}/BatchMultiClassNonMaxSuppression/", f"{POST}/CombinedNonMaxSuppression/")
LAST_LIMIT = re.compile(r".*/MultiClassNonMaxSuppression/Minimum(_\d+)?")


class Image(NamedTuple):
    tensor: str  # resized and normalised
    size: tuple[int, int]
    mean: list[float]
    scale: float
    raw: str  # the tensor that enters the preprocessor
    raw_shape: list[int]  # one that the graph accepts, batch first


class Boxes(NamedTuple):
    heads: list[str]  # each feature map's offsets, channels last
    anchors: str
    factors: list[float]  # what the offsets y, x, height and width are multiplied by


class Scores(NamedTuple):
    heads: list[str]
    classes: int  # the background included
    background: bool
    converter: str  # "Sigmoid", "Softmax" or "Identity"
    factor: float  # what the logits are multiplied by


class Suppression(NamedTuple):
    score_threshold: float
    iou_threshold: float
    per_class: int
    total: int
    limits: list[str]  # the Const nodes that hold those two
    clips_first: bool  # boxes are clipped to the image before they are compared
    drops_empty: bool = True  # a box that lies wholly outside the image is no detection


def image(model: Reader, heads: list[str]) -> Image:
    graph, members = model.graph, {node.name: node for node in model.scope(PRE)}
    resizes = [node for node in members.values() if node.op in RESIZES]
    size = graph.constant(resizes[0].inputs[1]) if resizes else None
    if size is None or any(node.op in ("Pad", "PadV2", "Round") for node in members.values()):
        raise model.unsupported(
            "does not stretch every image to one size, so its anchors or its boxes' frame depend on the image",
            "Export it with a `fixed_shape_resizer`.",
        )
    if any("grayscale" in name for name in members):
        raise model.unsupported("turns its images grey", "Export it without `convert_to_grayscale`.")
    network = upstream({name: node for name, node in graph.nodes.items() if name not in members}, heads)
    given = {tensor for node in network.values() for tensor in node.inputs if source(tensor) in members}
    raw = {tensor for node in members.values() for tensor in node.inputs if source(tensor) not in members}
    if len(given) != 1 or len(raw) != 1:
        raise model.unsupported(f"does not pass exactly one image through {PRE!r}")
    height, width = size.values()
    declared = (node.attrs.get("shape") for node in upstream(graph.nodes, raw).values() if node.op == "Placeholder")
    fixed = next((shape for shape in declared if shape and len(shape) == 4), [-1] * 4)
    raw_shape = [known if known > 0 else free for known, free in zip(fixed, (1, height, width, 3), strict=True)]
    return Image(given.pop(), (height, width), *_normalisation(model, members), raw.pop(), raw_shape)


def _normalisation(model: Reader, members: dict[str, Node]) -> tuple[list[float], float]:
    """As (pixel - mean) * scale. Exporters do it either before the resize or after, which comes to the same."""
    steps = [
        n for n in members.values() if n.name.count("/") == 1 and n.op in ("Mul", "RealDiv", "Sub", "Add", "AddV2")
    ]
    mean, scale = [0.0] * 3, 1.0
    for node in sorted(steps, key=lambda step: len(upstream(model.graph.nodes, [step.name]))):
        swapped = node.op not in ("Sub", "RealDiv") and model.graph.constant(node.inputs[0]) is not None
        values = model.tensor(node.inputs[not swapped]).values()
        if node.op in ("Mul", "RealDiv") and len(set(values)) == 1 and values[0]:
            scale = scale * values[0] if node.op == "Mul" else scale / values[0]
        elif node.op not in ("Mul", "RealDiv") and len(values) in (1, 3):
            sign = 1 if node.op == "Sub" else -1
            mean = [old + sign * value / scale for old, value in zip(mean, values * 3, strict=False)]
        else:
            raise model.unsupported(f"normalises its image in an unusual way at {node}")
    return [round(value, 4) for value in mean], short(scale)


def boxes(model: Reader) -> Boxes:
    graph, offsets = model.graph, f"{DECODE}/unstack"
    if offsets not in graph or graph[offsets].attrs["num"] != 4 or len(model.scope(DECODE, "Exp")) != 2:
        raise model.unsupported("encodes its boxes in a way that NMS_TRT lacks", "Use a `faster_rcnn_box_coder`.")
    factors = [1.0] * 4
    for node in model.scope(DECODE, "RealDiv"):
        if source(node.inputs[0]) == offsets:
            factors[int(node.inputs[0].partition(":")[2] or 0)] = short(1 / model.number(node.inputs[1]))
    heads = _heads(model, _before_postprocessing(model, offsets))
    anchors = _before_postprocessing(model, f"{DECODE}/get_center_coordinates_and_sizes/unstack")
    return Boxes([head.inputs[0] for head in heads], anchors, factors)


def _before_postprocessing(model: Reader, tensor: str) -> str:
    while tensor.startswith(POST + "/") and model.node(tensor).inputs:
        tensor = model.graph[tensor].inputs[0]
    return tensor


def _heads(model: Reader, tensor: str) -> list[Node]:
    """The reshapes that turn each feature map's predictions into rows."""
    graph = model.graph
    node = graph[graph.origin(tensor)]
    if node.op == "Squeeze":
        node = graph[graph.origin(node.inputs[0])]
    heads = [graph[graph.origin(part)] for part in node.inputs[:-1]] if node.op == "ConcatV2" else [node]
    for head in heads:
        if head.op != "Reshape":
            raise model.unsupported(f"has {head} where a box predictor's result is expected")
    return heads


def scores(model: Reader) -> Scores:
    graph = model.graph
    read = {t for node in graph if node.name.startswith(BATCH_SUPPRESSION) for t in node.inputs}
    chains = [_chain(model, tensor) for tensor in sorted(read) if not tensor.startswith(BATCH_SUPPRESSION)]
    chains = [chain for chain in chains if chain and not chain[-1].inputs[0].startswith(POST + "/")]
    if not chains:
        raise model.unsupported("computes its scores in a way that NMS_TRT lacks", "Export it without calibration.")
    chain = max(chains, key=len)  # newer exporters also pass the scores along with the background left in
    ops = [node.op for node in chain]
    converter = next((op for op in ops if op in ("Sigmoid", "Softmax")), "Identity")
    if converter == "Softmax" and "Slice" in ops[ops.index("Softmax") :]:
        raise model.unsupported("drops the background before its softmax")
    factor = 1.0
    for node in chain:
        if node.op in ("Mul", "RealDiv"):
            factor *= model.number(node.inputs[1]) ** (1 if node.op == "Mul" else -1)
    heads = _heads(model, chain[-1].inputs[0])
    shape = graph[heads[0].inputs[1]]
    classes = model.tensor(shape.inputs[-1] if shape.op == "Pack" else shape.name).values()[-1]
    background = any(model.tensor(node.inputs[1]).values() == [0, 0, 1] for node in chain if node.op == "Slice")
    return Scores([head.inputs[0] for head in heads], classes, background, converter, factor)


def _chain(model: Reader, tensor: str) -> list[Node]:
    """The steps of score conversion that lead to a tensor, last first."""
    chain: list[Node] = []
    while tensor.startswith(POST + "/") and (node := model.node(tensor)).op in SCORE_STEPS and node not in chain:
        chain.append(node)
        tensor = node.inputs[0]
    return chain


def suppression(model: Reader) -> Suppression:
    graph = model.graph
    if combined := model.scope(POST, "CombinedNonMaxSuppression"):
        per_class, total, iou, score = map(model.number, combined[0].inputs[2:])
        limits = list(map(model.limit, combined[0].inputs[2:4]))
        return Suppression(score, iou, per_class, total, limits, clips_first=False, drops_empty=False)
    each = model.suppressions(POST)
    first = each[0]
    if "ClassAgnostic" in first.name:
        raise model.unsupported(
            "suppresses across classes, and NMS_TRT only within each", "Export it without `use_class_agnostic_nms`."
        )
    if len(first.inputs) > 5 and model.number(first.inputs[5]):
        raise model.unsupported("uses soft suppression, which NMS_TRT lacks", "Export it without `soft_nms_sigma`.")
    filters = [node.inputs[1] for node in model.scope(POST, "Greater") if "/FilterGreaterThan/" in node.name]
    score = max(map(model.number, filters + first.inputs[4:5]), default=float("-inf"))
    counts = {node.inputs[2] for node in each}
    last = [
        node for node in model.scope(POST, "Minimum") if LAST_LIMIT.fullmatch(node.name) and node.name not in counts
    ]
    if len(last) != 1:
        raise model.unsupported("has no `max_total_detections`")
    limits = [model.limit(node.inputs[2]) for node in each] + [model.limit(last[0].name)]
    clips_first = "/ClipToWindow" in graph[first.inputs[0]].name
    per_class, total = model.number(limits[0]), model.number(limits[-1])
    return Suppression(score, model.iou_threshold(first), per_class, total, limits, clips_first)
