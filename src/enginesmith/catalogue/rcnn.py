"""The plugins of Mask R-CNN and Faster R-CNN."""

import math
from collections.abc import Sequence

from enginesmith.catalogue.spec import Field, Fields, Plugin, Shape, require, require_positive, require_shape

# Compiled into ProposalLayer_TRT.
ANCHOR_SIZES = (32, 64, 128, 256, 512)
ANCHOR_STRIDES = (4, 8, 16, 32, 64)
ANCHOR_RATIOS = (0.5, 1, 2)
DEFAULT_IMAGE = (3, 1024, 1024)
MAX_PROPOSALS = 1024  # what the suppression kernel holds; only from TensorRT 8.4 on does the plugin check it

MAX_BOXES = 4096
MAX_CLASSES = 253


def anchor_count(height: int, width: int) -> int:
    return sum(math.ceil(height / step) * math.ceil(width / step) for step in ANCHOR_STRIDES) * len(ANCHOR_RATIOS)


def _proposal_layer(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    require_positive(fields, "prenms_topk", "keep_topk", "iou_threshold")
    top = fields["prenms_topk"]
    require(top <= MAX_BOXES, f"has prenms_topk = {top}, but its kernels stop at {MAX_BOXES}")
    _, height, width = fields.get("image_size", DEFAULT_IMAGE)
    anchors, why = anchor_count(height, width), f" for its own anchors at image_size {height} x {width}"
    require_shape("scores", inputs[0], (anchors, 2, 1), why)
    require_shape("offsets", inputs[1], (anchors, 4, 1), why)
    return [(fields["keep_topk"], 4)]


def _pyramid_roi_align(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    require_positive(fields, "pooled_size")
    require_shape("boxes", inputs[0], ("R", 4))
    for level, shape in enumerate(inputs[1:], 2):
        require_shape(f"map p{level}", shape, "CHW")
        require_shape(f"map p{level}", shape, (inputs[1][0], *"HW"), ", channels first")
    return [(inputs[0][0], inputs[1][0], fields["pooled_size"], fields["pooled_size"])]


def _detection_layer(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    require_positive(fields, "num_classes", "keep_topk", "iou_threshold")
    require(fields["score_threshold"] >= 0, "has a negative score_threshold")
    offsets, probabilities, boxes = inputs
    classes = fields["num_classes"]
    require(classes <= MAX_CLASSES, f"has {classes} classes, but its kernels stop at {MAX_CLASSES}")
    require_shape("boxes", boxes, ("R", 4))
    require(boxes[0] <= MAX_BOXES, f"gets {boxes[0]} boxes, but its kernels stop at {MAX_BOXES}")
    require_shape("offsets", offsets, (boxes[0], classes * 4, 1, 1), f" for num_classes = {classes}")
    require_shape("probabilities", probabilities, (boxes[0], classes, 1, 1), f" for num_classes = {classes}")
    return [(fields["keep_topk"], 6)]


def _special_slice(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    require_shape("detections", inputs[0], ("R", 6))
    return [(inputs[0][0], 4)]


def _crop_and_resize(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    require_positive(fields, "crop_height", "crop_width")
    features, boxes = inputs
    require_shape("feature map", features, "CHW")
    require(math.prod(boxes[1:]) == 4, f"needs four values for each box, but gets {list(boxes)}")
    return [(boxes[0], features[0], fields["crop_height"], fields["crop_width"])]


def _proposal(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    sizes = "input_height", "input_width", "rpn_stride", "pre_nms_top_n", "post_nms_top_n", "nms_iou_threshold"
    require_positive(fields, *sizes)
    require(fields["roi_min_size"] >= 0, "has a negative roi_min_size")
    anchors = len(fields["anchor_sizes"]) * len(fields["anchor_ratios"])
    require_shape("objectness", inputs[0], (anchors, *"HW"), f" for {anchors} anchors in each cell")
    require_shape("offsets", inputs[1], (anchors * 4, *inputs[0][1:]))
    return [(fields["post_nms_top_n"], 4, 1)]


PLUGINS = (
    Plugin(
        "ProposalLayer_TRT",
        {
            "prenms_topk": Field("int"),
            "keep_topk": Field("int"),
            "iou_threshold": Field("float"),
            "image_size": Field("ints", optional=True, length=3),
        },
        ("scores", "offsets"),
        _proposal_layer,
        "6.0",
    ),
    Plugin(
        "PyramidROIAlign_TRT",
        {
            "pooled_size": Field("int"),
            "image_size": Field("ints", optional=True, length=2),
            "fpn_scale": Field("int", optional=True),
            "roi_coords_absolute": Field("int", optional=True),
            "roi_coords_swap": Field("int", optional=True),
            "roi_coords_plusone": Field("int", optional=True),
            "roi_coords_transform": Field("int", optional=True),
            "sampling_ratio": Field("int", optional=True),
            "legacy": Field("int", optional=True),
        },
        ("boxes", "p2", "p3", "p4", "p5"),
        _pyramid_roi_align,
        "6.0",
    ),
    Plugin(
        "DetectionLayer_TRT",
        {
            "num_classes": Field("int"),
            "keep_topk": Field("int"),
            "score_threshold": Field("float"),
            "iou_threshold": Field("float"),
        },
        ("offsets", "probabilities", "boxes"),
        _detection_layer,
        "6.0",
    ),
    Plugin("SpecialSlice_TRT", {}, ("detections",), _special_slice, "6.0"),
    Plugin(
        "CropAndResize",
        {"crop_height": Field("int"), "crop_width": Field("int")},
        ("features", "boxes"),
        _crop_and_resize,
        "5.1",
    ),
    Plugin(
        "Proposal",
        {
            "input_height": Field("int"),
            "input_width": Field("int"),
            "rpn_stride": Field("int"),
            "pre_nms_top_n": Field("int"),
            "post_nms_top_n": Field("int"),
            "roi_min_size": Field("float"),
            "nms_iou_threshold": Field("float"),
            "anchor_sizes": Field("floats"),
            "anchor_ratios": Field("floats"),
        },
        ("objectness", "offsets"),
        _proposal,
        "5.1",
    ),
)
