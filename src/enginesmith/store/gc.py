"""Listing, verifying and pruning the store."""

import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import filelock

from enginesmith.base import files
from enginesmith.store.cache import Store

DAY = 24 * 3600


class Item(NamedTuple):
    """An entry, or what a cut download or a killed stage left."""

    path: Path
    size: int
    used: float

    @property
    def stage(self) -> str:
        return "partial" if self.path.suffix else self.path.parent.name


def items(store: Store) -> list[Item]:
    """The least recently used first."""
    found = []
    for path in store.root.glob("*/*"):
        if re.fullmatch(r"[0-9a-f]{64}(\.partial|\.piece|\.version)?", path.name) and not path.is_symlink():
            with suppress(FileNotFoundError):  # a running build renamed it
                size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
                found.append(Item(path, size, path.stat().st_mtime))
    return sorted(found, key=lambda item: item.used)


def is_sound(store: Store, item: Item) -> bool:
    """Every byte is read, whatever the store remembers of it."""
    return store.read(item.path, files.hash_file) is not None


def surplus(found: list[Item], days: float, max_bytes: float | None) -> list[Item]:
    """What has not been used for `days`, and then the least recently used, until the rest fits `max_bytes`."""
    chosen, left, limit = [], sum(item.size for item in found), time.time() - days * DAY
    for item in found:
        if item.used <= limit or (max_bytes is not None and left > max_bytes):
            chosen.append(item)
            left -= item.size
    return chosen


def remove(item: Item) -> bool:
    """Remove it, unless a build is making it."""
    try:
        with filelock.FileLock(item.path.with_suffix(".lock"), timeout=0):
            if item.path.is_dir():
                shutil.rmtree(item.path)
            else:
                item.path.unlink(missing_ok=True)
    except filelock.Timeout:
        return False
    return True


def forget_digests(store: Store, days: float) -> None:
    """Drop old notes of files' digests. One that is still needed is made again."""
    for note in store.root.glob("digests/*"):
        with suppress(FileNotFoundError):
            if note.stat().st_mtime <= time.time() - days * DAY:
                note.unlink()
