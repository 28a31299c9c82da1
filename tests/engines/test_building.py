"""The engine stage, through the command line, on a board that stands in for this machine."""

import configparser
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboard.compat.proto.graph_pb2 import GraphDef

from enginesmith.base.files import hash_file
from enginesmith.targets import local

SHAPE = [6, 5, 4]


def shapes(record):
    return {binding["name"]: (binding["shape"], binding["layout"]) for binding in record["bindings"]}


def test_an_engine_is_built_verified_and_described(project, board):
    project.targets(board=board(capability="8.7"))
    text = project.run("build", "relu.yaml", "--target", "board")
    record = json.loads((project.results / "manifest.json").read_text())["engines"][0]

    assert shapes(record) == {"input": (SHAPE, None), "output": (SHAPE, None)}
    assert record["verification"]["outputs"] == {"output": {"error": 0, "problem": None}}
    assert project.plan_facts(record)["flags"] == []  # TF32, which TensorRT turns on by itself, is off
    assert project.plan_facts(record)["workspace"] == 1 << 30
    assert all(hash_file(project.results / name) == digest for name, digest in record["files"].items())
    assert "trtexec --loadEngine=model.engine --batch=1" in text
    assert "output agrees with the original on 9 samples" in text


def test_a_second_build_starts_no_worker_and_an_upgrade_rebuilds(project, board, monkeypatch):
    project.targets(board=board())
    first = project.build()
    with monkeypatch.context() as patch:
        patch.setattr(local.Local, "execute", lambda *_: pytest.fail("started the worker"))
        assert project.build() == first

    project.targets(board=board(tensorrt="8.5.2.2"))
    assert project.build()["engine"] != first["engine"]


def test_a_target_with_no_uff_parser_builds_from_onnx(project, board):
    project.targets(board=board(tensorrt="10.3.0"))
    project.recipe(batch=2)
    record = project.build()
    assert (record["model"]["format"], record["trtexec"]) == ("onnx", "trtexec --loadEngine=model.engine")


def test_planar_input_and_a_batch_larger_than_the_samples(project, board):
    project.targets(board=board())
    project.recipe(input_layout="Planar", batch=12)
    record = project.build()
    assert shapes(record) == {"input": ([4, 6, 5], "NCHW"), "output": (SHAPE, None)}
    assert record["verification"]["samples"] == 9


def test_an_engine_that_is_right_only_on_full_batches_is_not_delivered(project, board):
    project.targets(board=board(partial=1.5))
    project.recipe(batch=2)
    assert "given one sample at a time, output is off by 0.5" in project.build(status=1)


def test_an_engine_that_disagrees_is_not_delivered_and_the_old_one_goes(project, board):
    project.targets(board=board())
    project.build()
    project.recipe("act_tanh")
    project.targets(board=board(wrong=1.1))
    assert "disagrees with the original model: output is off by" in project.build(status=1)
    assert not list(project.results.rglob("*.engine"))


def test_a_cuda_graph_that_does_nothing_is_caught(project, board):
    project.targets(board=board(empty_graphs=1))
    project.recipe(batch=4, cuda_graph=True)
    assert "output is all zeros" in project.build(status=1)


def test_a_wider_tolerance_needs_no_new_build(project, board):
    project.targets(board=board(error=1.1))
    project.recipe(precision="FP16")
    assert "off by 0.1 of its largest value (the tolerance is 0.02)" in project.build(status=1)
    project.recipe(precision="fp16", tolerance={"tensors": 0.2})
    project.build()
    assert "Building" not in project.err


def test_layers_can_be_kept_in_fp32(project, board):
    project.targets(board=board(error=1.1))
    project.recipe(precision="fp16", fp32_layers=["layer[12]"])
    assert project.plan_facts(project.build())["flags"] == ["FP16", "PREFER_PRECISION_CONSTRAINTS", "TF32"]
    project.recipe(precision="fp16", fp32_layers=["head/*"])
    assert "no layer matches 'head/*'" in project.build(status=2)


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        (
            "os.write(2, b'#assertionnmsPlugin.cpp,249\\n'); os.abort()",
            1,
            "aborted (SIGABRT): #assertionnmsPlugin.cpp,249",
        ),
        ("os.write(2, b'[TensorRT] ERROR: first\\n[TensorRT] ERROR: second\\n'); fails = True", 1, "engine: first."),
        ("os.write(2, b'[TRT] [E] 2: OutOfMemory (no further information)\\n'); fails = True", 3, "memory ran out"),
        ("os.kill(os.getpid(), 9)", 3, "add 4 GB of swap"),
    ],
)
def test_a_failure_inside_tensorrt_becomes_a_message(project, board, code, status, said):
    project.targets(board=board(build=code))
    assert said in project.build(status=status)
    assert not (project.results / "engines").exists()


