"""The preset for SSDs exported by TensorFlow's Object Detection API."""

from typing import TYPE_CHECKING, Any

from enginesmith.base.errors import UsageError
from enginesmith.catalogue.plugin_limits import NATIVE_SUPPRESSION, PluginLimit
from enginesmith.catalogue.ssd import COLUMNS, COMPARE, MAX_TOP_K
from enginesmith.detectors.reading import Reader
from enginesmith.detectors.ssd import anchors, layers, model
from enginesmith.graph.core import Graph, source
from enginesmith.graph.surgery import Surgeon, upstream
from enginesmith.graph.surgery_result import SurgeryResult

if TYPE_CHECKING:
    from enginesmith.graph.request import Request

WHAT = "an SSD exported by TensorFlow's Object Detection API"
IMAGE, DETECTIONS = "Input", "NMS"
RESULTS = ("detection_boxes", "detection_scores", "detection_classes", "num_detections")
CORNER_SIZE, TF_CENTER = 2, 3  # NMS_TRT's codeType
CANDIDATES = 512  # in each class, before suppression: the most that the plugin's smallest kernel takes


def recognises(graph: Graph) -> bool:
    return all(name in graph.nodes for name in RESULTS) and any(
        name.startswith(model.DECODE + "/") for name in graph.nodes
    )


def apply(surgeon: Surgeon, request: "Request") -> SurgeryResult:
    graph = surgeon.graph
    reader = Reader(graph, "SSD", "Export it again with the Object Detection API's export_inference_graph.py.")
    graph.outputs = [DETECTIONS if source(name) in RESULTS else name for name in graph.outputs] or [DETECTIONS]
    boxes = model.boxes(reader)
    image = model.image(reader, boxes.heads)
    _check_size(image, request)
    prepared = _describe_input(image)
    detects = not all(name in graph for name in graph.outputs)  # or else all come before the post-processing
    if detects:
        scores, suppression = model.scores(reader), model.suppression(reader)
        needed = upstream(graph.nodes, [*boxes.heads, *scores.heads, boxes.anchors, *graph.outputs])
        graph.nodes = {name: node for name, node in graph.nodes.items() if name in needed}
    surgeon.replace_input({image.tensor: graph[image.tensor]}, IMAGE, (*image.size, 3), "float32")
    if not detects:
        return prepared

    notes = []
    if request.companion:
        from enginesmith.detectors.ssd import config

        notes += config.compare(request.companion, image, scores, suppression)
    keep = min(suppression.total, suppression.per_class * (scores.classes - scores.background))
    limits = _add_suppression(reader, boxes, scores, suppression, keep)
    reference: dict[str, Any] = {**prepared.reference, "first_label": int(scores.background)}
    if suppression.per_class < keep:
        graph[DETECTIONS].attrs["unlimited"]["per_class"] = suppression.per_class
        limits.append(
            f"The model gives at most {suppression.per_class} detections of each class, but NMS_TRT only limits the "
            f"total, {keep}, so an engine with that plugin may give others."
        )
        raised = {"constants": dict.fromkeys(suppression.limits, keep)}
        limit = PluginLimit(text=limits[-1], lifted_from=list(NATIVE_SUPPRESSION), reference=raised)
        reference["plugin_limits"] = [limit]
    if not scores.background:
        notes.append("The model has no background class, so the engine counts classes from 0 and TensorFlow from 1.")
    rule = COMPARE | {"keeps_outside": graph[DETECTIONS].attrs["unlimited"]["drops_empty"]}
    outputs = {DETECTIONS: {"compare": rule, "columns": COLUMNS}}
    return prepared._replace(notes=[*notes, *limits], limits=limits, reference=reference, outputs=outputs)


def _describe_input(image: model.Image) -> SurgeryResult:
    ends = [(pixel - mean) * image.scale for pixel in (0, 255) for mean in image.mean]
    return SurgeryResult(
        family="ssd",
        preprocessing={
            "size": list(image.size),
            "resize": "stretch",
            "channels": "RGB",
            "mean": image.mean,
            "scale": image.scale,
        },
        # The original takes its clipping window from the size of the raw image.
        reference={"zeros": {image.raw: image.raw_shape[1:]}, "batch": image.raw_shape[0]},
        inputs={IMAGE: {"sample_range": [round(min(ends), 4), round(max(ends), 4)]}},
    )


def _check_size(image: model.Image, request: "Request") -> None:
    for name in (IMAGE, "image_tensor"):
        if tuple(request.inputs.get(name, (*image.size, 3))) != (*image.size, 3):
            raise UsageError(
                f"This SSD's anchors are made for {image.size[0]}x{image.size[1]}x3, which is not the size given for "
                f"{name!r}. Leave the size out, or export the model with another `fixed_shape_resizer`."
            )


def _add_suppression(
    reader: Reader, boxes: model.Boxes, scores: model.Scores, suppression: model.Suppression, keep: int
) -> list[str]:
    if not 0 < keep <= MAX_TOP_K:
        raise reader.unsupported(
            f"gives {keep} detections, and NMS_TRT from 1 to {MAX_TOP_K}",
            "Export it with another `max_total_detections`.",
        )
    if scores.converter == "Identity" and suppression.score_threshold < 0:
        raise reader.unsupported("keeps negative scores, which NMS_TRT can't sort", "Give it a `score_converter`.")
    priors = anchors.compute(reader, boxes.anchors)
    build = layers.Builder(reader.graph, len(priors))
    locations, penalties = build.join("concat_box_loc", boxes.heads, 4), None
    if suppression.clips_first:
        locations, penalties = build.clipped_corners(locations, priors, boxes.factors)
    y, x, height, width = boxes.factors
    top = min(max(CANDIDATES, 4 * keep), MAX_TOP_K, len(priors))
    build.plugin(
        DETECTIONS,
        "NMS_TRT",
        locations,
        build.priors(priors, [x, y, width, height]),
        build.confidences(scores, penalties),
        inputOrder=[0, 2, 1],
        numClasses=scores.classes,
        backgroundLabelId=0 if scores.background else -1,
        codeType=CORNER_SIZE if suppression.clips_first else TF_CENTER,
        varianceEncodedInTarget=suppression.clips_first,
        confSigmoid=scores.converter == "Sigmoid",
        confidenceThreshold=max(suppression.score_threshold, 0.0),
        nmsThreshold=suppression.iou_threshold,
        topK=top,
        keepTopK=min(keep, top),
    )
    drops_empty = suppression.drops_empty and not penalties
    reader.graph[DETECTIONS].attrs["unlimited"] = {"topK": len(priors), "drops_empty": drops_empty}
    limits = []
    if top < len(priors):
        limits.append(
            f"NMS_TRT suppresses among each class's best {top} boxes (topK), and the model among all {len(priors)}. "
            f"Results differ only where more than {top} boxes of one class outscore the last detection."
        )
    if drops_empty:
        limits.append(
            "NMS_TRT keeps a box that is wholly outside the image, as a row with no area. The model drops it."
        )
    return limits
