import json
import shutil
import subprocess
import zipfile

import pytest

from enginesmith.base.files import hash_file


@pytest.fixture
def carried(project, tmp_path):
    """Write the bundle and carry it to a folder with nothing else in it."""

    def carry(*words):
        (tmp_path / "on the board").mkdir(exist_ok=True)
        path = project.run("bundle", "relu.yaml", "--json", *words)["path"]
        return tmp_path / "on the board" / shutil.copy(path, tmp_path / "on the board").rpartition("/")[2]

    return carry


def run(python, bundle, *words, status=0):
    done = subprocess.run([python, bundle.name, *words], cwd=bundle.parent, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    return done.stderr if status else done.stdout


def test_one_command_builds_what_a_build_on_the_target_does(project, board, carried, stand_ins):
    python = board()
    project.targets(board=python)
    project.recipe(precision="fp16", batch=2, plugin_libraries=[str(stand_ins / "my_plugin.so")])
    project.run("lock", "relu.yaml", "--target", "board")
    expected, bundle = project.build(), carried()
    digest = hash_file(bundle)

    record = json.loads(run(python, bundle, "--json"))
    folder = bundle.parent / "relu-engine"
    assert record["engine"]["sha256"] == hash_file(folder / "model.engine") == expected["engine"]["sha256"]
    assert (record["settings"], record["verification"]) == (expected["settings"], expected["verification"])
    made = {f"engines/board/{path.relative_to(folder)}" for path in folder.rglob("*") if path.is_file()}
    assert made == set(expected["files"]) - {"engines/board/build.log"}
    assert hash_file(carried()) == digest


def test_it_also_runs_unzipped(board, carried):
    bundle = carried()
    shutil.unpack_archive(bundle, bundle.with_name("unzipped"))
    assert "agrees with the original" in run(board(), bundle.with_name("unzipped"), "my engine")
    assert (bundle.parent / "my engine" / "model.engine").is_file()


def test_a_board_with_no_uff_parser_is_told_which_bundle_to_ask_for(project, board, carried):
    python = board(tensorrt="10.3.0")
    assert "`--tensorrt 10.3.0`" in run(python, carried(), status=3)
    assert json.loads(run(python, carried("--tensorrt", "10.3.0"), "--json"))["model"]["format"] == "onnx"
    for release in ("4.0", "latest"):
        project.run("bundle", "relu.yaml", "--tensorrt", release, status=2)


def test_it_uses_what_tune_chose_for_its_platform_and_no_other(project, board, carried):
    python = board(pace=0.3)
    project.targets(board=python)
    project.run("tune", "relu.yaml", "--target", "board", "--seconds", "0")
    bundle = carried()
    assert json.loads(run(python, bundle, "--json"))["settings"]["precision"] == "fp16"
    assert json.loads(run(board(gpu="Another"), bundle, "--json"))["settings"]["precision"] == "fp32"


def test_a_wrong_engine_is_not_left_behind(project, board, carried):
    bundle = carried()
    assert "disagrees with the original model" in run(board(wrong=1.1), bundle, status=1)
    assert not list(bundle.parent.rglob("*.engine"))


def test_a_damaged_bundle_says_so(board, carried):
    bundle = carried()
    content = bytearray(bundle.read_bytes())
    with zipfile.ZipFile(bundle) as archive:
        content[archive.getinfo("files/model").header_offset + 60] ^= 1
    bundle.write_bytes(content)
    assert "is damaged: its model has changed" in run(board(), bundle, status=1)


def test_under_real_tensorrt_with_no_gpu_it_names_the_cause(tensorrt_python, carried, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    said = run(tensorrt_python, carried(), status=3)
    assert "no NVIDIA driver" in said or "CUDA_ERROR_NO_DEVICE" in said
