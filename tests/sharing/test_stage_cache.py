"""The shared stage cache, and the tasks that look after the store."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

from enginesmith.pipeline.stores import open_store
from enginesmith.sharing.repository import sha256
from enginesmith.store.cache import Store
from tests.sharing.test_releases import tree


def stage(key, name="uff", content=b"result"):
    return open_store().stage(name, key, lambda folder: {"size": (folder / "file").write_bytes(content)})


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.setenv("ENGINESMITH_SHARED_CACHE", str(tmp_path / "team"))
    return tmp_path / "team"


def test_a_colleague_downloads_instead_of_converting(run, bucket, other_machine, monkeypatch):
    monkeypatch.setenv("ENGINESMITH_SHARED_CACHE", bucket.url)
    assert "model.onnx" in run("publish", "digits", "repo", "--json").json["files"]
    cache = other_machine()
    said = run("build", "digits", "--until", "verify", "--out", "theirs").stderr
    assert all(line.startswith(("Taking", "Downloading")) for line in said.splitlines()), said
    assert tree("theirs") == tree("artifacts")
    assert [path.name for path in cache.iterdir()] == ["store"]
    time.sleep(0.05)  # for the relay to count the last answer
    before = bucket.passed["up"]
    run("build", "digits", "--until", "verify", "--out", "theirs")
    assert bucket.passed["up"] == before


@pytest.mark.usefixtures("shown")
def test_a_damaged_entry_is_made_again_and_repaired(team, other_machine, capsys):
    stage(1)
    (team / "blobs" / sha256(b"result")).write_bytes(b"forged")
    other_machine()
    entry = stage(1)
    assert not entry.cached and (entry.folder / "file").read_bytes() == b"result"
    assert "tampered" in capsys.readouterr().err
    other_machine()
    assert stage(1).cached


def test_an_entry_counts_only_under_its_own_key(team, other_machine):
    first, second = (stage(key, content=b"%d" % key).folder.parent.name for key in (1, 2))
    (team / f"stages/uff/{first}.json").replace(team / f"stages/uff/{second}.json")
    other_machine()
    assert (stage(2, content=b"2").folder / "file").read_bytes() == b"2"


def test_inputs_and_stores_of_their_own_are_not_shared(team, tmp_path, monkeypatch):
    stage(1, "download")
    Store(tmp_path / "reproduce").stage("uff", 1, lambda _: {})
    monkeypatch.setenv("ENGINESMITH_SHARED_CACHE_READ_ONLY", "1")
    stage(2)
    assert not team.exists()


def test_the_users_samples_are_not_shared(run, write_recipe, team):
    private = np.random.default_rng(7).random((2, 4, 4, 1), np.float32)
    np.savez("private.npz", image=private)
    run("verify", "net.yaml", "--samples", "private.npz")
    run("store-share", team)
    assert not any(private[0].tobytes() in content for content in tree(team).values())
    assert list(team.glob("stages/verify/*"))


def test_a_build_goes_on_with_one_warning_if_the_cache_fails(run, write_recipe, team):
    team.write_text("not a folder")
    assert run("onnx", "net.yaml").stderr.count("warning:") == 1
    assert Path("artifacts/net/model.onnx").is_file()


def test_a_store_can_be_shared_later_and_read_from_a_web_server(run, site, other_machine, monkeypatch):
    stage(1), stage(1, "download")
    assert [entry["stage"] for entry in run("store-share", "team", "--json").json["shared"]] == ["uff"]
    site.files = {str(name): content for name, content in tree("team").items()}
    other_machine()
    monkeypatch.setenv("ENGINESMITH_SHARED_CACHE", site.url(""))
    assert stage(1).cached and not stage(2).cached


def test_verifying_removes_what_is_damaged(run):
    stage(1)
    (stage(2).folder / "file").write_bytes(b"rotten")
    assert len(run("store-verify", "--json", status=1).json["damaged"]) == 1
    assert run("store-verify", "--json").json.items() >= {"verified": 1, "damaged": []}.items()


def test_pruning_goes_by_last_use_and_spares_what_is_being_made(run):
    homes = [stage(key, content=bytes(1000)).folder.parent for key in range(4)]
    for home, days in zip(homes, (50, 40, 20, 10), strict=True):
        os.utime(home, (0, time.time() - days * 86400))
    assert stage(0).cached
    assert "4 entries" in run("store").stdout
    assert run("store-prune", "--dry-run").stdout.startswith("Would remove 1 entry")
    run("store-prune")
    assert [home.exists() for home in homes] == [True, False, True, True]
    run("store-prune", "--max-gb", "3e-6")
    assert [home.exists() for home in homes] == [True, False, False, True]
    with open_store().locked(homes[0]):
        run("store-prune", "--days", "0")
    assert [entry["key"] for entry in run("store", "--json").json["entries"]] == [homes[0].name]
