"""The worker's folder on a board: files by their sha256, and builds that outlive a connection."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import time
from typing import IO, Callable, Dict, Iterator, List

from ...contract.faults import Fault
from ...contract.preflight import MB
from ...contract.records import JsonObject
from . import supervisor
from .probe import digest

KEPT_BYTES = 2048 * MB  # of files that the job at hand does not need
ABANDONED_SECONDS = 30 * 24 * 3600
POLL_SECONDS = 0.05
HEARTBEAT_SECONDS = 5


class RemoteCache:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.files, self.jobs = os.path.join(folder, "enginesmith-files"), os.path.join(folder, "enginesmith-jobs")

    def path(self, sha256: str) -> str:
        return os.path.join(self.files, sha256)

    def lacks(self, sizes: Dict[str, int]) -> Dict[str, int]:
        """Of these files, those that are not here intact, each with the number of bytes already received."""
        for folder in (self.files, self.jobs):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        missing = {}
        for sha256, size in sizes.items():
            path = self.path(sha256)
            if os.path.isfile(path) and digest(path) == sha256:
                os.utime(path)
            else:
                missing[sha256] = min(size, os.path.getsize(path + ".part")) if os.path.isfile(path + ".part") else 0
        self._make_room(sum(sizes[sha256] - done for sha256, done in missing.items()), list(sizes))
        return missing

    def _make_room(self, needed: int, wanted: List[str]) -> None:
        for job in os.scandir(self.jobs):
            if time.time() - job.stat().st_mtime > ABANDONED_SECONDS:
                self.forget(job.name)
        spare = [(file.stat(), file.path) for file in os.scandir(self.files) if file.name[:64] not in wanted]
        total = sum(status.st_size for status, _ in spare)
        for status, path in sorted(spare, key=lambda file: file[0].st_mtime):
            if total > KEPT_BYTES or shutil.disk_usage(self.files).free < needed:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
                total -= status.st_size
        free = shutil.disk_usage(self.files).free
        if free < needed:
            raise Fault(
                f"The disk is too full: {self.folder} needs {needed / MB:.1f} MB and has {free / MB:.1f} MB. "
                "Free some space, or give the target another `folder` in the targets file."
            )

    def receive(self, sha256: str, offset: int, blocks: Iterator[bytes]) -> bool:
        """Returns whether the file is now here intact. Two senders at once write the same bytes in the same places."""
        path = self.path(sha256)
        with open(os.open(path + ".part", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(offset)
            for block in blocks:
                file.write(block)
                file.flush()
        with contextlib.suppress(FileNotFoundError):  # the other sender was quicker
            if digest(path + ".part") == sha256:
                os.replace(path + ".part", path)
                return True
            os.unlink(path + ".part")
        return os.path.isfile(path) and digest(path) == sha256

    def has_job(self, key: str) -> bool:
        """Whether this job is running, or has an outcome waiting."""
        folder = os.path.join(self.jobs, key)
        return _is_running(folder) or bool(_outcome(folder))

    def start(self, key: str, job: JsonObject, files: Dict[str, str]) -> None:
        """Run a job in a session of its own, unless another connection just has. It holds a lock while it lives."""
        folder = os.path.join(self.jobs, key)
        os.makedirs(folder, exist_ok=True)
        with open(os.path.join(folder, "lock"), "wb") as lock:
            if not _take(lock, fcntl.LOCK_EX):
                return
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(folder, "outcome.json"))
            for name in ("in", "out"):
                shutil.rmtree(os.path.join(folder, name), ignore_errors=True)
                os.mkdir(os.path.join(folder, name))
            paths = {role: os.path.join(folder, "in", role) for role in files}
            for role, sha256 in files.items():
                _link(self.path(sha256), paths[role])
            with open(os.path.join(folder, "progress"), "w", buffering=1, encoding="utf-8") as progress:
                _detach(lambda: self._run(folder, job, paths, progress))

    def _run(self, folder: str, job: JsonObject, paths: Dict[str, str], progress: IO[str]) -> None:
        out = os.path.join(folder, "out")
        with open(os.path.join(folder, "reserve"), "wb") as reserve:  # so that a full disk can still be reported
            reserve.write(bytes(16384))
        try:
            outcome = supervisor.supervise(job, paths, out, lambda text: print(text, file=progress))
            outcome["files"] = {}
            for file in os.scandir(out):
                if "result" in outcome or file.name.endswith(".txt"):
                    sha256 = digest(file.path)
                    outcome["files"][file.name] = [sha256, file.stat().st_size]
                    _link(file.path, self.path(sha256))
        except OSError as error:
            outcome = supervisor.failure(error)
        os.unlink(reserve.name)
        with open(os.path.join(folder, "outcome.json"), "w") as result:
            json.dump(outcome, result)

    def follow(self, key: str, say: Callable[[str], None]) -> JsonObject:
        """Pass on a job's progress, with an empty line now and then, and return its outcome."""
        folder = os.path.join(self.jobs, key)
        with open(os.path.join(folder, "progress"), encoding="utf-8") as progress:
            running, spoke = True, time.monotonic()
            while running:
                running = _is_running(folder)
                for line in progress.readlines() or [""] * (time.monotonic() - spoke > HEARTBEAT_SECONDS):
                    say(line.strip())
                    spoke = time.monotonic()
                time.sleep(POLL_SECONDS * running)
        lost = Fault(
            "The build ended with no result: the board restarted, or ran out of memory or disk. "
            "See what `enginesmith doctor` says of it, and run the command again."
        )
        return _outcome(folder) or supervisor.failure(lost)

    def forget(self, key: str) -> None:
        shutil.rmtree(os.path.join(self.jobs, key), ignore_errors=True)


def _link(source: str, destination: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(destination)
    try:
        os.link(source, destination)
    except PermissionError:  # a FAT card has no links
        shutil.copyfile(source, destination)


def _take(file: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_running(folder: str) -> bool:
    try:
        with open(os.path.join(folder, "lock"), "rb") as lock:
            return not _take(lock, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _outcome(folder: str) -> JsonObject:
    try:
        with open(os.path.join(folder, "outcome.json")) as file:
            return dict(json.load(file))
    except (FileNotFoundError, ValueError):
        return {}


def _detach(work: Callable[[], None]) -> None:
    child = os.fork()
    if child:
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for number in (0, 1, 2):  # or sshd would keep the connection open for it
            os.dup2(nowhere, number)
        if not os.fork():
            work()
    finally:
        os._exit(0)
