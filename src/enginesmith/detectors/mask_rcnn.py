"""The preset for Matterport's Mask R-CNN in its channels-first form."""

import math
from typing import TYPE_CHECKING, Any

from enginesmith.base.errors import ModelError, UsageError
from enginesmith.catalogue import CATALOGUE, rcnn, release
from enginesmith.catalogue.plugin_limits import NATIVE_SUPPRESSION, ONNX_PLUGINS, PluginLimit
from enginesmith.detectors import channels_first
from enginesmith.detectors.reading import Reader
from enginesmith.detectors.steps import plugin_node
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.surgery import Surgeon, listed
from enginesmith.graph.surgery_result import SurgeryResult

if TYPE_CHECKING:
    from enginesmith.graph.request import Request

WHAT = "Matterport's Mask R-CNN in inference mode"
FROM_WEIGHTS = "Convert the model's .h5 weights instead, which need no patched code."
IMAGE, META, ANCHORS = "input_image", "input_image_meta", "input_anchors"
DETECTIONS, MASKS = "mrcnn_detection", "mrcnn_mask/Sigmoid"
COLUMNS = ["ymin", "xmin", "ymax", "xmax", "class", "score"]
COMPARE = {"kind": "detections", "label": 4, "score": 5, "box": [0, 1, 2, 3]}
MEAN_PIXEL = [123.7, 116.8, 103.9]
OFFSET_FACTORS = (0.1, 0.1, 0.2, 0.2)
LEAST_SCORE = 0.01  # DetectionLayer_TRT never gives a lower one
FIXED_ANCHORS = (
    f"The anchor sizes are {list(rcnn.ANCHOR_SIZES)}, as compiled into ProposalLayer_TRT. Weights do not record "
    "theirs: a model trained with other RPN_ANCHOR_SCALES will give wrong boxes."
)


def recognises(graph: Graph) -> bool:
    found = all(name in graph.nodes for name in (IMAGE, "rpn_class/concat", "rpn_bbox/concat"))
    return found and any(name.startswith(DETECTIONS + "/") for name in graph.nodes)


def apply(surgeon: Surgeon, request: "Request") -> SurgeryResult:
    graph = surgeon.graph
    model = Reader(graph, "Mask R-CNN", FROM_WEIGHTS)
    size = _image_size(model, request)
    channels_first.restore(surgeon)
    _check_box_offsets(model)
    classes = model.tensor(model.node("mrcnn_class_logits/MatMul").inputs[1]).shape[1]
    limit = model.limit(model.one("ROI", "TopKV2").inputs[1])
    candidates = model.number(limit)
    proposals = _proposal_fields(model, size, candidates, request)
    costly = _costly_limits(model, size, limit)
    detections = _detection_fields(model, classes)
    reference = {
        "meta": _meta(model, size),
        "size": list(size),
        "batch": len(model.suppressions("ROI")),
        "plugin_limits": costly,
    }
    wanted = [_output(name) for name in graph.outputs] or [DETECTIONS, MASKS]
    graph.outputs = []
    _replace_layers(surgeon, model, proposals, detections)
    graph.outputs = wanted
    limits = [*(entry["text"] for entry in costly), *_other_limits(detections, request)]
    unlimited = {
        "ProposalLayer_TRT": {"prenms_topk": candidates},
        "PyramidROIAlign_TRT": {"image_area": math.prod(size)},
    }
    if detections["score_threshold"] <= LEAST_SCORE:
        unlimited["DetectionLayer_TRT"] = {"least_score": 0}
    for node in graph:
        if node.op == "Plugin" and node.attrs["plugin"] in unlimited:
            node.attrs["unlimited"] = unlimited[node.attrs["plugin"]]
    return SurgeryResult(
        family="mask_rcnn",
        preprocessing={"size": list(size), "resize": "pad", "channels": "RGB", "mean": MEAN_PIXEL, "scale": 1.0},
        notes=[*limits, FIXED_ANCHORS],
        limits=limits,
        reference=reference,
        inputs={IMAGE: {"sample_range": [-max(MEAN_PIXEL), 255 - max(MEAN_PIXEL)]}},
        outputs={
            DETECTIONS: {
                "compare": COMPARE,
                "columns": COLUMNS,
            },
            MASKS: {"compare": {"kind": "per_detection", "of": DETECTIONS}},
        },
    )


