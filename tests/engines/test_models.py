"""Real models through the engine stage. The stand-in TensorRT computes them in onnxruntime."""

import json
import subprocess

import numpy as np
import onnx
import onnx.reference
import pytest

from enginesmith import toolchains
from enginesmith.base import paths
from tests.services.onnx_models import cnn, save_apart
from tests.sources.tensorflow.support import made

RUN = """
import json, sys, numpy
sys.path.insert(0, sys.argv[1])
import enginesmith_runtime
with enginesmith_runtime.load(sys.argv[1]) as engine:
    inputs = numpy.load(sys.argv[2])
    print(json.dumps([{name: values.tolist() for name, values in engine.run(step).items()} for step in inputs]))
"""


def run_engine(python, folder, steps):
    np.save(folder / "steps.npy", np.asarray(steps, "float32"))
    return json.loads(subprocess.check_output([python, "-c", RUN, folder, folder / "steps.npy"]))


@pytest.mark.parametrize(("tensorrt", "route"), [("8.2.1.8", "uff"), ("10.3.0", "onnx")])
def test_the_trained_digits_model(project, board, tensorrt, route):
    source = {"keras": {"model": str(paths.shipped("models") / "digits.h5")}}
    project.write("relu.yaml", source=source, engine={"batch": 4, "precision": "fp16"})
    project.targets(board=board(tensorrt=tensorrt), wrong=board(tensorrt=tensorrt, gpu=f"Wrong {route}", wrong=0.5))
    record = project.build()
    report = record["verification"]["outputs"]["digit/Softmax"]
    assert (record["model"]["format"], report["same"]) == (route, report["decisions"])
    assert "disagrees with the original model" in project.build("wrong", status=1)


def test_an_onnx_model_that_was_traced_at_batch_1_goes_through_every_task(project, board, tmp_path):
    save_apart(cnn(batch=1), project.folder / "net.onnx")
    project.write("relu.yaml", source={"onnx": {"model": "net.onnx"}}, engine={"batch": 3})
    project.targets(board=(python := board(tensorrt="8.5.2.2")))
    record = project.build()
    images = np.random.RandomState(0).uniform(size=(5, 3, 8, 8)).astype("float32")
    (found,) = run_engine(python, project.results / record["folder"], [images])
    reference = onnx.reference.ReferenceEvaluator(cnn())
    np.testing.assert_allclose(found["scores"], reference.run(None, {"image": images})[0], atol=1e-6)

    timed = ["relu.yaml", "--target", "board", "--seconds", "0", "--json"]
    assert [row["agrees"] for row in project.run("bench", *timed, "--batch", "1,2")["targets"][0]["rows"]] == [True] * 2
    assert project.run("tune", *timed)["targets"][0]["verification"]["passed"]
    assert project.run("reproduce", "relu.yaml", "--json")["reproduced"]
    bundle = project.run("bundle", "relu.yaml", "--json")["path"]
    assert json.loads(subprocess.check_output([python, bundle, tmp_path / "out", "--json"]))["verification"]["passed"]
    assert project.run("publish", "relu.yaml", tmp_path / "repository", "--target", "board", "--json")["verified"]


def test_the_runtime_carries_a_keras_models_state(project, board, tmp_path_factory):
    folder = made(tmp_path_factory.mktemp, toolchains.DEFAULT, "make_keras.py", "keras")
    project.write("relu.yaml", source={"keras": {"model": str(folder / "stateful.h5")}}, engine={"batch": 2})
    project.targets(board=(python := board()))
    record, recorded = project.build(), np.load(folder / "stateful.npz")
    (output,) = record["verification"]["outputs"].keys() - record["model"]["state"].values()
    found = run_engine(python, project.results / record["folder"], recorded["x"])
    np.testing.assert_allclose([step[output] for step in found], recorded["y"], atol=1e-5)
