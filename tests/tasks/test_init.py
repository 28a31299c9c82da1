import json
import os
import shutil
import tarfile
import zipfile

import h5py
import pytest
import yaml

from enginesmith import toolchains
from enginesmith.base import paths
from enginesmith.base.files import hash_file
from enginesmith.runners.base import Runner
from tests.sources.tensorflow.support import made

DIGITS = paths.shipped("models") / "digits.h5"


@pytest.fixture(autouse=True)
def local(monkeypatch):
    monkeypatch.setenv("ENGINESMITH_RUNNER", "local")


@pytest.fixture
def init(run, monkeypatch, tmp_path):
    """The result, with the recipe as `written`; or the message. No toolchain may run meanwhile."""

    def call(*words, status=0):
        before = set(tmp_path.rglob("*"))
        with monkeypatch.context() as patch:
            patch.delattr(Runner, "run")
            done = run("init", *words, "--json", status=status)
        if status:
            assert set(tmp_path.rglob("*")) == before
            return done.stderr
        return done.json | {"written": yaml.safe_load((tmp_path / done.json["recipe"]).read_text())}

    return call


def verified(run, recipe):
    manifest = run("build", "--until", "verify", "--json", "--", recipe).json
    assert [report["passed"] for report in manifest["verification"].values()] == [True, True]
    return manifest


def test_a_keras_model_goes_to_a_verified_build(run, init, tmp_path):
    shutil.copy(DIGITS, tmp_path)
    found = init("digits.h5")
    assert found["written"]["source"] == {"keras": {"model": {"path": "digits.h5", "sha256": hash_file(DIGITS)}}}
    assert (found["toolchain"], list(found["inputs"].values())) == ("tf1.14-keras2.1.3", [[8, 8, 1]])
    assert verified(run, "digits.yaml")["bindings"][0]["name"] in found["inputs"]


def test_weights_alone_find_the_architecture_that_fits_them(init, digits_weights, tmp_path):
    assert "--with" in init("weights.h5", status=1)
    with h5py.File(DIGITS) as whole:
        config = json.loads(whole.attrs["model_config"])
    (tmp_path / "a.json").write_text(json.dumps(config))
    (tmp_path / "labels.json").write_text("[1, 2]")
    assert init("weights.h5")["written"]["source"]["keras"]["architecture"]["json"]["path"] == "a.json"
    assert init("a.json")["written"]["source"]["keras"]["weights"]["path"] == "weights.h5"
    (tmp_path / "b.json").write_text(json.dumps(config))
    assert "Both a.json and b.json fit" in init("weights.h5", "--out", "other.yaml", status=2)


