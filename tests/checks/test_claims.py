"""`check` says only what it checked."""

import json

import pytest

from enginesmith.checks.findings import finding, verdict
from tests.backends.uff.support import GOLDEN, Sketch

LENET = GOLDEN / "net_lenet"


def unchecked(done):
    return " ".join(done.result["not_checked"])


def test_a_graph_with_no_uff_is_never_called_right(check):
    graph = Sketch()
    graph.node("y", "Cumsum", graph.placeholder(4), graph.placeholder(name="axis"))
    done = check(graph, suffix=".pb")
    assert (done.result["verdict"], done.errors) == ("unknown", set())
    assert "the ONNX file" in unchecked(done)
    done = check(graph, "--jetpack", "4.2", suffix=".pb")
    assert (done.result["verdict"], done.errors) == ("refused", {"no-route"})


@pytest.mark.parametrize("words", [("--jetpack", "6.1"), ("--tensorrt", "4.0")])
def test_a_release_that_is_given_no_uff_has_no_verdict(check, words):
    assert check(LENET / "model.pb", *words).result["verdict"] == "unknown"


@pytest.mark.parametrize("more", ["engine: {format: onnx}", "converter: nvidia"])
def test_a_recipe_that_takes_another_route_has_no_verdict(check, tmp_path, more):
    source = json.dumps(str(LENET / "model.pb"))
    (tmp_path / "m.yaml").write_text(f"format: 1\nsource: {{frozen: {{graph: {source}}}}}\n{more}")
    done = check(tmp_path / "m.yaml")
    assert done.result["verdict"] == "unknown" and "the build from" in unchecked(done)


def test_a_sound_file_is_told_what_was_left(task, check):
    text = task("check", LENET / "model.pb", "--jetpack", "4.6.1").text
    assert "no fault found in what was checked" in text
    assert "Not checked: how TensorRT 8.2.1 differs" in text and "nothing was run" in text
    assert "the graph that the layers make" in unchecked(check("digits"))


def test_a_warning_of_wrong_results_leaves_the_verdict_open():
    assert verdict([finding("mistranslated", "x", "It may be.", severity="warning")]) == "unknown"
    assert verdict([finding("fp16-overflow", "x", "It is large.")]) == "right"
