"""Where one of a build's inputs is."""

from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from enginesmith.base import files

ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")


class Location(NamedTuple):
    """Where one of a build's inputs is."""

    shown: str  # as messages, locks and manifests give it: never with credentials
    path: Path | None = None
    url: Callable[[], str] | None = None  # gives the whole URL, for the moment of the download
    url_digest: str = ""
    checksums: tuple[tuple[str, str], ...] = ()
    member: str | None = None

    @classmethod
    def of(cls, path: Path, member: str | None = None) -> "Location":
        """A file named on the command line."""
        return cls(path.absolute().name, path, member=member)

    def sibling(self, name: str) -> "Location":
        """A file that this one names, relative to itself."""
        if self.member:
            return self._replace(member=str(PurePosixPath(self.member).parent / name))
        shown = self.shown.rpartition("/")[0] + "/" * ("/" in self.shown) + name
        if self.path:
            return Location(shown, files.beside(self.path, name))
        from urllib.parse import quote, urljoin

        whole = self.url
        return Location(shown, url=whole and (lambda: urljoin(whole(), quote(name))), url_digest=self.url_digest + name)
