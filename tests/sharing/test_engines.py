"""Published engines, and repositories on a real sshd."""

import json
import os
import shlex
import shutil

import pytest

from enginesmith.sharing import remotes


def test_download_takes_the_engine_that_fits_or_says_why_none_does(project, board):
    project.targets(old=board(), new=board(tensorrt="8.5.2.2"), twin=board(), orin=board(gpu="Orin", capability="8.7"))
    project.run("publish", "relu.yaml", "repo", "--target", "old", "--target", "new")
    got = project.folder / "got" / "relu"
    project.run("download", "repo", "--out", "got")
    assert sorted(path.name for path in (got / "engines").iterdir()) == ["new", "old"]
    project.run("download", "repo", "--out", "got", "--target", "twin", "--engines-only")
    assert [path.name for path in (got / "engines").iterdir()] == ["old"] and not (got / "model.uff").exists()
    assert [record["target"] for record in json.loads((got / "manifest.json").read_text())["engines"]] == ["old"]
    plan = "engines/old/model.engine"
    assert (got / plan).read_bytes() == (project.results / plan).read_bytes()

    project.run("download", "repo", "--target", "orin", status=3)
    assert "and this is Orin (8.7)" in project.err and "built with TensorRT 8.5.2.2" in project.err
    project.run("download", "repo", "--target", "absent", status=2)
    platform = project.err.rstrip(".\n").rpartition(", ")[2]
    assert (
        project.run("download", "repo", "--out", "got", "--target", platform, "--json")["engines"][0]["target"] == "new"
    )


@pytest.fixture
def trust(sshd, relay, tmp_path, monkeypatch):
    """Give `ssh` a config of the test's own, which expects this host key."""
    (tmp_path / "ssh").write_text(
        f'#!/bin/sh\nexec {shlex.join([shutil.which("ssh"), "-F", f"{tmp_path}/ssh_config"])} "$@"\n'
    )
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return lambda host_key: sshd.client_config(tmp_path, relay.port, host_key)


def test_sftp_goes_on_after_a_cut_and_keeps_a_version(project, sshd, relay, trust, fresh_cache):
    trust("host")
    project.run("uff", "relu.yaml")
    relay.cut_after["up"] = 4000
    project.run("publish", project.results, "sftp://board/~/my models", "--version", "1", "--unverified")
    relay.cut_after["down"] = relay.passed["down"] + 4000
    project.run("download", f"sftp://board{sshd.home}/my%20models", "--out", "got")
    assert not relay.cut_after
    assert (project.folder / "got/relu/model.uff").read_bytes() == (project.results / "model.uff").read_bytes()
    remote, pointer = remotes.find("sftp://board/~/my models"), "recipes/relu/1.json"
    remote.write(pointer, b"another", replace=False)
    remote.close()
    assert b"digest" in (sshd.home / "my models" / pointer).read_bytes()


@pytest.mark.parametrize("host_key", ["stranger", None])
def test_sftp_refuses_a_changed_or_unknown_host_key(project, trust, host_key):
    trust(host_key)
    project.run("download", "sftp://board/~/models", status=3)
    assert "Host key verification failed" in project.err
