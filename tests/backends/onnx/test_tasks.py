import json
import subprocess

import numpy as np
import pytest

from enginesmith import toolchains
from enginesmith.base import paths
from enginesmith.base.files import hash_file
from enginesmith.formats.tensorflow import reader as tensorflow_reader
from enginesmith.formats.tensorflow import writer as tensorflow_writer
from enginesmith.formats.uff import reader, writer
from enginesmith.graph.tensor import Tensor
from enginesmith.runners.local import search_paths
from enginesmith.toolchains import environment
from tests.backends.onnx.conftest import load

RECURRENT = """
import keras, numpy as np
from keras import layers
model = keras.models.Sequential([
    layers.Embedding(20, 8, input_length=6, name="words", embeddings_initializer="orthogonal"),
    layers.LSTM(5, return_sequences=True), layers.Dropout(0.3), layers.GRU(4), layers.Dense(3, name="kind")])
model.save("net.h5")
words = np.random.randint(0, 20, (5, 6)).astype("float32")
np.savez("io.npz", words=words, kinds=model.predict(words))
"""


@pytest.fixture(autouse=True)
def local(monkeypatch):
    monkeypatch.setenv("ENGINESMITH_RUNNER", "local")


def test_every_source_gives_the_same_model(run, tmp_path):
    h5, images = paths.shipped("models") / "digits.h5", np.random.RandomState(0).rand(3, 8, 8, 1).astype("float32")
    for source, destination in (h5, "a.onnx"), (h5, "d.pb"), ("d.pb", "b.ONNX"), (h5, "d.UFF"), ("d.UFF", "c.onnx"):
        result = run("convert", source, destination, "--json").json
    assert [entry["shape"] for entry in result["inputs"] + result["outputs"]] == [[8, 8, 1], [10]]
    assert hash_file(tmp_path / "a.onnx") == hash_file(tmp_path / "b.ONNX")
    first, second = (load(tmp_path / name).run({"image": images})["digit/Softmax"] for name in ("a.onnx", "c.onnx"))
    np.testing.assert_allclose(first, second, atol=1e-6)
    assert "can only become ONNX" in run("convert", "d.UFF", "back.pb", status=2).stderr


def test_a_graph_becomes_onnx_with_no_heavy_import(cli, write_graph, tmp_path):
    done = cli("convert", write_graph(), tmp_path / "net.onnx", env={"PYTHONPROFILEIMPORTTIME": 1})
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not imported & {"onnx", "onnxruntime", "pydantic", "h5py"}


def test_a_recurrent_model_goes_through_tf2onnx_and_is_reproduced(run, write_recipe, tmp_path):
    prefix = environment.ensure(toolchains.load(toolchains.DEFAULT))
    subprocess.run([prefix / "bin" / "python", "-c", RECURRENT], env=search_paths(prefix), check=True)
    write_recipe(source="{keras: {model: net.h5}}")
    manifest = run("build", "net.yaml", "--until", "verify", "--json").json
    assert list(manifest["artifacts"]) == ["model.pb", "model.onnx"] and manifest["onnx"]["converter"] == "tf2onnx"
    assert manifest["verification"]["model.onnx"]["passed"] and "part of a loop" in manifest["notes"][-1]
    arrays = np.load(tmp_path / "io.npz")
    found = load(tmp_path / "artifacts/net/model.onnx").run({"words_input": arrays["words"]})
    np.testing.assert_allclose(found["kind/BiasAdd"], arrays["kinds"], atol=1e-5)
    assert "Convert the model to ONNX" in run("uff", "net.yaml", status=1).stderr
    run("lock", "net.yaml")
    run("reproduce", "net.yaml")


def test_an_op_that_neither_route_has_is_named(run, write_graph, tmp_path):
    said = run("convert", write_graph(activation="Lgamma"), "net.onnx", status=1).stderr
    assert "UFF has no form for these ops: Lgamma" in said and "tf2onnx cannot convert" in said
    assert not (tmp_path / "net.onnx").exists()


def test_verify_checks_both_files_once(run, fresh_cache):
    first = run("verify", "digits", "--json")
    assert [(name, found["passed"]) for name, found in first.json["verification"].items()] == [
        ("model.onnx", True),
        ("model.uff", True),
    ]
    assert first.stderr.count("Running the original") == 1
    assert run("verify", "digits").stderr == ""


