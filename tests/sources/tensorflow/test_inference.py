"""Flags, dropout, batch statistics and state, from the user's file to a verified model.onnx."""

import json

import numpy as np
import pytest
import yaml

from enginesmith import toolchains
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.contract.tf_settings import at_inference
from enginesmith.evaluation import state
from enginesmith.formats.keras import weights
from enginesmith.pipeline.build import Build
from enginesmith.tasks import main
from tests.cases.support import run_onnx
from tests.sources.tensorflow.support import made

FLAGS = {"deterministic": True, "gain": 2}


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    return made(tmp_path_factory.mktemp, toolchains.DEFAULT, "make_tensorflow.py")


@pytest.fixture(scope="module")
def keras_models(tmp_path_factory):
    return made(tmp_path_factory.mktemp, toolchains.DEFAULT, "make_keras.py", "keras")


@pytest.fixture
def build(tmp_path):
    def make(path, **settings):
        kind = {".pb": "frozen", ".h5": "keras"}.get(path.suffix, "checkpoint")
        kind = "saved_model" if path.name.endswith("_saved") else kind
        source = {kind: {{"frozen": "graph", "keras": "model"}.get(kind, "path"): str(path)}}
        (tmp_path / "m.yaml").write_text(yaml.safe_dump({"format": 1, "source": source, **settings}))
        return Build(str(tmp_path / "m.yaml"), runner="local", out=tmp_path)

    return make


def verified(build):
    build.run("verify")
    build.raise_failures()
    assert {report["passed"] for report in build.verification.values()} == {True}, build.verification
    return build.source.onnx().path


def outputs_of(graphs):
    return sorted(set(np.load(graphs / "idioms.npz")) - {"x"})


@pytest.mark.parametrize("name", ["idioms", "idioms.pb"])
def test_dropout_and_flags_are_what_inference_makes_of_them(graphs, build, name):
    wanted, model = np.load(graphs / "idioms.npz"), build(graphs / name, outputs=outputs_of(graphs), flags=FLAGS)
    for output, values in run_onnx(verified(model), {"x": wanted["x"]}).items():
        np.testing.assert_allclose(values, wanted[output], atol=1e-5, err_msg=output)
    notes = " ".join(model.describe("onnx")["notes"])
    assert "own results are random" in notes and "'is_training' keeps its default, True" in notes


@pytest.mark.parametrize("name", ["idioms", "idioms.pb"])
def test_an_unclear_flag_is_asked_for(graphs, build, name):
    with pytest.raises(UsageError, match=r"`flags: \{deterministic: false\}`"):
        build(graphs / name, outputs=["out/given"]).source.onnx()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"determinstic": True}, "Did you mean 'deterministic'"),
        ({"is_test": True}, "Did you mean 'mode/is_test'"),
        ({"x": 1}, "no flag 'x'"),
        ({"deterministic": 0.5}, "of type bool"),
        ({"deterministic": "perhaps"}, "true, false or a number"),
    ],
)
def test_a_wrong_flag_is_named(graphs, build, flags, message):
    with pytest.raises(UsageError, match=message):
        build(graphs / "idioms.pb", flags=flags).source.onnx()


def test_only_a_name_that_leaves_no_doubt_sets_a_flag():
    training = "is_training", "net/phase_train", "bn/keras_learning_phase", "isTrain", "train_mode", "training_1"
    unclear = "use_pretrained", "trainable", "train_bn", "deterministic", "phase", "constrain", "latest", "Placeholder"
    assert {at_inference(name) for name in training} == {False}
    assert {at_inference(name) for name in unclear} == {None}


@pytest.mark.parametrize("name", ["idioms", "idioms.pb"])
def test_init_tells_of_an_open_flag_and_writes_a_given_one(graphs, tmp_path, capfd, name):
    words = ["init", str(graphs / name), "--output", "out/given", "--json", "--out"]
    assert main([*words, str(tmp_path / "open.yaml")]) == 0
    assert "--flag deterministic=false" in json.loads(capfd.readouterr().out)["notes"][0]
    assert main([*words, str(tmp_path / "given.yaml"), "--flag", "deterministic=False"]) == 0
    assert yaml.safe_load((tmp_path / "given.yaml").read_text())["flags"] == {"deterministic": False}


