"""Finding a model, and the files that go with it, in a folder or an archive."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path, PurePosixPath

from enginesmith import sources
from enginesmith.base import files
from enginesmith.base.errors import EnginesmithError, UsageError
from enginesmith.store import archives
from enginesmith.store.fetch import Fetcher
from enginesmith.store.location import Location

MOST_TRIED = 20


class Listing:
    """A folder's own files, or all those in an archive, by relative name."""

    def __init__(self, path: Path, fetcher: Fetcher) -> None:
        self.path, self.fetcher, self.is_archive = path, fetcher, not path.is_dir()

    @cached_property
    def names(self) -> list[str]:
        if self.is_archive:
            files.refuse_placeholder(self.path)
            found = archives.names(self.path, str(self.path))
        else:
            found = [entry.name for entry in os.scandir(self.path) if entry.is_file()]
        return sorted(name for name in found if not PurePosixPath(name).name.startswith("._"))  # macOS adds those

    def location(self, name: str) -> Location:
        return Location.of(self.path, name) if self.is_archive else Location.of(self.path / name)

    def file(self, name: str) -> Path:
        return self.fetcher.fetch("member", self.location(name)).path if self.is_archive else self.path / name

    def ending(self, endings: tuple[str, ...]) -> list[str]:
        return [name for name in self.names if name.lower().endswith(endings)]

    def model(self) -> str:
        """The file that stands for the one model here."""
        ranks = {endings: rank for each in sources.every_kind() for endings, rank in each.ranks.items()}
        found = next(filter(None, map(self.ending, sorted(ranks, key=ranks.__getitem__))), None)
        if not found:
            raise UsageError(f"{self.path} holds no model. Give a file that ends in {', '.join(sources.suffixes())}.")
        is_one_run = found[0].lower().endswith(".meta") and len({PurePosixPath(name).parent for name in found}) == 1
        if len(found) > 1 and not is_one_run:
            step = "Unpack it, and name one" if self.is_archive else "Name one"
            raise UsageError(f"{self.path} holds several models: {', '.join(found[:5])}. {step}.")
        return found[0]

    def partner(self, name: str, endings: tuple[str, ...], try_out: Callable[[Path], object]) -> str | None:
        """The file beside `name` that is named like it, or else the only one for which `try_out` raises nothing."""
        own, fitting = PurePosixPath(name), []
        beside = [other for other in self.ending(endings) if PurePosixPath(other).parent == own.parent]
        namesakes = [other for other in beside if _stem(other) == _stem(name)]
        if len(namesakes) == 1:
            return namesakes[0]
        if len(beside) > MOST_TRIED:
            return None
        for other in beside:
            try:
                try_out(self.file(other))
            except EnginesmithError:
                continue
            fitting.append(other)
        if len(fitting) > 1:
            raise UsageError(f"Both {fitting[0]} and {fitting[1]} fit {name}. Name the right one with --with.")
        return fitting[0] if fitting else None


def _stem(name: str) -> str:
    return PurePosixPath(name).stem.removesuffix("_weights")
