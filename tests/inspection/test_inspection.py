from xml.etree import ElementTree

import numpy as np

from enginesmith.base import paths
from tests.backends.uff.support import GOLDEN, Sketch


def dense(scale=1.0, function="relu", name="head/<y>&"):
    graph = Sketch()
    weights = graph.value(np.full((6, 4), scale), name="dense/kernel")
    graph.node("dense/MatMul", "FullyConnected", graph.placeholder(6, op="Input"), weights, inputs_orders=["NC", "CK"])
    graph.node(name, "Activation", "dense/MatMul", func=function)
    return graph


def test_inspect_folds_by_scope_and_draws_names_as_text(task, tmp_path):
    found = task(
        "inspect", dense().save(tmp_path / "m.uff"), "--json", "--depth", 2, "--picture", tmp_path / "m.svg"
    ).result
    assert (found["nodes"], found["parameters"], found["inputs"][0]["shape"]) == (5, 24, [None, 6])
    assert found["shapes"]["dense/MatMul"] == {"model": [None, 4], "tensorrt": [4, 1, 1]}
    assert [(scope["name"], scope["parameters"], scope["reads"]) for scope in found["scopes"]] == [
        ("x", 0, []),
        ("dense/MatMul", 24, ["x"]),
        ("head/<y>&", 0, ["dense/MatMul"]),
    ]
    assert "head/<y>&" in [element.text for element in ElementTree.parse(tmp_path / "m.svg").iter()]


def test_inspect_reads_frozen_graphs_with_loops_and_keras_files(task, unpack):
    ssd = task("inspect", unpack("ssd/mobilenet_v1.pb"), "--json").result
    assert "detection_boxes" in [output["name"] for output in ssd["outputs"]]
    assert "FeatureExtractor" in [scope["name"] for scope in ssd["scopes"]]
    keras = task("inspect", paths.shipped("models") / "digits.h5", "--json").result
    assert keras["inputs"][0]["shape"] == [None, 8, 8, 1] and keras["ops"]["Conv2D"] and keras["parameters"] > 1000


def test_diff_tells_weights_from_structure(task, tmp_path):
    a = dense().save(tmp_path / "a.uff")
    assert task("diff", a, dense().save(tmp_path / "b.uff")).status == 0
    done = task("diff", a, dense(1.5, "tanh").save(tmp_path / "b.uff"))
    assert done.status == 1
    assert done.text.splitlines()[1:] == [
        "weights: 1 x Const with other values, by up to 0.5",
        "  dense/kernel",
        "settings: 1 x Activation with func relu against tanh",
        "  head/<y>&",
    ]


def test_diff_groups_like_differences(task, tmp_path):
    graph = dense()
    for index in range(40):
        graph.node(f"block{index}/tanh", "Activation", graph.outputs[0], func="tanh")
    done = task("diff", dense().save(tmp_path / "a.uff"), graph.save(tmp_path / "b.uff"))
    assert done.text.splitlines()[2:] == ["only in B: 40 x Activation", "  block#/tanh (40)"]


def test_different_formats_are_compared_as_uff(task):
    assert task("diff", GOLDEN / "net_lenet/model.pb", GOLDEN / "net_lenet/expected.uff").status == 0
