"""A repository: blobs filed under their sha256, and small named documents that point at them.

A file travels as pieces, each a blob, so that a transfer resumes in either direction on any kind of server. A pointer
is written only after all that it leads to.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydantic

from enginesmith.base import progress
from enginesmith.base.errors import HostError, ModelError, UsageError
from enginesmith.contract.records import JsonObject
from enginesmith.sharing import remotes, schema
from enginesmith.sharing.schema import FORMAT
from enginesmith.store.cache import Store

MAX_DOCUMENT_BYTES = 16 << 20
REPAIR = "Publish the same build again to repair it."


class _Missing(HostError):
    pass


@contextmanager
def opened(url: str, store: Store) -> Iterator["Repository"]:
    repository = Repository(url, store)
    try:
        yield repository
    finally:
        repository.remote.close()


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def encode(document: Mapping[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT, **document}, indent=1).encode() + b"\n"


def cut(sources: Mapping[str, Path], digests: Mapping[str, str]) -> JsonObject:
    """The `contents` of a package of these files, which must have these digests."""
    contents = {}
    for name, path in sources.items():
        whole, pieces = hashlib.sha256(), []
        for piece, digest in _pieces(path):
            whole.update(piece)
            pieces.append(digest)
        if whole.hexdigest() != digests[name]:
            raise ModelError(f"{path} is not the file that was built. Build it again.")
        contents[digests[name]] = {"size": path.stat().st_size, "pieces": pieces}
    return contents


class Repository:
    def __init__(self, url: str, store: Store) -> None:
        self.remote, self.store = remotes.find(url), store
        self.shown = self.remote.shown

    def require_writable(self) -> None:
        if not self.remote.is_writable:
            raise UsageError(f"{self.shown} can only be read. Give the folder, bucket or SFTP path that it serves.")

    def document(self, name: str, model: type[schema.Document]) -> JsonObject | None:
        content = self.remote.read(name, MAX_DOCUMENT_BYTES)
        return None if content is None else self.decode(content, name, model)

    def follow(self, name: str) -> str | None:
        """The digest that a pointer holds, if there is one."""
        pointer = self.document(name, schema.Pointer)
        return pointer["digest"] if pointer else None

    def point(self, name: str, digest: str, replace: bool = True) -> None:
        self.remote.write(name, encode({"digest": digest}), replace)

    def package(self, digest: str, model: type[schema.Package]) -> JsonObject:
        try:
            content = self._blob(digest, MAX_DOCUMENT_BYTES, "The list of files")
        except _Missing:
            raise HostError(f"{self.shown} has no sha256:{digest}. Check the digest, or publish it again.") from None
        return self.decode(content, _place(digest), model)

    def decode(self, content: bytes, name: str, model: type[schema.Document]) -> JsonObject:
        try:
            document: JsonObject = json.loads(content)
            if (version := schema.Document.model_validate(document).format) > FORMAT:
                raise UsageError(
                    f"{name} in {self.shown} is in format {version}, and this release reads format {FORMAT}. "
                    "Upgrade enginesmith."
                )
            model.model_validate(document)
            return document
        except pydantic.ValidationError as failure:
            error = failure.errors()[0]
            cause = str(error.get("ctx", {}).get("error") or f"{'.'.join(map(str, error['loc']))!r}: {error['msg']}")
        except (ValueError, RecursionError):
            cause = "it is not JSON"
        raise ModelError(f"{name} in {self.shown} is refused: {cause}. Check the address, and who writes there.")

    def send(self, package: JsonObject, sources: Mapping[str, Path], digests: Mapping[str, str], label: str) -> int:
        """Upload a package's files and then the package. Returns how many of the files' bytes were not there yet."""
        sent, contents = 0, package["contents"]
        with progress.transfer(label, sum(content["size"] for content in contents.values())) as advance:
            for whole, path in {digests[name]: path for name, path in sources.items()}.items():
                pieces = _pieces(path)
                for digest in contents[whole]["pieces"]:
                    piece, found = next(pieces, (b"", ""))
                    if found != digest:
                        raise HostError(f"{path} changed while it was being read. Run the command again.")
                    sent += self._keep(piece, digest)
                    advance(len(piece))
            self._keep(encode(package), sha256(encode(package)))
        return sent

    def receive(self, package: JsonObject, digest: str, destination: Path, name: str) -> None:
        """Download one of a package's files into the store, going on from whatever an earlier try left."""
        if not (content := package["contents"].get(digest)):
            raise ModelError(f"{self.shown} lists {name} with no content. Check who writes there.")
        partial, whole = self.store.root / "partial" / digest, hashlib.sha256()
        with self.store.locked(partial):
            partial.touch()
            label = f"{'Resuming' if partial.stat().st_size else 'Downloading'} {name} from {self.shown}"
            with open(partial, "r+b") as file, progress.transfer(label, content["size"]) as advance:
                for expected in content["pieces"]:
                    start = file.tell()
                    size = max(0, min(schema.PIECE_BYTES, content["size"] - start))
                    if sha256(piece := file.read(size)) != expected:
                        piece = self._blob(expected, size, name, partial.with_suffix(".piece"))
                        file.seek(start)
                        file.write(piece)
                        file.flush()
                    whole.update(piece)
                    advance(len(piece))
                file.truncate()
            if whole.hexdigest() != digest:
                partial.unlink()
                raise ModelError(f"{name} in {self.shown} is not the file that is listed. Check who writes there.")
            destination.parent.mkdir(parents=True, exist_ok=True)
            os.replace(partial, destination)

    def _keep(self, content: bytes, digest: str) -> int:
        """Make sure, by reading it, that the remote has this blob."""
        if self.remote.read(_place(digest), len(content)) == content:
            return 0
        self.remote.write(_place(digest), content)
        if self.remote.read(_place(digest), len(content)) != content:
            raise HostError(f"{self.shown} did not keep what was written to it. Check its free space, and try again.")
        return len(content)

    def _blob(self, digest: str, limit: int, name: str, partial: Path | None = None) -> bytes:
        # The start that an earlier run left may be at fault, rather than the server.
        for _ in range(2 if partial and partial.is_file() else 1):
            content = self.remote.read(_place(digest), limit, partial)
            if content is None:
                raise _Missing(f"{name} is missing from {self.shown}: there is no {_place(digest)}. {REPAIR}")
            if sha256(content) == digest:
                return content
        raise ModelError(
            f"{name} in {self.shown} has been damaged or tampered with: {_place(digest)} has the wrong checksum. "
            + REPAIR
        )


def _place(digest: str) -> str:
    return f"blobs/{digest}"


def _pieces(path: Path) -> Iterator[tuple[bytes, str]]:
    """Each piece with its digest. The next one is read and hashed on another core meanwhile."""
    with open(path, "rb") as file, ThreadPoolExecutor(1) as pool:

        def read() -> tuple[bytes, str]:
            return (piece := file.read(schema.PIECE_BYTES)), sha256(piece)

        coming = pool.submit(read)
        while (ready := coming.result())[0]:
            coming = pool.submit(read)
            yield ready
