"""The store: each stage's result, filed under a digest of everything that it depends on.

An entry is a folder that is made under another name and renamed once complete, so a reader sees all of it or nothing.
Users only ever get copies of its files.
"""

import functools
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from enginesmith.base import files, paths, progress
from enginesmith.base.errors import HostError
from enginesmith.base.files import copy_file, files_under

SMALL_FILE = 1 << 21  # hashing this much is as quick as looking its digest up
CLOCK_STEP_NS = 2 * 10**9  # the coarsest timestamps in use; a younger file could change again and look the same
# The slow stages, whose results are JSON objects.
# Users' own files and samples stay here, and so does the check of an engine on its target.
SHARED_STAGES = ("trace", "freeze", "uff", "onnx", "tf2onnx", "check", "made-up-reference", "verify", "engine")


class Entry[Result](NamedTuple):
    folder: Path  # to be read, never written
    result: Result  # what the stage returned
    digests: dict[str, str]  # sha256 by path within the folder
    cached: bool


class SharedCache(Protocol):
    """Where other machines' entries are. A name is STAGE/KEY."""

    def pull(self, name: str, folder: Path) -> Any:
        """Fill the empty `folder` with the entry and return its result, or return None."""

    def push(self, name: str, entry: Entry[Any]) -> None: ...


def fingerprint(value: Any) -> str:
    """The sha256 of any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@functools.cache
def code_version() -> str:
    """A digest of every source file of the package. It is part of every stage's key."""
    digest, package = hashlib.sha256(), str(paths.PACKAGE)
    for folder, below, names in os.walk(package):
        below[:] = sorted(set(below) - {"__pycache__", "shipped"})  # those have digests of their own
        for name in sorted(names):
            with open(f"{folder}/{name}", "rb", buffering=0) as file:
                digest.update(os.fsencode(f"{folder.removeprefix(package)}/{name}\0") + file.read())
    return digest.hexdigest()