def test_a_definition_is_not_run(init, digits_weights, tmp_path):
    (tmp_path / "net.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\ndef build(): ...\n")
    assert "python" in init("weights.h5", "--with", "net.py")["written"]["source"]["keras"]["architecture"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("nest", [lambda entry: entry, lambda entry: [entry], lambda entry: {"key": entry}])
def test_tf_keras_nests_its_tensors_in_any_way(init, digits_weights, tmp_path, nest):
    start = {"name": "x", "class_name": "InputLayer", "config": {"batch_input_shape": [None, 3]}, "inbound_nodes": []}
    end = {"name": "y", "class_name": "Dense", "config": {}, "inbound_nodes": [nest(["x", 0, 0, {}])]}
    config = {"layers": [start, end], "input_layers": nest(["x", 0, 0]), "output_layers": nest(["y", 0, 0])}
    (tmp_path / "net.json").write_text(json.dumps({"class_name": "Model", "config": config}))
    found = init("weights.h5", "--with", "net.json")
    assert (found["inputs"], found["outputs"]) == ({"x": [3]}, ["y"])


def test_open_sizes_are_asked_for(init, tmp_path):
    shutil.copy(DIGITS, tmp_path)
    with h5py.File(tmp_path / "digits.h5", "r+") as file:
        text = json.dumps(json.loads(file.attrs["model_config"]))
        file.attrs["model_config"] = text.replace("[null, 8, 8, 1]", "[null, null, null, 1]")
    assert "--input image=" in init("digits.h5", status=2)
    assert init("digits.h5", "--input", "image=8x8x1")["written"]["inputs"] == {"image": [8, 8, 1]}


@pytest.mark.parametrize("name", ["no: #1 'a' \"b\" {c}", "~", "null", "größe\n- x\u2028"])
def test_odd_names_stay_text(run, init, write_graph, tmp_path, name):
    write_graph(f"{name}.PB")
    (tmp_path / f"{name}.config").touch()
    assert "is empty" in init(tmp_path / f"{name}.PB", "--out", "r.yaml", status=1)
    (tmp_path / f"{name}.config").write_text("model {}")
    written = init(tmp_path / f"{name}.PB", "--out", "r.yaml")["written"]
    assert (written["inputs"], written["outputs"]) == ({"image": [4, 4, 1]}, ["scores"])
    assert run("fetch", "r.yaml", "--json").json["paths"]["source.frozen.graph"] == f"{name}.PB"


def test_paths_are_relative_to_the_recipe_even_through_a_link(run, init, write_graph, tmp_path):
    write_graph()
    (tmp_path / "deep" / "down").mkdir(parents=True)
    (tmp_path / "link").symlink_to("deep/down")
    assert init("net.pb", "--out", "link/r.yml")["written"]["source"]["frozen"]["graph"]["path"] == "../../net.pb"
    run("uff", "link/r.yml")
    write_graph(weight=0.25)
    assert "wrong checksum" in run("uff", "link/r.yml", status=1).stderr


def test_nothing_is_overwritten(init, write_graph, tmp_path):
    write_graph()
    (tmp_path / "net.yaml").write_text("mine")
    (tmp_path / "dangling.yaml").symlink_to("elsewhere")
    assert "overwrites nothing" in init("net.pb", status=2)
    assert "overwrites nothing" in init("net.pb", "--out", "dangling.yaml", status=2)
    assert "End it in .yaml" in init("net.pb", "--out", "net.pb", status=2)
    assert (tmp_path / "net.yaml").read_text() == "mine"


@pytest.mark.parametrize("packed", ["zoo.tar.gz", "zoo.ZIP", "zoo"])
def test_a_zoo_model_gives_its_frozen_graph(run, init, write_graph, tmp_path, packed):
    (tmp_path / "zoo" / "saved_model").mkdir(parents=True)
    write_graph("zoo/frozen_inference_graph.pb")
    for name in ("pipeline.config", "model.ckpt.meta", "saved_model/saved_model.pb", "._frozen_inference_graph.pb"):
        (tmp_path / "zoo" / name).write_text("model {}")
    with tarfile.open("zoo.tar.gz", "w:gz") as tar, zipfile.ZipFile("zoo.ZIP", "w") as zip_:
        tar.add("zoo")
        for path in (tmp_path / "zoo").rglob("*"):
            zip_.write(os.path.relpath(path))
    assert list(init(packed)["written"]["source"]["frozen"]) == ["graph", "config"]
    assert run("uff", "zoo.yaml", "--json").json["nodes"] == 5


def test_checkpoints_and_saved_models(run, init, tmp_path_factory, tmp_path):
    models = made(tmp_path_factory.mktemp, toolchains.DEFAULT, "make_tensorflow.py")
    with tarfile.open("packed.tgz", "w:gz") as tar:
        tar.add(models / "switch", "run")
    for number, model in enumerate(["switch_saved", "switch_saved/saved_model.pb", "switch", "switch/model.ckpt"]):
        found = init(models / model, "--out", f"{number}.yaml")
        assert (list(found["inputs"]), found["outputs"]) == (["net/image"], ["scores"])
        run("fetch", f"{number}.yaml")
    assert init(models / "pipeline")["outputs"] == []  # the build finds them
    assert init("packed.tgz")["written"]["source"]["checkpoint"]["path"]["member"] == "run"
    verified(run, "packed.yaml")
    with tarfile.open("flat.tgz", "w:gz") as tar:
        tar.add(models / "switch_saved", ".")
    assert init("flat.tgz")["written"]["source"]["saved_model"]["path"]["member"] == "."
    run("fetch", "flat.yaml")


@pytest.mark.parametrize(
    ("model", "words", "status", "message"),
    [
        ("bad_inputs/lfs_pointer.uff", [], 1, "git lfs pull"),
        ("caffe_lenet/lenet_train_test.prototxt", [], 1, "training prototxt"),
        ("caffe_mobilenet_ssd/MobileNetSSD_deploy.prototxt", [], 1, "--seed 0"),
        ("caffe_mobilenet_ssd/MobileNetSSD_deploy.prototxt", ["--seed", "0"], 0, "good only for timing"),
        ("caffe_lenet/lenet.prototxt", [], 0, "lenet_iter_10000.caffemodel was found"),
        ("caffe_lenet/lenet_iter_10000.caffemodel", [], 0, "lenet.prototxt was found"),
        ("keras_whole/garnet_1layer_weights.h5", [], 1, "GarNet is not one of Keras's own layers"),
        ("keras_whole", [], 2, "several models"),
        ("tf_small/regression.pb", [], 2, "--input X="),
        ("uff_all_cnn/all_cnn.uff", [], 2, "--input input_layer_1="),
        ("uff_misc/modelATTNMMHP.uff", [], 1, "MatrixBandPart"),
        ("uff_misc/modelImageClassi.uff", [], 1, "holds no model"),
    ],
)
def test_public_models(init, shared, model, words, status, message):
    assert message in str(init(shared / "public" / model, *words, status=status))
