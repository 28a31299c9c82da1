"""Whole networks: the shipped ones, and other people's with their trained weights."""

import json
from pathlib import Path

import numpy as np
import pytest

from enginesmith.backends.uff import conversion
from enginesmith.base import paths
from enginesmith.formats.uff import reader as uff_reader
from enginesmith.graph import request
from enginesmith.graph.shape_inference import ShapeInference
from enginesmith.lowering.caffe import reader

SSD512 = paths.shipped("models") / "ssd512.prototxt"


def files(shared, folder, pattern="*"):
    prototxt = min((shared / "public" / folder).glob(f"{pattern}.prototxt"))
    return prototxt, next(prototxt.parent.glob("*.caffemodel"), None)


def test_slices_and_normalizes_need_no_plugin_and_match_numpy(convert):
    model = convert(paths.shipped("models") / "slice_normalize.prototxt", caffe={})
    images = model.given["data"].astype("float64").reshape(2, 6, -1)
    model.check({"stacked": (images / np.linalg.norm(images, axis=2, keepdims=True)).reshape(2, 18, 108, 108)})
    assert not model.signature["plugins"]


def test_the_shipped_slices_are_the_forums_network(shared, convert):
    (thread,) = (shared / "threads").glob("003_*")
    posted = thread.read_text().partition("name: “arcface”")[2].partition("simple.txt")[0]
    theirs = convert(posted.replace("“", '"').replace("”", '"'), caffe={}).check()["concat0"]
    convert(paths.shipped("models") / "slice_normalize.prototxt", caffe={}).check({"stacked": theirs})


@pytest.mark.parametrize(
    ("folder", "layers"),
    [("caffe_lenet", ["prob"]), ("caffe_mtcnn", ["conv4-2", "prob1"])],
)
def test_trained_classifiers_match_opencv_on_their_own_files(folder, layers, shared, convert, plain_opencv, tmp_path):
    model = convert(*files(shared, folder))
    np.save(tmp_path / "x.npy", model.given["data"])
    (found,) = plain_opencv([(*files(shared, folder), tmp_path / "x.npy", layers)])
    model.check(dict(zip(layers, found, strict=True)))
    model.check()


def test_the_trained_detector_matches_opencv_on_its_own_files(shared, convert, plain_opencv, tmp_path):
    """Its prototxt was edited for TensorRT's Caffe parser, with a `keep_count` top."""
    model = convert(*files(shared, "caffe_ssd_uav"))
    given = {"data": model.given["data"][1:] * 128}
    np.save(tmp_path / "x.npy", given["data"])
    ((rows,),) = plain_opencv([(*files(shared, "caffe_ssd_uav"), tmp_path / "x.npy", ["detection_out"])])
    rows[..., 3:] = rows[..., 3:].clip(0, 1)
    assert (rows[..., 2] > 0).sum() >= 10
    model.check({"detection_out": rows.reshape(1, 1, 200, 7)}, given, telling=False)


def test_mobilenet_ssd_goes_through_the_real_parser(shared, convert):
    model = convert(files(shared, "caffe_mobilenet_ssd")[0])
    assert (model.check(given={"data": model.given["data"][:1] * 4})["detection_out"][..., 2] > 0).sum() > 50


def test_a_detector_is_verified_with_no_samples_given(shared, run, tmp_path):
    source = {"prototxt": str(files(shared, "caffe_mobilenet_ssd")[0]), "seed": 0}
    (tmp_path / "net.yaml").write_text(json.dumps({"format": 1, "source": {"caffe": source}}))
    said = run("verify", "net.yaml", "--runner", "local").stdout
    assert "model.onnx agrees" in said
    assert "model.uff agrees" in said


def test_a_detector_of_drones_is_not_verified_on_photos_that_show_none(shared, run, tmp_path):
    source = dict(zip(("prototxt", "weights"), map(str, files(shared, "caffe_ssd_uav")), strict=True))
    (tmp_path / "net.yaml").write_text(json.dumps({"format": 1, "source": {"caffe": source}}))
    assert "no confident detection" in run("verify", "net.yaml", "--runner", "local", status=1).stderr


def test_the_shipped_ssd512_is_the_published_network(shared, tmp_path):
    def summary(prototxt):
        graph = reader.read(prototxt)
        inferred, priors = ShapeInference.of(graph, 1), graph.constant(graph["detection_out"].inputs[2])
        kept = [node for node in graph.ordered() if node.op != "Const"][:-1]
        return [(node.op, dict(node.attrs), inferred[node.name].shape) for node in kept], bytes(priors.data)

    published = files(shared, "caffe_ssd_vgg", "*512*")[0]
    assert summary(SSD512) == summary(published)
    ours, theirs = (reader.load(path, request.Request(shapes_only=True)).builder for path in (SSD512, published))
    assert ours.blob_lookup.used.keys() == theirs.blob_lookup.used.keys()


def test_shapes_need_no_weights_and_no_memory_for_them():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    before, graph = resident(), reader.read(SSD512)
    assert (
        resident() - before < 40e6 < 100e6 < sum(len(node.attrs["value"].data) for node in graph if node.op == "Const")
    )
    assert ShapeInference.of(graph, 1)["mbox_conf"].shape == (1, 24564 * 21)


def test_weights_stay_in_the_mapped_file_and_the_uff_has_the_usual_layout(shared, tmp_path):
    prototxt, caffemodel = files(shared, "caffe_lenet")
    graph = reader.read(prototxt, caffemodel)
    floats = [node.attrs["value"] for node in graph if node.op == "Const" and node.attrs["value"].dtype == "float32"]
    assert [type(tensor.data) for tensor in floats] == [memoryview] * 8
    conversion.convert(prototxt, tmp_path / "net.uff", request.Request(companion=caffemodel))
    orders = {tuple(node.attrs["inputs_orders"]) for node in uff_reader.read(tmp_path / "net.uff") if node.op == "Conv"}
    assert orders == {("NC+", "+CK")}
