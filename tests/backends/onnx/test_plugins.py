import json
import subprocess

import numpy as np
import onnx
import pytest

from enginesmith import toolchains
from enginesmith.backends.onnx import emission
from enginesmith.base.errors import ModelError
from enginesmith.contract.compare import compare
from enginesmith.formats.uff import reader, writer
from enginesmith.graph.shape_inference import ANY_BATCH, ShapeInference
from enginesmith.graph.tensor import Tensor
from tests.backends.onnx import descriptions, plugin_cases
from tests.backends.onnx.conftest import load
from tests.services.detectors import EXACT
from tests.services.originals import tensorflow_samples

REGISTRY = "NMS_TRT", "NMSDynamic_TRT", "ProposalLayer_TRT", "PyramidROIAlign_TRT", "DetectionLayer_TRT"

# Creates each plugin as TensorRT's ONNX parser does: from its attributes, typed as they are stored.
CREATE = """
import json, sys, numpy as np, tensorrt as trt
trt.init_libnvinfer_plugins(trt.Logger(), "")
for name, attributes in json.load(sys.stdin):
    creator = trt.get_plugin_registry().get_plugin_creator(name, attributes.pop("plugin_version"), "")
    assert set(attributes) <= {field.name for field in creator.field_names}, name
    arrays = {key: np.array(value, "f4" if isinstance(value, float) else "i4") for key, value in attributes.items()}
    kinds = {"f": trt.PluginFieldType.FLOAT32, "i": trt.PluginFieldType.INT32}
    fields = [trt.PluginField(key, array, kinds[array.dtype.kind]) for key, array in arrays.items()]
    print(creator.create_plugin(name, trt.PluginFieldCollection(fields)).num_outputs)
"""


def lowered(name, folder, platform=None):
    graph, feeds = plugin_cases.build([name])
    emission.write(ShapeInference.of(graph, ANY_BATCH), folder / "model.onnx", platform)
    made = load(folder / "model.onnx")
    return made.run({value.name: feeds[value.name] for value in made.graph.input})[name], feeds


@pytest.mark.parametrize("platform", [None, emission.Platform(batch=2)], ids=["any batch", "fixed batch"])
@pytest.mark.parametrize("name", plugin_cases.CASES)
def test_a_plugin_gives_what_its_description_says(name, platform, tmp_path):
    found, feeds = lowered(name, tmp_path, platform)
    plugin, fields, *operands = plugin_cases.CASES[name]
    assert len(found) == 2
    for image, ours in enumerate(found):
        inputs = [feeds[f"{name}/{at}"][image] if callable(x) else x for at, x in enumerate(operands)]
        expected = descriptions.PLUGINS[plugin](fields, *inputs)
        if plugin == "NMS_TRT":
            expected[..., 0] = image
        assert ours.shape == expected.shape
        np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "toolchain"),
    [
        ("ssd/mobilenet_v2.pb", toolchains.DEFAULT),  # one of its best boxes lies outside the image
        ("softmax.pb", toolchains.DEFAULT),  # it keeps fewer of each class than in all, which NMS_TRT cannot
        ("no_background.pb", "tf1.15"),
    ],
)
def test_an_ssd_gives_tensorflows_detections_under_its_own_settings(name, toolchain, model, seeded, exported):
    pb = seeded(model(name))
    made = exported(pb)
    assert not made.signature["plugins"] and not made.signature["reference"].get("plugin_limits")
    samples = tensorflow_samples(pb, made.signature, toolchain, count=2)
    found = made.run({"Input": samples["input/Input"]})
    result = compare(made.signature, {"NMS": samples["output/NMS"]}, found, EXACT)
    assert result["passed"] and result["outputs"]["NMS"]["matched"] == result["outputs"]["NMS"]["expected"] >= 20, (
        result
    )
    assert found["NMS"].shape[:2] == (2, 1) and set(found["NMS"][1, 0, :, 0]) == {1}


def test_nvidias_ssd_keeps_its_channels_first_input(model, exported):
    made = exported(model("ssd/mobilenet_v1.good.uff"))
    assert [(entry["shape"], entry["layout"]) for entry in made.signature["inputs"]] == [([3, 300, 300], "NCHW")]
    assert made.ops[0] == "Conv"
    assert made.run({"Input": np.zeros((2, 3, 300, 300), "float32")})["NMS"].shape == (2, 1, 100, 7)


