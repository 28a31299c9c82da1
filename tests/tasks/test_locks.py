import json

import pytest

from enginesmith.base.files import hash_file
from enginesmith.pipeline.differences import compare


@pytest.fixture
def lock(run, write_recipe, tmp_path):
    run("lock", "net.yaml")
    return tmp_path / "net.lock"


def differences(run, *options):
    found = run("reproduce", "net.yaml", "--json", *options, status=1).json["differences"]
    return [(difference["kind"], *difference["names"]) for difference in found]


def test_digits_gives_the_bytes_in_its_lock(cli, fresh_cache, tmp_path):
    """The lock was written by another run, in another folder. After a change to the converter: `lock digits`."""
    done = cli("reproduce", "digits", "--runner", "local", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["reproduced"] is True
    assert sorted(path.name for path in (fresh_cache / "store").iterdir()) == ["lock", "recipe"]


def test_a_lock_is_the_same_every_time_and_matches_the_build(run, lock):
    written = lock.read_text()
    run("lock", "net.yaml")
    assert lock.read_text() == written
    manifest = run("onnx", "net.yaml", "--json").json
    for key in ("inputs", "toolchain", "nodes", "structure", "artifacts"):
        assert json.loads(written)[key] == manifest[key]


def test_reproduce_ignores_the_store_and_can_keep_what_it_made(run, lock, tmp_path):
    assert "Converting" in run("reproduce", "net.yaml", "--out", "again").stderr
    assert hash_file(tmp_path / "again/net/model.uff") == json.loads(lock.read_text())["artifacts"]["model.uff"]


def test_a_changed_input_stops_a_build_and_is_named(run, lock, write_graph):
    write_graph(weight=2.0)
    assert "net.pb has the wrong checksum" in run("build", "net.yaml", status=1).stderr
    outputs = [("output", "model.pb"), ("output", "model.uff"), ("output", "model.onnx")]
    assert differences(run) == [("input", "source.frozen.graph"), ("node", "kernel"), *outputs]
    run("lock", "net.yaml")
    run("reproduce", "net.yaml")


def test_changed_nodes_are_named(run, lock, write_graph):
    write_graph(extra=True)
    said = run("reproduce", "net.yaml", status=1)
    assert "1 node added: extra" in said.stdout
    assert "1 node changed: scores" in said.stdout


def test_a_changed_package_is_named(run, lock):
    content = json.loads(lock.read_text())
    content["toolchain"]["packages"]["keras"] = "2.1.2"
    lock.write_text(json.dumps(content))
    assert differences(run) == [("package", "keras")]
    assert "package keras was 2.1.2, and is 2.1.3" in run("uff", "net.yaml").stdout


def test_other_weights_are_not_held_to_the_lock(run, lock, write_graph):
    assert run("uff", "net.yaml", "--weights", write_graph("new.pb", weight=2.0), "--json").json["notes"] == []


def test_a_lock_pins_a_download_that_has_no_checksum(run, write_recipe, write_graph, site, new_cache, monkeypatch):
    site.files["net.pb"] = write_graph().read_bytes()
    write_recipe(source=f"{{frozen: {{graph: '{site.url('net.pb')}'}}}}")
    assert "No checksum pins" in run("fetch", "net.yaml").stdout
    site.files["net.pb"] = write_graph(weight=2.0).read_bytes()
    pinned = run("lock", "net.yaml", "--json").json["inputs"]["source.frozen.graph"]["sha256"]
    assert pinned == hash_file(write_graph(weight=2.0))
    assert "No checksum" not in run("fetch", "net.yaml").stdout

    site.files["net.pb"] = write_graph(weight=3.0).read_bytes()
    run("reproduce", "net.yaml")  # the pinned download is still here
    monkeypatch.setenv("ENGINESMITH_CACHE", str(new_cache()))
    assert f"the lock says {pinned}" in run("fetch", "net.yaml", status=1).stderr
    assert ("input", "source.frozen.graph") in differences(run)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:200], "this lock is damaged"),
        (lambda text: text.replace("{\n", "{\n<<<<<<< HEAD\n", 1), "net.lock:2: this lock is damaged"),
        (lambda text: text.replace('"nodes": 5', '"nodes": 5, "nodes": 6'), "repeats a key"),
        (lambda text: text.replace('"nodes": 5,', ""), "has no `nodes`"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade enginesmith"),
        (lambda text: "[]", "is not a lock"),
    ],
)
def test_a_bad_lock_is_refused(run, lock, edit, message):
    lock.write_text(edit(lock.read_text()))
    assert message in run("build", "net.yaml", status=2).stderr


def test_a_lock_survives_windows_and_reformatting(run, lock):
    text = json.dumps(json.loads(lock.read_text()), indent="\t", sort_keys=True)
    lock.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert run("reproduce", "net.yaml", "--json").json["differences"] == []


def test_there_is_nothing_to_reproduce_without_a_lock(run, write_recipe):
    assert "enginesmith lock net.yaml" in run("reproduce", "net.yaml", status=2).stderr


def test_a_lock_from_before_a_definitions_files_were_pinned_still_fits(run, write_recipe):
    lock = run("lock", "net.yaml", "--json").json
    read = {"source.keras.reads.config.json": {"source": "config.json", "sha256": "0" * 64}}
    now = lock | {"inputs": lock["inputs"] | read}
    assert compare(lock, now) == []
    assert [each.kind for each in compare(now, lock)] == ["input"]