def _output(name: str) -> str:
    """Keras's names for the two outputs stand for the converted ones."""
    if name.startswith(DETECTIONS + "/"):
        return DETECTIONS
    return MASKS if name == "mrcnn_mask" or name.startswith("mrcnn_mask/Reshape_") else name


def _image_size(model: Reader, request: "Request") -> tuple[int, int]:
    shape = tuple(model.node(IMAGE).attrs.get("shape") or ())[1:]
    if len(shape) != 3 or shape[0] != 3 or min(shape) < 0:
        raise model.unsupported("is not channels-first with a fixed RGB image size, as TensorRT's plugins need")
    if tuple(request.inputs.get(IMAGE, shape)) != shape:
        raise UsageError(
            f"This Mask R-CNN was frozen for images of {'x'.join(map(str, shape))}. Leave out the input's size, "
            "or build the .h5 weights from a recipe with another `size` under `architecture`."
        )
    return shape[1], shape[2]


def _check_box_offsets(model: Reader) -> None:
    for level in model.node("rpn_bbox/concat").inputs[:-1]:
        reshape = model.graph[level]
        if reshape.op == "Reshape" and model.graph[reshape.inputs[0]].op != "Transpose":
            raise model.unsupported(
                f"reshapes its box offsets while they are still channels-first ({reshape} has no transpose before "
                "it), so its proposals are wrong. NVIDIA's patch did that until June 2020, and gave 3044 nodes "
                "instead of 3049"
            )
    for scope, setting in (("ROI", "RPN_BBOX_STD_DEV"), (DETECTIONS, "BBOX_STD_DEV")):
        for node in model.scope(scope, "Mul"):
            factors = model.graph.constant(node.inputs[1])
            if factors and factors.size == 4 and math.dist(factors.values(), OFFSET_FACTORS) > 1e-6:
                raise ModelError(
                    f"This Mask R-CNN has its own {setting}, but TensorRT's plugins have {list(OFFSET_FACTORS)} "
                    "compiled in. Train it with those values."
                )


def _proposal_fields(model: Reader, size: tuple[int, int], wanted: int, request: "Request") -> dict[str, Any]:
    suppression = model.suppressions("ROI")[0]
    fields = {
        "prenms_topk": min(wanted, rcnn.MAX_PROPOSALS),
        "keep_topk": model.number(suppression.inputs[2]),
        "iou_threshold": model.iou_threshold(suppression),
    }
    if (3, *size) != rcnn.DEFAULT_IMAGE:
        if release(request.tensorrt) < (7, 1):
            raise ModelError(
                f"ProposalLayer_TRT takes only 1024 x 1024 images before TensorRT 7.1, and this model's are "
                f"{size[0]} x {size[1]}. Build it with `size: 1024`, or for a later release."
            )
        fields["image_size"] = [3, *size]
    return fields


def _detection_fields(model: Reader, classes: int) -> dict[str, Any]:
    suppression = model.suppressions(DETECTIONS)[0]
    filters = model.scope(DETECTIONS, "GreaterEqual")  # there is none when DETECTION_MIN_CONFIDENCE is 0
    return {
        "num_classes": classes,
        "keep_topk": model.number(suppression.inputs[2]),
        "score_threshold": model.number(filters[0].inputs[1]) if filters else 0.0,
        "iou_threshold": model.iou_threshold(suppression),
    }


def _meta(model: Reader, size: tuple[int, int]) -> list[int]:
    """Describes an image that fills the frame."""
    model.node(ANCHORS)
    height, width = size
    start = [0, height, width, 3, height, width, 3, 0, 0, height, width, 1]
    return start + [0] * (model.node(META).attrs["shape"][1] - len(start))


