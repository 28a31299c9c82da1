import functools
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import yaml

from enginesmith import sources
from enginesmith.backends.uff import conversion
from enginesmith.base import paths
from enginesmith.base.errors import ModelError
from enginesmith.formats.tensorflow import reader
from enginesmith.graph import request
from enginesmith.sources import overrides
from tests.sources.tensorflow.support import computed, frozen_keras, frozen_python

DEFINITION = paths.shipped("models") / "mask_rcnn.py"
META = [0, 1024, 1024, 3, 1024, 1024, 3, 0, 0, 1024, 1024, 1] + [0] * 81
PLUGIN_SCOPES = ("ROI/", "roi_align_", "mrcnn_detection/", "lambda_1/")


@pytest.fixture(scope="module")
def seeded(shared, tmp_path_factory):
    """Seeds one of the shared files, in a folder that does not outlive these tests."""
    folder = tmp_path_factory.mktemp("mask_rcnn")

    @functools.cache
    def seed(name):
        command = [shared / "tools" / "seed_weights.py", shared / "models" / "mask_rcnn" / f"{name}.gz", folder / name]
        subprocess.run([sys.executable, *command], check=True)
        return folder / name

    yield seed
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def weights(seeded):
    return seeded("weights.h5")


def relisted(weights, folder, keep):
    """A copy in which only the layers that `keep` admits are listed."""
    with h5py.File(shutil.copyfile(weights, folder / "other.h5"), "r+") as file:
        file.attrs["layer_names"] = [name for name in file.attrs["layer_names"] if keep(name.decode())]
    return folder / "other.h5"


@pytest.mark.parametrize(
    ("results", "constants", "objects"),
    [("reference.npz", {}, 37), ("tensorrt_8_5_fp32.npz", {"ROI/Minimum/x": 1024}, 27)],
    ids=["as the stock model", "as TensorRT, under its limit of 1024 proposals"],
)
def test_it_detects(shared, weights, tmp_path, results, constants, objects):
    folder = shared / "models" / "mask_rcnn"
    stock, wanted = np.load(folder / "reference.npz"), np.load(folder / results)
    image = (stock["image_rgb_uint8"] - stock["mean_pixel"]).astype("float32").transpose(2, 0, 1)[None]
    model = frozen_keras(weights)
    original = {"constants": constants, "meta": META, "size": [1024, 1024]}
    rows, masks = computed(model.original, {"input_image": image}, model.outputs, tmp_path, **original)
    assert np.count_nonzero(rows[0, :, 5]) == objects
    rows = rows[0, :objects]
    np.testing.assert_allclose(rows, wanted["detections"].reshape(-1, 6)[:objects], atol=1e-4)
    chosen = masks[0, range(objects), rows[:, 4].astype(int)]
    np.testing.assert_allclose(chosen, wanted["mask_of_detected_class"][:objects], atol=1e-4)


def test_outside_the_plugins_it_is_the_patched_stock_graph_with_the_files_weights(seeded, weights):
    def content(path):
        def plain(value):
            return (value.dtype, value.shape, bytes(value.data)) if hasattr(value, "data") else value

        return {
            node.name: (node.op, node.inputs, {key: plain(node.attrs[key]) for key in node.attrs if key != "_class"})
            for node in reader.read(path)
            if not node.name.startswith(PLUGIN_SCOPES)
        }

    ours, stock = content(frozen_keras(weights).folder / "model.pb"), content(seeded("frozen.pb"))
    assert ours.keys() == stock.keys()
    assert [name for name in ours if ours[name] != stock[name]] == []


def test_the_recipe_gives_the_stock_graphs_uff(cli, seeded, weights):
    folder = weights.parent
    cli("build", "mask-rcnn", "--weights", weights, "--until", "uff", "--runner", "local", "--out", folder)
    stock = conversion.convert(seeded("frozen.pb"), folder / "stock.uff", request.Request())
    assert stock["nodes"] == 3049
    assert conversion.node_digests(folder / "mask-rcnn" / "model.uff") == conversion.node_digests(folder / "stock.uff")


def test_backbone_and_classes_come_from_the_weights_also_on_tensorflow_1_12(weights, tmp_path):
    path = relisted(weights, tmp_path, lambda name: not name.startswith(("res4", "bn4")) or name.split("4")[1] < "g")
    with h5py.File(path, "r+") as file:
        for layer, width in ("mrcnn_class_logits", 3), ("mrcnn_bbox_fc", 12), ("mrcnn_mask", 3):
            for key in f"{layer}/{layer}/kernel:0", f"{layer}/{layer}/bias:0":
                file[key] = file.pop(key)[..., :width]
    entry = frozen_python(path, DEFINITION, "tf1.12-keras2.1.3", size=[256, 384])
    graph = reader.read(entry.folder / "model.pb")
    assert ("res4f_out/Relu" in graph, "res4g_out/Relu" in graph) == (True, False)
    assert graph["input_image"].attrs["shape"] == (-1, 3, 256, 384)
    assert graph.constant("mrcnn_mask/kernel").shape == (1, 1, 256, 3)


def test_input_sizes_on_the_command_line_become_the_definitions_size(weights, cli, tmp_path):
    cli("init", weights, "--input", "input_image=3x512x640", "--out", tmp_path / "model.yaml")
    written = yaml.safe_load((tmp_path / "model.yaml").read_text())
    improvised = overrides.from_model(
        sources.of_kind("keras"), weights, None, {"inputs": {"input_image": [3, 512, 640]}}
    ).settings
    assert [each["source"]["keras"]["architecture"]["size"] for each in (written, improvised)] == [[512, 640]] * 2


def test_a_missing_layer_is_named(weights, tmp_path):
    with pytest.raises(ModelError, match="no weights for 'bn4w_branch2b'"):
        frozen_keras(relisted(weights, tmp_path, lambda name: name != "bn4w_branch2b"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"backbone": "resnet50"}, "the weights are for 'resnet101'"), ({"size": 1000}, "multiple of 64")],
)
def test_settings_that_cannot_be_right_are_refused(weights, arguments, message):
    with pytest.raises(ModelError, match=message):
        frozen_python(weights, DEFINITION, **arguments)
