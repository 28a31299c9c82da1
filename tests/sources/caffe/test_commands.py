"""Caffe models on the command line, and layers that a recipe maps to plugins."""

import json

import numpy as np
import pytest

from enginesmith.base.errors import ModelError, UsageError
from enginesmith.formats.caffe import weights
from enginesmith.formats.uff import reader as uff_reader
from enginesmith.graph.request import Request
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering.caffe import reader
from enginesmith.pipeline.build import Build
from tests.sources.caffe.networks import conv, data, layer

NET = data(2, 5, 5) + conv("conv", "data", 3) + layer("prob", "Softmax", "conv")
LOCAL = "--runner", "local"


@pytest.fixture
def net(tmp_path):
    (tmp_path / "net.prototxt").write_text(NET)
    for seed, name in enumerate(("net.caffemodel", "other.caffemodel")):
        used = reader.load(tmp_path / "net.prototxt", Request(caffe={"seed": seed})).builder.blob_lookup.used
        weights.write(used, tmp_path / name)
    recipe = "format: 1\nsource:\n  caffe: {prototxt: net.prototxt, weights: net.caffemodel}\n"
    (tmp_path / "net.yaml").write_text(recipe)
    return tmp_path


@pytest.mark.parametrize("suffix", ["uff", "onnx"])
def test_convert_and_build_write_the_same_bytes_whichever_file_comes_first(suffix, net, run):
    (net / "Deploy.PROTOTXT").write_text(NET)
    (net / "deploy.txt").write_text(NET)
    run("convert", "net.prototxt", f"a.{suffix}", "--with", "net.caffemodel")
    run("convert", "net.caffemodel", f"b.{suffix}", "--with", "deploy.txt")
    run("convert", "Deploy.PROTOTXT", f"c.{suffix}", "--with", "net.caffemodel")
    run("convert", "deploy.txt", f"d.{suffix}", "--with", "net.caffemodel")
    manifest = run("build", "net.yaml", "--json", *LOCAL).json
    assert sorted(manifest["artifacts"]) == ["model.onnx", "model.uff"]
    assert manifest["toolchain"]["name"] == "opencv"
    written = [net / f"{name}.{suffix}" for name in ("a", "b", "c", "d", "artifacts/net/model")]
    assert len({path.read_bytes() for path in written}) == 1


def test_other_weights_are_a_new_model_and_a_lock_reproduces(net, run):
    run("lock", "net.yaml", *LOCAL)
    run("reproduce", "net.yaml", *LOCAL)
    first = run("build", "net.yaml", "--json", *LOCAL).json["artifacts"]
    second = run("build", "net.yaml", "--weights", "other.caffemodel", "--json", *LOCAL).json["artifacts"]
    assert first["model.uff"] != second["model.uff"]


def test_verify_names_the_layer_at_which_another_file_goes_wrong(net, run):
    run("convert", "net.prototxt", "other.uff", "--with", "other.caffemodel")
    said = run("verify", "net.yaml", "--file", "other.uff", *LOCAL, status=1).stderr
    assert "first node that diverges is Binary 'conv'" in said


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("convert net.caffemodel a.uff", "holds only weights"),
        ("convert net.prototxt a.uff", "--with model.caffemodel"),
        ("convert net.prototxt a.pb --with net.caffemodel", "cannot become a TensorFlow graph"),
        ("convert net.prototxt a.uff --with net.caffemodel --output prop", "Did you mean 'prob'"),
        ("convert net.prototxt a.uff --with net.caffemodel --input data=1x2x5x5", "without the batch"),
        ("uff net.yaml --converter nvidia --runner local", "cannot read a Caffe model"),
        ("freeze net.yaml --runner local", "no frozen graph"),
        ("uff net.yaml --weights net.prototxt --runner local", "is no caffemodel"),
    ],
)
def test_a_wrong_call_is_explained(words, message, net, run):
    assert message in run(*words.split(), status=2).stderr


def test_the_shipped_network_of_slices_builds_with_no_weights_and_no_plugin(run):
    manifest = run("build", "slice-normalize", "--json", *LOCAL).json
    assert manifest["plugins"] == []
    assert [binding["shape"] for binding in manifest["bindings"]] == [[18, 108, 108]] * 2
    assert manifest["bindings"][0]["register"] == {"shape": [18, 108, 108], "order": "NCHW", "permutation": None}


@pytest.mark.parametrize("name", ["slice-normalize", "ssd512"])
def test_a_shipped_recipe_gives_the_bytes_in_its_lock(name, run):
    """After a change to the converter: `enginesmith lock NAME --runner local`."""
    assert run("reproduce", name, "--json", *LOCAL).json["reproduced"] is True


