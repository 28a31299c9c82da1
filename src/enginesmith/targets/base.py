"""What every kind of target does: run the worker's jobs."""

import hashlib
import json
import re
import tempfile
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from enginesmith.base import paths, progress
from enginesmith.base.errors import ERRORS, EnginesmithError, HostError
from enginesmith.contract.faults import Fault
from enginesmith.contract.records import JsonObject, TargetFacts

LOG = "log.txt"
NOT_WORTH_ADDING = "memory", "plugin-twice", "earlier-error"  # the worker names the first, and the others are no causes


class JobError(HostError):
    """One job failed, as for lack of memory. The target itself still answers."""


@contextmanager
def as_errors() -> Iterator[None]:
    """For calling the worker's checks in this process."""
    try:
        yield
    except Fault as fault:
        raise ERRORS[fault.status](fault.message) from None


class Target(ABC):
    is_remote = False

    def __init__(self, name: str, libraries: Sequence[str]) -> None:
        self.name, self.libraries = name, list(libraries)
        self.closed = False

    @property
    def slug(self) -> str:
        """The name of the folder for its engine."""
        plain = self.name.partition("://")[2] or self.name
        safe = re.sub(r"[^\w@.-]+", "-", plain).strip(".-")[:80]
        if safe == plain.replace(":", "-"):
            return safe
        return f"{safe}-{hashlib.sha256(self.name.encode()).hexdigest()[:6]}"

    def say(self, text: str) -> None:
        if text:
            progress.say(f"{self.name}: {text}")

    def probe(self) -> TargetFacts:
        """The facts about the machine. See the worker's `probe`."""
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as out:
            return cast(TargetFacts, self.run({"task": "probe"}, {}, Path(out)))

    def recall(self) -> TargetFacts:
        """Like `probe`, but what changes from minute to minute may be out of date."""
        return self.probe()

    def run(self, job: JsonObject, files: Mapping[str, Path], out: Path) -> Any:
        """Do a job and return its result. What it writes is put in `out`; a failure's log is kept."""
        if self.closed:
            raise HostError("The build was stopped. Run the command again.")
        outcome = self.execute(job | {"libraries": self.libraries}, files, out)
        if "error" in outcome:
            raise self._failure(outcome, out / LOG)
        return outcome["result"]

    @abstractmethod
    def execute(self, job: JsonObject, files: Mapping[str, Path], out: Path) -> JsonObject:
        """The job's outcome, as the worker's supervisor gives it."""

    def close(self) -> None:
        """Stop talking to the target. Any thread may call this."""
        self.closed = True

    def _failure(self, outcome: JsonObject, log: Path) -> EnginesmithError:
        message = outcome["error"]
        if log.is_file() and log.stat().st_size:
            from enginesmith.base.files import copy_file
            from enginesmith.targets import diagnosis

            kept = paths.cache_dir() / "logs" / f"{self.slug}.log"
            copy_file(log, kept)
            self.say(f"TensorRT's log is in {kept}")
            found = diagnosis.explain(log.read_text("utf-8", "replace"))
            if found.code and found.code not in NOT_WORTH_ADDING:
                message += f"\nThe log shows the cause [{found.code}]: {found.cause} {found.fix}"
        return (ERRORS | {JobError.status: JobError})[outcome["status"]](message)


class Listener:
    """Reads what the worker prints when it runs one job."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self.say = say
        self._outcome: JsonObject = {}
        self._other: deque[str] = deque(maxlen=3)

    def hear(self, line: bytes) -> None:
        if line.startswith(b'{"say"'):
            self.say(json.loads(line)["say"])
        elif line.startswith((b'{"result"', b'{"error"')):
            self._outcome = json.loads(line)
        elif line.strip():
            self._other.append(line.decode(errors="replace").strip())

    def outcome(self, python: str, status: int) -> JsonObject:
        if not self._outcome:
            said = " / ".join(self._other) or "nothing"
            raise HostError(f"{python} ended with status {status} and said: {said}. Name a Python 3.6 or newer.")
        return self._outcome
