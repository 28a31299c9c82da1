import pytest

from enginesmith import detectors
from enginesmith.backends.uff import conversion
from enginesmith.base import paths
from enginesmith.base.attribute_types import Dims
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.catalogue import plugin_limits
from enginesmith.formats.tensorflow import reader
from enginesmith.formats.uff import reader as uff_reader
from enginesmith.graph.request import Request
from enginesmith.graph.tensor import Tensor
from tests.sources.tensorflow.support import frozen_python

STOCK = "mask_rcnn/frozen.pb"


def described(uff):
    graph = uff_reader.read(uff)
    for node in graph:
        if node.op == "Const" and node.attrs["value"].size > 4096:
            node.attrs["value"] = node.attrs["value"].shape
    return {node.name: (node.op, node.inputs, node.attrs) for node in graph}, graph.outputs


@pytest.mark.parametrize("name", [STOCK, "mask_rcnn/frozen_without_gpu.pb"])
def test_it_gives_the_3049_nodes(name, model, tmp_path):
    signature = conversion.convert(model(name), tmp_path / "model.uff", Request())
    (ours, outputs), (good, wanted) = described(tmp_path / "model.uff"), described(model("mask_rcnn/good_3049.uff"))
    (tmp_path / "model.uff").unlink()
    assert (signature["nodes"], signature["family"], outputs) == (3049, "mask_rcnn", wanted)
    assert [name for name in {*ours, *good} if ours.get(name) != good.get(name)] == []
    assert [output["shape"] for output in signature["outputs"]] == [[100, 6], [100, 81, 28, 28]]
    assert plugin_limits.applied(signature)["reference"]["constants"] == {"ROI/Minimum/x": 1024}
    assert any("6000 proposals" in note and "1024" in note for note in signature["notes"])


def test_the_graph_that_gives_3044_nodes_is_refused(model):
    with pytest.raises(ModelError, match=r"rpn_model/reshape_2/Reshape.* no transpose.*3044.*\.h5"):
        detectors.prepare(reader.read(model("mask_rcnn/frozen_3044.pb")), Request())


def test_a_model_of_another_size_gives_tensorflows_detections_and_masks(model, seeder, verdict, tmp_path):
    weights = model("mask_rcnn/weights.h5")
    seeder["fill_h5"](weights)
    settings = {"size": [192, 256], "proposals": 40, "detections": 6, "min_score": 0.1, "detection_iou": 0.4}
    pb = frozen_python(weights, paths.shipped("models") / "mask_rcnn.py", **settings).folder / "model.pb"
    signature = conversion.convert(pb, tmp_path / "model.uff", Request())
    result = verdict(pb, tmp_path / "model.uff", signature, count=1)
    assert result["passed"] and result["outputs"]["mrcnn_mask/Sigmoid"]["close"] == 6, result
    assert any("as if the image were 1024 x 1024" in note for note in signature["notes"])


@pytest.fixture
def graph(model):
    return reader.read(model(STOCK))


def change(graph, name, *values):
    old = graph[name].attrs["value"]
    graph[name].attrs["value"] = Tensor.of(values, old.dtype, old.shape)


def test_settings_are_read_from_the_graph(graph):
    change(graph, "ROI/Minimum/x", 500)
    change(graph, "ROI/rpn_non_max_suppression/iou_threshold", 0.55)
    change(graph, "mrcnn_detection/GreaterEqual/y", 0.9)
    prepared = detectors.prepare(graph, Request())
    assert graph["ROI"].attrs["fields"] == {"prenms_topk": 500, "keep_topk": 1000, "iou_threshold": 0.55}
    assert graph["mrcnn_detection"].attrs["fields"]["score_threshold"] == 0.9
    assert prepared.reference["plugin_limits"] == [] and not any("PRE_NMS_LIMIT" in note for note in prepared.notes)


def test_kerass_output_names_are_understood(graph):
    graph.outputs = ["mrcnn_mask/Reshape_1", "mrcnn_detection/Reshape_1"]
    detectors.prepare(graph, Request())
    assert graph.outputs == ["mrcnn_mask/Sigmoid", "mrcnn_detection"]


def test_masks_alone_are_compared_as_a_tensor(graph):
    graph.outputs = ["mrcnn_mask/Sigmoid"]
    assert detectors.prepare(graph, Request()).outputs == {"mrcnn_mask/Sigmoid": {"compare": {"kind": "tensor"}}}


def test_a_head_that_reads_other_maps_is_refused(graph):
    graph["roi_align_mask/transpose"].inputs[0] = "fpn_p2add/add"
    with pytest.raises(ModelError, match=r"computes 'roi_align_mask_trt' from .*'fpn_p2add/add'"):
        detectors.prepare(graph, Request())


def test_other_box_factors_are_refused(graph):
    change(graph, "ROI/mul/y", 1, 1, 1, 1)
    with pytest.raises(ModelError, match="RPN_BBOX_STD_DEV"):
        detectors.prepare(graph, Request())


@pytest.mark.parametrize(
    ("shape", "settings", "error", "message"),
    [
        ((-1, -1, -1, 3), {}, ModelError, r"not channels-first.*\.h5"),
        ((-1, 3, 512, 512), {"tensorrt": "7.0.0.11"}, ModelError, "before TensorRT 7.1"),
        ((-1, 3, 1024, 1024), {"inputs": {"input_image": [3, 512, 512]}}, UsageError, "frozen for images of 3x1024"),
    ],
)
def test_an_image_that_cannot_work_is_refused(graph, shape, settings, error, message):
    graph["input_image"].attrs["shape"] = Dims(shape)
    with pytest.raises(error, match=message):
        detectors.prepare(graph, Request(**settings))
