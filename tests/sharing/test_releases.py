"""`publish` and `download`, with a folder as the repository."""

import json
import sys
from pathlib import Path

import pytest

from enginesmith.sharing import remotes
from enginesmith.sharing.repository import Repository, encode, sha256
from tests.sharing.conftest import PIECE


def tree(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def forge(change):
    """Put a changed release, with right checksums, in place of the latest one."""
    pointer = Path("repo/recipes/net/latest.json")
    package = json.loads(Path("repo/blobs", json.loads(pointer.read_text())["digest"]).read_text())
    change(package)
    Path("repo/blobs", sha256(encode(package))).write_bytes(encode(package))
    pointer.write_bytes(encode({"digest": sha256(encode(package))}))


def test_a_build_is_published_and_downloaded_with_no_toolchain(run, write_recipe, other_machine):
    run("onnx", "net.yaml")
    published = run("publish", "artifacts/net", "the [team's] repo", "--unverified", "--json").json
    cache = other_machine()
    got = run("download", "the [team's] repo", "net.yaml", "--out", "got", "--json").json
    assert tree("got") == tree("artifacts")
    assert got["digest"] == published["digest"]
    assert [path.name for path in cache.iterdir()] == ["store"]


def test_a_release_is_found_by_version_by_digest_or_as_the_latest(run, write_build):
    first = write_build(1)
    digest = run("publish", "built", "repo", "--version", "1.0", "--json").json["digest"]
    second = write_build(2)
    run("publish", "built", f"file://{Path('repo').absolute()}", "--version", "2.0")
    for words, content in ([], second), (["net", "--version", "1.0"], first), (["net"], second):
        run("download", "repo", *words)
        assert Path("artifacts/net/model.uff").read_bytes() == content
    run("download", "repo", "--digest", digest.upper())
    assert Path("artifacts/net/model.uff").read_bytes() == first
    assert run("download", "repo", digest, "--json").json["digest"] == digest
    assert "Check the digest" in run("download", "repo", "--digest", "0" * 64, status=3).stderr
    assert "not sha256:" in run("download", "repo", "--version", "2.0", "--digest", digest, status=1).stderr
    assert "Choose from 1.0, 2.0" in run("download", "repo", "net", "--version", "3", status=2).stderr
    assert "Did you mean 'net'" in run("download", "repo", "Net", status=2).stderr
    assert "Nothing is published" in run("download", "nowhere", status=2).stderr
    write_build(name="other")
    run("publish", "built", "repo", "--version", "a")
    assert "holds net, other" in run("download", "repo", status=2).stderr
    assert run("download", "repo", "--list").stdout == "net: 1.0, 2.0\nother: a\n"


def test_a_published_version_never_changes(run, write_build, monkeypatch):
    write_build(1)
    run("publish", "built", "repo", "--version", "1")
    write_build(2)
    run("publish", "built", "repo", "--version", "2")
    before = tree("repo")
    assert "never changes" in run("publish", "built", "repo", "--version", "1", status=2).stderr
    write_build(1)
    assert run("publish", "built", "repo", "--version", "1", "--json").json["sent"] == 0
    assert tree("repo") == before

    send, rival = Repository.send, encode({"digest": "0" * 64})

    def lose_the_race(self, *more):
        Path("repo/recipes/net/3.json").write_bytes(rival)
        return send(self, *more)

    monkeypatch.setattr(Repository, "send", lose_the_race)
    assert "never changes" in run("publish", "built", "repo", "--version", "3", status=2).stderr
    assert Path("repo/recipes/net/3.json").read_bytes() == rival


def test_only_what_was_built_and_passed_is_published(run, write_build):
    write_build(verification={"model.uff": {"passed": False, "outputs": {}, "problem": "it is off"}})
    assert "it is off" in run("publish", "built", "repo", status=1).stderr
    write_build()
    Path("built/model.pb").write_bytes(b"edited")
    assert "not the file that was built" in run("publish", "built", "repo", status=1).stderr
    assert not Path("repo").exists()


def test_a_failed_download_leaves_the_earlier_version_whole(run, write_build):
    first = write_build(1)
    run("publish", "built", "repo")
    run("download", "repo")
    second = write_build(2)
    run("publish", "built", "repo")
    Path("repo/blobs", sha256(second[PIECE : 2 * PIECE])).write_bytes(first[:PIECE])
    before = tree("artifacts")
    assert "tampered" in run("download", "repo", status=1).stderr
    assert tree("artifacts") == before


@pytest.mark.parametrize(
    "name", ["../x", "/tmp/x", "a/../../x", "..\\x", ".bashrc", "", "a\nb", "manifest.json", "report.html", "empty/x"]
)
def test_a_manifest_cannot_write_outside_its_folder(run, write_build, name):
    write_build()
    run("publish", "built", "repo")
    forge(lambda package: package["manifest"]["artifacts"].update({name: sha256(b"graph")}))
    run("download", "repo", status=1)
    assert not Path("artifacts").exists()


def test_a_forged_name_or_content_and_a_newer_format_are_refused(run, write_build):
    write_build()
    run("publish", "built", "repo")
    forge(lambda package: package["contents"][package["manifest"]["artifacts"]["model.uff"]]["pieces"].pop())
    assert "not the file that is listed" in run("download", "repo", status=1).stderr
    forge(lambda package: package["manifest"].update(name=".."))
    assert "not a plain name" in run("download", "repo", status=1).stderr
    forge(lambda package: package.update(format=2))
    assert "Upgrade enginesmith" in run("download", "repo", status=2).stderr
    assert not Path("artifacts").exists()


def test_a_download_follows_no_link_and_replaces_no_file_of_the_user(run, write_build, tmp_path):
    write_build()
    run("publish", "built", "repo")
    Path("artifacts/net").mkdir(parents=True)
    Path("artifacts/net/model.pb").write_text("mine")
    assert "would be overwritten" in run("download", "repo", status=2).stderr
    Path("artifacts/net/model.pb").unlink()
    Path("artifacts/net/away").symlink_to(tmp_path)
    forge(lambda package: package["manifest"]["artifacts"].update({"away/x": sha256(b"graph")}))
    assert "out of its folder" in run("download", "repo", status=2).stderr
    assert not Path("x").exists()


@pytest.mark.parametrize(
    "url", ["s3://", "s3://key:hunter2@team/x", "sftp://me:hunter2@127.0.0.1/x", "sftp://me:hunter2/@127.0.0.1/x",
            "ftp://me:hunter2@127.0.0.1/x", "http://me:hunter2@127.0.0.1/x"],
)  # fmt: skip
def test_an_address_that_cannot_be_published_to_is_refused_without_its_password(run, write_build, url):
    write_build()
    for words in ("built", url), (url, "built"):
        assert "hunter2" not in run("publish", *words, status=2).stderr


@pytest.mark.parametrize(("url", "module"), [("s3://team/x", "s3fs"), ("sftp://127.0.0.1/x", "paramiko")])
def test_a_missing_backend_names_its_extra(run, monkeypatch, url, module):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "enginesmith.sharing.sftp", raising=False)
    monkeypatch.delattr("enginesmith.sharing.sftp", raising=False)
    assert f"pip install 'enginesmith[{remotes.find(url).extra}]'" in run("download", url, status=3).stderr
