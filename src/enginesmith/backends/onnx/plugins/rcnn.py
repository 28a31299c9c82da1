"""The plugins of Mask R-CNN and Faster R-CNN."""

import math

import numpy as np

from enginesmith.backends.onnx.plugins import boxes as box
from enginesmith.backends.onnx.plugins.expressions import Fields, Operand, Term, form, join
from enginesmith.catalogue import rcnn
from enginesmith.detectors.anchors import anchors
from enginesmith.detectors.mask_rcnn import LEAST_SCORE, OFFSET_FACTORS


def _refined(boxes: Term, offsets: Term) -> Term:
    return box.moved(boxes, offsets * np.array(OFFSET_FACTORS)).clip(0, 1)


@form("ProposalLayer_TRT")
def proposal_layer(fields: Fields, scores: Operand, offsets: Operand) -> Term:
    count, moves = scores.shape[0], offsets.term()
    table = moves.lift(anchors(*fields.get("image_size", rcnn.DEFAULT_IMAGE)[1:]))

    def boxes_at(positions: Term) -> Term:
        return _refined(table.apply("Gather", positions, axis=0), moves.rows(count, 4, positions))

    foreground = scores.term(count, 2)[..., 1:2].reshape(1, count)
    candidates = min(fields["prenms_topk"], count)
    return box.propose(foreground, boxes_at, candidates, fields["keep_topk"], fields["iou_threshold"])


@form("PyramidROIAlign_TRT")
def pyramid_roi_align(fields: Fields, operand: Operand, *maps: Operand) -> Term:
    boxes, size = operand.term(), fields["pooled_size"]
    sides = boxes[..., 2:4] - boxes[..., 0:2]
    least = 2 * 224**2 / (16 * fields.get("image_area", math.prod(rcnn.DEFAULT_IMAGE[1:])))
    larger = (sides[..., 0:1] * sides[..., 1:2]).above(least * np.array([1, 4, 16]))
    levels = larger.apply("ReduceSum", axes=[2], keepdims=1).cast("int64")
    _, heights, widths = np.transpose([level.shape for level in maps])
    ends = np.cumsum(heights * widths)
    chosen = [levels.lift(column).apply("Gather", levels, axis=0) for column in ([0, *ends[:-1]], heights, widths)]
    pixels = join([level.pixels() for level in maps], 1)
    return box.crop(pixels, int(ends[-1]), maps[0].shape[0], boxes, operand.shape[0], (size, size), chosen)


@form("DetectionLayer_TRT")
def detection_layer(fields: Fields, offsets: Operand, probabilities: Operand, proposals: Operand) -> Term:
    count, classes, keep = proposals.shape[0], fields["num_classes"], fields["keep_topk"]
    scores, labels = probabilities.term(count, classes).best(1)
    positions = labels.reshape(1, count) + np.arange(count)[None] * classes
    boxes = _refined(proposals.term(), offsets.term().rows(count * classes, 4, positions))

    objects = np.arange(1, max(classes, 2)).reshape(1, -1, 1)
    is_its_class = 1 - (labels.cast("float32").reshape(1, 1, count) - objects).apply("Abs").clip(0, 1)
    just_below = float(np.nextafter(np.float32(fields["score_threshold"]), np.float32(-1)))
    floor = max(just_below, fields.get("least_score", LEAST_SCORE))
    by_class = box.only(scores.reshape(1, 1, count), is_its_class)
    kept = box.suppress(boxes, by_class, fields["iou_threshold"], keep, floor)

    found = min(keep, count)
    best, positions = kept.apply("ReduceMax", axes=[1], keepdims=0).best(found)
    rows = join([boxes, labels.cast("float32") + 1, scores]).rows(count, 6, positions) * box.running(best)
    return box.padded(rows, found, keep, [0] * 6) - np.eye(6)[4]  # an unused row's class is -1


@form("SpecialSlice_TRT")
def special_slice(fields: Fields, detections: Operand) -> Term:
    return detections.term()[..., 0:4]


@form("CropAndResize")
def crop_and_resize(fields: Fields, features: Operand, operand: Operand) -> Term:
    (channels, height, width), boxes = features.shape, operand.term()
    size, whole = (fields["crop_height"], fields["crop_width"]), [boxes.ints([[[n]]]) for n in (0, height, width)]
    return box.crop(features.pixels(), height * width, channels, boxes, operand.shape[0], size, whole)


@form("Proposal")
def proposal(fields: Fields, objectness: Operand, offsets: Operand) -> Term:
    kinds, height, width = objectness.shape
    count, last = kinds * height * width, np.array([fields["input_width"], fields["input_height"]] * 2) - 1
    roots = np.sqrt(fields["anchor_ratios"])
    halves = np.array([(size * root, size / root) for size in fields["anchor_sizes"] for root in roots]) / 2
    centres = (np.stack(np.meshgrid(range(width), range(height)), -1)[:, :, None] + 0.5) * fields["rpn_stride"]
    corners = np.concatenate([centres - halves, centres + halves], -1).reshape(1, count, 4)
    boxes = box.moved(corners, offsets.pixels().reshape(1, count, 4)).apply("Relu").apply("Min", last)
    shorter = (boxes[..., 2:4] - boxes[..., 0:2]).apply("ReduceMin", axes=[2], keepdims=0)
    scores = box.only(objectness.pixels().reshape(1, count), shorter.above(fields["roi_min_size"]))
    settings = min(fields["pre_nms_top_n"], count), fields["post_nms_top_n"], fields["nms_iou_threshold"]
    chosen = box.propose(scores, lambda positions: boxes.rows(count, 4, positions), *settings, pixel=1)
    return (chosen / last)[..., [1, 0, 3, 2]].being(1, fields["post_nms_top_n"], 4)