def test_convert_takes_a_flag(graphs, tmp_path):
    words = ["convert", str(graphs / "idioms.pb"), str(tmp_path / "m.onnx"), "--output", "out/given"]
    assert main(words) == 2
    assert main([*words, "--flag", "deterministic=true", "--flag", "gain=2"]) == 0
    wanted = np.load(graphs / "idioms.npz")
    np.testing.assert_allclose(
        run_onnx(tmp_path / "m.onnx", {"x": wanted["x"]})["out/given"], wanted["out/given"], 1e-5
    )


@pytest.mark.parametrize("name", ["statistics_saved", "statistics.pb", "insistent.h5"])
def test_batch_statistics_stay(graphs, keras_models, build, name):
    folder, arrays = (keras_models, "insistent.npz") if name.endswith(".h5") else (graphs, "statistics.npz")
    wanted = np.load(folder / arrays)
    (values,) = run_onnx(verified(build(folder / name)), {"x": wanted["x"]}).values()
    np.testing.assert_allclose(values, wanted["y"], atol=1e-4)


def assert_carries(model, recorded):
    onnx, pairs, held = verified(model), model.source.signature()["state"], {}
    for step, wanted in zip(recorded["x"], recorded["y"], strict=True):
        results = run_onnx(onnx, {"x": step, **held})
        held = {name: results.pop(output) for name, output in pairs.items()}
        np.testing.assert_allclose(*results.values(), wanted, atol=1e-5)
    with np.load(model.sampler.with_results(model.source.signature())) as samples:
        assert all(samples[f"input/{name}"].any() for name in pairs)


def test_a_checkpoints_state_is_an_input_and_an_output(graphs, build):
    model = build(graphs / "stateful", outputs=["y"])
    assert model.source.signature()["state"] == {"cell/state_0": "cell/next_state_0"}
    assert_carries(model, np.load(graphs / "stateful.npz"))


@pytest.mark.parametrize(
    ("toolchain", "library"),
    [(toolchains.DEFAULT, "keras"), (toolchains.NEWER, "keras"), (toolchains.NEWER, "tf.keras")],
)
def test_keras_state_is_inputs_and_outputs(tmp_path_factory, build, tmp_path, toolchain, library):
    folder = made(tmp_path_factory.mktemp, toolchain, "make_keras.py", library)
    assert_carries(build(folder / "stateful.h5"), np.load(folder / "stateful.npz"))


@pytest.mark.parametrize("members", [{"x": np.ones((3, 4))}, {f"{n}/x": np.ones(4) for n in range(3)}])
def test_a_users_data_is_given_state(tmp_path, members):
    inputs = [{"name": name, "shape": [4], "dtype": "float32"} for name in ("h", "x")]

    def write(signature, path):
        assert signature["inputs"] == inputs[1:]
        np.savez(path, **members)

    state.write_with_state({"inputs": inputs, "state": {"h": "next"}}, write, tmp_path / "data.npz")
    data = np.load(tmp_path / "data.npz")
    values = data["h"] if "h" in data else np.stack([data[f"{n}/h"] for n in range(3)])
    assert values.shape == (3, 4) and not values[0].any() and values[1:].all()


def test_keras_weights_that_freezing_misplaces_fail_verification(keras_models, build, fresh_cache, monkeypatch):
    match = weights.match_weights

    def swap_gamma_and_beta(layer, stored, shown):
        return (
            match(layer, stored, shown)
            if layer["name"] != "norm"
            else [(wanted, stored[at]) for wanted, at in zip(layer["weights"], (1, 0, 2, 3), strict=True)]
        )

    monkeypatch.setattr(weights, "match_weights", swap_gamma_and_beta)
    with pytest.raises(ModelError, match="disagrees with the original model"):
        verified(build(keras_models / "plain.h5"))


def test_a_checkpoint_that_is_frozen_wrongly_fails_verification(graphs, build, fresh_cache):
    model = build(graphs / "idioms", outputs=["out/always_on"])
    run = model.runner.run

    def spoil(toolchain, worker, request, inputs, out):
        result = run(toolchain, worker, request, inputs, out)
        if worker == "tf_freeze":  # the op's name, in a field of two bytes more
            (out / "model.pb").write_bytes((out / "model.pb").read_bytes().replace(b"\x12\x03Mul", b"\x12\x03Add"))
        return result

    model.runner.run = spoil
    with pytest.raises(ModelError, match=r"disagrees with the original model.*first node that diverges"):
        verified(model)
