"""Reading, hashing and safely writing files."""

import fcntl
import functools
import hashlib
import mmap
import os
import shutil
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from enginesmith.base import files
from enginesmith.base.errors import ModelError, UsageError

if TYPE_CHECKING:
    pass

HAS_UNNAMED_FILES = hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd")

_digests: ContextVar[dict[Path, tuple[tuple[int, ...], str]] | None] = ContextVar("digests", default=None)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` only once it is complete. Where the system can, it has no name until then."""
    draft = _new_draft(path.parent)
    try:
        try:
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666) if HAS_UNNAMED_FILES else None
        except OSError:  # not on this file system
            descriptor = None
        name = str(draft) if descriptor is None else f"/proc/self/fd/{descriptor}"
        with open(name, "wb", opener=None if descriptor is None else lambda *_: descriptor) as file:
            _hold(file.fileno())
            yield file
            file.flush()
            if descriptor is not None:
                os.link(name, draft, src_dir_fd=descriptor)  # with a descriptor, Python has the link followed
            os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder within `parent`. If the process is killed, the next one to write there removes it."""
    folder = _new_draft(parent)
    folder.mkdir()
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _hold(descriptor)
        yield folder
    finally:
        _remove(folder)
        os.close(descriptor)


def _new_draft(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    _sweep(folder.absolute())
    return folder / f".{os.urandom(8).hex()}.partial"


def _hold(descriptor: int) -> None:
    """Mark a draft as in use for as long as it is open. Where nothing can be locked, nothing is swept either."""
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX)


@functools.cache
def _sweep(folder: Path) -> None:
    """Remove the drafts that killed processes left, once in a run."""
    for path in folder.glob(f".{'[0-9a-f]' * 16}.partial"):
        with suppress(OSError):
            is_empty = not (any(path.iterdir()) if path.is_dir() else path.stat().st_size)
            if is_empty and time.time() - path.stat().st_mtime < 5:  # its maker may be about to lock it
                continue
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                _remove(path)
            finally:
                os.close(descriptor)


def _remove(path: Path) -> None:
    import shutil

    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink()


@contextmanager
def hashing_while_writing() -> Iterator[None]:
    """Within this, `write_chunks` hashes on another core, and `hash_file` need not read the file back."""
    token = _digests.set({})
    try:
        yield
    finally:
        _digests.reset(token)


def write_chunks(path: Path, chunks: Sequence[bytes | memoryview]) -> None:
    """Write a file atomically."""

    def write() -> None:
        with atomic_write(path) as file:
            file.writelines(chunks)

    if (digests := _digests.get()) is None:
        return write()
    import threading

    digest = hashlib.sha256()

    def hash_chunks() -> None:
        for chunk in chunks:
            digest.update(chunk)

    hasher = threading.Thread(target=hash_chunks)
    hasher.start()
    write()
    hasher.join()
    digests[path] = identity(path.stat()), digest.hexdigest()


def walk(folder: Path) -> dict[str, Path]:
    """Everything below `folder` but folders, by relative path, in a fixed order.

    Links to folders are followed, and each folder is entered once. A link to a folder above is a loop, and is not.
    """
    found: list[Path] = []
    seen, pending = set(folder.resolve().parents), deque([folder])
    while pending:
        current = pending.popleft()
        if (real := current.resolve()) in seen:
            continue
        seen.add(real)
        for path in sorted(current.iterdir()):
            if not path.is_dir():
                found.append(path)
            elif path.is_symlink():
                pending.append(path)  # last, so that a folder is listed under its own name
            else:
                pending.appendleft(path)
    return {path.relative_to(folder).as_posix(): path for path in sorted(found)}


def identity(status: os.stat_result) -> tuple[int, ...]:
    """Changes whenever the file does."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def map_file(path: Path) -> memoryview:
    """The file's bytes, read from disk only where they are used."""
    if not path.is_file():
        raise UsageError(f"{path} is {'not a file' if path.exists() else 'missing'}. Check the path.")
    with open(path, "rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return memoryview(b"")
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def hash_file(path: Path, algorithm: str = "sha256") -> str:

    written = (_digests.get() or {}).get(path)
    if written and algorithm == "sha256" and written[0] == identity(path.stat()):
        return written[1]
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def read_text(path: Path) -> str:
    """A text file that a user wrote: UTF-8, with or without a byte order mark, with any line ending."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise UsageError(f"{path} is missing. Check the path.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def refuse_placeholder(path: Path, shown_as: str | None = None) -> None:
    """Name the things that a failed download or clone leaves where a model should be."""
    name = shown_as or path
    head = bytes(map_file(path)[:256]).removeprefix(b"\xef\xbb\xbf").lower()
    if not head:
        raise ModelError(f"{name} is empty. Download or export the model again.")
    if head.startswith(b"version https://git-lfs"):
        raise ModelError(f"{name} is a Git LFS pointer, not the model. Run `git lfs pull` in its repository.")
    if head.lstrip().startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        raise ModelError(f"{name} is an HTML page, not a model. Download it again from the file's direct link.")


def files_under(folder: Path) -> dict[str, Path]:
    """Every file below `folder`, by relative path, in a fixed order."""
    found = files.walk(folder) if folder.is_dir() else {}
    return {name: path for name, path in found.items() if path.is_file() and path.parent.name != "__pycache__"}


def copy_file(source: Path, destination: Path) -> None:
    """Copy atomically. Never a link: writing to the copy must not reach the store."""
    with files.atomic_write(destination) as partial:
        shutil.copyfile(source, partial.name)


def beside(model: Path, name: str) -> Path:
    """A file that a model names. A link may only lead to the model's folder, or to where the model really is."""
    file = model.parent / name
    if not any(file.resolve().is_relative_to(home) for home in (model.parent.resolve(), model.resolve().parent)):
        raise ModelError(f"{model} needs {name}, which is a link that leads outside its folder. Copy the file there.")
    if not file.is_file():
        raise ModelError(f"{model} needs {name}, which is missing. Copy it there, beside the model.")
    return file
