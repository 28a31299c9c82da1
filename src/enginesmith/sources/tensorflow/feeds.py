"""What to feed the original TensorFlow graph, and how its results become those that an engine must give.

A signature's `reference` tells how the original graph differs from the converted one. Every key is optional:

    tensors      {input or output: the original's tensor that it stands for}
    constants    {Const node: value} to override, so that the original runs under the plugins' limits
    zeros        {tensor: shape without the batch} to feed as well, where only the size matters
    settings     {placeholder: scalar} to feed as well, such as a training flag
    masks        dropout that is always on, which is replaced by its mean
    first_label  for an SSD, the engine's number for the first class that is not the background
    meta, size   for Mask R-CNN, its `input_image_meta` and the image's height and width
    batch        the number of samples that the original must be given at once
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from enginesmith.catalogue.ssd import COLUMNS
from enginesmith.contract.signature import Output, Signature
from enginesmith.detectors import mask_rcnn, ssd
from enginesmith.detectors.anchors import anchors
from enginesmith.graph.core import split

Array = Any


def feeds(signature: Signature, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """What to feed the original graph, by tensor."""
    reference, count = signature["reference"], len(next(iter(inputs.values())))
    whole = {entry["name"] for entry in signature["inputs"] if entry.get("unbatched")}
    fed = {_original(signature, name): values[0] if name in whole else values for name, values in inputs.items()}
    fed |= {_ported(name): np.zeros((count, *shape), "float32") for name, shape in reference.get("zeros", {}).items()}
    if "meta" in reference:
        for name, values in ((mask_rcnn.META, reference["meta"]), (mask_rcnn.ANCHORS, anchors(*reference["size"]))):
            fed[_ported(name)] = np.repeat(np.asarray(values, "float32")[None], count, 0)
    if reference.get("batch", 1) > 1:
        fed = {name: np.repeat(values, reference["batch"], 0) for name, values in fed.items()}
    return fed | {_ported(name): np.asarray(value) for name, value in reference.get("settings", {}).items()}


def fetches(signature: Signature) -> list[str]:
    """The original graph's tensors that `expected` needs."""
    return [tensor for entry in signature["outputs"] for tensor in _parts(signature, entry)]


def expected(signature: Signature, fetched: Mapping[str, Array]) -> dict[str, Array]:
    """The engine's outputs, batch first, from the tensors that were fetched."""
    reference, outputs = signature["reference"], {}
    for entry in signature["outputs"]:
        parts = [fetched[tensor] for tensor in _parts(signature, entry)]
        values = parts[0] if len(parts) == 1 else _rows(parts, entry["shape"][-2], reference["first_label"])
        if signature["family"] or "batch" in reference:  # a sample may take up several places on the first axis
            values = values.reshape(-1, *entry["shape"])[:: reference.get("batch", 1)]
        outputs[entry["name"]] = values
    return outputs


def _parts(signature: Signature, entry: Output) -> list[str]:
    if signature["family"] == "ssd" and entry["compare"]["kind"] == "detections":
        return [_ported(name) for name in ssd.RESULTS]
    return [_original(signature, entry["name"])]


def _original(signature: Signature, name: str) -> str:
    return _ported(signature["reference"].get("tensors", {}).get(name, name))


def _ported(tensor: str) -> str:
    return "{}:{}".format(*split(tensor))


def _rows(results: list[Array], keep: int, first_label: int) -> Array:
    """The Object Detection API's four results as NMS_TRT's rows."""
    rows = np.zeros((len(results[0]), keep, len(COLUMNS)), "float32")
    for image, (boxes, scores, classes, count) in enumerate(zip(*results, strict=True)):
        used = min(int(count), keep)
        rows[image, :, :2] = image, -1
        rows[image, :used, 1:] = np.column_stack([classes - 1 + first_label, scores, boxes[:, [1, 0, 3, 2]]])[:used]
    return rows
