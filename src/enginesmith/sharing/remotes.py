"""The places that hold a repository. Each reads and writes small files, whole, by relative name."""

import hashlib
import os
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from enginesmith.base import files, urls
from enginesmith.base.errors import EnginesmithError, HostError, UsageError

FORMS = "a folder, s3://BUCKET/PATH, sftp://USER@HOST/PATH or, to download, an http:// or https:// address"


class Remote(ABC):
    is_writable = True

    def __init__(self, shown: str) -> None:
        self.shown = shown

    @abstractmethod
    def read(self, name: str, limit: int, partial: Path | None = None) -> bytes | None:
        """A file's bytes, None if it is absent, or no bytes if it has over `limit`. `partial` may keep a cut read."""

    def write(self, name: str, content: bytes, replace: bool = True) -> None:
        """Write atomically. Without `replace`, a file that is there already stays, even in a race."""
        raise NotImplementedError

    def names(self, folder: str) -> list[str]:
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        pass


def find(url: str) -> Remote:
    """The remote at a path or URL. Nothing is contacted yet."""
    if not url.strip():
        raise UsageError(f"The repository's address is empty. Give {FORMS}.")
    if not urls.within(url):
        return Folder(url)
    url = url.strip()
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    if scheme in ("file", "sftp", "ssh") and urls.has_secret(url):
        raise UsageError(f"A {scheme}:// address takes no password or query. Leave it out; ssh asks, or uses a key.")
    if scheme == "file":
        return Folder(unquote(rest.removeprefix("localhost")))
    if scheme in ("http", "https"):
        return Web(url)
    if scheme == "s3":
        return S3(rest)
    if scheme in ("sftp", "ssh"):
        return Sftp(url)
    raise UsageError(f"{urls.public(url)} is not a repository's address. Give {FORMS}.")


class Web(Remote):
    is_writable = False

    def __init__(self, url: str) -> None:
        super().__init__(urls.public(url))
        self.base, _, self.query = url.partition("#")[0].partition("?")
        if self.shown.endswith("://..."):
            raise UsageError("The address has a password with a bare /, ? or # in it. Write those as %2F, %3F and %23.")

    def read(self, name: str, limit: int, partial: Path | None = None) -> bytes | None:
        from enginesmith.store import download

        url = f"{self.base.rstrip('/')}/{quote(name)}{f'?{self.query}' if self.query else ''}"
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            path = partial or Path(scratch, "file")
            try:
                download.download(url, path, checked=bool(partial), limit=limit, quiet=True)
            except download.TooLarge:
                return b""
            except download.Unavailable as error:
                if error.code in (404, 410):
                    return None
                step = "Check the address and its login." if error.code else "Run the command again to go on."
                raise HostError(f"Could not read {urls.public(url)} ({error.cause}). {step}") from None
            except UsageError:
                raise UsageError(f"{self.shown} is not a valid URL. Correct it.") from None
            content = path.read_bytes()
            path.unlink()
            return content


class FileSystem(Remote):
    """A remote that fsspec reaches."""

    extra = ""  # of this package, with the backend
    remedy = ""
    tries = 1

    def __init__(self, shown: str, root: str) -> None:
        super().__init__(shown)
        self.root = root.rstrip("/")
        self._connection: Any = None

    @abstractmethod
    def connect(self) -> Any: ...

    @abstractmethod
    def put(self, system: Any, path: str, content: bytes, replace: bool) -> None: ...

    def read(self, name: str, limit: int, partial: Path | None = None) -> bytes | None:
        def get(system: Any) -> bytes | None:
            path = f"{self.root}/{name}"
            try:
                return system.cat_file(path) if system.size(path) <= limit else b""
            except FileNotFoundError:
                return None

        return self._do("read", get)

    def write(self, name: str, content: bytes, replace: bool = True) -> None:
        def put(system: Any) -> None:
            path = f"{self.root}/{name}"
            try:
                if replace or not system.exists(path):
                    self.put(system, path, content, replace)
            except OSError:
                if replace or not system.exists(path):  # otherwise another writer came first
                    raise

        self._do("write to", put)

    def names(self, folder: str) -> list[str]:
        found = self._do("list", lambda system: system.ls(f"{self.root}/{folder}", detail=False))
        return sorted(name for path in found if not (name := path.rpartition("/")[2]).startswith("."))

    def _do[Result](self, action: str, work: Callable[[Any], Result]) -> Result:
        for _ in range(self.tries):
            try:
                self._connection = self._connection or self.connect()
                return work(self._connection)
            except ImportError:
                raise HostError(
                    f"{self.shown} needs a package that is not installed. "
                    f"Run `pip install 'enginesmith[{self.extra}]'`, or `pip install '.[{self.extra}]'` in a checkout."
                ) from None
            except EnginesmithError:
                raise
            except Exception as error:  # each backend has its own kinds
                cause = str(getattr(error, "strerror", None) or error).strip(" .:") or "the connection closed"
                self.close()
        raise HostError(f"Could not {action} {self.shown} ({cause}). {self.remedy}, and run the command again.")


class Folder(FileSystem):
    remedy = "Check the path, its permissions and its free space"

    def __init__(self, path: str) -> None:
        super().__init__(path, str(Path(os.path.expanduser(path)).absolute()))

    def connect(self) -> Any:
        from fsspec.implementations.local import LocalFileSystem

        return LocalFileSystem()

    def put(self, system: Any, path: str, content: bytes, replace: bool) -> None:
        if replace:
            return files.write_chunks(Path(path), [content])
        with files.scratch_folder(Path(path).parent) as scratch:
            (scratch / "file").write_bytes(content)
            try:
                os.link(scratch / "file", path)
            except OSError:  # the name is taken, or the file system has no hard links
                system.pipe_file(path, content, mode="create")


class S3(FileSystem):
    extra, remedy = "s3", "Check the bucket, your AWS credentials and AWS_ENDPOINT_URL"

    def __init__(self, place: str) -> None:
        if not re.fullmatch(r"[\w.-]+(/[^?]*)?", place):
            raise UsageError(
                "An s3:// address holds a bucket and a path, and no more. "
                "Put the rest in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            )
        super().__init__(f"s3://{place}", place)

    def connect(self) -> Any:
        from s3fs import S3FileSystem

        patience = {"connect_timeout": 10, "read_timeout": 30, "retries": {"max_attempts": 1}}  # s3fs tries again too
        return S3FileSystem(use_listings_cache=False, skip_instance_cache=True, config_kwargs=patience)

    def put(self, system: Any, path: str, content: bytes, replace: bool) -> None:
        system.pipe_file(path, content, mode="overwrite" if replace else "create")


class Sftp(FileSystem):
    extra, remedy, tries = "sftp", "Check the path, its permissions and the connection", 3

    def __init__(self, url: str) -> None:
        from enginesmith.targets import ssh

        self.destination, _ = ssh.split(f"ssh://{url.partition('://')[2]}")
        path = unquote(urlsplit(url).path)
        super().__init__(url, f".{path[2:]}" if f"{path}/".startswith("/~/") else path or ".")

    def connect(self) -> Any:
        from enginesmith.sharing import sftp

        return sftp.OverSsh(self.shown, self.destination)

    def put(self, system: Any, path: str, content: bytes, replace: bool) -> None:
        # The same upload from this machine has the same draft, and so takes over one that a kill left.
        mark = hashlib.sha256(os.fsencode(f"{os.uname().nodename} {path} ") + content).hexdigest()[:16]
        system.publish(f"{path.rpartition('/')[0]}/.{mark}.partial", path, content, replace)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