@pytest.mark.parametrize("change", [lambda weights: weights[::-1], lambda weights: weights * np.nan])
def test_the_first_node_that_diverges_is_named(change, run, tmp_path):
    run("uff", "digits")
    graph = reader.read(tmp_path / "artifacts/digits/model.uff")
    layer = [node for node in graph.ordered() if node.op == "Conv"][1]
    kernel = graph[layer.inputs[1]]
    kernel.attrs["value"] = Tensor.from_array(change(kernel.attrs["value"].array()))
    writer.write(graph, tmp_path / "changed.uff")
    done = run("verify", "digits", "--file", "changed.uff", "--json", status=1)
    assert done.json["verification"]["changed.uff"]["divergence"]["node"] == layer.name
    assert f"The first node that diverges is {layer}" in done.stderr


def test_an_onnx_file_from_elsewhere_is_checked_on_the_users_samples(run, write_recipe, write_graph, tmp_path):
    np.savez(tmp_path / "mine.npz", image=np.random.RandomState(0).rand(7, 4, 4, 1))
    run("convert", "net.pb", "same.onnx")
    run("convert", write_graph("other.pb", weight=0.6), "other.onnx")
    assert "on 7 samples" in run("verify", "net.yaml", "--samples", "mine.npz", "--file", "same.onnx").stdout
    assert "scores is off by 0.1" in run("verify", "net.yaml", "--file", "other.onnx", status=1).stderr
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "same.onnx").read_bytes()[:40])
    assert "onnxruntime cannot run" in run("verify", "net.yaml", "--file", "cut.onnx", status=1).stderr


@pytest.mark.parametrize(("activation", "said", "passed"), [("Relu", "only zeros", None), ("Log", "NaN", False)])
def test_outputs_that_prove_nothing_are_not_verified_but_leave_the_files(
    activation, said, passed, run, write_recipe, write_graph, tmp_path
):
    write_recipe("engine: {samples: mine.npz}")
    write_graph(activation=activation)
    np.savez(tmp_path / "mine.npz", image=np.full((2, 4, 4, 1), -1, "float32"))
    done = run("build", "net.yaml", status=0 if passed is None else 1)
    assert said in done.stdout + done.stderr and said in run("verify", "net.yaml", status=1).stderr
    manifest = json.loads((tmp_path / "artifacts/net/manifest.json").read_text())
    assert manifest["verification"]["model.onnx"]["passed"] is passed and len(manifest["artifacts"]) == 3
    run("build", "net.yaml", "--until", "onnx")


@pytest.mark.parametrize(("bias", "said"), [(0, "one score"), (-200, "detects nothing")])
def test_made_up_images_that_show_a_detector_nothing_are_no_agreement_and_no_fault(
    bias, said, run, write_recipe, model
):
    graph = tensorflow_reader.read(model("oblong.pb"))  # its weights are zeros
    for node in graph:
        if node.name.endswith("ClassPredictor/biases"):
            node.attrs["value"] = Tensor.from_array(node.attrs["value"].array() + bias)
    tensorflow_writer.write(graph, write_recipe().with_name("net.pb"))
    report = run("build", "net.yaml", "--until", "verify", "--json").json["verification"]["model.onnx"]
    assert report["passed"] is None and said in report["problem"]
    assert "engine.samples" in run("verify", "net.yaml", status=1).stderr


def test_a_plugin_of_ones_own_stays_in_the_file_and_is_not_verified_on_the_cpu(run, write_recipe, tmp_path):
    write_recipe(
        "plugins: [{name: Mine, inputs: [x], outputs: [x], fields: {gain: float}}]\n"
        "surgery: [{collapse: {scopes: scores, plugin: Mine, fields: {gain: 2}}}]"
    )
    assert "Only TensorRT runs the plugin Mine" in run("build", "net.yaml", "--until", "verify").stdout
    (node,) = [node for node in load(tmp_path / "artifacts/net/model.onnx").graph.node if node.domain]
    assert (node.op_type, node.attribute[0].name, node.attribute[0].f) == ("Mine", "gain", 2.0)
    assert "Build an engine" in run("verify", "net.yaml", status=1).stderr


def test_a_faulty_mask_rcnn_file_is_repaired_or_refused(run, model, tmp_path):
    assert "rpn_model/" in run("convert", model("mask_rcnn/missing_transposes_3044.uff"), "a.onnx", status=1).stderr
    result = run("convert", model("mask_rcnn/deconv_inputs_3049.uff"), "a.onnx", "--json").json
    assert "repaired: 1" in result["notes"][0] and result["outputs"][1]["shape"] == [100, 81, 28, 28]
    (tmp_path / "a.onnx").unlink()


def test_verify_fails_the_mask_rcnn_of_3044_nodes_at_its_rpn(run, model):
    said = run("verify", "mask-rcnn", "--weights", model("mask_rcnn/frozen_3044.pb"), status=1).stderr
    assert "rpn_model/" in said and "tf2onnx" not in said