@pytest.mark.parametrize(
    ("name", "said"),
    [("four_nms_inputs", "has 4 inputs"), ("wrong_class_count", "numClasses"), ("wrong_input_order", "inputOrder")],
)
def test_a_faulty_ssd_is_refused_for_its_own_fault(name, said, model, exported):
    with pytest.raises(ModelError, match=said):
        exported(model(f"ssd/mobilenet_v1.{name}.uff"))


@pytest.mark.parametrize(
    ("source", "results", "objects"),
    [("good_3049.uff", "tensorrt_8_5_fp32.npz", 27), ("frozen.pb", "reference.npz", 37)],
)
def test_mask_rcnn_gives_the_recorded_objects(
    source, results, objects, shared, model, seeded, seeder, exported, tmp_path
):
    path = model(f"mask_rcnn/{source}")
    if path.suffix == ".uff":
        graph = reader.read(path)
        for node in graph:
            if node.op == "Const" and node.name.rpartition("/")[2] in seeder["VARIABLES"]:
                node.attrs["value"] = Tensor.from_array(seeder["seeded"](node.name, node.attrs["value"].shape))
        writer.write(graph, path := tmp_path / "seeded.uff")
    else:
        path = seeded(path)
    made = exported(path)
    path.unlink()
    given, expected = (np.load(shared / "models" / "mask_rcnn" / name) for name in ("reference.npz", results))
    image = (given["image_rgb_uint8"] - given["mean_pixel"]).astype("float32").transpose(2, 0, 1)
    (rows,), (masks,) = made.run({"input_image": image[None]}).values()
    assert (rows[:, 5] > 0).sum() == objects and set(rows[objects:, 4]) == {-1}
    np.testing.assert_allclose(rows[:objects], expected["detections"].reshape(-1, 6)[:objects], atol=1e-4)
    chosen = masks[np.arange(objects), rows[:objects, 4].astype(int)]
    np.testing.assert_allclose(chosen, expected["mask_of_detected_class"][:objects], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "target", "kept"),
    [
        ("oblong.pb", {"tensorrt": "7.1.3", "registry": ("NMS_TRT",)}, ["NMS_TRT"]),
        ("oblong.pb", {"tensorrt": "10.3.0"}, ["NMSDynamic_TRT"]),
        ("oblong.pb", {"tensorrt": "11.0.0", "registry": REGISTRY[2:]}, []),
        ("softmax.pb", {"tensorrt": "10.3.0"}, []),
        ("mask_rcnn/frozen.pb", {"tensorrt": "10.3.0"}, ["DetectionLayer_TRT", "PyramidROIAlign_TRT"]),
        (
            "mask_rcnn/frozen.pb",
            {"tensorrt": "8.2.1", "plugin_limits": True},
            ["DetectionLayer_TRT", "ProposalLayer_TRT"],
        ),
    ],
)
def test_a_target_keeps_the_plugins_that_it_has_and_that_change_no_result(name, target, kept, model, exported):
    made = exported(model(name), **{"registry": REGISTRY, "batch": 2} | target)
    assert made.signature["plugins"] == kept
    assert made.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 2
    for node in made.graph.node:
        if node.op_type == "PyramidROIAlign_TRT":
            assert {attribute.name: attribute.i for attribute in node.attribute}["legacy"] == 1


@pytest.mark.parametrize("name", ["oblong.pb", "mask_rcnn/frozen.pb"])
def test_real_tensorrt_creates_the_plugins_that_are_kept(name, model, exported, tensorrt_python):
    made = exported(model(name), tensorrt="8.5.3", registry=REGISTRY, batch=1, plugin_limits=True)
    nodes = [node for node in made.graph.node if node.domain]
    kept = [[node.op_type, {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}] for node in nodes]
    said = subprocess.check_output(
        [tensorrt_python, "-c", CREATE], input=json.dumps(kept, default=bytes.decode).encode()
    )
    assert nodes and list(map(int, said.split())) == [len(node.output) for node in nodes]


def test_a_release_with_no_way_to_suppress_is_refused(model, exported):
    with pytest.raises(ModelError, match="from UFF"):
        exported(model("oblong.pb"), tensorrt="7.0.0", registry=REGISTRY, batch=1)
