import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from enginesmith.base import files
from enginesmith.base.errors import HostError, ModelError
from enginesmith.store import cache as store_module
from enginesmith.store.cache import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def writing(text):
    def make(folder):
        (folder / "out").write_text(text)
        return {"shape": (1, 2)}

    return make


def test_a_stage_runs_once_for_each_key(store):
    first = store.stage("step", {"a": 1, "b": 2}, writing("first"))
    again = store.stage("step", {"b": 2, "a": 1}, writing("second"))
    other = store.stage("step", {"a": 2, "b": 2}, writing("third"))
    assert [entry.cached for entry in (first, again, other)] == [False, True, False]
    assert [(entry.folder / "out").read_text() for entry in (again, other)] == ["first", "third"]
    assert first.result == again.result == {"shape": [1, 2]}


def test_a_failed_stage_leaves_nothing(store):
    def fail(folder):
        (folder / "out").write_text("half")
        raise ModelError("no")

    with pytest.raises(ModelError):
        store.stage("step", 1, fail)
    assert not list(store.root.rglob("out"))
    assert not store.stage("step", 1, writing("whole")).cached


def test_a_killed_stage_neither_blocks_nor_taints_the_next(store):
    script = (
        "import os, sys, pathlib; from enginesmith.store.cache import Store\n"
        "Store(pathlib.Path(sys.argv[1])).stage('step', 1, lambda f: [(f / 'half').touch(), os._exit(9)])"
    )
    assert subprocess.run([sys.executable, "-c", script, store.root]).returncode == 9
    assert list(store.stage("step", 1, writing("whole")).digests) == ["out"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "out").write_text("evil"),
        lambda folder: (folder / "out").unlink(),
        lambda folder: (folder.parent / "record.json").write_text("{"),
        lambda folder: (record := folder.parent / "record.json").write_text(record.read_text().replace("[1,", "[7,")),
    ],
)
def test_a_damaged_entry_is_made_again(store, damage):
    damage(store.stage("step", 1, writing("good")).folder)
    entry = store.stage("step", 1, writing("good"))
    assert (entry.cached, entry.result, (entry.folder / "out").read_text()) == (False, {"shape": [1, 2]}, "good")


def test_concurrent_runs_do_the_work_once(store):
    def slow(folder):
        time.sleep(0.2)
        return writing("done")(folder)

    with ThreadPoolExecutor(4) as pool:
        entries = list(pool.map(lambda _: Store(store.root).stage("step", 1, slow), range(4)))
    assert sorted(entry.cached for entry in entries) == [False, True, True, True]


def test_no_result_is_kept_if_an_input_changes_meanwhile(store, tmp_path):
    model = tmp_path / "model.h5"
    model.write_text("epoch 1")
    key = {"inputs": [store.watch(model)]}
    with pytest.raises(HostError, match="changed while it was being read"):
        store.stage("step", key, lambda folder: {"size": model.write_text("epoch 22")})
    assert store.find("step", key) is None
    assert store.stage("later", "a digest of an earlier result", writing("kept")).digests


def test_a_large_file_is_hashed_again_only_once_it_changes(store, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "SMALL_FILE", 1)
    monkeypatch.setattr(store_module, "CLOCK_STEP_NS", 0)
    model = tmp_path / "model.h5"
    model.write_text("aaaa")
    digest, status = store.digest(model), model.stat()
    with monkeypatch.context() as patch:
        patch.delattr(files, "hash_file")
        assert store.digest(model) == digest
    time.sleep(0.02)
    model.write_text("bbbb")
    os.utime(model, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert store.digest(model) == files.hash_file(model) != digest


def test_writing_to_an_exported_file_does_not_reach_the_store(store, tmp_path):
    entry = store.stage("step", 1, writing("good"))
    store.export(entry.folder / "out", tmp_path / "copy")
    (tmp_path / "copy").write_text("evil")
    assert store.find("step", 1)
    store.export(entry.folder / "out", tmp_path / "copy")
    assert (tmp_path / "copy").read_text() == "good"
