"""What every runner does: describe a job, show its log and turn its reply into a result or an error."""

import json
import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from enginesmith.base import paths, progress
from enginesmith.base.errors import ERRORS, HostError
from enginesmith.toolchains import Toolchain

WORKERS = paths.PACKAGE / "workers"

# With HOME and the search paths, this is a worker's whole environment: nothing of the host's may change a result.
ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "HDF5_USE_FILE_LOCKING": "FALSE",
    "KERAS_BACKEND": "tensorflow",
    "LC_ALL": "C.UTF-8",
    "PYTHONHASHSEED": "0",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    "PYTHONNOUSERSITE": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONWARNINGS": "ignore",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TZ": "UTC",
}


def worker_folders(place: str) -> dict[str, Path]:
    """The code that workers need, by where a container finds it."""
    return {f"{place}/{name}": paths.PACKAGE / name for name in ("contract", "workers")}


class Job(NamedTuple):
    toolchain: Toolchain
    worker: str
    request: Mapping[str, Any]
    inputs: Mapping[str, Path]
    out: Path

    def describe(self, inputs: Mapping[str, str], out: str, reply: str) -> bytes:
        """The job file, with the paths that the worker will see."""
        job = {"request": self.request, "pins": self.toolchain.versions, "inputs": inputs, "out": out, "reply": reply}
        return json.dumps(job).encode()


class Outcome(NamedTuple):
    status: int  # negative for a signal
    reply: bytes  # empty if the worker died
    tail: list[str]
    paths: Mapping[str, str] = {}  # the user's path for each that the worker saw


class Runner(ABC):
    def __init__(self) -> None:
        self.used: dict[str, str] = {}  # by toolchain, the image that it really ran on, with its digest

    @property
    @abstractmethod
    def name(self) -> str: ...

    def run(
        self, toolchain: Toolchain, worker: str, request: Mapping[str, Any], inputs: Mapping[str, Path], out: Path
    ) -> dict[str, Any]:
        """Run workers/WORKER.py on `inputs`, which are files or folders. It fills `out`, and its result is returned."""
        job = Job(toolchain, worker, request, {name: path.absolute() for name, path in inputs.items()}, out.absolute())
        out.mkdir(parents=True, exist_ok=True)
        outcome = self.execute(job)
        try:
            reply = json.loads(outcome.reply)
        except ValueError:
            raise _death(job, outcome) from None
        if "differences" in reply:
            raise self._mismatch(toolchain, reply["differences"])
        if "fault" in reply:
            message = reply["fault"]
            for inside, outside in outcome.paths.items():
                message = message.replace(inside, outside)
            raise ERRORS[reply["status"]](message)
        if "memory" in reply:
            raise HostError(f"The {worker} step ran out of memory. Close other programs, or use a larger machine.")
        if "crash" in reply:
            if os.environ.get("ENGINESMITH_DEBUG"):
                progress.say(reply["trace"])
            raise HostError(
                f"The {worker} step failed in {toolchain.name} ({reply['crash']}). "
                "Run the command again with ENGINESMITH_DEBUG=1 to see where."
            )
        result: dict[str, Any] = reply["result"]
        return result

    def versions(self, toolchain: Toolchain) -> dict[str, str]:
        """The versions really present. A difference from the toolchain's pins is an error."""
        import tempfile

        from enginesmith.contract.versions import unmet_pins

        with tempfile.TemporaryDirectory() as scratch:
            imports = [name for name in toolchain.pins if name != "python"]
            found = self.run(toolchain, "versions", {"imports": imports}, {}, Path(scratch))
        if differences := unmet_pins(toolchain.versions, found):
            raise self._mismatch(toolchain, differences)
        return dict(sorted(found.items()))

    @abstractmethod
    def call[Result](self, function: Callable[..., Result], *arguments: Any, writes: Path) -> Result:
        """Call a function of this package where stages run: in this process, or in the slim image.

        It may read every Path among its arguments, however deep, and it creates the file `writes`, which is one of
        them. Its result is JSON.
        """

    @abstractmethod
    def resolve(self, toolchain: Toolchain) -> str | None:
        """For a lock: the image that a toolchain comes from, as TAG@DIGEST, if this runner uses one."""

    @abstractmethod
    def execute(self, job: Job) -> Outcome:
        """Start the worker, relay its log and wait for its end. Leave nothing running, whatever happens."""

    @abstractmethod
    def shell(self, toolchain: Toolchain, words: Sequence[str]) -> NoReturn:
        """Become the command `words`, run in the toolchain and in the current folder."""

    @abstractmethod
    def repair(self, toolchain: Toolchain) -> str:
        """How to get a toolchain back that no longer matches its pins."""

    def _mismatch(self, toolchain: Toolchain, found: dict[str, str | None]) -> HostError:
        details = "; ".join(
            f"{name} is {version or 'missing'}, not {toolchain.versions[name]}" for name, version in found.items()
        )
        return HostError(f"The toolchain {toolchain.name} differs from its pins: {details}. {self.repair(toolchain)}")


class Log:
    """Shows a worker's lines as they come, and remembers the last few."""

    def __init__(self) -> None:
        self.tail: list[str] = []

    def show(self, line: bytes) -> None:
        text = line.decode(errors="replace").rstrip()
        if text and text != "Using TensorFlow backend.":  # Keras has no switch for its greeting
            progress.say(f"  {text}")
            self.tail = [*self.tail[-2:], text]


def _death(job: Job, outcome: Outcome) -> HostError:
    step = f"The {job.worker} step in {job.toolchain.name}"
    if outcome.status == -signal.SIGKILL:
        return HostError(f"{step} was killed, most likely for lack of memory. Free some, or use a larger machine.")
    if outcome.status == -signal.SIGILL:
        return HostError(
            f"{step} stopped at an illegal instruction: TensorFlow needs AVX, which this processor or emulator lacks. "
            "Point DOCKER_HOST at an engine on an x86-64 machine, and use `--runner docker`."
        )
    how = signal.strsignal(-outcome.status) if outcome.status < 0 else f"exit status {outcome.status}"
    said = "\n".join([" It last said:", *outcome.tail, ""]) if outcome.tail else " "
    return HostError(
        f"{step} ended with no result ({how}).{said}"
        f"`enginesmith toolchain-versions {job.toolchain.name}` tests the toolchain."
    )
