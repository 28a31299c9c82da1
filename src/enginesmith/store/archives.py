"""Taking one file or folder out of a tar or zip archive. Links are never made, and nothing lands outside."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from enginesmith.base.errors import ModelError, UsageError, suggest

MAX_BYTES = 8 << 30
MAX_ITEMS = 100_000


class _Item(NamedTuple):
    name: str
    size: int
    is_regular: bool
    open: Callable[[], IO[bytes] | Any]


def extract(archive: Path, member: str, folder: Path, shown: str) -> str:
    """Put `member` into `folder`, and return its name there. Leading folders may be left out of `member`."""
    with _listed(archive, shown) as listed:
        root = _match(listed, member, shown)
        for item in listed:
            path = PurePosixPath(item.name)
            if not path.is_relative_to(root):
                continue
            if not item.is_regular or ".." in path.parts or path.is_absolute():
                raise ModelError(
                    f"{shown} holds {item.name!r}, which is a link or lies outside the archive's folder. "
                    "Pack the model again as plain files."
                )
            destination = folder / path.relative_to(root.parent)
            destination.parent.mkdir(parents=True, exist_ok=True)
            with item.open() as source, open(destination, "wb") as file:
                shutil.copyfileobj(source, file)
    return root.name


def names(archive: Path, shown: str) -> list[str]:
    """The plain files in an archive."""
    with _listed(archive, shown) as listed:
        return [str(PurePosixPath(item.name)) for item in listed if item.is_regular]


@contextmanager
def _listed(archive: Path, shown: str) -> Iterator[list[_Item]]:
    try:
        with _items(archive) as items:
            yield _within_limits(items, shown)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError):
        raise _unreadable(shown) from None
    except OSError as error:
        if error.errno:  # the decompressors' own errors have none
            raise
        raise _unreadable(shown) from None


def _unreadable(shown: str) -> ModelError:
    return ModelError(f"{shown} is truncated, or is not a plain tar or zip archive. Download it again.")


@contextmanager
def _items(archive: Path) -> Iterator[Iterator[_Item]]:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            yield (_Item(m.name, m.size, m.isreg(), partial(tar.extractfile, m)) for m in tar if not m.isdir())
            while tar.fileobj.read(1 << 20):  # gzip checks its checksum only at the end
                pass
    else:
        with zipfile.ZipFile(archive) as zip_:
            yield (
                _Item(m.filename, m.file_size, not stat.S_ISLNK(m.external_attr >> 16), partial(zip_.open, m))
                for m in zip_.infolist()
                if not m.is_dir()
            )


def _within_limits(items: Iterator[_Item], shown: str) -> list[_Item]:
    listed, total = [], 0
    for item in items:
        listed.append(item)
        total += item.size
        if total > MAX_BYTES or len(listed) > MAX_ITEMS:
            raise UsageError(
                f"{shown} holds more than an archive may ({MAX_BYTES >> 30} GiB, {MAX_ITEMS} files). "
                "Unpack it yourself, and name the model's own path."
            )
    return listed


def _match(items: list[_Item], member: str, shown: str) -> PurePosixPath:
    wanted = PurePosixPath(member)
    if not wanted.parts:  # `.` is all of it
        return wanted
    paths = {path for item in items for path in (PurePosixPath(item.name), *PurePosixPath(item.name).parents)}
    paths = {path for path in paths if path.name}
    found = [wanted] if wanted in paths else sorted(p for p in paths if p.parts[-len(wanted.parts) :] == wanted.parts)
    if len(found) > 1:
        raise UsageError(f"{shown} holds both {found[0]} and {found[1]}. Give the whole path as `member`.")
    if not found:
        names = sorted(map(str, paths))
        hint = suggest(member, names) or f" Set `member` to one of: {', '.join(names[:10])}."
        raise UsageError(f"{shown} holds no {member!r}.{hint}")
    return found[0]
