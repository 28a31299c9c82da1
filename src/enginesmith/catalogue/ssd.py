"""The plugins of single-shot detectors."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from enginesmith.catalogue.spec import Field, Fields, Plugin, Shape, Unnoticed, require, require_positive, require_shape

if TYPE_CHECKING:
    pass

MAX_TOP_K = 4096
NMS_INPUTS = ("locations", "confidences", "priors")


def _grid_anchor(fields: Fields, maps: Sequence[tuple[int, int]]) -> list[Shape]:
    layers, ratios = fields["numLayers"], len(fields["aspectRatios"])
    require(layers > 1, f"has numLayers = {layers}, but it needs at least 2")
    require(len(maps) == layers, f"has numLayers = {layers}, but featureMapShapes describes {len(maps)} layers")
    require(ratios >= 3, f"has {ratios} aspectRatios, but it always reads at least 3")
    return [(2, height * width * (ratios + 1 if layer else 3) * 4, 1) for layer, (height, width) in enumerate(maps)]


def _square_anchors(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    return _grid_anchor(fields, [(side, side) for side in fields["featureMapShapes"]])


def _oblong_anchors(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    sides = fields["featureMapShapes"]
    require(len(sides) % 2 == 0, "needs featureMapShapes as pairs of height and width")
    return _grid_anchor(fields, list(zip(sides[::2], sides[1::2], strict=True)))


def _nms(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    order, classes, top, keep = fields["inputOrder"], fields["numClasses"], fields["topK"], fields["keepTopK"]
    require(sorted(order) == [0, 1, 2], f"has inputOrder = {order}, but it must hold 0, 1 and 2 once each")
    require_positive(fields, "numClasses", "topK", "keepTopK")
    require(top <= MAX_TOP_K, f"has topK = {top}, but its kernels stop at {MAX_TOP_K}")
    require(keep <= top, f"has keepTopK = {keep} above topK = {top}, and would then write no detections", Unnoticed)
    require(0 <= fields["codeType"] <= 3, f"has codeType = {fields['codeType']}, but it must be from 0 to 3")
    locations, confidences, priors = (inputs[position] for position in order)
    why = f" (inputOrder {order} gives the positions of locations, confidences and priors)"
    require_shape("priors", priors, (2, "4 * boxes", 1), why)
    boxes = priors[1] // 4
    wanted = boxes * 4 * (1 if fields["shareLocation"] else classes)
    require_shape("locations", locations, (wanted, 1, 1), f" for {boxes} priors{why}")
    if boxes and confidences[1:] == (1, 1) and confidences[0] % boxes == 0:
        found = confidences[0] // boxes
        require(found == classes, f"has numClasses = {classes}, but its input has {found}, the background included")
    require_shape("confidences", confidences, (boxes * classes, 1, 1), f" for {boxes} priors and {classes} classes")
    return [(1, keep, 7), (1, 1, 1)]


def _prior_box(fields: Fields, inputs: Sequence[Shape]) -> list[Shape]:
    require_shape("feature map", inputs[0], "CHW")
    require_shape("image", inputs[1], "CHW")
    small, large = fields["minSize"], fields.get("maxSize", [])
    require(small and min(small) > 0, "needs at least one minSize, and each must be above 0")
    paired = len(large) == len(small) and all(high > low for low, high in zip(small, large, strict=True))
    require(not large or paired, "needs either no maxSize, or a larger one for each minSize")
    require(min(fields["aspectRatios"], default=0) > 0, "needs at least one of aspectRatios, and each must be above 0")
    ratios = [1.0]
    for ratio in fields["aspectRatios"]:
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio] if fields["flip"] else [ratio]
    _, height, width = inputs[0]
    return [(2, height * width * (len(ratios) * len(small) + len(large)) * 4, 1)]


GRID_FIELDS = {
    "numLayers": Field("int", 6),
    "minSize": Field("float", 0.2),
    "maxSize": Field("float", 0.95),
    "aspectRatios": Field("floats"),
    "variance": Field("floats", length=4),
    "featureMapShapes": Field("ints"),
}

PLUGINS = (
    Plugin("GridAnchor_TRT", GRID_FIELDS, None, _square_anchors, "5.1", reads_inputs=False),
    Plugin("GridAnchorRect_TRT", GRID_FIELDS, None, _oblong_anchors, "6.0", reads_inputs=False),
    Plugin(
        "NMS_TRT",
        {
            "shareLocation": Field("int", 1),
            "varianceEncodedInTarget": Field("int", 0),
            "backgroundLabelId": Field("int", 0),
            "numClasses": Field("int"),
            "topK": Field("int"),
            "keepTopK": Field("int"),
            "confidenceThreshold": Field("float"),
            "nmsThreshold": Field("float"),
            "inputOrder": Field("ints", [0, 2, 1], length=3),
            "confSigmoid": Field("int"),
            "isNormalized": Field("int", 1),
            "codeType": Field("int", 3),
            "scoreBits": Field("int", optional=True),
            "isBatchAgnostic": Field("int", optional=True),
        },
        NMS_INPUTS,
        _nms,
        "5.1",
        order_field="inputOrder",
    ),
    Plugin(
        "PriorBox_TRT",
        {
            "minSize": Field("floats"),
            "maxSize": Field("floats", optional=True),
            "aspectRatios": Field("floats"),
            "variance": Field("floats", length=4),
            "flip": Field("int"),
            "clip": Field("int", 0),
            "imgH": Field("int", 0),
            "imgW": Field("int", 0),
            "stepH": Field("float", 0.0),
            "stepW": Field("float", 0.0),
            "offset": Field("float", 0.5),
        },
        ("features", "image"),
        _prior_box,
        "5.1",
    ),
)

COLUMNS = ["image", "class", "score", "xmin", "ymin", "xmax", "ymax"]
COMPARE = {"kind": "detections", "label": 1, "score": 2, "box": [3, 4, 5, 6]}