class Store:
    def __init__(
        self, root: Path | None = None, connect: Callable[["Store"], SharedCache | None] | None = None
    ) -> None:
        """`connect` gives the shared cache, when a stage first needs it."""
        self.root = root or paths.cache_dir() / "store"
        self._connect = connect
        self._is_swept = False
        self._watched: dict[Path, tuple[int, ...]] = {}
        self._watched_by_digest: dict[str, list[Path]] = {}
        self._hashed: dict[tuple[object, ...], str] = {}  # of watched files, which may be too young for a note

    def stage[Result](
        self,
        name: str,
        key: Any,
        make: Callable[[Path], Result],
        accept: Callable[[Entry[Result]], bool] = lambda entry: True,
    ) -> Entry[Result]:
        """The entry for `key`. If there is none to `accept`, `make` fills an empty folder and returns a JSON result.

        The key is JSON that holds the digests of the inputs, the settings and the toolchain. The store adds the code.
        """
        if (entry := self.find(name, key)) and accept(entry):
            return entry
        home = self._home(name, key)
        self._sweep()
        with self.locked(home):
            if (entry := self.find(name, key)) and accept(entry):
                return entry
            partial = home.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)  # a killed run may have left one
            (partial / "files").mkdir(parents=True)
            shared = self._shared if name in SHARED_STAGES else None
            try:
                pulled = shared.pull(f"{name}/{home.name}", partial / "files") if shared else None
                with files.hashing_while_writing():
                    record = self._seal(partial, make(partial / "files") if pulled is None else pulled)
                self.refuse_changed_inputs(key)
                shutil.rmtree(home, ignore_errors=True)
                partial.rename(home)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        entry = Entry(home / "files", record["result"], record["digests"], cached=pulled is not None)
        if shared and not entry.cached:
            shared.push(f"{name}/{home.name}", entry)
        return entry

    def find(self, name: str, key: Any) -> Entry[Any] | None:
        """The entry for `key`, unless it is absent or damaged."""
        home = self._home(name, key)
        if entry := self.read(home, self.digest):
            with suppress(OSError):
                os.utime(home)  # pruning goes by the last use
        return entry

    def read(self, home: Path, hasher: Callable[[Path], str]) -> Entry[Any] | None:
        """The entry in this folder, if `hasher` finds its files as they were made."""
        try:
            record = json.loads((home / "record.json").read_bytes())
            entry = Entry(home / "files", record["result"], record["digests"], cached=True)
            whole = fingerprint([entry.result, entry.digests]) == record["seal"]
            if whole and all(hasher(entry.folder / file) == digest for file, digest in entry.digests.items()):
                return entry
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            pass
        return None

    def watch(self, path: Path) -> str:
        """The digest of a user's file or folder. If that then changes, no stage with this in its key is kept."""
        found = list(files_under(path).values()) if path.is_dir() else [path]
        self._watched |= {file: files.identity(file.stat()) for file in found}
        digest = self.digest(path)
        self._watched_by_digest.setdefault(digest, []).extend(found)
        return digest

    def refuse_changed_inputs(self, key: Any) -> None:
        """Fail if a watched file whose digest is somewhere in `key` has changed since."""
        text = json.dumps(key)
        for path in (file for digest, found in self._watched_by_digest.items() if digest in text for file in found):
            if files.identity(path.stat()) != self._watched[path]:
                raise HostError(f"{path} changed while it was being read. Run the command again once it is complete.")

    def digest(self, path: Path, algorithm: str = "sha256") -> str:
        """The digest of a file or of a folder's files. A large file is read again only once it has changed."""
        if path.is_dir():
            return fingerprint({name: self.digest(file, algorithm) for name, file in files_under(path).items()})
        status = path.stat()
        if status.st_size <= SMALL_FILE:
            return files.hash_file(path, algorithm)
        version = (algorithm, *files.identity(status))
        if known := self._hashed.get(version) or self._recall(status, algorithm):
            return known
        settled = time.time_ns() - status.st_ctime_ns > CLOCK_STEP_NS
        digest = files.hash_file(path, algorithm)
        if self._watched.get(path) == files.identity(status):
            self._hashed[version] = digest
        if settled:
            self._remember(status, algorithm, digest)
        return digest

    def export(self, source: Path, destination: Path) -> None:
        """Copy a file out atomically, unless `destination` has its bytes already."""
        digest = self.digest(source)
        same_size = destination.is_file() and destination.stat().st_size == source.stat().st_size
        if same_size and self.digest(destination) == digest:
            return
        copy_file(source, destination)
        self._remember(destination.stat(), "sha256", digest)

    @contextmanager
    def locked(self, path: Path) -> Iterator[None]:
        """Keep other processes and threads away from `path`. The lock ends with its process."""
        import filelock

        path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path.with_suffix(".lock"))
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            with progress.activity(f"Waiting for another build that is working on the same {path.parent.name} step"):
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @functools.cached_property
    def _shared(self) -> SharedCache | None:
        return self._connect(self) if self._connect else None

    def _sweep(self) -> None:
        """Remove the entries that killed runs left unfinished, once."""
        if not self._is_swept:
            from enginesmith.store import gc

            self._is_swept = True
            for path in list(self.root.glob("*/[0-9a-f]*.partial")):
                with suppress(OSError):
                    gc.remove(gc.Item(path, 0, 0))

    def _home(self, name: str, key: Any) -> Path:
        return self.root / name / fingerprint([key, code_version()])

    def _seal(self, home: Path, result: Any) -> dict[str, Any]:
        digests = {}
        for name, path in files_under(home / "files").items():
            digests[name] = files.hash_file(path)
            self._remember(path.stat(), "sha256", digests[name])
        result = json.loads(json.dumps(result))  # so that a fresh result looks like a cached one
        record = {"result": result, "digests": digests, "seal": fingerprint([result, digests])}
        (home / "record.json").write_text(json.dumps(record))
        return record

    def _note(self, status: os.stat_result, algorithm: str) -> Path:
        return self.root / "digests" / "-".join(map(str, (algorithm, *files.identity(status))))

    def _recall(self, status: os.stat_result, algorithm: str) -> str | None:
        try:
            digest, check = self._note(status, algorithm).read_text().split()
        except (FileNotFoundError, ValueError):
            return None
        return digest if check == fingerprint(digest) else None

    def _remember(self, status: os.stat_result, algorithm: str, digest: str) -> None:
        if status.st_size > SMALL_FILE:
            with files.atomic_write(self._note(status, algorithm)) as note:
                note.write(f"{digest} {fingerprint(digest)}".encode())
