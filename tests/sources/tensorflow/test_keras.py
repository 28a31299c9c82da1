import json
import shutil

import h5py
import numpy as np
import pytest

from enginesmith import toolchains
from enginesmith.base import paths
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.formats.keras import describe
from enginesmith.formats.tensorflow import reader
from enginesmith.runners.local import LocalRunner
from tests.sources.tensorflow.support import assert_computes, frozen, frozen_keras, frozen_python, made, ops

DIGITS = paths.shipped("models") / "digits.h5"
PLAIN = """
from keras import Model, layers

def build(width=4):
    values = layers.Input((4,), name="values")
    x = layers.BatchNormalization(name="norm")(layers.Dense(width)(values))
    return Model(values, layers.Dense(4)(x))
"""


class NoTensorFlow(LocalRunner):
    def run(self, *_):
        pytest.fail("TensorFlow was started")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return made(tmp_path_factory.mktemp, toolchains.DEFAULT, "make_keras.py", "keras")


@pytest.fixture
def definition(tmp_path):
    path = tmp_path / "définition [1].py"
    path.write_bytes(b"\xef\xbb\xbf" + PLAIN.replace("\n", "\r\n").encode())
    return path


def edited(source, folder, change):
    path = folder / "edited.h5"
    shutil.copyfile(source, path)
    with h5py.File(path, "r+") as file:
        change(file)
    return path


def replace(file, key, **options):
    values = options.pop("data", file[key][...])
    del file[key]
    file.create_dataset(key, data=values, **options)


def kernel(entry, name):
    tensor = reader.read(entry.folder / "model.pb").constant(name)
    return np.frombuffer(tensor.data, tensor.dtype).reshape(tensor.shape)


@pytest.mark.parametrize("name", ["tangled", "borrowed", "channels_first", "recurrent"])
def test_a_whole_model_computes_what_keras_predicts(models, tmp_path, name):
    entry = frozen_keras(models / f"{name}.h5")
    assert_computes(entry, models / f"{name}.npz", tmp_path)
    assert not ops(entry) & {"RandomUniform", "RandomStandardNormal", "PlaceholderWithDefault", "VariableV2"}


@pytest.mark.parametrize("name", ["tangled", "borrowed", "recurrent"])
@pytest.mark.parametrize("library", ["keras", "tf.keras"])
def test_newer_files_choose_the_newer_toolchain(tmp_path_factory, tmp_path, library, name):
    folder = made(tmp_path_factory.mktemp, toolchains.NEWER, "make_keras.py", library)
    assert_computes(frozen_keras(folder / f"{name}.h5"), folder / f"{name}.npz", tmp_path, toolchains.NEWER)


def test_channels_first_layers_get_no_transposes_on_a_host_with_no_gpu(models):
    graph = reader.read(frozen_keras(models / "channels_first.h5").folder / "model.pb")
    assert {node.attrs["data_format"] for node in graph if node.op in ("MaxPool", "AvgPool")} == {"NCHW"}


def test_json_with_weights_gives_the_whole_models_bytes_from_the_same_trace(models):
    whole = frozen_keras(models / "tangled.h5")
    parts = frozen_keras(models / "tangled_weights.h5", models / "tangled.json", runner=NoTensorFlow())
    assert parts.digest == whole.digest


def test_new_weights_need_no_tensorflow_and_give_the_bytes_of_a_fresh_trace(models, tmp_path, new_cache, monkeypatch):
    first = frozen_keras(models / "plain.h5")
    retrained = frozen_keras(models / "retrained.h5", runner=NoTensorFlow())
    assert retrained.digest != first.digest
    assert_computes(retrained, models / "retrained.npz", tmp_path)

    (tmp_path / ".keras").mkdir()
    settings = {"floatx": "float16", "epsilon": 0.1, "backend": "theano", "image_data_format": "channels_first"}
    (tmp_path / ".keras" / "keras.json").write_text(json.dumps(settings))
    host = {"HOME": tmp_path, "KERAS_BACKEND": "theano", "PYTHONHASHSEED": 7, "LC_ALL": "C"}
    for name, value in {**host, "ENGINESMITH_CACHE": new_cache()}.items():
        monkeypatch.setenv(name, str(value))
    elsewhere = frozen_keras(shutil.copyfile(models / "retrained.h5", tmp_path / "mödel [2].h5"))
    assert elsewhere.path != retrained.path
    assert elsewhere.digest == retrained.digest


def test_custom_objects(models, tmp_path):
    assert_computes(frozen_keras(models / "custom.h5", models / "objects.py"), models / "custom.npz", tmp_path)
    with pytest.raises(ModelError, match=r"activation function 'swish'.*custom_objects"):
        frozen_keras(models / "custom.h5")


def test_a_python_definition_takes_weights_whose_layers_were_numbered_otherwise(models, definition, tmp_path):
    assert_computes(frozen_python(models / "plain_weights.h5", definition), models / "plain.npz", tmp_path)


def test_the_files_weights_replace_those_that_a_definition_sets(models, definition):
    expected = frozen_python(models / "plain_weights.h5", definition).digest
    preset = "layers.Dense(4, weights=[__import__('numpy').ones(shape) for shape in [(4, 4), 4]])"
    definition.write_text(PLAIN.replace("layers.Dense(4)", preset))
    assert frozen_python(models / "plain_weights.h5", definition).digest == expected


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"width": 5}, ModelError, r"'dense_1/kernel' has shape \[4, 4\] .* needs \[4, 5\]"),
        ({"widht": 5}, UsageError, "Did you mean 'width'"),
        ({"function": "built"}, UsageError, "Did you mean 'build'"),
        ({"width": "wide"}, ModelError, r"\[1\]\.py, line 6: "),
    ],
)
def test_a_definition_that_does_not_fit(models, definition, arguments, error, message):
    with pytest.raises(error, match=message):
        frozen_python(models / "plain_weights.h5", definition, **arguments)


