"""Containers on a real engine, reached through its socket (files are mounted) and over TCP (files are copied)."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

from enginesmith.base.errors import HostError, UsageError
from enginesmith.runners import containers
from enginesmith.runners.docker_client import DockerClient
from tests.services.docker import free_port, start_daemon
from tests.services.ssh import start_server

IMAGE = "tiny:1"


@pytest.fixture(scope="module")
def both(daemon, base_root):
    """An engine of this module's own, with its two addresses."""
    port = free_port()
    with start_daemon(daemon.path, port) as own:
        own.add_image(IMAGE, base_root)
        yield own, {"socket": own.host, "tcp": f"tcp://127.0.0.1:{port}"}
        assert not own.containers()
        assert not own.api.volumes()["Volumes"]


@pytest.fixture(params=["socket", "tcp"])
def engine(request, both, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", both[1][request.param])
    return DockerClient()


def shell(engine, script, inputs=None, outputs=None, on_line=None, **more):
    lines = []
    command = containers.Command(IMAGE, ["sh", "-c", script], inputs or {}, outputs or {}, **more)
    return containers.run(engine, command, on_line or lines.append), [line.decode() for line in lines]


@pytest.mark.parametrize("user", [0, 4321])
def test_a_stage_is_confined_and_runs_as_the_caller(engine, tmp_path, monkeypatch, user):
    monkeypatch.setattr(os, "getuid", lambda: user)
    source, out = tmp_path / 'a, "b":c é', tmp_path / "out"
    source.mkdir()
    (source / "model").write_text("weights")
    out.mkdir()
    os.chown(out, user, 0)
    script = """
        id -u; ls /sys/class/net; grep -E 'CapBnd|NoNewPrivs' /proc/self/status
        for path in /job/in/model /job/in/new /new /tmp/new; do (echo x > $path) 2>/dev/null && echo wrote $path; done
        mkdir /job/out/deep; cat /job/in/model > /job/out/deep/copy; exit 5"""
    status, lines = shell(engine, script, {"in": source}, {"out": out})
    assert (status, lines) == (5, [str(user), "lo", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "wrote /tmp/new"])
    assert (out / "deep" / "copy").read_text() == "weights"


def test_lines_arrive_while_it_runs_and_an_interrupt_removes_it(engine):
    def interrupt(line):
        assert [found["State"] for found in engine.api.containers()] == ["running"]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shell(engine, "echo started; sleep 60", on_line=interrupt)
    assert not engine.api.containers(all=True)


def test_a_missing_gpu_runtime(engine):
    with pytest.raises(HostError, match=r"no GPU runtime\. Install the NVIDIA Container Toolkit"):
        shell(engine, "true", gpu=True)


def test_files_are_copied_when_the_socket_leads_to_another_file_system(both, tmp_path):
    """As from a CI job's own container, or a Mac: here, from a mount that the engine cannot see."""
    code = f"""
from pathlib import Path
from enginesmith.runners import containers, docker_client
out = Path({str(tmp_path)!r}, "hidden"); out.mkdir()
command = containers.Command({IMAGE!r}, ["sh", "-c", "echo hi > /job/o/f"], {{}}, {{"o": out}})
containers.run(docker_client.DockerClient(), command, print)
print((out / "f").read_text())"""
    words = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs t "$0" && exec "$@"', tmp_path, sys.executable, "-c", code]
    assert subprocess.check_output(words, env={**os.environ, **both[0].env()}, text=True).strip() == "hi"


def test_the_current_context_is_used(both, tmp_path, monkeypatch):
    own, addresses = both
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for words in (["create", "far", "--docker", f"host={addresses['tcp']}"], ["use", "far"]):
        subprocess.run(["docker", "context", *words], env={**os.environ, **own.env()}, check=True, capture_output=True)
    (tmp_path / "config.json").write_text('{"currentContext": "far"}')
    monkeypatch.delenv("DOCKER_HOST")
    assert DockerClient().address == addresses["tcp"]
    monkeypatch.setenv("DOCKER_CONTEXT", "gone")
    with pytest.raises(UsageError, match="no context 'gone'"):
        DockerClient()


def test_an_engine_behind_tls(daemon, base_root, tmp_path, monkeypatch):
    for folder in (tmp_path, tmp_path / "other"):
        folder.mkdir(exist_ok=True)
        words = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem", "-out", "cert.pem"]
        words += ["-subj", "/CN=engine", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        (folder / "ca.pem").symlink_to("cert.pem")
    files = {"tlscacert": "ca.pem", "tlscert": "cert.pem", "tlskey": "key.pem"}
    port = free_port()
    with start_daemon(daemon.path, port, tlsverify=True, **{k: str(tmp_path / v) for k, v in files.items()}) as own:
        own.add_image(IMAGE, base_root)
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{port}")
        monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
        monkeypatch.setenv("DOCKER_CERT_PATH", str(tmp_path))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "other/ca.pem"))
        assert shell(DockerClient(), "echo hello") == (0, ["hello"])
        monkeypatch.setenv("DOCKER_CERT_PATH", str(tmp_path / "other"))
        with pytest.raises(HostError, match="certificates"):
            DockerClient()


def test_an_engine_over_ssh(both, tmp_path, monkeypatch):
    own, addresses = both
    with start_server(tmp_path) as server:
        shutil.copy(shutil.which("docker", path=own.path), server.home)
        (server.home / ".bashrc").write_text(f"export PATH=~:$PATH DOCKER_HOST={addresses['tcp']}")
        config = server.client_config(tmp_path, server.port)
        (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {config} "$@"\n')
        (tmp_path / "ssh").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.setenv("DOCKER_HOST", "ssh://board")
        (tmp_path / "model").write_bytes(content := os.urandom(1 << 20))
        outcome = shell(DockerClient(), "cp /job/m /job/o/copy; echo done", {"m": tmp_path / "model"}, {"o": tmp_path})
    assert outcome == (0, ["done"])
    assert (tmp_path / "copy").read_bytes() == content


def test_a_denied_socket(both):
    code = """
import os, docker, encodings.idna
from enginesmith.runners.docker_client import DockerClient
DockerClient()
os.setgroups([]); os.setgid(4321); os.setuid(4321)
try: DockerClient()
except Exception as error: print(error)"""
    settings = {**os.environ, **both[0].env(HOME="/nonexistent", DOCKER_CONFIG="/nonexistent")}
    said = subprocess.check_output([sys.executable, "-c", code], env=settings, text=True)
    assert "permission denied). Join the docker group" in said


def test_an_engine_that_stops_under_a_stage(daemon, base_root, monkeypatch):
    with start_daemon(daemon.path) as doomed:
        doomed.add_image(IMAGE, base_root)
        monkeypatch.setenv("DOCKER_HOST", doomed.host)
        script = "trap 'exit 143' TERM; echo started; sleep 60 & wait"
        with pytest.raises(HostError, match="stopped while in use"):
            shell(DockerClient(), script, on_line=lambda _: doomed.process.terminate())


def test_a_socket_that_nothing_serves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind("s")
    monkeypatch.setenv("DOCKER_HOST", "unix:///proc/self/cwd/s")
    with pytest.raises(HostError, match=r"No Docker engine is running.*Start Docker"):
        DockerClient()


def test_a_bad_memory_limit(engine, monkeypatch):
    monkeypatch.setenv("ENGINESMITH_MEMORY", "8")
    with pytest.raises(UsageError, match="such as 512m or 8g"):
        shell(engine, "true")
