"""Where one of a build's inputs is."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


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