def _costly_limits(model: Reader, size: tuple[int, int], limit: str) -> list[PluginLimit]:
    """`limit` is the constant that holds the number of proposals before suppression."""
    found = []
    if (wanted := model.number(limit)) > rcnn.MAX_PROPOSALS:
        text = (
            f"The model keeps {wanted} proposals before suppression (PRE_NMS_LIMIT), but ProposalLayer_TRT at most "
            f"{rcnn.MAX_PROPOSALS}, so an engine with that plugin may find fewer objects."
        )
        lowered = {"constants": {limit: rcnn.MAX_PROPOSALS}}
        found.append(PluginLimit(text=text, lifted_from=list(NATIVE_SUPPRESSION), reference=lowered))
    if math.prod(size) != math.prod(rcnn.DEFAULT_IMAGE[1:]):
        text = (
            "PyramidROIAlign_TRT picks each box's pyramid level as if the image were 1024 x 1024, where the model "
            f"uses {size[0]} x {size[1]}, so an engine with that plugin gives other results."
        )
        resized = {"meta": _meta(model, rcnn.DEFAULT_IMAGE[1:])}
        found.append(PluginLimit(text=text, lifted_from=list(ONNX_PLUGINS), reference=resized))
    return found


def _other_limits(detections: dict[str, Any], request: "Request") -> list[str]:
    notes = []
    if detections["score_threshold"] <= LEAST_SCORE:
        notes.append(f"DetectionLayer_TRT drops scores of {LEAST_SCORE} or less, which the model keeps.")
    if release(request.tensorrt) < (8, 4):
        notes.append(
            "Before TensorRT 8.4, PyramidROIAlign_TRT appears to read proposals after the first 256 from too fine "
            "a pyramid level, so some detections may differ from the model's."
        )
    return notes


def _replace_layers(surgeon: Surgeon, model: Reader, proposals: dict[str, Any], detections: dict[str, Any]) -> None:
    graph = surgeon.graph

    # TimeDistributed folds the boxes into the batch and back. TensorRT's layers take the extra axis as it is.
    heads = (node for node in graph if node.name.startswith(("mrcnn_", "pool_squeeze/")))
    folds = [node for node in heads if node.op in ("Reshape", "Squeeze") and not node.name.startswith(DETECTIONS)]
    surgeon.skip({node.name: node.inputs[0] for node in folds if graph.constant(node.inputs[0]) is None})

    def collapse(members: dict[str, Node], name: str, plugin: str, inputs: list[str], **fields: Any) -> None:
        read = [tensor for tensor in surgeon.sources(members) if tensor not in (META, ANCHORS)]
        if set(map(graph.origin, read)) != set(inputs):
            raise model.unsupported(f"computes {name!r} from {listed(read)}, and not from {listed(inputs)}")
        surgeon.collapse(members, plugin_node(graph, name, CATALOGUE[plugin], inputs, fields, surgeon.step))

    def scope(name: str) -> dict[str, Node]:
        return {node.name: node for node in model.scope(name)}

    for name in ("fpn_p5upsampled", "fpn_p4upsampled", "fpn_p3upsampled"):
        model.one(name, "ResizeNearestNeighbor")
        collapse(scope(name), name, "ResizeNearest_TRT", surgeon.sources(scope(name)), scale=2)
        graph[name].attrs["fields"]["dtype"] = graph[IMAGE].attrs["dtype"]
    collapse(scope("ROI"), "ROI", "ProposalLayer_TRT", ["rpn_class/concat", "rpn_bbox/concat"], **proposals)
    scores = [model.node("mrcnn_bbox_fc/BiasAdd").name, model.node("mrcnn_class/Softmax").name, "ROI"]
    collapse(scope(DETECTIONS), DETECTIONS, "DetectionLayer_TRT", scores, **detections)
    slices = [node for node in graph if node.op == "StridedSlice" and node.inputs[0] == DETECTIONS]
    collapse({node.name: node for node in slices}, "mrcnn_detection_bboxes", "SpecialSlice_TRT", [DETECTIONS])

    maps = [model.node(f"fpn_p{level}/BiasAdd").name for level in (2, 3, 4, 5)]
    for old, new, boxes in (
        ("roi_align_classifier", "roi_align_classifier", "ROI"),
        ("roi_align_mask", "roi_align_mask_trt", "mrcnn_detection_bboxes"),
    ):
        side = model.tensor(model.one(old, "CropAndResize").inputs[3]).values()[0]
        collapse(scope(old), new, "PyramidROIAlign_TRT", [boxes, *maps], pooled_size=side)
