import numpy as np
import pytest

from enginesmith import detectors
from enginesmith.backends.uff import conversion
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.detectors.ssd.anchors import grid_fields
from enginesmith.formats.tensorflow import reader
from enginesmith.graph.request import Request
from tests.detectors import arithmetic
from tests.services.detectors import EXPORTS

ZOO = "ssd/mobilenet_v1.pb"
CONFIG = (EXPORTS / "oblong.config").read_text()


def prepare(path, outputs=(), **settings):
    graph = reader.read(path)
    graph.outputs = list(outputs)
    return graph, detectors.prepare(graph, Request(outputs=outputs, **settings))


@pytest.mark.parametrize(
    ("name", "toolchain"),
    [
        (ZOO, "tf1.14-keras2.1.3"),  # clips its boxes before suppression
        ("ssd/mobilenet_v2.pb", "tf1.14-keras2.1.3"),  # one of its best boxes is wholly outside the image
        ("ssdlite.pb", "tf1.14-keras2.1.3"),
        ("oblong.pb", "tf1.14-keras2.1.3"),
        ("softmax.pb", "tf1.14-keras2.1.3"),
        ("static.pb", "tf1.15"),
        ("combined.pb", "tf1.15"),
        ("no_background.pb", "tf1.15"),
    ],
)
def test_the_converted_model_gives_tensorflows_detections(name, toolchain, model, seeded, verdict, tmp_path):
    pb, uff = seeded(model(name)), tmp_path / "model.uff"
    result = verdict(pb, uff, conversion.convert(pb, uff, Request()), toolchain)
    rows = result["outputs"]["NMS"]
    assert result["passed"] and rows["expected"] == rows["found"] >= 30, result
    assert rows["expected"] - rows["matched"] <= 1  # two boxes may tie for a full list's last place


@pytest.mark.parametrize(
    ("name", "classes", "threshold", "maps"),
    [
        (ZOO, 91, 0.3, [19, 10, 5, 3, 2, 1]),
        ("ssd/mobilenet_v2.pb", 91, 0.3, [19, 10, 5, 3, 2, 1]),
        ("ssd/inception_v2.pb", 91, 1e-8, [19, 10, 5, 3, 2, 1]),
        ("ssd/mobilenet_v1_512.pb", 21, 0.3, [32, 16, 8, 4, 2, 1]),
    ],
)
def test_every_setting_is_read_from_the_graph(name, classes, threshold, maps, model, shared):
    graph, prepared = prepare(model(name), companion=(shared / "models" / name).with_suffix(".config"))
    nms, grid = graph["NMS"].attrs["fields"], graph["GridAnchor"].attrs["fields"]
    assert (nms["numClasses"], nms["confidenceThreshold"], nms["nmsThreshold"]) == (classes, threshold, 0.6)
    assert (grid["featureMapShapes"], grid["minSize"], grid["maxSize"]) == (maps, 0.2, 0.95)
    assert grid["aspectRatios"] == [1, 2, 0.5, 3, 0.3333]
    assert prepared.preprocessing["mean"] == [127.5] * 3
    assert prepared.preprocessing["scale"] == pytest.approx(2 / 255)
    assert "topK" in prepared.notes[0]
    assert ["outside the image" in note for note in prepared.notes[1:]] == [True] * ("outside/step" not in graph)
    assert prepared.outputs["NMS"]["compare"]["keeps_outside"] == ("outside/step" not in graph)


def test_normalising_before_the_resize_is_read_too(model):
    _, prepared = prepare(model("plain.pb"))
    assert (prepared.preprocessing["size"], prepared.inputs["Input"]["sample_range"]) == ([192, 192], [-1, 1])


@pytest.mark.parametrize(("name", "count"), [("oblong.pb", 1983), ("softmax.pb", 420), ("fpn.pb", 2046)])
def test_anchors_that_grid_anchor_cannot_give_are_constants(name, count, model):
    graph, _ = prepare(model(name))
    assert "GridAnchor" not in graph and graph.constant(graph["NMS"].inputs[1]).shape == (2, count * 4, 1)


def test_anchors_that_differ_slightly_are_not_taken_for_the_grid():
    fields = {
        "numLayers": 3,
        "featureMapShapes": [5, 2, 1],
        "minSize": 0.15,
        "maxSize": 0.8,
        "aspectRatios": [1, 3, 0.25],
    }
    anchors = np.concatenate(arithmetic.grid_anchor(fields | {"variance": [1] * 4}), 1)[0].reshape(-1, 4)
    assert grid_fields(anchors.tolist()) == fields
    anchors[40, 2] += 1e-4
    assert grid_fields(anchors.tolist()) is None


@pytest.mark.parametrize(
    ("name", "cure"),
    [
        ("keep_aspect.pb", "fixed_shape_resizer"),
        ("agnostic.pb", "use_class_agnostic_nms"),
        ("soft.pb", "soft_nms_sigma"),
    ],
)
def test_what_the_plugins_cannot_express_is_refused(name, cure, model):
    with pytest.raises(ModelError, match=cure):
        prepare(model(name))


def test_an_edited_graph_gets_a_message(model):
    graph = reader.read(model("plain.pb"))
    del graph.nodes["concat_1"]
    with pytest.raises(ModelError, match=r"damaged or has been edited.*concat_1"):
        detectors.prepare(graph, Request())


def test_a_limit_for_each_class_is_reported(model):
    assert "at most 10 detections of each class" in prepare(model("softmax.pb"))[1].notes[-1]


def test_tensorflows_output_names_mean_the_plugin(model):
    assert prepare(model("plain.pb"), ["detection_boxes", "num_detections:0"])[0].outputs == ["NMS"]


