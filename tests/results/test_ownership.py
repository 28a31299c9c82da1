"""No task replaces a file that it did not write, or that someone has changed."""

import json
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from enginesmith.base import files
from enginesmith.results import folder as artifacts
from enginesmith.store.cache import Store
from tests.sharing.test_releases import tree

pytestmark = pytest.mark.usefixtures("write_recipe", "local")
RESULTS = "model.pb", "model.uff", "model.onnx", "manifest.json", "report.html"


def edit(path):
    content = path.read_bytes()
    path.write_bytes(content.replace(b"{", b'{"approved": true, ', 1) if path.suffix == ".json" else content + b"!")


def assert_refused(run, name, *words):
    before = tree(".")
    message = run(*words, status=2).stderr
    assert name in message and "Move or delete" in message
    assert tree(".") == before


@pytest.mark.parametrize("name", RESULTS)
def test_a_build_leaves_the_users_own_file(run, name):
    Path("net").mkdir()
    Path("net", name).write_text('{"name": "mine"}')
    assert_refused(run, f"net/{name}", "onnx", "net.yaml", "--out", ".")


@pytest.mark.parametrize("name", RESULTS)
def test_neither_a_build_nor_a_download_replaces_an_edited_file(run, name):
    run("onnx", "net.yaml")
    run("publish", "artifacts/net", "repo", "--unverified")
    edit(Path("artifacts/net", name))
    assert_refused(run, name, "onnx", "net.yaml")
    assert_refused(run, name, "download", "repo")
    Path("artifacts/net", name).unlink()
    run("download", "repo")
    run("onnx", "net.yaml")


def test_the_results_of_an_earlier_release_are_replaced(run, write_graph):
    first = run("uff", "net.yaml", "--json").json
    manifest, report = Path("artifacts/net/manifest.json"), Path("artifacts/net/report.html")
    manifest.write_text(json.dumps({key: value for key, value in first.items() if key != "folder"}))
    report.write_text(report.read_text().partition("<!-- enginesmith")[0])
    write_graph(weight=3.0)
    assert run("uff", "net.yaml", "--json").json["artifacts"] != first["artifacts"]


@pytest.mark.parametrize("content", ["<html>", "[]", '{"format": 1, "recipes": {}, "title": "mine"}'])
def test_publish_leaves_another_index(run, content):
    run("uff", "net.yaml")
    Path("index.json").write_text(content)
    before = tree(".")
    assert "index.json" in run("publish", "artifacts/net", ".", "--unverified", status=2).stderr
    assert tree(".") == before


def test_other_files_under_recipes_are_not_releases(run):
    run("uff", "net.yaml")
    Path("recipes").mkdir()
    Path("recipes/other.yaml").write_text("format: 1")
    run("publish", "artifacts/net", ".", "--unverified", "--version", "1")
    assert run("download", ".", "--list").stdout == "net: 1\n"


def test_a_bundle_replaces_only_an_unchanged_one(run):
    path = run("bundle", "net.yaml", "--json").json["path"]
    run("bundle", "net.yaml")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("files/notes.txt", "mine")
    assert_refused(run, path, "bundle", "net.yaml")


def test_lock_leaves_another_programs_lock(run):
    Path("net.lock").write_text('{"packages": []}')
    run("lock", "net.yaml", status=2)
    assert Path("net.lock").read_text() == '{"packages": []}'


KILLED = """
import os, sys
from pathlib import Path
from enginesmith.base import files
from enginesmith.store.cache import Store

def make(folder):
    with files.atomic_write(Path("out/model.onnx")) as file, files.scratch_folder(Path("scratch")) as scratch:
        file.write(bytes(1 << 20))
        (scratch / "piece").write_text("half")
        os.kill(os.getpid(), 9)

files.HAS_UNNAMED_FILES = sys.argv[1] == "True"
Store(Path("store")).stage("uff", 1, make)
"""


@pytest.mark.parametrize("unnamed", sorted({False, files.HAS_UNNAMED_FILES}))
def test_what_a_kill_leaves_is_gone_after_the_next_run(unnamed, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "HAS_UNNAMED_FILES", unnamed)
    assert subprocess.run([sys.executable, "-c", KILLED, str(unnamed)], cwd=tmp_path).returncode == -signal.SIGKILL
    assert len(list((tmp_path / "out").iterdir())) == (not unnamed)
    for folder in ("out", "scratch"):
        artifacts.write_report(tmp_path / folder / "another.html", "page")
    Store(tmp_path / "store").stage("onnx", 2, lambda _: {})
    assert not list(tmp_path.rglob("*.partial"))


def test_a_draft_that_is_being_written_is_not_swept(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "HAS_UNNAMED_FILES", False)
    other = "import pathlib; from enginesmith.base import files; files.write_chunks(pathlib.Path('b'), [b'b'])"
    with files.atomic_write(tmp_path / "a") as file:
        file.write(bytes(1 << 20))
        subprocess.run([sys.executable, "-c", other], cwd=tmp_path, check=True)
    assert (tmp_path / "a").stat().st_size == 1 << 20


def test_an_engine_of_a_run_that_ended_before_its_manifest_is_replaced_unless_edited(project, board):
    project.targets(board=board())
    place = project.results / project.build()["folder"]
    (project.results / "manifest.json").unlink()  # no manifest lists the engine, as after an interrupt
    project.recipe(precision="fp16")
    assert project.build()["settings"]["precision"] == "fp16"

    (project.results / "manifest.json").unlink()
    edit(place / "engine.json")
    project.recipe(precision="fp32")
    assert "engine.json would be overwritten" in project.build(status=2)