@pytest.mark.parametrize(
    ("machine", "engine", "status", "said"),
    [
        (
            {"capability": "5.3"},
            {"precision": "int8", "calibration": "model.pb"},
            3,
            "no fast INT8. Set engine.precision",
        ),
        ({}, {"precision": "tf32"}, 3, "has no fast TF32"),
        ({}, {"precision": "fp16", "dla": 2}, 3, "no DLA core 2"),
        ({}, {"workspace_mb": 9000}, 3, "The GPU has 7765 MB"),
        ({"tensorrt": "10.3.0"}, {"format": "uff"}, 3, "has no UFF parser"),
        ({"tensorrt": "4.1.3"}, {}, 3, "Move to JetPack 4.6"),
        ({"cuda_error": 100}, {}, 3, "CUDA_ERROR_NO_DEVICE"),
        ({}, {"precision": "int8"}, 2, "needs `calibration`"),
        ({}, {"dla": 0}, 2, "needs `precision: fp16` or `int8`"),
    ],
)
def test_what_cannot_work_is_refused_before_the_build(project, board, machine, engine, status, said):
    project.targets(board=board(**machine))
    project.recipe(**engine)
    assert said in project.build(status=status)
    assert "Making" not in project.err


def test_dla_falls_back_to_the_gpu(project, board):
    project.targets(board=board())
    project.recipe(precision="fp16", dla=1, workspace_mb=64)
    record = project.build()
    facts = project.plan_facts(record)
    assert (facts["dla"], facts["flags"], facts["workspace"]) == (1, ["FP16", "GPU_FALLBACK", "TF32"], 64 << 20)
    assert "--useDLACore=1" in record["trtexec"]


def test_int8_calibrates_on_every_sample_in_the_engines_layout(project, board):
    data = np.random.RandomState(0).rand(5, *SHAPE).astype(np.float32)
    np.savez(project.folder / "data.npz", data)
    project.targets(board=board())
    project.recipe(precision="int8", calibration="data.npz", samples="data.npz", input_layout="planar", batch=2)
    record = project.build()
    np.testing.assert_array_equal(project.plan_facts(record)["calibration"], data.transpose(0, 3, 1, 2))
    assert record["verification"]["samples"] == 5


def test_images_calibrate_and_deepstream_gets_the_same_preprocessing(project, board):
    (project.folder / "images").mkdir()
    Image.new("RGB", (40, 30), (10, 20, 30)).save(project.folder / "images" / "a.PNG")
    project.targets(board=board())
    steps = {"mean": [1, 2, 3], "scale": 0.5, "channels": "BGR"}
    project.recipe(precision="int8", calibration="images", preprocessing=steps)
    graph = GraphDef.FromString((project.folder / "model.pb").read_bytes())
    graph.node[0].attr["shape"].shape.dim[3].size = 3
    (project.folder / "model.pb").write_bytes(graph.SerializeToString())
    record = project.build()
    assert project.plan_facts(record)["calibration"][0][0][0] == [14.5, 9, 3.5]

    config = configparser.ConfigParser()
    config.read(project.results / record["folder"] / "deepstream.txt")
    assert dict(config["property"]) == {
        "gie-unique-id": "1",
        "model-engine-file": "model.engine",
        "batch-size": "1",
        "network-mode": "1",
        "output-blob-names": "output",
        "force-implicit-batch-dim": "1",
        "network-input-order": "1",
        "model-color-format": "1",
        "net-scale-factor": "0.5",
        "offsets": "1.0;2.0;3.0",
        "maintain-aspect-ratio": "0",
        "network-type": "100",
        "output-tensor-meta": "1",
    }


def test_samples_that_prove_nothing_are_refused_before_the_build(project, board):
    np.savez(project.folder / "dark.npz", input=-np.ones([2, *SHAPE]))
    project.targets(board=board())
    project.recipe(samples="dark.npz")
    assert "gives only zeros in output" in project.build(status=1)
    assert "Making" not in project.err


def test_targets_build_at_once_and_one_failing_does_not_stop_the_rest(project, board, tmp_path):
    def meeting(mine, other):
        wait = f"[time.sleep(0.05) for _ in range(400) if not os.path.exists({str(tmp_path / other)!r})]"
        return f"open({str(tmp_path / mine)!r}, 'w'); {wait}; fails = not os.path.exists({str(tmp_path / other)!r})"

    project.targets(
        nano=board(capability="5.3", build=meeting("a", "b")),
        xavier=board(build=meeting("b", "a")),
        broken="/no/python",
    )
    project.run("build", "relu.yaml", "--target", "nano", "--target", "broken", "--target", "xavier", status=3)
    assert "broken: /no/python does not start" in project.err
    assert sorted(path.parent.name for path in project.results.rglob("model.engine")) == ["nano", "xavier"]