def test_check_inspect_and_diff_need_no_weights(net, run):
    assert "Register input 'data' as (2, 5, 5), order NCHW" in run("check", "net.prototxt").stdout
    assert "57 parameters" in run("inspect", "net.prototxt").stdout
    (net / "more.prototxt").write_text(NET + layer("last", "TanH", "prob"))
    assert "last" in run("diff", "net.prototxt", "more.prototxt", status=1).stdout


def test_tensorrt_5_0_gets_gathers_since_it_cannot_slice(convert):
    def ops(tensorrt):
        model = Build("slice-normalize", runner="local").engine_model().on(tensorrt)
        return {node.op for node in uff_reader.read(model.converted({}).path)} & {"GatherV2", "StridedSlice"}

    assert (ops("5.0.6.3"), ops("5.1.6.1")) == ({"GatherV2"}, {"StridedSlice"})
    pool = layer("pool", "Pooling", "a", None, "pooling_param { kernel_size: 3 stride: 2 pad: 1 }")
    model = convert(data(4, 6, 6) + layer("cut", "Slice", "data", "a b") + pool, tensorrt="5.0")
    model.check()
    assert "slice" not in {kind for kind, *_ in model.parse()[1]}


SIX = data(2, 3, 3) + "".join(
    layer(f"leaky{number}", "MyLeaky", "data", None, f"my_param {{ negSlope: 0.{number + 1} debug: true }}")
    for number in range(6)
)


def test_each_custom_layer_gets_a_plugin_object_of_its_own(convert):
    rules = [
        {"type": "MyLeaky", "plugin": "LReLU_TRT"},
        {"name": "leaky5", "plugin": "LReLU_TRT", "fields": {"negSlope": 9}},
    ]
    model = convert(SIX, caffe={"layers": rules})
    objects = [settings["plugin"] for kind, _, settings, _ in model.parse()[1] if kind == "plugin"]
    assert len(set(objects)) == len(objects) == 6
    slopes = {node.name: node.attrs["fields"]["negSlope"] for node in uff_reader.read(model.uff) if node.op == "Plugin"}
    assert [slopes[f"leaky{number}"] for number in range(6)] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5, 9])


@pytest.fixture
def custom(tmp_path):
    """A layer with a learned blob, a plugin for it, and a reference."""
    text = data(2) + layer("mine", "Mine", "data", None, "mine_param { power: 2 }") + layer("out", "TanH", "mine")
    weights.write({"mine": [Tensor.of([3, -1], "float32")]}, tmp_path / "net.caffemodel")
    (tmp_path / "mine.py").write_text(
        "def forward(bottoms, settings, blobs):\n    return bottoms[0] ** settings['power'] * blobs[0]\n"
    )
    (tmp_path / "libmine.so").write_bytes(b"\x7fELF")
    plugin = {"name": "Mine_TRT", "fields": {"power": "float", "gains": "floats"}}
    return text, plugin, {"type": "Mine", "plugin": "Mine_TRT", "blobs": ["gains"]}


def test_a_users_plugin_gets_the_layers_settings_and_weights(custom, run, tmp_path):
    text, plugin, rule = custom
    (tmp_path / "net.prototxt").write_text(text)
    source = {"prototxt": "net.prototxt", "weights": "net.caffemodel", "layers": [rule | {"reference": "mine.py"}]}
    recipe = {"format": 1, "source": {"caffe": source}, "plugins": [plugin | {"library": "libmine.so"}]}
    (tmp_path / "net.yaml").write_text(json.dumps(recipe))
    assert run("build", "net.yaml", "--json", *LOCAL).json["plugins"] == ["Mine_TRT"]
    (node,) = (node for node in uff_reader.read(tmp_path / "artifacts/net/model.uff") if node.op == "Plugin")
    assert node.attrs["fields"] == {"power": 2.0, "gains": [3.0, -1.0]}


def test_a_custom_layer_is_checked_against_its_reference(custom, convert, tmp_path):
    text, plugin, rule = custom

    def expected(rule):
        files, caffe = {"mine": tmp_path / "mine.py"}, {"layers": [rule]}
        model = convert(text, tmp_path / "net.caffemodel", files, caffe, plugins=[plugin])
        return model.given["data"], model.by_opencv()["out"]

    x, found = expected(rule | {"reference": "mine"})
    np.testing.assert_allclose(found, np.tanh(x**2 * [3, -1]), 1e-5)
    with pytest.raises(UsageError, match=r"custom layer 'mine'.*`reference`"):
        expected(rule)
    with pytest.raises(ModelError, match=r"'mine'.* has 1 learned blobs, and the recipe names 0"):
        expected(rule | {"blobs": []})
    (tmp_path / "mine.py").write_text("def forward(bottoms, settings, blobs):\n    return settings['nothing']\n")
    with pytest.raises(UsageError, match=r"reference for the layer 'mine' failed \(KeyError"):
        expected(rule | {"reference": "mine"})
