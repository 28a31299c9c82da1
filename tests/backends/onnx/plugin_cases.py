"""Small graphs of one plugin each, with their inputs."""

import zlib

import numpy as np

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.graph.core import Graph
from enginesmith.graph.tensor import Tensor

PRIORS, CLASSES = 40, 4
VARIANCE = [0.1, 0.1, 0.2, 0.2]


def normal(*shape, spread=1.0):
    return lambda random: random.normal(0, spread, (2, *shape))


def uniform(*shape):
    return lambda random: random.uniform(0, 1, (2, *shape))


def boxes(count, *units, reach=0.0):
    """Corners in order, which may lie `reach` outside the image."""

    def draw(random):
        corners = np.sort(random.uniform(-reach, 1 + reach, (2, count, 2, 2)), 2)
        return corners.reshape(2, count, 4, *units)

    return draw


def priors():
    corners = boxes(PRIORS)(np.random.RandomState(0))[0]
    return np.stack([corners, np.broadcast_to(VARIANCE, corners.shape)]).reshape(2, -1, 1)


def normalize(across, shared):
    weights = [2.0] if shared else [0.5, 1.5, 2.0]
    fields = {"acrossSpatial": across, "channelShared": shared, "eps": 1e-6, "nbWeights": 1, "weights": weights}
    return "Normalize_TRT", fields, normal(3, 4, 5)


def prior_box(**changes):
    fields = {"minSize": [6.0, 9.0], "aspectRatios": [2.0, 3.0], "variance": VARIANCE, "flip": 1, "clip": 0}
    fields |= {"imgH": 0, "imgW": 0, "stepH": 0.0, "stepW": 0.0, "offset": 0.5}
    return "PriorBox_TRT", fields | changes, normal(2, 3, 4), normal(3, 24, 36)


def grid(plugin, sides):
    fields = {"numLayers": 3, "minSize": 0.2, "maxSize": 0.9, "aspectRatios": [1.0, 2.0, 0.5, 3.0]}
    return plugin, fields | {"variance": VARIANCE, "featureMapShapes": sides}, normal(1, 1, 1)


def nms(**changes):
    fields = {"shareLocation": 1, "varianceEncodedInTarget": 0, "backgroundLabelId": 0, "numClasses": CLASSES}
    fields |= {"topK": PRIORS, "keepTopK": 30, "confidenceThreshold": 0.3, "nmsThreshold": 0.3, "inputOrder": [0, 1, 2]}
    fields |= {"confSigmoid": 0, "isNormalized": 1, "codeType": 3} | changes
    offsets = normal(PRIORS * 4 * (1 if fields["shareLocation"] else CLASSES), 1, 1, spread=0.2)
    return "NMS_TRT", fields, offsets, uniform(PRIORS * CLASSES, 1, 1), priors()


PROPOSAL = {
    "input_height": 48, "input_width": 64, "rpn_stride": 8, "pre_nms_top_n": 100, "post_nms_top_n": 20,
    "roi_min_size": 8.0, "nms_iou_threshold": 0.5, "anchor_sizes": [12.0, 24.0], "anchor_ratios": [1.0, 2.0],
}  # fmt: skip

# For each: the plugin, its fields, and its operands. An array is a constant.
CASES = {
    "flatten_concat": ("FlattenConcat_TRT", {"axis": 1, "ignoreBatch": 0}, normal(2, 3, 4), normal(5, 3, 4)),
    "normalize": normalize(0, 0),
    "normalize_shared": normalize(0, 1),
    "normalize_across": normalize(1, 0),
    "normalize_across_shared": normalize(1, 1),
    "resize": ("ResizeNearest_TRT", {"scale": 3.0}, normal(2, 3, 4)),
    "resize_unevenly": ("ResizeNearest_TRT", {"scale": 1.5}, normal(2, 5, 4)),
    "leaky_relu": ("LReLU_TRT", {"negSlope": 0.25}, normal(2, 3, 4)),
    "batch_tile": ("BatchTilePlugin_TRT", {}, normal(1, 1, 1), np.arange(24).reshape(1, 2, 3, 4)),
    "prior_box": prior_box(maxSize=[10.0, 15.0]),
    "prior_box_clipped": prior_box(flip=0, clip=1, imgH=30, imgW=40, stepH=9.0, stepW=11.0, offset=0.25),
    "grid_anchor": grid("GridAnchor_TRT", [4, 2, 1]),
    "grid_anchor_oblong": grid("GridAnchorRect_TRT", [3, 5, 2, 3, 1, 2]),
    "nms": nms(confSigmoid=1, confidenceThreshold=0.6),
    "nms_corner": nms(codeType=0, backgroundLabelId=-1),
    "nms_centre_size": nms(codeType=1, topK=6, keepTopK=6),
    "nms_corner_size": nms(codeType=2, varianceEncodedInTarget=1, confidenceThreshold=0.9),
    "nms_by_class": nms(codeType=1, shareLocation=0),
    "nms_in_pixels": nms(isNormalized=0, nmsThreshold=0.6),
    "crop": ("CropAndResize", {"crop_height": 3, "crop_width": 4}, normal(2, 6, 7), boxes(5, 1, reach=0.2)),
    "crop_to_a_point": ("CropAndResize", {"crop_height": 1, "crop_width": 1}, normal(2, 6, 7), boxes(5, 1)),
    "proposal": ("Proposal", PROPOSAL, uniform(4, 6, 8), normal(16, 6, 8, spread=0.3)),
}


def build(names):
    """One graph with an output for each of these cases, and a batch of two for its inputs."""
    graph, feeds = Graph(outputs=names), {}
    for name in names:
        plugin, fields, *operands = CASES[name]
        random, inputs = np.random.RandomState(zlib.crc32(name.encode())), []
        for number, operand in enumerate(operands):
            inputs.append(f"{name}/{number}")
            if callable(operand):
                values = feeds[inputs[-1]] = operand(random).astype("float32")
                graph.add(inputs[-1], "Input", dtype=DType("float32"), shape=Dims((-1, *values.shape[1:])))
            else:
                graph.add_constant(inputs[-1], Tensor.from_array(operand.astype("float32")))
        if plugin.startswith("GridAnchor"):
            graph.add(
                name, "Concat", [graph.add(f"{name}/layers", "Plugin", inputs, plugin=plugin, fields=fields)], axis=2
            )
        else:
            graph.add(name, "Plugin", inputs, plugin=plugin, fields=fields)
    return graph, feeds
