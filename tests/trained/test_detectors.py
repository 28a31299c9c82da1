"""Trained detectors on real photos, as a new user would build them."""

import json

import numpy as np
import onnx
import pytest
import yaml

from tests.services import trained

FACE_PIXELS = {"mean": [104, 177, 123], "channels": "BGR"}


@pytest.fixture
def build(cli, tmp_path):
    def run(model, *init, **engine):
        cli("init", model, *init, "--out", "net.yaml", cwd=tmp_path)
        recipe = yaml.safe_load((tmp_path / "net.yaml").read_text())
        (tmp_path / "net.yaml").write_text(yaml.safe_dump(recipe | {"engine": engine}))
        done = cli("build", "net.yaml", "--runner", "local", "--json", cwd=tmp_path)
        return json.loads(done.stdout)["verification"]

    return run


@pytest.fixture
def photos(shared):
    return str(shared / "photos" / "coco" / "images")


def assert_all_found(reports, samples, least):
    assert reports.keys() == {"model.onnx", "model.uff"}
    for report in reports.values():
        (rows,) = report["outputs"].values()
        assert (report["passed"], report["samples"]) == (True, samples)
        assert rows["confident_matched"] == rows["confident"] >= least


def test_ssdlite_finds_the_same_people(build, photos):
    assert_all_found(build(trained.ssdlite(), samples=photos), 64, 30)


def test_the_face_ssd_finds_the_same_faces(build, photos):
    prototxt, weights = trained.face_ssd()
    assert_all_found(build(prototxt, "--with", weights, samples=photos, preprocessing=FACE_PIXELS), 64, 10)


def test_the_face_ssd_is_checked_on_a_face_with_no_set_up(build):
    prototxt, weights = trained.face_ssd()
    assert_all_found(build(prototxt, "--with", weights), 6, 1)


def test_with_no_set_up_an_ssdlite_that_lost_its_confident_boxes_fails(build, cli, tmp_path):
    assert_all_found(build(trained.ssdlite()), 6, 1)
    model = onnx.load(tmp_path / "artifacts" / "net" / "model.onnx")
    rows, graph = model.graph.output[0].name, model.graph
    next(node for node in graph.node if rows in node.output).output[0] = "whole"
    highest = np.array([9, 9, 0.29, 9, 9, 9, 9], "float32")
    graph.initializer.append(onnx.numpy_helper.from_array(highest, "highest"))
    graph.node.append(onnx.helper.make_node("Min", ["whole", "highest"], [rows]))
    onnx.save(model, tmp_path / "spoilt.onnx")
    done = cli("verify", "net.yaml", "--file", "spoilt.onnx", "--runner", "local", cwd=tmp_path, status=1)
    assert "confident detections" in done.stderr
