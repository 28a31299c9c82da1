"""What TensorRT's detection plugins compute, in numpy, written from their description and apart from the product.

Each function takes a node's fields and its inputs for one image, and returns its outputs.
"""

import itertools

import numpy as np


def suppress(boxes, threshold):
    """Positions of the boxes that survive, from boxes sorted best first."""
    areas = np.maximum(boxes[:, 2:] - boxes[:, :2], 0).prod(1)
    alive = np.ones(len(boxes), bool)
    for best in range(len(boxes)):
        if alive[best]:
            rest = boxes[best + 1 :]
            shared = np.minimum(rest[:, 2:], boxes[best, 2:]) - np.maximum(rest[:, :2], boxes[best, :2])
            shared = np.maximum(shared, 0).prod(1)
            alive[best + 1 :] &= shared <= threshold * (areas[best] + areas[best + 1 :] - shared)
    return np.flatnonzero(alive)


def best(scores, count):
    return np.argsort(-scores, kind="stable")[:count]


def padded(rows, count, blank):
    return np.array([*rows, *[blank] * count][:count], "f4")


def move(boxes, offsets):
    """Shift the centres by the first two offsets and stretch the sides by the others."""
    sides = boxes[:, 2:] - boxes[:, :2]
    centres = boxes[:, :2] + sides * (0.5 + offsets[:, :2])
    halves = sides * np.exp(offsets[:, 2:]) / 2
    return np.hstack([centres - halves, centres + halves])


def grid_anchor(fields):
    count, low, high, ratios = (fields[key] for key in ("numLayers", "minSize", "maxSize", "aspectRatios"))
    scales = [low + (high - low) * layer / (count - 1) for layer in range(count)] + [1]
    outputs = []
    for layer, side in enumerate(fields["featureMapShapes"]):
        if layer == 0:
            shapes = list(zip((0.1, low, low), ratios[:3], strict=True))
        else:
            shapes = [(scales[layer], ratio) for ratio in ratios] + [((scales[layer] * scales[layer + 1]) ** 0.5, 1)]
        boxes = []
        for row, column, (scale, ratio) in itertools.product(range(side), range(side), shapes):
            x, y, width, height = (column + 0.5) / side, (row + 0.5) / side, scale * ratio**0.5, scale / ratio**0.5
            boxes.append([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        outputs.append(np.array([boxes, [fields["variance"]] * len(boxes)], "f4").reshape(2, -1, 1))
    return outputs


def nms(fields, *inputs):
    locations, confidences, priors = (inputs[position] for position in fields["inputOrder"])
    offsets, (anchors, variances) = locations.reshape(-1, 4), priors.reshape(2, -1, 4)
    assert fields["shareLocation"] and fields["isNormalized"] and fields["keepTopK"] <= fields["topK"]
    if fields["codeType"] == 3:
        boxes = move(anchors, offsets[:, [1, 0, 3, 2]] * variances)
    elif fields["codeType"] == 1:
        boxes = move(anchors, offsets * variances)
    else:
        assert fields["codeType"] == 2 and fields["varianceEncodedInTarget"]
        boxes = anchors + offsets * np.tile(anchors[:, 2:] - anchors[:, :2], 2)
    scores = confidences.reshape(len(boxes), fields["numClasses"])
    scores = 1 / (1 + np.exp(-scores)) if fields["confSigmoid"] else scores
    rows = []
    for label in set(range(fields["numClasses"])) - {fields["backgroundLabelId"]}:
        chosen = best(scores[:, label], fields["topK"])
        chosen = chosen[scores[chosen, label] > fields["confidenceThreshold"]]
        floor = sorted(row[2] for row in rows)[-fields["keepTopK"]] if len(rows) >= fields["keepTopK"] else 0
        chosen = chosen[scores[chosen, label] >= floor]  # only to save time: the others can't make the cut
        for box in chosen[suppress(boxes[chosen], fields["nmsThreshold"])]:
            rows.append([0, label, scores[box, label], *boxes[box].clip(0, 1)])
    rows.sort(key=lambda row: -row[2])
    return [padded(rows, fields["keepTopK"], [0, -1, 0, 0, 0, 0, 0])[None], np.zeros((1, 1, 1), "f4")]


def refine(boxes, offsets):
    return move(boxes, offsets * np.float32([0.1, 0.1, 0.2, 0.2])).clip(0, 1)


def proposal_layer(fields, scores, offsets):
    _, height, width = fields.get("image_size", (3, 1024, 1024))
    anchors = [
        [y - size / ratio**0.5 / 2, x - size * ratio**0.5 / 2, y + size / ratio**0.5 / 2, x + size * ratio**0.5 / 2]
        for size in (32, 64, 128, 256, 512)
        for y, x, ratio in itertools.product(range(0, height, size // 8), range(0, width, size // 8), (0.5, 1, 2))
    ]
    anchors = (np.array(anchors) - [0, 0, 1, 1]) / ([height - 1, width - 1] * 2)
    chosen = best(scores[:, 1, 0], fields["prenms_topk"])
    boxes = refine(anchors[chosen], offsets[chosen, :, 0])
    return [padded(boxes[suppress(boxes, fields["iou_threshold"])], fields["keep_topk"], [0] * 4)]


def pyramid_roi_align(fields, boxes, *maps):
    side = fields["pooled_size"]
    crops = np.zeros((len(boxes), len(maps[0]), side, side), "f4")
    for crop, box in zip(crops, boxes, strict=True):
        area = (box[2] - box[0]) * (box[3] - box[1])
        values = maps[sum(area > 2 * 224**2 / (16 * 1024**2) * step for step in (1, 4, 16))]
        for axis in (1, 2):
            last = values.shape[axis] - 1
            at = np.linspace(box[axis - 1] * last, box[axis + 1] * last, side)
            low = np.floor(at).astype(int)
            share = (at - low).reshape(-1, *[1] * (2 - axis))
            values = values.take(low, axis) * (1 - share) + values.take(np.minimum(low + 1, last), axis) * share
        crop[...] = values
    return [crops]


def detection_layer(fields, offsets, probabilities, boxes):
    scores, labels = probabilities[..., 0, 0].max(1), probabilities[..., 0, 0].argmax(1)
    boxes = refine(boxes, offsets.reshape(len(boxes), fields["num_classes"], 4)[np.arange(len(boxes)), labels])
    rows = []
    for label in range(1, fields["num_classes"]):
        chosen = best(scores, len(scores))
        chosen = chosen[(labels[chosen] == label) & (scores[chosen] >= fields["score_threshold"])]
        rows += [[*boxes[at], label, scores[at]] for at in chosen[suppress(boxes[chosen], fields["iou_threshold"])]]
    return [padded(sorted(rows, key=lambda row: -row[5]), fields["keep_topk"], [0, 0, 0, 0, -1, 0])]


PLUGINS = {
    "NMS_TRT": nms,
    "ProposalLayer_TRT": proposal_layer,
    "PyramidROIAlign_TRT": pyramid_roi_align,
    "DetectionLayer_TRT": detection_layer,
    "SpecialSlice_TRT": lambda fields, detections: [detections[:, :4]],
}
