"""The fetch stage: every input becomes a local file or folder whose digest has been checked."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from enginesmith.base import files, portable, progress
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.base.files import copy_file
from enginesmith.store.cache import Entry, Store, fingerprint
from enginesmith.store.location import Location

# A build insists on the lock's digests. `reproduce` takes a changed input, to name it, and `lock` to pin it.
Purpose = Literal["build", "reproduce", "lock"]


class InputRecord(TypedDict):
    """An input as locks and manifests hold it."""

    source: str
    member: NotRequired[str]
    archive_sha256: NotRequired[str]
    sha256: str


class Fetched(NamedTuple):
    path: Path
    record: InputRecord


class Checksum(NamedTuple):
    algorithm: str
    digest: str
    is_locked: bool = False  # it comes from the lock, not from the recipe


class Fetcher:
    def __init__(self, store: Store, locked: Mapping[str, InputRecord], purpose: Purpose = "build") -> None:
        """`locked` holds the lock's record of each input."""
        self.store, self.locked, self.purpose = store, locked, purpose
        self._downloaded: set[Any] = set()  # in this run

    def fetch(
        self,
        key: str,
        location: Location,
        parts: Callable[[Path], dict[str, Path]] | None = None,
        is_file: bool = False,
    ) -> Fetched:
        """`parts` picks the files of a model that has several, by their names in the folder that is returned."""
        locked: Mapping[str, Any] = self.locked.get(key) or {}
        declared = [Checksum(*pair) for pair in location.checksums]
        outermost = "archive_sha256" if location.member else "sha256"
        outer = [*declared, *self._pin(locked.get(outermost))]
        path = location.path or self._download(location, outer, locked.get(outermost))
        shown = str(location.path or location.shown)
        record: Any = {"source": portable.source(location.shown)}
        if location.member:
            record |= {"member": location.member, "archive_sha256": self._admit(path, shown, outer)}
            path = self._unpack(path, location.member, shown)
            shown, declared = f"{location.member} in {shown}", []
        if parts:
            path = self._gather(parts(path))
        elif is_file and path.is_dir():
            raise UsageError(f"{shown} is a folder, and `{key}` needs a file. Check the path.")
        record["sha256"] = self._admit(path, shown, [*declared, *self._pin(locked.get("sha256"))])
        return Fetched(path, record)

    def _pin(self, digest: str | None) -> list[Checksum]:
        return [Checksum("sha256", digest, is_locked=True)] if digest and self.purpose == "build" else []

    def _admit(self, path: Path, shown: str, checksums: list[Checksum]) -> str:
        if not path.is_dir():
            files.refuse_placeholder(path, shown)
        sha256 = self.store.digest(path) if path.is_relative_to(self.store.root) else self.store.watch(path)
        for algorithm, expected, is_locked in checksums:
            if (found := sha256 if algorithm == "sha256" else self.store.digest(path, algorithm)) != expected:
                origin, step = ("lock", "run `enginesmith lock`") if is_locked else ("recipe", "change the recipe")
                raise ModelError(
                    f"{shown} has the wrong checksum: its {algorithm} is {found}, and the {origin} says {expected}. "
                    f"Get the right file or, if you meant to change it, {step}."
                )
        return sha256

    def _download(self, location: Location, checksums: list[Checksum], locked: str | None) -> Path:
        # With a checksum, a signed URL whose query changes still names the same file.
        key = (location.shown, location.checksums) if location.checksums else location.url_digest

        def make(folder: Path) -> dict[str, Any]:
            from urllib.parse import unquote

            from enginesmith.store import download

            assert location.url
            url, partial = location.url(), self.store.root / "partial" / fingerprint(key)
            for tries_left in (1, 0):
                pieced = download.download(url, partial, checked=bool(checksums))
                try:
                    self._admit(partial, location.shown, checksums)
                    break
                except ModelError:
                    download.discard(partial)
                    if not (pieced and tries_left):  # otherwise an old piece may be at fault
                        raise
            self._downloaded.add(key)
            name = Path(unquote(location.shown)).name.lstrip(".")[-100:] or "download"
            os.replace(partial, folder / name)
            return {"name": name}

        def accept(entry: Entry[dict[str, Any]]) -> bool:
            if location.checksums or key in self._downloaded:
                return True
            return self.purpose != "lock" and locked in (None, entry.digests[entry.result["name"]])

        entry = self.store.stage("download", key, make, accept)
        return entry.folder / entry.result["name"]

    def _unpack(self, archive: Path, member: str, shown: str) -> Path:
        def make(folder: Path) -> dict[str, Any]:
            from enginesmith.store import archives

            with progress.activity(f"Unpacking {member}"):
                return {"name": archives.extract(archive, member, folder, shown)}

        entry = self.store.stage("unpack", [self.store.digest(archive), member], make)
        return entry.folder / entry.result["name"]

    def _gather(self, found: dict[str, Path]) -> Path:
        """A folder that holds just these files."""
        for name, path in found.items():
            if path.stat().st_size and not name.startswith("assets/"):
                files.refuse_placeholder(path)

        def make(folder: Path) -> dict[str, Any]:
            for name, path in found.items():
                copy_file(path, folder / name)
            return {}

        return self.store.stage("gather", {name: self.store.watch(path) for name, path in found.items()}, make).folder