def test_termination_stops_the_build(project, board, tmp_path):
    note = tmp_path / "pid"
    project.targets(board=board(build=f"open({str(note)!r}, 'w').write(str(os.getpid())); time.sleep(60)"))
    with subprocess.Popen([sys.executable, "-m", "enginesmith", "build", "relu.yaml", "--target", "board"]) as command:
        while command.poll() is None and not (note.exists() and note.read_text()):
            time.sleep(0.05)
        command.send_signal(signal.SIGTERM)
    assert command.returncode == 130
    status = Path("/proc", note.read_text(), "cmdline")
    assert any(not status.exists() or not status.read_bytes() or time.sleep(0.05) for _ in range(100))


def test_the_locked_timing_cache_repeats_the_engine(project, board):
    project.targets(board=board())
    [pinned] = project.run("lock", "relu.yaml", "--target", "board", "--json")["engines"].values()
    [cache] = (project.folder / "relu.timing").iterdir()
    assert hash_file(cache) == pinned["timing_cache"]
    assert project.build()["engine"]["sha256"] == pinned["engine"]
    assert "Making" not in project.err

    assert "matches its lock" in project.run("reproduce", "relu.yaml", "--target", "board")
    assert "from its timing cache" in project.err

    cache.write_bytes(b"timings of another day")
    assert "which the lock pins, has changed" in project.build(status=1)
    project.run("lock", "relu.yaml", "--target", "board")
    project.build()


@pytest.mark.skipif(subprocess.call(["setarch", "-R", "true"]), reason="this system keeps addresses random")
def test_pointers_that_tensorrt_leaves_in_a_plan_repeat(project, board):
    leak = "import ctypes; padding = ctypes.cast(ctypes.CDLL(None).malloc, ctypes.c_void_p).value"
    project.targets(board=board(build=leak))
    project.run("lock", "relu.yaml", "--target", "board")
    said = project.run("reproduce", "relu.yaml", "--target", "board")
    assert "matches its lock" in said and "the engine on board" in said
    assert project.build()["notes"] == []


def test_a_release_with_no_timing_cache_says_so(project, board):
    project.targets(board=board(tensorrt="7.1.3.0"))
    assert "TensorRT 7.1.3.0 has no timing cache" in project.run("build", "relu.yaml", "--target", "board")


def test_with_no_gpu_build_stops_at_the_uff_and_engine_fails(project, monkeypatch):
    monkeypatch.setattr(local, "GPU_DEVICES", ())
    assert "No engine was built: this machine has no NVIDIA GPU" in project.run("build", "relu.yaml")
    for task in ("engine", "bench", "tune"):
        project.run(task, "relu.yaml", status=3)
        assert "--target" in project.err


RUN = """
import sys, numpy, enginesmith_runtime as runtime
try:
    with runtime.load(sys.argv[1]) as engine:
        images = numpy.random.randn(*map(int, sys.argv[2:]))
        print(numpy.allclose(engine.run(images)["output"], images.clip(0)))
except runtime.Fault as fault:
    print(fault)
"""


def test_the_runtime_runs_a_copied_engine_and_refuses_a_mismatch(project, board, stand_ins, tmp_path):
    project.targets(board=board())
    project.recipe(batch=2, cuda_graph=True, plugin_libraries=[str(stand_ins / "my_plugin.so")])
    record = project.build()
    assert record["trtexec"].endswith("--useCudaGraph --plugins=./plugins/00/my_plugin.so")
    copy = shutil.copytree(project.results / record["folder"], tmp_path / "copy")

    def run(python, path=".", shape=(5, *SHAPE)):
        return subprocess.check_output([python, "-c", RUN, path, *map(str, shape)], cwd=copy, text=True)

    assert run(board()) == run(board(), os.fspath(project.results / "manifest.json")) == "True\n"
    assert "Give it the shape [N, 6, 5, 4]" in run(board(), shape=(1, 4, 6, 5))
    assert "built with TensorRT 8.2.1.8, and this is 8.5.2.2" in run(board(tensorrt="8.5.2.2"))
    assert "and this is Orin (8.7)" in run(board(gpu="Orin", capability="8.7"))
    (copy / "model.engine").write_bytes(b"another")
    assert "is not the engine that its manifest describes" in run(board())
