"""Transfers with a real S3 server and a real web server."""

from pathlib import Path

import pytest
from s3fs import S3FileSystem

from enginesmith.sharing import remotes
from enginesmith.sharing.repository import sha256
from enginesmith.store import download
from tests.services import s3
from tests.sharing.conftest import PIECE
from tests.sharing.test_releases import tree


def third_piece(content):
    return f"blobs/{sha256(content[2 * PIECE : 3 * PIECE])}"


@pytest.fixture
def served(run, write_build, site, monkeypatch):
    """The bytes of a model.uff that `site` has under `repo`."""
    monkeypatch.setattr(download, "PAUSES", ())
    content = write_build()
    run("publish", "built", "repo", "--version", "1")
    site.files = {f"repo/{name}": found for name, found in tree("repo").items()}
    return content


def test_s3_tampered_and_missing_pieces_are_named_and_repaired(run, write_build, bucket):
    piece = f"{bucket.url}/{third_piece(write_build())}"
    run("publish", "built", bucket.url, "--version", "1")
    bucket.system.pipe_file(piece, bytes(PIECE))
    assert "model.uff in s3://team/" in run("download", bucket.url, status=1).stderr
    bucket.system.rm_file(piece)
    assert "model.uff is missing" in run("download", bucket.url, status=3).stderr
    assert not Path("artifacts").exists()
    assert run("publish", "built", bucket.url, "--version", "1", "--json").json["sent"] == PIECE
    run("download", bucket.url, "net", "--version", "1")
    assert tree("artifacts/net").items() >= tree("built").items()


def test_s3_keeps_the_first_of_two_writers(bucket, monkeypatch):
    answers = iter([False, False, True])  # both look before either has written
    remote = remotes.find(bucket.url)
    remote.read("version", 10)
    monkeypatch.setattr(remote._connection, "exists", lambda _: next(answers))
    for content in b"first", b"second":
        remote.write("version", content, replace=False)
    assert remote.read("version", 10) == b"first"


def test_s3_cut_transfers_resume(run, write_build, bucket, monkeypatch):
    monkeypatch.setattr(S3FileSystem, "retries", 1)
    content, cut = write_build(), bucket.cut

    def cut_for_good():
        bucket.refusing = True
        cut()

    bucket.cut = cut_for_good
    bucket.cut_after["up"] = 3 * PIECE
    assert "run the command again" in run("publish", "built", bucket.url, status=3).stderr
    bucket.refusing = False
    assert "Nothing is published" in run("download", bucket.url, status=2).stderr
    assert run("publish", "built", bucket.url, "--json").json["sent"] <= len(content) - 2 * PIECE
    bucket.cut_after["down"] = bucket.passed["down"] + PIECE * 5 // 2
    run("download", bucket.url, status=3)
    bucket.refusing, before = False, bucket.passed["down"]
    assert "Resuming model.uff" in run("download", bucket.url).stderr
    assert bucket.passed["down"] - before < 2 * PIECE
    assert tree("artifacts/net").items() >= tree("built").items()


def test_s3_refusals_show_no_credentials(run, write_build, bucket, monkeypatch):
    write_build()
    assert "Check the bucket" in run("publish", "built", "s3://absent/x", status=3).stderr
    run("publish", "built", bucket.url)
    assert not any(s3.SECRET.encode() in bucket.system.cat_file(path) for path in bucket.system.find(bucket.url))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    message = run("download", bucket.url, status=3).stderr
    assert "your AWS credentials" in message and "hunter2" not in message


def test_web_tampered_and_missing_pieces_are_named(run, site, served):
    piece = f"repo/{third_piece(served)}"
    for tampered in bytes(PIECE), site.files[piece] + b"more", b"":
        site.files[piece] = tampered
        assert "tampered" in run("download", site.url("repo"), status=1).stderr
    del site.files[piece]
    assert "model.uff is missing" in run("download", site.url("repo"), status=3).stderr
    assert not Path("artifacts").exists()
    site.files["repo/index.json"] = b"<html>Sign in</html>"
    assert "not JSON" in run("download", site.url("repo"), status=1).stderr


@pytest.mark.parametrize("ranges", [True, False])
def test_web_cut_transfers_resume(run, site, served, ranges):
    site.ranges = ranges
    site.cuts = [PIECE] * 6 + [1000, 0]  # three documents, model.pb and two pieces arrive whole
    assert "Run the command again" in run("download", site.url("repo"), status=3).stderr
    site.requests.clear()
    run("download", site.url("repo"))
    assert len(site.requests) == 5 and site.requests[3]["path"].endswith(third_piece(served))
    assert site.requests[3].get("Range") == ("bytes=1000-" if ranges else None)
    assert tree("artifacts/net").items() >= tree("built").items()


def test_web_credentials_are_sent_and_never_kept(run, site, served, fresh_cache):
    url = site.url("repo/?token=hunter2", login="me:hunter2@")
    outputs = [run("download", url, "--json"), run("download", url, "absent", status=2)]
    assert all("Authorization" in asked and asked["path"].endswith("?token=hunter2") for asked in site.requests)
    assert not any("hunter2" in output.stdout + output.stderr for output in outputs)
    assert not any(b"hunter2" in kept for kept in (tree("artifacts") | tree(fresh_cache / "store")).values())
