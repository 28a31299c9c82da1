"""ONNX as a source, through the tasks."""

import json
import shutil
import tarfile

import numpy as np
import onnx
import pytest

from tests.cases.support import run_onnx
from tests.services.onnx_models import HEADER, cnn, parsed, save_apart

pytestmark = pytest.mark.usefixtures("local")
IMAGES = np.random.RandomState(1).uniform(size=(1, 3, 8, 8)).astype("float32")


@pytest.fixture
def built(run, tmp_path):
    """`init` and `build`. Returns the manifest."""

    def build(model, *options):
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, model := tmp_path / "net.onnx")
        run("init", model, "--out", "net.yaml", *options)
        manifest = run("build", "net.yaml", "--json").json
        assert manifest["verification"]["model.onnx"]["passed"], manifest["verification"]
        return manifest

    return build


def shapes(manifest):
    return {each["name"]: each["shape"] for each in manifest["bindings"]}


@pytest.mark.parametrize("batch", ["N", 1, 4])
def test_an_unchanged_model_is_published_as_it_is(built, run, tmp_path, batch):
    manifest = built(cnn(batch))
    assert shapes(manifest) == {"image": [3, 8, 8], "scores": [5]} and manifest["bindings"][0]["layout"] == "NCHW"
    assert manifest["artifacts"] == {"model.onnx": manifest["inputs"]["source.onnx.model"]["sha256"]}
    run("lock", "net.yaml")
    assert run("reproduce", "net.yaml", "--json").json["reproduced"]
    assert run("publish", "net.yaml", tmp_path / "repository", "--json").json["verified"]


def test_open_axes_are_asked_for(built, run, tmp_path):
    onnx.save(cnn(side="side"), tmp_path / "open.onnx")
    assert "--input image=3x" in run("init", "open.onnx", status=2).stderr
    assert "3x?x? without its batch" in run("init", "open.onnx", "--input", "image=1x3x9x9", status=2).stderr
    assert run("check", "open.onnx", "--json").json["findings"][0]["code"] == "input-sizes"
    assert shapes(built("open.onnx", "--input", "image=3x9x12"))["image"] == [3, 9, 12]


def test_it_is_cut_at_tensors_and_at_nodes(built, run, tmp_path):
    manifest = built(cnn(), "--output", "/conv/Conv", "--output", "logits")
    assert shapes(manifest) == {"image": [3, 8, 8], "convolved": [4, 8, 8], "logits": [5]}
    inner = run_onnx(tmp_path / "artifacts/net/model.onnx", {"image": IMAGES})
    run("convert", "net.onnx", "head.onnx", "--input", "convolved=4x8x8")
    whole = run_onnx(tmp_path / "net.onnx", {"image": IMAGES})
    np.testing.assert_allclose(run_onnx(tmp_path / "head.onnx", inner)["scores"], whole["scores"], rtol=1e-5)
    assert "Did you mean 'logits'" in run("convert", "net.onnx", "x.onnx", "--output", "logit", status=2).stderr


@pytest.mark.parametrize("form", ["folder", "archive"])
def test_external_weights_are_pinned_and_put_into_the_one_file(built, run, tmp_path, form):
    model = save_apart(cnn(), tmp_path / "export" / "net.onnx", "data/my weights.bin")
    if form == "archive":
        with tarfile.open(tmp_path / "export.tar", "w") as archive:
            archive.add(model.parent, "export")
    manifest = built(model if form == "folder" else "export.tar")
    assert "source.onnx.weights.data/my weights.bin" in manifest["inputs"]
    onnx.save(cnn(), tmp_path / "whole.onnx")
    ours, theirs = (run_onnx(tmp_path / name, {"image": IMAGES}) for name in ("artifacts/net/model.onnx", "whole.onnx"))
    np.testing.assert_array_equal(ours["scores"], theirs["scores"])


def test_changed_external_weights_give_a_new_model_and_break_the_lock(built, run, tmp_path):
    before = built(save_apart(cnn(), tmp_path / "net.onnx"))["artifacts"]
    weights = tmp_path / "weights.bin"
    weights.write_bytes(content := (np.frombuffer(weights.read_bytes(), "float32") * 2).tobytes())
    assert run("build", "net.yaml", "--json").json["artifacts"] != before
    run("lock", "net.yaml")
    weights.write_bytes(content[::-1])
    assert "weights.bin has the wrong checksum" in run("build", "net.yaml", status=1).stderr


