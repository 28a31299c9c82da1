"""The full-size models, good and faulty."""

import pytest

from enginesmith.formats.uff import reader, writer

LEVELS = ["rpn_model", *(f"rpn_model_{level}" for level in range(1, 5))]
RESHAPES = {f"{level}/reshape_2/Reshape" for level in LEVELS}
GOOD = {"mask_rcnn": "mask_rcnn/good_3049.uff", "ssd": "ssd/mobilenet_v1.good.uff"}


@pytest.mark.parametrize("name", [*GOOD.values(), "mask_rcnn/frozen_without_gpu.pb", "ssd/mobilenet_v2.pb"])
def test_a_good_model_passes(name, unpack, check):
    assert check(unpack(name)).result["verdict"] == "right"


@pytest.mark.parametrize(
    ("name", "verdict", "code", "node", "words"),
    [
        ("mask_rcnn/missing_transposes_3044", "wrong", "missing-transpose", "rpn_model/reshape_2/Reshape", "permute_2"),
        ("mask_rcnn/swapped_inputs_3044", "abort", "operand-order", "mrcnn_class_conv1/convolution", "data first"),
        (
            "mask_rcnn/deconv_inputs_3049",
            "refused",
            "operand-order",
            "mrcnn_mask_deconv/conv2d_transpose",
            "data first",
        ),
        ("ssd/mobilenet_v1.four_nms_inputs", "abort", "plugin-inputs", "NMS", "It takes 3"),
        ("ssd/mobilenet_v1.wrong_input_order", "abort", "plugin-field", "NMS", "need [0, 2, 1]"),
        ("ssd/mobilenet_v1.wrong_class_count", "abort", "plugin-field", "NMS", "numClasses = 90, but"),
    ],
)
def test_a_faulty_file_is_caught_and_becomes_the_good_one(
    name, verdict, code, node, words, unpack, check, task, tmp_path
):
    done = check(unpack(f"{name}.uff"), "--fix", tmp_path / "fixed.uff")
    assert (done.status, done.result["verdict"]) == (0, verdict)
    assert (done.found[code][0]["node"], words in done.found[code][0]["cause"]) == (node, True)
    if "3044" in name:
        assert {finding["node"] for finding in done.found["missing-transpose"]} == RESHAPES
    assert task("diff", tmp_path / "fixed.uff", unpack(GOOD[name.partition("/")[0]])).status == 0


def test_the_frozen_3044_graph_is_caught_at_each_level(unpack, check):
    assert {
        finding["node"] for finding in check(unpack("mask_rcnn/frozen_3044.pb")).found["missing-transpose"]
    } == RESHAPES


def test_diff_names_the_five_transposes(unpack, task):
    done = task("diff", unpack(GOOD["mask_rcnn"]), unpack("mask_rcnn/missing_transposes_3044.uff"))
    assert done.status == 1
    assert done.text.splitlines()[1:] == [
        "only in A: 5 x Transpose",
        *(f"  {level}/permute_2/transpose" for level in LEVELS),
    ]


@pytest.fixture
def edited(unpack, tmp_path):
    def edit(family, name, inputs=None, **fields):
        graph = reader.read(unpack(GOOD[family]))
        graph[name].attrs["fields"].update(fields)
        graph[name].inputs = graph[name].inputs if inputs is None else inputs
        writer.write(graph, tmp_path / "edited.uff")
        return tmp_path / "edited.uff"

    return edit


def test_nms_has_a_second_binding(unpack, check):
    ssd = unpack(GOOD["ssd"])
    (finding,) = check(ssd, "--output", "NMS").found["extra-binding"]
    assert finding["severity"] == "warning" and "'NMS_1'" in finding["cause"]
    assert check(ssd, "--output", "NMS", "--output", "NMS_1").found.keys() == {"plugin-needed"}
    assert check(ssd).result["inputs"]["Input"]["shape"] == [3, 300, 300]  # as the file declares it


def test_what_a_release_lacks(unpack, check):
    ssd, mask_rcnn = unpack(GOOD["ssd"]), unpack(GOOD["mask_rcnn"])
    assert "misaligned" in check(ssd, "--jetpack", "3.3").found["old-release"][0]["tensorrt_message"]
    assert {found["node"] for found in check(ssd, "--jetpack", "4.2").found["plugin-missing"]} == {
        "concat_box_loc",
        "concat_box_conf",
    }
    assert check(ssd, "--jetpack", "6.1").errors == {"no-parser"}
    assert "roi_align_classifier" in [
        found["node"] for found in check(mask_rcnn, "--jetpack", "4.3").found["plugin-missing"]
    ]
    on_nano = check(mask_rcnn, "--jetpack", "4.6.1")
    assert not on_nano.errors and "2 GB Nano" in on_nano.found["memory"][0]["cause"]


def test_grid_anchor_needs_an_input_before_8_5(edited, check, tmp_path):
    path = edited("ssd", "GridAnchor", inputs=[])
    assert not check(path).errors
    done = check(path, "--tensorrt", "7.1", "--fix", tmp_path / "fixed.uff")
    assert done.errors == {"plugin-inputs"} and len(reader.read(tmp_path / "fixed.uff")["GridAnchor"].inputs) == 1


@pytest.mark.parametrize(
    ("family", "name", "change", "node", "words", "mended"),
    [
        ("ssd", "NMS", {"inputs": ["Squeeze", "concat_box_conf"]}, "NMS", "has 2 inputs, but takes 3", False),
        ("ssd", "GridAnchor", {"featureMapShapes": [32, 16, 8, 4, 2, 1]}, "GridAnchor", "[19, 10, 5, 3, 2, 1]", True),
        ("ssd", "GridAnchor", {"variance": [0.1, 0.2]}, "GridAnchor", "reads four", False),
        ("ssd", "NMS", {"confidenceThreshold": 50.0}, "NMS", "detects nothing", False),
        ("ssd", "NMS", {"nmsThreshold": 1}, "NMS", "reads it as floats", True),
        ("mask_rcnn", "ROI", {"image_size": [3, 512, 512]}, "ROI", "need [3, 1024, 1024]", True),
        ("mask_rcnn", "mrcnn_detection", {"num_classes": 3}, "mrcnn_detection", "need 81", True),
    ],
)
def test_a_plugins_assertion_is_foreseen(family, name, change, node, words, mended, edited, check, tmp_path):
    done = check(edited(family, name, **change), "--fix", tmp_path / "fixed.uff")
    (finding,) = (finding for code in done.errors for finding in done.found[code])
    assert finding["node"] == node and words in finding["cause"]
    assert (done.status == 0) == mended == (tmp_path / "fixed.uff").exists()


@pytest.mark.parametrize(("release", "code"), [("7.0", "plugin-missing"), ("8.2", "plugin-release"), ("8.5", None)])
def test_oblong_anchors_depend_on_the_release(release, code, check):
    from tests.backends.uff.support import Sketch

    graph = Sketch()
    fields = {"numLayers": 2, "aspectRatios": [1.0, 2.0, 0.5], "variance": [0.1] * 4, "featureMapShapes": [2, 4, 1, 2]}
    graph.node("anchors", "Plugin", graph.placeholder(3, 8, 8, op="Input"), plugin="GridAnchorRect_TRT", fields=fields)
    errors = check(graph, "--tensorrt", release).errors
    assert code in errors if code else not errors
