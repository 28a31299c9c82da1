"""A container that has too little memory.

The kernel kills one that asks for much more. One that needs just a little more loses its code from memory instead, and
reads it back without end, so it has to be noticed.
"""

import contextlib
import threading
from collections.abc import Iterator

from enginesmith.base.errors import HostError
from enginesmith.runners.docker_client import ANSWER_SECONDS, DockerClient

LOOK_EVERY_SECONDS = 2
LOOKS_TO_BE_SURE = 3
ROOM_FOR_CODE = 64 << 20
FAULTS_PER_LOOK = 300


def exhausted(engine: DockerClient) -> HostError:
    return HostError(
        f"The container ran out of memory at its limit of {engine.memory_limit >> 20} MiB. Raise the limit with "
        f"ENGINESMITH_MEMORY, such as 8g; the engine has {engine.info['MemTotal'] >> 20} MiB."
    )


@contextlib.contextmanager
def watched(engine: DockerClient, container: str) -> Iterator[threading.Event]:
    """Kill the container if it starves. The yielded event says that it did."""
    starved, finished = threading.Event(), threading.Event()

    def watch() -> None:
        faults = looks = 0
        while looks < LOOKS_TO_BE_SURE:
            if finished.wait(LOOK_EVERY_SECONDS):
                return
            with contextlib.suppress(OSError), engine.connect(ANSWER_SECONDS) as client:
                counts = client.stats(container, stream=False).get("memory_stats", {}).get("stats", {})
                room = engine.memory_limit - counts.get("anon", counts.get("rss", 0))  # cgroup v2, and v1
                before, faults = faults, counts.get("pgmajfault", 0)
                looks = looks + 1 if room < ROOM_FOR_CODE and faults - before > FAULTS_PER_LOOK else 0
        starved.set()
        with contextlib.suppress(OSError), engine.connect(ANSWER_SECONDS) as client:
            client.kill(container)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield starved
    finally:
        finished.set()
