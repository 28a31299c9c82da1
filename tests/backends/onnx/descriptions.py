"""What the plugins that tests/detectors/arithmetic.py lacks compute, element by element, from their description.

Each function takes a node's fields and its inputs for one image.
"""

import itertools

import numpy as np

from tests.detectors import arithmetic


def normalize(fields, x):
    unit = x / np.sqrt((x * x).sum(None if fields["acrossSpatial"] else 0) + fields["eps"])
    weights = np.reshape(fields["weights"], (-1, 1, 1))
    return unit / weights if fields["acrossSpatial"] and not fields["channelShared"] else unit * weights


def resize(fields, x):
    rows, columns = ([int(at / fields["scale"]) for at in range(int(side * fields["scale"]))] for side in x.shape[1:])
    return x[:, rows][:, :, columns]


def with_variances(fields, boxes):
    return np.array([boxes, [fields["variance"]] * len(boxes)]).reshape(2, -1, 1)


def prior_box(fields, features, image):
    height, width = fields["imgH"] or image.shape[1], fields["imgW"] or image.shape[2]
    down, across = fields["stepH"] or height / features.shape[1], fields["stepW"] or width / features.shape[2]
    ratios = [value for ratio in fields["aspectRatios"] for value in (ratio, 1 / ratio)[: 1 + fields["flip"]]]
    boxes = []
    for row, column, (at, side) in itertools.product(*map(range, features.shape[1:]), enumerate(fields["minSize"])):
        x, y = (column + fields["offset"]) * across, (row + fields["offset"]) * down
        sizes = [(side, side), *(((side * large) ** 0.5,) * 2 for large in fields.get("maxSize", [])[at : at + 1])]
        for w, h in sizes + [(side * ratio**0.5, side / ratio**0.5) for ratio in ratios]:
            boxes.append([(x - w / 2) / width, (y - h / 2) / height, (x + w / 2) / width, (y + h / 2) / height])
    return with_variances(fields, np.clip(boxes, 0, 1) if fields["clip"] else boxes)


def oblong_anchors(fields, _):
    """Each layer has the sizes of a square grid's, around its own centres."""
    single = arithmetic.grid_anchor(fields | {"featureMapShapes": [1] * fields["numLayers"]})
    sides, boxes = np.reshape(fields["featureMapShapes"], (-1, 2)), []
    for layer, (height, width) in zip(single, sides, strict=True):
        for row, column in itertools.product(range(height), range(width)):
            boxes += list(layer[0].reshape(-1, 4) - 0.5 + [(column + 0.5) / width, (row + 0.5) / height] * 2)
    return with_variances(fields, boxes)


def nms(fields, locations, confidences, priors):
    anchors, variances = priors.reshape(2, -1, 4)
    scores, code, rows = confidences.reshape(len(anchors), -1), fields["codeType"], []
    scores = 1 / (1 + np.exp(-scores)) if fields["confSigmoid"] else scores
    for label in set(range(fields["numClasses"])) - {fields["backgroundLabelId"]}:
        offsets = locations.reshape(len(anchors), -1, 4)[:, 0 if fields["shareLocation"] else label]
        offsets = offsets[:, [1, 0, 3, 2]] if code == 3 else offsets
        offsets = offsets if fields["varianceEncodedInTarget"] and code != 3 else offsets * variances
        sides = np.tile(anchors[:, 2:] - anchors[:, :2], 2) if code == 2 else 1
        boxes = arithmetic.move(anchors, offsets) if code % 2 else anchors + offsets * sides
        chosen = arithmetic.best(scores[:, label], fields["topK"])
        chosen = chosen[scores[chosen, label] > fields["confidenceThreshold"]]
        compared = boxes[chosen] + np.array([0, 0, 1, 1]) * (not fields["isNormalized"])
        for box in chosen[arithmetic.suppress(compared, fields["nmsThreshold"])]:
            rows.append([0, label, scores[box, label], *boxes[box].clip(0, 1)])
    rows.sort(key=lambda row: -row[2])
    return arithmetic.padded(rows, fields["keepTopK"], [0, -1, 0, 0, 0, 0, 0])[None]


def crop_and_resize(fields, features, boxes):
    size, last = (fields["crop_height"], fields["crop_width"]), np.array(features.shape[1:]) - 1
    crops = np.zeros((len(boxes), len(features), *size))
    for (number, box), i, j in itertools.product(enumerate(boxes.reshape(-1, 2, 2)), *map(range, size)):
        shares = [at / (count - 1) if count > 1 else 0.5 for at, count in zip((i, j), size, strict=True)]
        point = (box[0] + (box[1] - box[0]) * shares) * last
        if (point >= 0).all() and (point <= last).all():
            down, across = (np.maximum(1 - abs(np.arange(n + 1) - at), 0) for n, at in zip(last, point, strict=True))
            crops[number, :, i, j] = features @ across @ down
    return crops


def proposal(fields, objectness, offsets):
    kinds = list(itertools.product(fields["anchor_sizes"], fields["anchor_ratios"]))
    last, found = np.array([fields["input_width"], fields["input_height"]] * 2) - 1, []
    for (kind, row, column), score in np.ndenumerate(objectness):
        centre = (np.array([column, row]) + 0.5) * fields["rpn_stride"]
        half = kinds[kind][0] * kinds[kind][1] ** np.array([0.5, -0.5]) / 2
        moves = offsets[4 * kind : 4 * kind + 4, row, column]
        box = arithmetic.move(np.r_[centre - half, centre + half][None], moves[None])[0].clip(0, last)
        if min(box[2:] - box[:2]) > fields["roi_min_size"]:
            found.append([-score, *box])
    boxes = np.array(sorted(found))[: fields["pre_nms_top_n"], 1:]
    boxes = boxes[arithmetic.suppress(boxes + np.array([0, 0, 1, 1]), fields["nms_iou_threshold"])] / last
    return arithmetic.padded(boxes[:, [1, 0, 3, 2]], fields["post_nms_top_n"], [0] * 4)[..., None]


PLUGINS = {
    "FlattenConcat_TRT": lambda fields, *inputs: np.concatenate(inputs, None).reshape(-1, 1, 1),
    "Normalize_TRT": normalize,
    "ResizeNearest_TRT": resize,
    "LReLU_TRT": lambda fields, x: np.where(x < 0, x * fields["negSlope"], x),
    "BatchTilePlugin_TRT": lambda fields, batch, tile: tile[0],
    "PriorBox_TRT": prior_box,
    "GridAnchor_TRT": lambda fields, _: np.concatenate(arithmetic.grid_anchor(fields), 1),
    "GridAnchorRect_TRT": oblong_anchors,
    "NMS_TRT": nms,
    "CropAndResize": crop_and_resize,
    "Proposal": proposal,
}