@pytest.mark.parametrize("task", [["init"], ["inspect"], ["check"], ["convert", "out.onnx"]], ids=lambda task: task[0])
@pytest.mark.parametrize(
    ("location", "said"),
    [
        ("../secret.bin", "outside its folder"),
        ("ABSOLUTE", "outside its folder"),
        ("link.bin", "outside its folder"),
        ("absent.bin", "which is missing"),
        ("short.bin", "is truncated"),
    ],
)
def test_weights_that_are_elsewhere_or_lacking_are_refused(run, tmp_path, task, location, said):
    path = save_apart(cnn(), tmp_path / "export" / "net.onnx")
    secret = shutil.move(path.with_name("weights.bin"), tmp_path / "secret.bin")
    path.with_name("link.bin").symlink_to(secret)
    path.with_name("short.bin").write_bytes(secret.read_bytes()[:100])
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location.replace("ABSOLUTE", str(secret))
    path.write_bytes(model.SerializeToString())
    assert said in run(task[0], path, *task[1:], status=1).stderr
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("keep", [0, 1, 40, 300, -20])
def test_a_damaged_file_is_named(run, tmp_path, keep):
    (tmp_path / "net.onnx").write_bytes(cnn().SerializeToString()[:keep])
    for task in ("init", "inspect", "check"):
        assert "net.onnx is " in run(task, "net.onnx", status=1).stderr


def test_a_node_that_reads_nothing_is_named(run, tmp_path):
    model = cnn()
    model.graph.node[1].input[0] = "nowhere"
    onnx.save(model, tmp_path / "net.onnx")
    assert "nowhere" in run("init", "net.onnx", status=1).stderr


def test_inspect_and_diff(run, tmp_path):
    onnx.save(cnn(), tmp_path / "a.onnx")
    found = run("inspect", "a.onnx", "--json").json
    assert (found["parameters"], found["ops"]["Conv"]) == (4 * 27 + 20, 1)
    assert found["shapes"]["features"]["model"] == [None, 4, 8, 8]
    run("diff", "a.onnx", save_apart(cnn(), tmp_path / "same.onnx"))
    other = cnn()
    other.graph.node[1].op_type = "Tanh"
    other.graph.initializer[1].raw_data = np.ones(20, "float32").tobytes()
    onnx.save(other, tmp_path / "b.onnx")
    differences = run("diff", "a.onnx", "b.onnx", "--json", status=1).json["differences"]
    assert {(each["kind"], *each["nodes"]) for each in differences} == {("op", "features"), ("weights", "matrix")}


def test_another_file_is_verified_against_it(built, run, tmp_path):
    built(cnn())
    other = cnn()
    other.graph.node[1].op_type = "Tanh"
    onnx.save(other, tmp_path / "other.onnx")
    assert "disagrees with the original model" in run("verify", "net.yaml", "--file", "other.onnx", status=1).stderr


@pytest.mark.parametrize(
    ("graph", "weights", "expected"),
    [
        (
            "(int64[N, 6] ids) => (float[N, 6, 2] y) { y = Gather (table, ids) }",
            {"table": (9, 2)},
            {"ids": [6], "y": [6, 2]},
        ),
        (
            "(uint8[1, 30, 30, 3] x) => (float[1, 3] y) "
            "{ f = Cast <to = 1> (x) y = ReduceMean <axes = [1, 2], keepdims = 0> (f) }",
            {},
            {"x": [30, 30, 3], "y": [3]},
        ),
        (
            "(float[N, 4] x, float[2] gain) => (float[M, 2] y) { rows = Reshape (x, sizes) y = Mul (rows, gain) }",
            {"sizes": np.array([-1, 2])},
            {"x": [4], "gain": [2], "y": [2, 2]},
        ),
        (
            "(float[1, 9] x) => (int64[2, K] y) { high = Greater (x, half) y = NonZero (high) }",
            {"half": np.array(0.5, "float32")},
            {"x": [9], "y": [2, -1]},
        ),
        (
            "(float[3, 5] x) => (float[5] y) { y = ReduceMax <axes = [0], keepdims = 0> (x) }",
            {},
            {"x": [3, 5], "y": [5]},
        ),
    ],
    ids=["indices", "pixels", "rows for each sample", "sized by the data", "no batch axis"],
)
def test_other_kinds_of_input_and_output(built, graph, weights, expected):
    assert shapes(built(parsed(HEADER + graph, **weights))) == expected


@pytest.mark.parametrize(
    ("more", "task", "said"),
    [
        ({}, "uff", "no UFF of an ONNX model"),
        ({}, "freeze", "no frozen graph of an ONNX model"),
        ({"surgery": [{"preset": "ssd"}]}, "build", "use `inputs` and `outputs`"),
        ({"flags": {"training": False}}, "build", "Remove `flags`"),
        ({"converter": "nvidia"}, "build", "Use the built-in one"),
    ],
)
def test_what_does_not_apply_is_refused(run, tmp_path, more, task, said):
    onnx.save(cnn(), tmp_path / "net.onnx")
    (tmp_path / "net.yaml").write_text(json.dumps({"format": 1, "source": {"onnx": {"model": "net.onnx"}}} | more))
    assert said in run(task, "net.yaml", status=2).stderr
