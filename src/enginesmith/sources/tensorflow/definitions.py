"""A Keras model's own Python, with the files that it imports and reads.

The code runs among copies of the files that are known to matter, and those are in its stage's key. A worker lists what
the code looked for. If some of that exists and was not among the copies, the code runs again with it.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from enginesmith.base.errors import EnginesmithError, ModelError, UsageError
from enginesmith.runners import Runner
from enginesmith.store.cache import Store
from enginesmith.store.fetch import Fetched, Fetcher, InputRecord
from enginesmith.store.location import Location
from enginesmith.toolchains import Toolchain

LOOKUPS = "lookups.json"
READS = "source.keras.reads."
LARGEST_GUESS = 1 << 20  # a larger file is copied only once the code has asked for it
IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +)?import +([\w., ]+)", re.MULTILINE)
FILE_NAME = re.compile(r"""["']/?([\w ./-]{1,200}\.\w{1,8})["']""")


class Code(NamedTuple):
    """Names are relative to `base`, unless the code gave a whole path. That of a listed folder ends in a slash."""

    base: Path = Path()
    roles: Mapping[str, str] = {}  # the name of `python` and of `custom_objects`
    names: frozenset[str] = frozenset()

    def path(self, name: str) -> Path:
        return Path(os.path.normpath(self.base / name))

    def key(self, store: Store, runner: Runner | None = None) -> Any:
        """Only the local runner can read by a whole path."""
        is_outside = any(map(os.path.isabs, self.names))
        contents = {name: self._content(store, name) for name in self.names}
        return [self.roles, contents, runner.name if runner and is_outside else None]

    def _content(self, store: Store, name: str) -> Any:
        path = self.path(name)
        if not path.is_dir():
            return store.watch(path)
        return sorted([entry.name, entry.is_dir()] for entry in path.iterdir()) if name.endswith("/") else None

    def including(self, names: Iterable[str]) -> "Code":
        """With those of the names that exist."""
        fresh = [name for name in names if name not in self.names]
        found = [name for name in fresh if os.path.isfile(self.path(name)) or os.path.isdir(self.path(name))]
        return self._replace(names=self.names.union(found))

    def run(
        self, runner: Runner, toolchain: Toolchain, worker: str, request: dict[str, Any], inputs: Any, out: Path
    ) -> dict[str, Any]:
        """`Runner.run`, for a worker that uses this code."""
        if not self.roles:
            return runner.run(toolchain, worker, request, inputs, out)
        with self._staged() as root:
            places = {role: str(self.path(name)) for role, name in self.roles.items()}
            try:
                return runner.run(toolchain, worker, request | {"code": places}, inputs | {"code": root}, out)
            except EnginesmithError as error:
                raise type(error)(str(error).replace(str(root), "")) from None

    def looked_for(self, out: Path) -> list[str]:
        """What the worker that filled this folder listed. The list, which has this machine's paths, is removed."""
        if not (out / LOOKUPS).is_file():
            return []
        found = json.loads((out / LOOKUPS).read_bytes())
        (out / LOOKUPS).unlink()
        staged = [os.path.relpath(path, self.base) + "/" * path.endswith("/") for path in found["staged"]]
        return staged + list(found["outside"])

    @contextmanager
    def _staged(self) -> Iterator[Path]:
        """A folder that has each file under its whole path. The other entries of a listed folder are empty."""
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            root = Path(scratch, "code").resolve()
            for name in sorted(self.names):
                path = self.path(name)
                copy = root / path.relative_to("/")
                (copy if path.is_dir() else copy.parent).mkdir(parents=True, exist_ok=True)
                if not path.is_dir():
                    shutil.copyfile(path, copy)
                elif name.endswith("/"):
                    for entry in path.iterdir():
                        (copy / entry.name).mkdir(exist_ok=True) if entry.is_dir() else (copy / entry.name).touch()
            yield root


def guess(roles: Mapping[str, Path], architecture: Mapping[str, Any]) -> Code:
    """The code with the files that its text and its arguments name, which usually saves a second run."""
    paths = {role: Path(os.path.abspath(path)) for role, path in roles.items()}
    if not paths:
        return Code()
    tops = [path if path.is_dir() else path.parent for path in paths.values()]
    waiting = [module_file(path, architecture) if path.is_dir() else path for path in paths.values()]
    found, arguments = set(waiting), json.dumps(architecture)
    while waiting:
        path = waiting.pop()
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        named = {folder / name for folder in {*tops, path.parent} for name in _names_in(text + arguments)}
        fresh = {file for file in map(Path, map(os.path.normpath, named)) if _is_small_file(file)} - found
        found |= fresh
        waiting += [file for file in fresh if file.suffix == ".py"]
    names = {role: os.path.relpath(path, tops[0]) for role, path in paths.items()}
    return Code(tops[0], names, frozenset({*names.values(), *(os.path.relpath(path, tops[0]) for path in found)}))


def module_file(folder: Path, architecture: Mapping[str, Any]) -> Path:
    """The file in a definition's folder that has its function."""
    module = architecture.get("function", "").rpartition(".")[0]
    if not module:
        raise UsageError(f"{folder} is a folder. Name the function in it as `function: module.build`.")
    stem = module.strip(".").replace(".", "/")
    for path in folder / f"{stem}.py", folder / stem / "__init__.py":
        if path.is_file():
            return path
    raise UsageError(f"{folder} holds no {stem}.py. Correct `function` in the recipe.")


def fetch(fetcher: Fetcher, key: str, location: Location, architecture: Mapping[str, Any]) -> Fetched:
    """A definition's folder may hold much else, even the results. Its record is that of the function's module."""
    folder = location.path
    if key != architecture.get("python") or location.checksums or not (folder and folder.is_dir()):
        return fetcher.fetch(key, location, is_file=key != architecture.get("python"))
    return fetcher.fetch(key, location._replace(path=module_file(folder, architecture)))._replace(path=folder)


def records(store: Store, read: Mapping[str, Path]) -> dict[str, InputRecord]:
    """For a manifest's and a lock's `inputs`: the other files that the code used."""
    return {READS + _shown(name): {"source": _shown(name), "sha256": store.digest(path)} for name, path in read.items()}


def require_locked(store: Store, read: Mapping[str, Path], locked: Mapping[str, InputRecord]) -> None:
    for key, record in records(store, read).items():
        if (pinned := locked.get(key, record)["sha256"]) != record["sha256"]:
            raise ModelError(
                f"{record['source']}, which the model's Python uses, has the wrong checksum: its sha256 is "
                f"{record['sha256']}, and the lock says {pinned}. "
                "Get the right file or, if you meant to change it, run `enginesmith lock`."
            )


def _shown(name: str) -> str:
    return os.path.basename(name) if os.path.isabs(name) else name


def _names_in(text: str) -> Iterator[str]:
    yield from FILE_NAME.findall(text)
    for package, imported in IMPORT.findall(text):
        for module in imported.split(","):
            parts = re.findall(r"\w+", f"{package}.{module.split(' as ')[0]}")
            for count in range(1, len(parts) + 1):
                yield from ("/".join(parts[:count]) + ending for ending in (".py", "/__init__.py"))


def _is_small_file(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size <= LARGEST_GUESS
