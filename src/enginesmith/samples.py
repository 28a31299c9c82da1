"""Made-up inputs, and what the original TensorFlow graph says that an engine must give for them.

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

from enginesmith.graph.core import split
from enginesmith.plugins import mask_rcnn, ssd
from enginesmith.plugins.catalogue import rcnn
from enginesmith.signature import Input, Output, Signature

Array = Any
RECTANGLES = 24


def draw(signature: Signature, count: int, seed: int) -> dict[str, Array]:
    """`count` different samples for each input. A seed gives the same ones everywhere."""
    random = np.random.RandomState(seed)
    drawn = {}
    for entry in signature["inputs"]:
        low, high = entry["sample_range"]
        values = random.uniform(low, high, (count, *entry["shape"]))
        if signature["family"] and entry["layout"]:
            _paint(values, entry, random)
        drawn[entry["name"]] = (values if is_real(entry) else np.floor(values)).astype(entry["dtype"])
    return drawn


def is_real(entry: Input) -> bool:
    """Whether the original takes fractions. A float that indexes a table has a range from 0 to its number of rows."""
    low, high = entry["sample_range"]
    is_index = low == 0 and high > 1 and not entry["layout"]
    return "float" in entry.get("original_dtype", entry["dtype"]) and not is_index


def _paint(images: Array, entry: Input, random: np.random.RandomState) -> None:
    """Lay coloured rectangles over the noise. To a detector, all plain noise looks alike."""
    low, high = entry["sample_range"]
    for image in images if entry["layout"] == "NHWC" else np.moveaxis(images, 1, -1):
        noise = image.copy()
        for _ in range(RECTANGLES):
            area = tuple(slice(*sorted(random.randint(0, side, 2))) for side in image.shape[:2])
            image[area] = 0.8 * random.uniform(low, high, image.shape[2]) + 0.2 * noise[area]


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
    rows = np.zeros((len(results[0]), keep, len(ssd.COLUMNS)), "float32")
    for image, (boxes, scores, classes, count) in enumerate(zip(*results, strict=True)):
        used = min(int(count), keep)
        rows[image, :, :2] = image, -1
        rows[image, :used, 1:] = np.column_stack([classes - 1 + first_label, scores, boxes[:, [1, 0, 3, 2]]])[:used]
    return rows


def anchors(height: int, width: int) -> Array:
    """Mask R-CNN's usual anchors, which are also those of ProposalLayer_TRT."""
    levels, roots = [], np.sqrt(rcnn.ANCHOR_RATIOS)
    for size, stride in zip(rcnn.ANCHOR_SIZES, rcnn.ANCHOR_STRIDES, strict=True):
        centres = np.mgrid[0:height:stride, 0:width:stride].reshape(2, -1).T[:, None]
        halves = np.stack([size / roots, size * roots], -1) / 2
        levels.append(np.concatenate([centres - halves, centres + halves - 1], -1).reshape(-1, 4))
    return np.concatenate(levels) / np.array([height - 1, width - 1] * 2)
