import shutil

import numpy as np
import pytest

from enginesmith import toolchains
from enginesmith.backends.uff import conversion
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.graph import request
from tests.services.originals import tensorflow_samples
from tests.sources.tensorflow.support import assert_computes, computed, frozen, inputs_of, made, ops

TRAINING_OPS = {"Switch", "Merge", "RandomUniform", "Mean", "VariableV2", "VarHandleOp", "PlaceholderWithDefault"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return made(tmp_path_factory.mktemp, toolchains.DEFAULT, "make_tensorflow.py")


def freeze(folder, outputs=(), **settings):
    kind = "saved_model" if folder.name.endswith("_saved") else "checkpoint"
    return frozen(kind, {"path": folder, **settings}, outputs)


@pytest.mark.parametrize(("name", "flags"), [("switch", {}), ("resource", {"phase": False})])
def test_a_training_checkpoint_is_frozen_for_inference(models, tmp_path, name, flags):
    entry = frozen("checkpoint", {"path": models / name}, flags=flags)
    wanted = np.load(models / f"{name}.npz")
    assert (inputs_of(entry), entry.outputs) == (["net/image"], ["scores"])
    assert not ops(entry) & TRAINING_OPS
    assert "False" in entry.notes[0] and "keep_prob = 1.0" in entry.notes[0]
    assert_computes(entry, models / f"{name}.npz", tmp_path)
    (scores,) = computed(entry.original, {"net/image": wanted["input0"]}, ["scores"], tmp_path)
    np.testing.assert_allclose(scores, wanted["output0"], atol=1e-5)


def test_an_input_pipeline_becomes_an_input(models, tmp_path):
    entry = freeze(models / "pipeline")
    assert inputs_of(entry) == ["IteratorGetNext/output_1"]
    assert_computes(entry, models / "pipeline.npz", tmp_path)


def test_a_saved_model_in_any_folder_gives_the_checkpoints_bytes(models, tmp_path):
    folder = shutil.copytree(models / "switch_saved", tmp_path / "[é]*_saved")
    assert freeze(folder).digest == freeze(models / "switch").digest


def test_a_users_frozen_graph_with_a_switch_and_a_fixed_batch_has_a_reference(models, tmp_path):
    pb, wanted = models / "as_users_freeze.pb", np.load(models / "as_users_freeze.npz")
    signature = conversion.convert(pb, tmp_path / "model.uff", request.Request())
    np.savez(tmp_path / "inputs.npz", **{"net/image": wanted["input0"][:2]})
    samples = tensorflow_samples(pb, signature, inputs=tmp_path / "inputs.npz")
    np.testing.assert_allclose(samples["output/scores"], wanted["output0"][:2], atol=1e-5)


def test_unknown_names_get_suggestions(models):
    with pytest.raises(UsageError, match="Did you mean 'scores'"):
        freeze(models / "switch", ["score"])
    with pytest.raises(UsageError, match="Set `signature` to serving_default"):
        freeze(models / "switch_saved", signature="predict")


@pytest.mark.parametrize("name", ["model.ckpt.meta", "model.ckpt.data-00000-of-00001"])
def test_a_truncated_file_is_named(models, tmp_path, name):
    path = shutil.copytree(models / "switch", tmp_path / "cut") / name
    path.write_bytes(path.read_bytes()[:1001])
    with pytest.raises(ModelError, match="damaged"):
        freeze(path.parent)