def test_outputs_from_before_the_postprocessing_need_no_plugin(model, tmp_path):
    signature = conversion.convert(model("soft.pb"), tmp_path / "raw.uff", Request(outputs=["Squeeze", "concat_1"]))
    assert (signature["plugins"], [output["shape"] for output in signature["outputs"]]) == ([], [[738, 4], [738, 3]])


def test_steps_can_follow_the_preset(model):
    steps = [
        {"preset": "ssd"},
        {"set": {"node": "NMS", "fields": {"topK": 200}}},
        {"rename": {"NMS": "y", "Input": "x"}},
    ]
    graph, prepared = prepare(model("oblong.pb"), ["y"], surgery=steps)
    assert (graph.outputs, graph["y"].attrs["fields"]["topK"]) == (["y"], 200)
    assert (list(prepared.inputs), list(prepared.outputs)) == (["x"], ["y"])
    assert prepared.reference["tensors"]["x"] == "Preprocessor/sub"


@pytest.mark.parametrize("name", ["Input", "image_tensor"])
def test_only_the_models_own_size_is_taken(name, model, tmp_path):
    signature = conversion.convert(model("oblong.pb"), tmp_path / "model.uff", Request(inputs={name: [240, 400, 3]}))
    assert signature["inputs"][0]["shape"] == [240, 400, 3]
    with pytest.raises(UsageError, match="made for 240x400x3"):
        prepare(model("oblong.pb"), inputs={name: [400, 240, 3]})


def test_sizes_for_an_input_that_is_not_there_are_refused(model):
    with pytest.raises(UsageError, match="input is Input=240x400x3"):
        prepare(model("oblong.pb"), inputs={"image": [240, 400, 3]})


def test_the_same_surgery_can_be_written_out(model, tmp_path):
    grid = {"aspectRatios": [1, 2, 0.5, 3, 0.3333], "variance": [0.1, 0.1, 0.2, 0.2]}
    grid["featureMapShapes"] = [19, 10, 5, 3, 2, 1]
    nms = {
        "numClasses": 6,
        "topK": 100,
        "keepTopK": 100,
        "confidenceThreshold": 0,
        "nmsThreshold": 0.6,
        "confSigmoid": 1,
    }
    inputs = {"locations": "concat", "confidences": "concat_1", "priors": "anchors"}
    collapses = [
        {
            "scopes": ["MultipleGridAnchorGenerator", "Concatenate"],
            "name": "anchors",
            "plugin": "GridAnchor_TRT",
            "fields": grid,
        },
        {"scopes": ["concat"], "plugin": "FlattenConcat_TRT"},
        {"scopes": ["concat_1"], "plugin": "FlattenConcat_TRT"},
        {
            "scopes": ["Postprocessor", "add", "*detection*"],
            "name": "NMS",
            "plugin": "NMS_TRT",
            "fields": nms,
            "inputs": inputs,
        },
    ]
    steps = [{"replace_input": {"node": "Preprocessor", "name": "Input", "shape": [300, 300, 3]}}]
    request = Request(outputs=["NMS"], surgery=steps + [{"collapse": step} for step in collapses])
    signature = conversion.convert(model("ssdlite.pb"), tmp_path / "model.uff", request)
    assert signature["plugins"] == ["FlattenConcat_TRT", "GridAnchor_TRT", "NMS_TRT"]
    assert (signature["outputs"][0]["shape"], signature["reference"]["tensors"]["Input"]) == (
        [1, 100, 7],
        "Preprocessor/sub",
    )


@pytest.fixture
def with_config(model, tmp_path):
    def notes(text):
        (tmp_path / "pipeline.config").write_bytes(text.encode())
        return [
            n for n in prepare(model("oblong.pb"), companion=tmp_path / "pipeline.config")[1].notes if "config" in n
        ]

    return notes


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CONFIG.replace("\n", "\r\n"),
        CONFIG.replace(" {", ": {").replace("  ", "\t"),
        CONFIG.replace("num_classes: 3", "# num_classes: 90 } é\n num_classes:3 # was 90\n"),
        CONFIG.replace("num_layers: 6", "scales: [0.1, 0.2,\n 0.3] newer { mode: A_B steps: [{a: -1e-3}, {a: 2}] }"),
        CONFIG + 'eval_input_reader: { label_map_path: "C:\\\\maps\\\\{a}#1.pbtxt" }',
    ],
    ids=["windows", "colons", "comments", "lists", "text"],
)
def test_a_config_is_read_as_users_save_it(text, with_config):
    assert with_config(text) == []
    with pytest.raises(UsageError, match="width is 300 in the config but 400 in the graph"):
        with_config(text.replace("width: 400", "width: 300"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONFIG.replace("num_classes: 3", "num_classes: 4"), "another model: num_classes is 4"),
        (CONFIG.replace("ssd {", "faster_rcnn {"), "does not describe an SSD"),
        ("item { id: 1 name: 'cat' }", "does not describe an SSD"),
        ("", "does not describe an SSD"),
        (CONFIG[:600], "cut short"),
        (CONFIG.replace("num_classes: 3", "num_classes: ${N}"), "pipeline.config:3: "),
        ("a {" * 5000, "nested too deeply|cut short"),
    ],
    ids=["classes", "faster_rcnn", "label_map", "empty", "truncated", "template", "deep"],
)
def test_a_config_that_does_not_belong_is_refused(text, message, with_config):
    with pytest.raises(UsageError, match=message):
        with_config(text)


def test_a_threshold_that_differs_is_reported(with_config):
    (note,) = with_config(CONFIG.replace("iou_threshold: 0.6", "iou_threshold: 0.5"))
    assert "iou_threshold is 0.5 in the config but 0.6 in the graph, whose value is used" in note
