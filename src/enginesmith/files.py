"""Reading, hashing and safely writing files."""

import mmap
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from enginesmith.errors import ModelError, UsageError

_digests: ContextVar[dict[Path, tuple[tuple[int, ...], str]] | None] = ContextVar("digests", default=None)


def draft_name() -> str:
    """For a file that is not complete yet."""
    return f".{os.urandom(8).hex()}.partial"


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(draft_name())
    try:
        with open(partial, "wb") as file:
            yield file
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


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
    import hashlib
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
    import hashlib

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
