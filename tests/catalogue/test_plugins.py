import json
import subprocess

import pytest

from enginesmith.base.errors import ModelError, UsageError
from enginesmith.catalogue import CATALOGUE
from enginesmith.graph.core import Node
from enginesmith.graph.plugin_shapes import output_shapes

LIST_REGISTRY = """
import json, tensorrt as trt
trt.init_libnvinfer_plugins(trt.Logger(), "")
creators = [c for c in trt.get_plugin_registry().plugin_creator_list if c.plugin_version == "1"]
print(json.dumps({c.name: {f.name: [f.type.name, f.size] for f in c.field_names or ()} for c in creators}))
"""
NMS = {"numClasses": 3, "topK": 20, "keepTopK": 10, "confidenceThreshold": 0.3, "nmsThreshold": 0.6, "confSigmoid": 1}
NMS_SHAPES = [(40, 1, 1), (2, 40, 1), (30, 1, 1)]
GRID = {"numLayers": 2, "aspectRatios": [1, 2, 0.5], "variance": [1] * 4, "featureMapShapes": [3, 2]}
PRIOR = {"minSize": 30, "maxSize": 60, "aspectRatios": [1, 2], "variance": [1] * 4, "flip": 1}
ROI = {"prenms_topk": 1024, "keep_topk": 9, "iou_threshold": 0.7}
DETECT = {"num_classes": 3, "keep_topk": 5, "score_threshold": 0, "iou_threshold": 0.3}
DETECT_SHAPES = [(9, 12, 1, 1), (9, 3, 1, 1), (9, 4)]
PROPOSAL = dict.fromkeys(CATALOGUE["Proposal"].fields, 2) | {"anchor_ratios": [1, 2]}


def shapes(plugin, fields, inputs):
    typed = CATALOGUE[plugin].typed(fields, "here")
    return output_shapes(Node("it", "Plugin", attrs={"plugin": plugin, "fields": typed}), inputs)


def test_the_catalogue_is_the_real_registry(tensorrt_python):
    registry = json.loads(subprocess.check_output([tensorrt_python, "-c", LIST_REGISTRY]))
    types = {"int": "INT32", "ints": "INT32", "float": "FLOAT32", "floats": "FLOAT32"}
    for name, plugin in CATALOGUE.items():
        assert {key: [types[field.kind], field.length or 1] for key, field in plugin.fields.items()} == registry[name]


@pytest.mark.parametrize("given", [2, 2.0, "2e0"])
def test_a_number_takes_the_fields_type(given):
    assert repr(CATALOGUE["ResizeNearest_TRT"].typed({"scale": given}, "here")) == "{'scale': 2.0}"
    assert repr(CATALOGUE["PyramidROIAlign_TRT"].typed({"pooled_size": given}, "here")) == "{'pooled_size': 2}"


def test_fields_that_a_plugin_would_inherit_from_another_node_are_always_written():
    assert CATALOGUE["FlattenConcat_TRT"].typed({}, "here") == {"axis": 1, "ignoreBatch": 0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"topk": 1}, "no field 'topk'. Did you mean 'topK'"),
        ({"topK": 1.5}, "can't take topK = 1.5"),
        ({"topK": 2**31}, "can't take topK"),
        ({"topK": [1]}, "can't take topK"),
        ({"nmsThreshold": "high"}, "Give it a number"),
        ({"nmsThreshold": 1e39}, "Give it a number"),
        ({"nmsThreshold": True}, "Give it a number"),
        ({"inputOrder": [0, 1]}, "3 in all"),
        ({"numClasses": None}, "needs the field 'numClasses'"),
    ],
)
def test_a_bad_field_is_named(change, message):
    with pytest.raises(UsageError, match=message):
        CATALOGUE["NMS_TRT"].typed(NMS | change, "here")


@pytest.mark.parametrize(
    ("plugin", "fields", "inputs", "outputs"),
    [
        ("NMS_TRT", NMS, NMS_SHAPES, [(1, 10, 7), (1, 1, 1)]),
        ("GridAnchor_TRT", GRID, [(2,)], [(2, 108, 1), (2, 64, 1)]),
        ("GridAnchorRect_TRT", GRID | {"featureMapShapes": [3, 4, 1, 2]}, [(2,)], [(2, 144, 1), (2, 32, 1)]),
        ("PriorBox_TRT", PRIOR, [(8, 5, 3), (3, 50, 30)], [(2, 240, 1)]),
        ("FlattenConcat_TRT", {}, [(5, 1, 4), (2, 1, 4)], [(28, 1, 1)]),
        ("ResizeNearest_TRT", {"scale": 1.5}, [(2, 3, 4)], [(2, 4, 6)]),
        ("ProposalLayer_TRT", ROI, [(261888, 2, 1), (261888, 4, 1)], [(9, 4)]),
        ("PyramidROIAlign_TRT", {"pooled_size": 7}, [(9, 4), *[(8, 4, 4)] * 4], [(9, 8, 7, 7)]),
        ("DetectionLayer_TRT", DETECT, DETECT_SHAPES, [(5, 6)]),
        ("SpecialSlice_TRT", {}, [(5, 6)], [(5, 4)]),
        ("BatchTilePlugin_TRT", {}, [(1,), (1, 2, 3, 4)], [(2, 3, 4)]),
        ("CropAndResize", {"crop_height": 2, "crop_width": 3}, [(8, 5, 5), (9, 4, 1)], [(9, 8, 2, 3)]),
        ("Proposal", PROPOSAL, [(2, 5, 5), (8, 5, 5)], [(2, 4, 1)]),
    ],
)
def test_output_shapes(plugin, fields, inputs, outputs):
    assert shapes(plugin, fields, inputs) == outputs


@pytest.mark.parametrize(
    ("plugin", "fields", "inputs", "message"),
    [
        ("NMS_TRT", NMS, [*NMS_SHAPES, (1, 1, 1)], "has 4 inputs, but takes 3"),
        ("NMS_TRT", NMS | {"inputOrder": [0, 1, 2]}, NMS_SHAPES, r"priors as \[2, .*inputOrder"),
        ("NMS_TRT", NMS | {"numClasses": 2}, NMS_SHAPES, "numClasses = 2, but its input has 3"),
        ("NMS_TRT", NMS | {"keepTopK": 21}, NMS_SHAPES, "would then write no detections"),
        ("NMS_TRT", NMS | {"topK": 5000}, NMS_SHAPES, "stop at 4096"),
        ("GridAnchor_TRT", GRID | {"numLayers": 3}, [(2,)], "describes 2 layers"),
        ("GridAnchor_TRT", GRID | {"aspectRatios": [1, 2]}, [(2,)], "at least 3"),
        ("FlattenConcat_TRT", {}, [(5, 1, 4), (2, 4, 1)], "like the first"),
        ("Normalize_TRT", {"weights": [1, 2], "eps": 0}, [(3, 4, 2)], "has 2 weights.*needs 3"),
        ("ProposalLayer_TRT", ROI, [(65472, 2, 1), (65472, 4, 1)], "261888.*image_size 1024 x 1024"),
        ("DetectionLayer_TRT", DETECT | {"num_classes": 254}, DETECT_SHAPES, "stop at 253"),
        ("DetectionLayer_TRT", DETECT, DETECT_SHAPES[::-1], r"boxes as \[R, 4\]"),
    ],
)
def test_what_a_plugin_would_assert_is_an_error(plugin, fields, inputs, message):
    with pytest.raises(ModelError, match=f"{plugin} 'it' .*{message}"):
        shapes(plugin, fields, inputs)
