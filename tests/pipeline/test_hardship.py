"""Whatever happens to a build, the next one gives the right bytes."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time

import pytest

from enginesmith.base import files
from tests.backends.uff.support import GOLDEN

RESULTS = "model.pb", "model.uff", "model.onnx"


@pytest.fixture
def start(tmp_path, new_cache):
    source = json.dumps(str(GOLDEN / "net_tiny_mobilenet" / "model.pb"))
    (tmp_path / "m.yaml").write_text(f"format: 1\nname: m\nsource: {{frozen: {{graph: {source}}}}}\n")

    def start(cache, out, **settings):
        words = ["build", "m.yaml", "--until", "check", "--runner", "local", "--out", out]
        env = {**os.environ, "ENGINESMITH_CACHE": str(cache)}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-m", "enginesmith", *words], cwd=tmp_path, env=env, **quiet, **settings
        )

    return start


@pytest.fixture
def finish(start, tmp_path, new_cache):
    """Build to the end, and compare with an undisturbed build. `finish.seconds` is how long that took."""

    def digests(cache, out):
        process = start(cache, out)
        assert process.wait() == 0, process.stderr.read()
        return [files.hash_file(tmp_path / out / "m" / name) for name in RESULTS]

    began = time.monotonic()
    right = digests(new_cache(), "clean")

    def finish(cache, out):
        assert digests(cache, out) == right

    finish.seconds = time.monotonic() - began
    return finish


def test_a_kill_at_any_moment(start, finish, new_cache):
    chance = random.Random(0)
    for attempt in range(4):
        cache = new_cache()
        for _ in range(2):
            process = start(cache, f"out{attempt}")
            time.sleep(chance.uniform(0.4, 1) * finish.seconds)
            process.send_signal(signal.SIGKILL)
            process.communicate()
        finish(cache, f"out{attempt}")


@pytest.mark.parametrize("room", [100, 5000])
def test_no_room_to_write(room, start, finish, new_cache):
    cache = new_cache()
    process = start(cache, "out", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert process.wait() == 3 and "Free some space" in process.stderr.read()
    finish(cache, "out")


def test_a_store_with_every_file_damaged(finish, new_cache):
    cache, chance = new_cache(), random.Random(0)
    finish(cache, "first")
    stored = [path for path in (cache / "store").rglob("*") if path.is_file() and path.stat().st_size]
    assert len(stored) > 4
    for path in stored:
        content = bytearray(path.read_bytes())
        content[chance.randrange(len(content))] ^= 1
        path.write_bytes(content)
    finish(cache, "second")


def test_eight_at_once(start, finish, new_cache):
    cache = new_cache()
    processes = [start(cache, "out") for _ in range(8)]
    assert [process.wait() for process in processes] == [0] * 8
    finish(cache, "out")
