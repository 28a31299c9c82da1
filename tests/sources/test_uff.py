import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from enginesmith.evaluation.reference import reference
from enginesmith.pipeline.build import Build

GOLDEN = Path(__file__).parents[1] / "golden"


@pytest.fixture(autouse=True)
def local(monkeypatch):
    monkeypatch.setenv("ENGINESMITH_RUNNER", "local")


@pytest.mark.parametrize(
    ("case", "is_repaired"), [("net_lenet", False), ("two_inputs", False), ("lrn", True), ("softmax_4d", None)]
)
def test_a_uff_file_builds_and_its_reference_is_what_tensorflow_gave(run, tmp_path, case, is_repaired):
    shutil.copy(GOLDEN / case / "expected.uff", tmp_path / "old.uff")
    run("init", "old.uff")
    text = run("build", "old.yaml", "--until", "verify").stdout
    assert "model.uff agrees with the source UFF file's own meaning" in text
    assert "no original model" in text
    assert is_repaired in (None, "faults repaired" in text)
    assert list(json.loads((tmp_path / "artifacts/old/manifest.json").read_text())["artifacts"]) == [
        "model.uff",
        "model.onnx",
    ]
    run("check", "artifacts/old/model.uff")

    build, truth = Build("old.yaml"), np.load(GOLDEN / case / "io.npz")
    known = {name.removesuffix(":0"): truth[name] for name in truth}
    np.savez("inputs.npz", **{entry["name"]: known[entry["name"]] for entry in build.source.signature()["inputs"]})
    samples = np.load(reference(build.store, build.source.original, build.source.signature(), tmp_path / "inputs.npz"))
    for entry in build.source.signature()["outputs"]:
        np.testing.assert_allclose(samples[f"output/{entry['name']}"], known[entry["name"]], rtol=1e-4, atol=1e-5)


def test_it_locks_and_has_no_frozen_graph(run, tmp_path):
    shutil.copy(GOLDEN / "net_lenet" / "expected.uff", tmp_path / "old.uff")
    run("init", "old.uff")
    run("lock", "old.yaml")
    run("reproduce", "old.yaml")
    run("check", "old.yaml")
    assert "no frozen graph" in run("freeze", "old.yaml", status=2).stderr
    assert (
        "NVIDIA's converter cannot read a UFF file" in run("uff", "old.yaml", "--converter", "nvidia", status=2).stderr
    )


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("uff_lenet_nvidia_sample/lenet5.uff", ["--input", "in=28x28x1"]),
        ("uff_lenet_nvidia_sample/lenet5.uff", ["--input", "in=1x28x28"]),
        ("uff_all_cnn/all_cnn.uff", ["--input", "input_layer_1=28x28x1"]),
        ("uff_misc/modelCNN.uff", []),
    ],
)
def test_public_files(run, shared, model, words):
    run("init", shared / "public" / model, *words, "--out", "r.yaml")
    assert run("verify", "r.yaml", "--json").json["passed"]


@pytest.mark.parametrize(("name", "status"), [("good", 0), ("wrong_class_count", 1), ("four_nms_inputs", 1)])
def test_ssds_from_nvidias_converter(run, shared, tmp_path, name, status):
    packed = shared / "models" / "ssd" / f"mobilenet_v1.{name}.uff.gz"
    (tmp_path / "ssd.uff").write_bytes(gzip.decompress(packed.read_bytes()))
    done = run("init", "ssd.uff", "--json", status=status)
    if status:
        assert "NMS_TRT 'NMS'" in done.stderr
    else:  # the file declares its input channels-first
        assert (done.json["family"], done.json["inputs"]) == ("ssd", {"Input": [300, 300, 3]})
