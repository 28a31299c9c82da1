"""`bench` and `tune`. The stand-in sleeps for longer in FP32 than in FP16, and for a launch outside a graph."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

QUICK = ("--target", "board", "--seconds", "0")


def test_bench_reports_each_batch_and_precision_as_a_table_json_and_a_plot(project, board):
    project.targets(board=board(error=1.1))
    text = project.run("bench", "relu.yaml", "--batch", "1,2", "--precision", "fp32", "--precision", "FP16", *QUICK)
    rows = json.loads((project.results / "bench" / "board.json").read_text())["rows"]

    assert [(row["precision"], row["batch"], row["agrees"]) for row in rows] == [
        ("fp32", 1, True),
        ("fp32", 2, True),
        ("fp16", 1, False),
        ("fp16", 2, False),
    ]
    for times in (rows[1]["plain"], rows[1]["cuda_graph"]):
        assert 0 < times["latency_ms"]["median"] <= times["latency_ms"]["p99"]
        assert times["per_image_ms"] * 2 == times["with_copies_ms"]["median"]
        assert times["images_per_second"] * times["per_image_ms"] == pytest.approx(1000)
        assert times["gpu_ms"] > 0 and times["copies_ms"] > 0
    assert rows[1]["memory"]["buffers"] == 2 * 2 * 120 * 4
    assert rows[0]["slowest_layers"][0] == {"name": "layer3", "ms": 4, "share": 0.4}
    assert [line.split()[:5] for line in text.splitlines()[8:10]] == [
        ["fp16", "2", "enqueue", "NO", f"{rows[3]['plain']['latency_ms']['median']:.3f}"],
        ["fp16", "2", "CUDA", "graph", "NO"],
    ]
    labels = [element.text for element in ElementTree.parse(project.results / "bench" / "board.svg").iter()]
    assert "FP16, batch 2, CUDA graph (disagrees)" in labels


def test_a_batch_that_does_not_fit_is_a_row_of_its_own(project, board):
    project.targets(board=board(build="batch > 1 and os.kill(os.getpid(), 9)"))
    [report] = project.run("bench", "relu.yaml", "--json", *QUICK)["targets"]
    assert report["rows"][0]["plain"] and "memory" in report["rows"][1]["error"]


@pytest.mark.parametrize(
    "words",
    [("--batch", "0"), ("--batch", "two"), ("--precision", "fp8"), ("--seconds", "nan"), ("--precision", "int8")],
)
def test_a_bad_call_is_refused_before_any_build(project, board, words):
    project.targets(board=board())
    project.run("bench", "relu.yaml", "--target", "board", *words, status=2)
    assert "Making" not in project.err


def tuned(project, *more):
    [record] = project.run("tune", "relu.yaml", "--json", *QUICK, *more)["targets"]
    return record


def test_tune_keeps_the_fewest_layers_in_fp32_and_build_follows_the_lock(project, board):
    project.targets(board=board(error=1.1, pace=1, capability="8.7"))
    record = tuned(project)
    chosen = {name: record["settings"][name] for name in ("precision", "fp32_layers", "cuda_graph")}
    assert chosen == {"precision": "fp16", "fp32_layers": ["layer2 .. layer3"], "cuda_graph": True}
    assert [(trial["precision"], bool(trial["problem"])) for trial in record["tuning"]["trials"]] == [
        ("tf32", False),
        ("fp16", True),
        ("fp16", False),
        ("fp16", True),
    ]

    built = project.build()
    assert (built["engine"], built["settings"]) == (record["engine"], record["settings"])
    assert "Making" not in project.err

    project.recipe(batch=2)
    stale = project.build()
    assert stale["settings"]["precision"] == "fp32" and "Tune again" in stale["notes"][0]


def test_tune_stays_within_the_recipes_tolerance(project, board):
    project.targets(board=board(error=1.01))
    project.recipe(tolerance={"tensors": 0.005})
    assert tuned(project, "--fallback-builds", "0")["settings"]["precision"] == "fp32"


def test_tune_for_throughput_tries_int8_and_batches(project, board):
    np.savez(project.folder / "data.npz", np.ones([2, 6, 5, 4]))
    project.targets(board=board(pace=0.5))
    project.recipe(calibration="data.npz")
    text = project.run("tune", "relu.yaml", "--batch", "1,4", *QUICK)
    assert "INT8, batch 4" in text and "relu.lock" in text


def test_tune_pins_nothing_when_no_engine_agrees(project, board):
    project.targets(board=board(wrong=1.1))
    project.run("tune", "relu.yaml", "--fallback-builds", "0", *QUICK, status=1)
    assert "not even in FP32" in project.err and not (project.folder / "relu.lock").exists()


def test_the_gpu_benchmark_runs(project, board, monkeypatch, pytestconfig):
    monkeypatch.setenv("ENGINESMITH_TENSORRT_PYTHON", board(pace=0.3))
    words = [sys.executable, pytestconfig.rootpath / "benchmarks" / "engines.py", "relu.yaml", "--seconds", "0"]
    row = subprocess.check_output(words, text=True).splitlines()[-1].split(" | ")
    assert (row[3], row[4], row[-1]) == ("yes", "verified", "fp16, CUDA graph |")
    assert not list(project.folder.glob("*.lock"))


def test_the_benchmark_of_onnx_engines_runs(project, board, monkeypatch, pytestconfig):
    monkeypatch.setenv("ENGINESMITH_TENSORRT_PYTHON", board(tensorrt="8.5.2.2"))
    words = [sys.executable, pytestconfig.rootpath / "benchmarks" / "onnx_engines.py", "relu.yaml", "--seconds", "0"]
    rows = [line.split(" | ")[1:3] for line in subprocess.check_output(words, text=True).splitlines()[-3:-1]]
    assert rows == [["UFF", "yes"], ["ONNX", "yes"]]
