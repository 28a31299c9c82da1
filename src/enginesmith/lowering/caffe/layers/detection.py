"""SSD's boxes. The priors are a constant, and only the suppression needs a plugin."""

import math
from typing import Any

from enginesmith.catalogue import CATALOGUE
from enginesmith.catalogue.ssd import MAX_TOP_K
from enginesmith.formats.caffe.settings import Choice, Settings
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering.caffe.builder import PLUGIN_OR_CUT, Builder, handles, require, require_room

PRIOR_BOX: dict[str, Any] = {
    "min_size": [float], "max_size": [float], "aspect_ratio": [float], "variance": [float], "flip": True, "clip": False,
    "img_size": 0, "img_h": 0, "img_w": 0, "step": 0.0, "step_h": 0.0, "step_w": 0.0, "offset": 0.5,
}  # fmt: skip
CODES = "CORNER CENTER_SIZE CORNER_SIZE"  # in the order of NMS_TRT's codeType too
DETECTION_OUTPUT: dict[str, Any] = {
    "num_classes": 0, "share_location": True, "background_label_id": 0, "code_type": Choice(CODES, "CORNER", first=1),
    "nms_param": {"nms_threshold": 0.3, "top_k": -1, "eta": 1.0}, "keep_top_k": -1, "confidence_threshold": 0.0,
    "variance_encoded_in_target": False, "normalized_bbox": True, "clip": False,
    **dict.fromkeys(("save_output_param", "visualize", "visualize_threshold", "save_file")),
}  # fmt: skip


def _box_sizes(settings: Settings) -> list[tuple[float, float]]:
    """The width and height in pixels of each prior of a cell."""
    small, large, ratios = settings.min_size, settings.max_size, [1.0]
    require(small and min(small + settings.aspect_ratio) > 0, "needs a min_size, and sizes and ratios above 0")
    paired = len(large) == len(small) and all(map(float.__gt__, large, small))
    require(paired or not large, "needs either no max_size, or a larger one for each min_size")
    for ratio in settings.aspect_ratio:
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio] if settings.flip else [ratio]
    sizes = []
    for index, side in enumerate(small):
        squares = [side, math.sqrt(side * large[index])] if large else [side]
        sizes += [(square, square) for square in squares]
        sizes += [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios[1:]]
    return sizes


@handles("PriorBox", block="prior_box_param", schema=PRIOR_BOX, bottoms=2)
def prior_box(net: Builder, settings: Settings, features: str, image: str) -> str:
    import numpy as np

    (rows, columns), (height, width) = net.image(features)[1:], net.image(image)[1:]
    height, width = settings.img_h or settings.img_size or height, settings.img_w or settings.img_size or width
    down = settings.step_h or settings.step or height / rows
    across = settings.step_w or settings.step or width / columns
    require(len(settings.variance) in (0, 1, 4), "needs one variance, or four")
    halves = np.array(_box_sizes(settings)) / 2
    require_room(rows, columns, len(halves), 8)
    centres = (np.stack(np.meshgrid(range(columns), range(rows)), -1)[:, :, None] + settings.offset) * [across, down]
    boxes = np.concatenate([centres - halves, centres + halves], -1) / ([width, height] * 2)
    boxes = boxes.clip(0, 1) if settings.clip else boxes
    variances = np.broadcast_to(settings.variance or [0.1], boxes.shape)
    return net.constant(Tensor.from_array(np.stack([boxes, variances]).astype("float32").reshape(1, 2, -1)))


def _limits(net: Builder, settings: Settings, priors: int) -> tuple[int, int]:
    """The candidates of each class and the detections in all. NMS_TRT needs 0 < keep <= top <= 4096."""
    wanted_top = priors if settings.nms_param.top_k < 0 else min(settings.nms_param.top_k, priors)
    most = wanted_top * (settings.num_classes - (0 <= settings.background_label_id < settings.num_classes))
    wanted_keep = most if settings.keep_top_k < 0 else min(settings.keep_top_k, most)
    require(wanted_keep > 0, "keeps no detections", "Check its top_k, keep_top_k and num_classes")
    top = min(wanted_top, MAX_TOP_K)
    keep = min(wanted_keep, top)
    if top < wanted_top:
        net.notes.append(f"Each class's best {top} boxes are candidates, which is NMS_TRT's limit, not {wanted_top}.")
    if keep < wanted_keep:
        net.notes.append(f"Only the best {keep} of up to {wanted_keep} detections are given: NMS_TRT stops at top_k.")
    return top, keep


@handles("DetectionOutput", block="detection_output_param", schema=DETECTION_OUTPUT, bottoms=(3, 4))
def detection_output(net: Builder, settings: Settings, locations: str, scores: str, priors: str, *image: str) -> str:
    """A fourth bottom is only for drawing."""
    require(settings.nms_param.eta == 1, "adapts its threshold (eta), which NMS_TRT cannot", PLUGIN_OR_CUT)
    require(settings.normalized_bbox, "has boxes in pixels, which NMS_TRT cannot give", PLUGIN_OR_CUT)
    require(not settings.clip, "clips boxes before it suppresses them, which NMS_TRT cannot", PLUGIN_OR_CUT)
    is_prior = net[priors].constant and not math.prod(net.shape(priors)) % 8
    require(is_prior and not net[locations].constant and not net[scores].constant, "needs priors as its third bottom")
    count, classes = math.prod(net.shape(priors)) // 8, settings.num_classes
    operands = []
    for x, role, each in (
        (locations, "offsets", 4 if settings.share_location else 4 * classes),
        (scores, "scores", classes),
    ):
        found = math.prod(net.inferred.item(x))
        problem = f"has {count} priors and {classes} classes, so it needs {count * each} {role}, but gets {found}"
        require(found == count * each, problem, "Check num_classes, the PriorBox layers and the num_output before it")
        operands.append(net.reshape(x, (net.inferred.batch, found, 1, 1)))
    operands.append(net.constant(net.inferred.tensor(priors)._replace(shape=(2, 4 * count, 1))))
    top, keep = _limits(net, settings, count)
    fields = {
        "shareLocation": settings.share_location,
        "varianceEncodedInTarget": settings.variance_encoded_in_target,
        "backgroundLabelId": settings.background_label_id,
        "numClasses": classes,
        "topK": top,
        "keepTopK": keep,
        "confidenceThreshold": max(settings.confidence_threshold, 0.0),
        "nmsThreshold": settings.nms_param.nms_threshold,
        "inputOrder": [0, 1, 2],
        "confSigmoid": 0,
        "codeType": CODES.split().index(settings.code_type),
    }
    net.notes.append("The boxes are clipped to the image, which Caffe leaves to the caller.")
    return net.step("Plugin", *operands, plugin="NMS_TRT", fields=CATALOGUE["NMS_TRT"].typed(fields, net.layer.name))
