"""Small detectors whose heads, anchors and plugin fields do not agree."""

import numpy as np
import pytest

from enginesmith.formats.uff import reader
from enginesmith.inspection import difference
from tests.backends.uff.support import Sketch

ANCHORS = {"numLayers": 2, "aspectRatios": [1.0, 2.0, 0.5], "variance": [0.1] * 4, "featureMapShapes": [4, 2]}
NMS = {
    "shareLocation": 1, "backgroundLabelId": 0, "isNormalized": 1, "numClasses": 3, "topK": 9, "keepTopK": 9,
    "confidenceThreshold": 0.1, "nmsThreshold": 0.5, "confSigmoid": 1, "inputOrder": [0, 1, 2],
}  # fmt: skip


def convolve(graph, name, channels, stride):
    kernel = graph.value(np.ones((1, 1, 3, channels)), name=f"{name}/kernel")
    return graph.node(f"{name}/conv", "Conv", "x", kernel, strides=[stride] * 2, inputs_orders=["NC+", "+CK"])


def head(graph, name, anchors, values, stride, *units):
    rows = graph.node(f"{name}/transpose", "Transpose", convolve(graph, name, anchors * values, stride))
    graph[rows].attrs["permutation"] = [0, 2, 3, 1]
    return graph.node(name, "Reshape", rows, graph.value([1, -1, *units, values], "int32"))


def ssd(width=8):
    graph = Sketch()
    graph.placeholder(3, 8, width, op="Input", batch=1)
    for name, values in (("boxes", 4), ("scores", 3)):
        heads = head(graph, f"{name}0", 3, values, 2, 1), head(graph, f"{name}1", 4, values, 4, 1)
        graph.node(name, "Plugin", *heads, plugin="FlattenConcat_TRT", fields={"axis": 1, "ignoreBatch": 0})
    graph.node("anchors", "Plugin", graph.value([1, 1]), plugin="GridAnchor_TRT", fields=dict(ANCHORS))
    priors = graph.node("priors", "Concat", "anchors", axis=2)
    graph.node("nms", "Plugin", "boxes", "scores", priors, plugin="NMS_TRT", fields=dict(NMS))
    return graph


def mask_rcnn():
    graph = Sketch()
    graph.placeholder(3, 128, 128, op="Input", batch=1)
    for name, values in (("scores", 2), ("boxes", 4)):
        graph.node(name, "Concat", *(head(graph, f"{name}{at}", 3, values, 4 << at) for at in range(5)), axis=1)
    fields = {"prenms_topk": 9, "keep_topk": 9, "iou_threshold": 0.5, "image_size": [3, 128, 128]}
    graph.node("rois", "Plugin", "scores", "boxes", plugin="ProposalLayer_TRT", fields=fields)
    maps = [convolve(graph, f"p{level}", 2, 1 << level) for level in range(2, 6)]
    graph.node("crops", "Plugin", "rois", *maps, plugin="PyramidROIAlign_TRT", fields={"pooled_size": 2})
    return graph


def swap(graph, name):
    graph[name].inputs[-2:] = reversed(graph[name].inputs[-2:])


def lose_transpose(graph, name):
    graph[name].inputs[0] = graph.nodes.pop(f"{name}/transpose").inputs[0]


@pytest.mark.parametrize(
    ("make", "spoil", "node", "code", "verdict"),
    [
        (ssd, swap, "scores", "plugin-inputs", "wrong"),
        (ssd, lambda graph, name: graph[name].attrs["fields"].clear(), "boxes", "plugin-field", "abort"),
        (
            ssd,
            lambda graph, name: graph[name].attrs["fields"].pop("featureMapShapes"),
            "anchors",
            "plugin-field",
            "abort",
        ),
        (mask_rcnn, swap, "boxes", "plugin-inputs", "wrong"),
        (mask_rcnn, swap, "crops", "plugin-inputs", "wrong"),
        (mask_rcnn, lose_transpose, "scores2", "missing-transpose", "wrong"),
    ],
)
def test_a_fault_is_found_under_any_names_and_repaired(make, spoil, node, code, verdict, check, tmp_path):
    assert not check(make()).errors
    spoil(graph := make(), node)
    done = check(graph, "--fix", tmp_path / "fixed.uff")
    assert (done.errors, done.found[code][0]["node"], done.result["verdict"]) == ({code}, node, verdict)
    assert not difference.compare(reader.read(make().save(tmp_path / "good.uff")), reader.read(tmp_path / "fixed.uff"))


def test_anchors_that_no_field_can_mend(check, tmp_path):
    done = check(ssd(width=16), "--fix", tmp_path / "fixed.uff")
    assert done.status == 1 and "square maps only, but the model's are 4x8, 2x4" in done.text
    (graph := ssd())["anchors"].attrs["fields"]["aspectRatios"] = [1.0, 2.0, 0.5, 3.0]
    assert "makes [3, 5] anchors in each cell" in check(graph).text


def test_flatten_concat_needs_its_fields_only_in_later_releases(check):
    del (graph := ssd())["boxes"].attrs["fields"]["ignoreBatch"]
    assert not check(graph, "--tensorrt", "8.2").errors and check(graph).errors == {"plugin-field"}


def test_a_field_that_nms_never_sets_is_not_taken_for_granted(check):
    del (graph := ssd())["nms"].attrs["fields"]["isNormalized"]
    assert check(graph).result["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("proposals", "release", "passes"),
    [(1024, "8.2", True), (2048, "8.2", False), (2048, "8.4", False), (6000, "8.2", False)],
)
def test_no_release_takes_more_than_1024_proposals(proposals, release, passes, check):
    graph = mask_rcnn()
    graph["rois"].attrs["fields"]["prenms_topk"] = proposals
    done = check(graph, "--tensorrt", release)
    assert (not done.errors, f"prenms_topk = {proposals}" not in done.text) == (passes, passes)
