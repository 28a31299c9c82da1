import os
import random
import time
from pathlib import Path

import pytest

from enginesmith.results import ownership
from enginesmith.sharing import schema
from enginesmith.sharing.repository import sha256
from tests.services import s3, ssh
from tests.services.docker import free_port

PIECE = 50_000


@pytest.fixture(autouse=True)
def settings(monkeypatch, fresh_cache):
    """Small pieces, and an S3 client that can reach only loopback, even in a test that expects no connection."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3.client_settings(free_port()).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(schema, "PIECE_BYTES", PIECE)
    monkeypatch.setenv("ENGINESMITH_RUNNER", "local")


@pytest.fixture
def write_build(tmp_path):
    """Write a build's folder whose model.uff is three and a half pieces long, and return that file's bytes."""

    def write(seed=0, name="net", **more):
        made = {"model.pb": b"graph", "model.uff": random.Random(seed).randbytes(PIECE * 7 // 2), "empty": b""}
        (tmp_path / "built").mkdir(exist_ok=True)
        for file, content in made.items():
            (tmp_path / "built" / file).write_bytes(content)
        artifacts = {file: sha256(content) for file, content in made.items()}
        manifest = {"format": 1, "name": name, "artifacts": artifacts, "engines": []}
        manifest |= {"verification": {"model.uff": {"passed": True}}} | more
        ownership.write_json(tmp_path / "built" / "manifest.json", manifest)
        return made["model.uff"]

    return write


@pytest.fixture
def other_machine(monkeypatch, tmp_path_factory):
    """Go on with an empty store and no toolchains."""

    def move():
        monkeypatch.setenv("ENGINESMITH_CACHE", str(tmp_path_factory.mktemp("other")))
        return Path(os.environ["ENGINESMITH_CACHE"])

    return move


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    with s3.start_server(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture
def bucket(s3_port, monkeypatch):
    """A place of its own in the bucket. The product reaches it through `relay`, and the test through `system`."""
    import s3fs

    relay = ssh.Relay(s3_port)
    for name, value in s3.client_settings(relay.port).items():
        monkeypatch.setenv(name, value)
    relay.url = f"s3://team/{os.urandom(4).hex()}"
    relay.system = s3fs.S3FileSystem(endpoint_url=f"http://127.0.0.1:{s3_port}", use_listings_cache=False)
    for _ in range(100):  # it listens before it is ready
        if relay.system.exists("team"):
            break
        time.sleep(0.1)
    yield relay
    relay.close()
