"""A definition's other files are inputs of the build."""

import json
import shutil

import numpy as np
import pytest
import yaml

from enginesmith import toolchains
from enginesmith.base.errors import ModelError
from enginesmith.formats.tensorflow import reader
from enginesmith.pipeline import locking
from enginesmith.pipeline.build import Build
from tests.sources.tensorflow.support import made

NET = """
import json, pathlib
from keras import Model, layers
from parts.head import head

def build():
    here = pathlib.Path(__file__).parent
    settings = json.loads((here / "config.json").read_text())
    extra = here / ("extra" + ".txt")  # a name that only running the code tells
    scale = settings["scale"] * (float(extra.read_text()) if extra.exists() else 1)
    values = layers.Input((4,), name="values")
    x = layers.BatchNormalization(name="norm")(layers.Dense(4)(values))
    return Model(values, layers.Lambda(lambda y: y * scale, name="scaled")(head(x)))
"""
HEAD = "from keras import layers\n\ndef head(x):\n    return layers.Dense(4, activation='{}')(x)\n"


@pytest.fixture
def project(tmp_path, tmp_path_factory):
    folder = tmp_path / "my [project]"
    (folder / "parts").mkdir(parents=True)
    shutil.copy(
        made(tmp_path_factory.mktemp, toolchains.DEFAULT, "make_keras.py", "keras") / "plain_weights.h5", folder
    )
    (folder / "net.py").write_text(NET)
    (folder / "parts" / "head.py").write_text(HEAD.format("tanh"))
    (folder / "config.json").write_text(json.dumps({"scale": 2}))
    return folder


def build(folder, runner="local", purpose="build", **architecture):
    source = {"keras": {"weights": "plain_weights.h5", "architecture": architecture or {"python": "net.py"}}}
    (folder / "m.yaml").write_text(yaml.safe_dump({"format": 1, "source": source}))
    return Build(str(folder / "m.yaml"), runner=runner, out=folder / "artifacts", purpose=purpose)


def made_of(model):
    """The scale, and the activation."""
    graph = reader.read(model.source.graph_file)
    return graph.constant("scaled/mul/y").values()[0], graph[graph["scaled/mul"].inputs[0]].op


def test_a_changed_or_new_file_gives_a_new_model_also_through_the_shared_cache(
    project, tmp_path, new_cache, monkeypatch
):
    (tmp_path / "team").mkdir()
    monkeypatch.setenv("ENGINESMITH_SHARED_CACHE", str(tmp_path / "team"))
    monkeypatch.setenv("ENGINESMITH_CACHE", str(new_cache()))
    assert made_of(build(project)) == (2, "Tanh")

    monkeypatch.setenv("ENGINESMITH_CACHE", str(new_cache()))
    colleagues = shutil.copytree(project, tmp_path / "elsewhere")
    same = build(colleagues)
    same.runner.run = lambda *_: pytest.fail("TensorFlow was started")
    assert made_of(same) == (2, "Tanh")
    (colleagues / "extra.txt").write_text("5")
    assert made_of(build(colleagues)) == (10, "Tanh")
    (colleagues / "config.json").write_text(json.dumps({"scale": 3}))
    assert made_of(build(colleagues)) == (15, "Tanh")
    (colleagues / "parts" / "head.py").write_text(HEAD.format("relu"))
    assert made_of(build(colleagues)) == (15, "Relu")


def test_a_folder_that_also_holds_the_results_is_verified_and_locked(project):
    folder = {"python": ".", "function": "net.build"}
    _, lock = locking.pin(build(project, purpose="lock", **folder), [])
    read = {record["source"] for key, record in lock["inputs"].items() if ".reads." in key}
    assert read == {"net.py", "config.json", "parts/head.py"}
    assert build(project, **folder).run("verify")["verification"]["model.onnx"]["passed"]
    assert not list(project.rglob("__pycache__"))

    (project / "config.json").write_text(json.dumps({"scale": 3}))
    with pytest.raises(ModelError, match=r"config\.json, which .* run `enginesmith lock`"):
        build(project, **folder).source.frozen_graph()


def test_a_file_that_is_read_by_its_whole_path_is_in_the_key(project, tmp_path):
    np.save(tmp_path / "scale.npy", 4)
    text = NET.replace('settings["scale"]', f"float(__import__('numpy').load({str(tmp_path / 'scale.npy')!r}))")
    (project / "net.py").write_text(text)
    assert made_of(build(project))[0] == 4
    np.save(tmp_path / "scale.npy", 6)
    assert made_of(build(project))[0] == 6