def test_a_weight_that_keras_never_saved_is_refused(models, definition):
    definition.write_text(PLAIN.replace("layers.Dense(4)(x)", "layers.Lambda(lambda y: layers.Dense(4)(y))(x)"))
    with pytest.raises(ModelError, match="never saved its value"):
        frozen_python(models / "plain_weights.h5", definition)


def test_outputs_may_be_layers_and_unknown_ones_get_suggestions():
    assert frozen_keras(DIGITS, None, ["hidden", "conv2/Relu"]).outputs == ["hidden/Relu", "conv2/Relu"]
    with pytest.raises(UsageError, match="Did you mean 'digit/Softmax'"):
        frozen_keras(DIGITS, None, ["digit/softmax"])


def test_weights_beside_a_whole_model_replace_its_own(models):
    files = {"model": models / "plain.h5", "weights": models / "retrained_weights.h5"}
    entry = frozen("keras", files)
    assert entry.digest == frozen_keras(models / "retrained.h5").digest


@pytest.mark.parametrize("options", [{"compression": "gzip"}, {"dtype": ">f4"}, {"dtype": "f8"}])
def test_how_a_weight_is_stored_does_not_matter(tmp_path, options):
    path = edited(DIGITS, tmp_path, lambda file: replace(file, "model_weights/conv2/conv2/kernel:0", **options))
    assert frozen_keras(path).digest == frozen_keras(DIGITS).digest


def test_theanos_kernels_are_mirrored(tmp_path):
    path = edited(DIGITS, tmp_path, lambda file: file["model_weights"].attrs.create("backend", b"theano"))
    entry, original = frozen_keras(path), frozen_keras(DIGITS)
    np.testing.assert_array_equal(kernel(entry, "conv2/kernel"), kernel(original, "conv2/kernel")[::-1, ::-1])
    np.testing.assert_array_equal(kernel(entry, "hidden/kernel"), kernel(original, "hidden/kernel"))


def drop_name(key, attribute, name):
    return lambda file: file[key].attrs.create(attribute, [n for n in file[key].attrs[attribute] if n != name])


def link_out(file):
    del file["model_weights/conv2/conv2/bias:0"]
    file["model_weights/conv2/conv2/bias:0"] = h5py.ExternalLink(DIGITS, "model_weights/conv2/conv2/bias:0")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (drop_name("model_weights", "layer_names", b"hidden"), "no weights for 'hidden'"),
        (drop_name("model_weights/conv2", "weight_names", b"conv2/bias:0"), "lacks conv2/bias"),
        (lambda file: file.attrs.pop("model_config"), "weights but no architecture"),
        (lambda file: file.attrs.create("model_config", "{"), "not valid JSON"),
        (lambda file: file.pop("model_weights"), "not one that Keras 2 saved"),
        (lambda file: file["model_weights"].pop("conv2"), "is damaged"),
        (link_out, "in another file"),
    ],
)
def test_faulty_contents_are_named(tmp_path, change, message):
    with pytest.raises(ModelError, match=message):
        frozen_keras(edited(DIGITS, tmp_path, change))


@pytest.mark.parametrize(
    ("data", "message"),
    [(DIGITS.read_bytes()[:-500], "is truncated"), (b"<!DOCTYPE html>", "HTML page"), (b"PK\3\4", "Keras 3")],
    ids=["truncated", "html", "zip"],
)
def test_other_files_are_named(tmp_path, data, message):
    (tmp_path / "model.h5").write_bytes(data)
    with pytest.raises(ModelError, match=message):
        frozen_keras(tmp_path / "model.h5")


def test_a_setting_that_old_tf_keras_did_not_save_gets_a_note(tmp_path):
    config = json.loads(describe(DIGITS).architecture) | {"keras_version": "2.2.4-tf"}
    layer = next(layer for layer in config["config"]["layers"] if layer["name"] == "relu1")
    layer |= {"class_name": "UpSampling2D", "config": {"name": "relu1", "size": [1, 1]}}
    (tmp_path / "model.json").write_text(json.dumps(config))
    assert "relu1 is taken to be nearest" in frozen_keras(DIGITS, tmp_path / "model.json").notes[0]


def test_a_lambda_from_another_python_is_refused_before_it_can_crash(models, tmp_path):
    import base64
    import marshal

    config = json.loads((models / "tangled.json").read_text())
    layer = next(layer for layer in config["config"]["layers"] if layer["class_name"] == "Lambda")
    layer["config"]["function"][0] = base64.encodebytes(marshal.dumps((lambda pair: pair[0]).__code__)).decode()
    (tmp_path / "model.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=r"Lambda layer 'gap'.*python: FILE"):
        frozen_keras(models / "tangled_weights.h5", tmp_path / "model.json")


@pytest.mark.parametrize(
    ("weights", "companion", "output"),
    [
        ("keras_xception/fer2013_mini_XCEPTION.102-0.66.hdf5", None, "predictions/Softmax"),
        ("keras_whole/keras_jetTagger_Conv2D_small.h5", None, "output_softmax/Softmax"),
        ("keras_json_weights/KERAS_conv2d_model_weights.h5", "KERAS_conv2d_model.json", "dense_1/Softmax"),
    ],
)
def test_public_models(shared, weights, companion, output):
    path = shared / "public" / weights
    entry = frozen_keras(path, companion and path.with_name(companion))
    assert entry.outputs == [output]
    assert not ops(entry) & {"Switch", "RandomUniform", "VariableV2", "VarHandleOp", "ReadVariableOp"}
