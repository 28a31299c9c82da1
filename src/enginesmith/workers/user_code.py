"""Runs a user's Python among its own files, and lists every file that it looks for."""

import builtins
import contextlib
import functools
import io
import json
import os
import pathlib
import sys
from typing import Any, Dict, Iterator, List, Set, Tuple  # noqa: F401

LOOKUPS = "lookups.json"
SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")


@contextlib.contextmanager
def entered(request: Dict[str, Any], inputs: Dict[str, str]) -> Iterator[Dict[str, str]]:
    """Gives the path of each Python file or folder, by its role. What lies beside them can be imported and opened."""
    paths = {role: inputs["code"] + path for role, path in sorted(request.get("code", {}).items())}
    start, sys.dont_write_bytecode = os.getcwd(), True
    for path in paths.values():
        sys.path.insert(0, path if os.path.isdir(path) else os.path.dirname(path))
        os.chdir(sys.path[0])
    try:
        yield paths
    finally:
        os.chdir(start)


class Recorder:
    """Writes {"staged": [...], "outside": [...]} even if the code fails. A listed folder's path ends in a slash."""

    def __init__(self, root: str, out: str) -> None:
        self.root, self.out = root, out
        self.found = {"staged": set(), "outside": set()}  # type: Dict[str, Set[str]]
        self.replaced = []  # type: List[Tuple[Any, str, Any]]
        own = sys.prefix, sys.modules["enginesmith"].__path__[0], os.path.expanduser("~")
        self.ignored = tuple(folder + "/" for folder in SYSTEM + own)

    def __enter__(self) -> None:
        import h5py
        from tensorflow.python.lib.io import file_io

        for owner in builtins, io, os, getattr(pathlib, "_normal_accessor", None):
            for name in "open", "stat", "access", "listdir", "scandir":
                if hasattr(owner, name):
                    # Unlike a function, a partial does not become a method in a class that keeps it.
                    ending = "/" if name.endswith("dir") else ""
                    self.replace(owner, name, functools.partial(self.call, getattr(owner, name), 0, ending))
        for kind in h5py.File, file_io.FileIO:
            noted = functools.partial(self.call, kind.__init__, 1, "")
            self.replace(kind, "__init__", lambda *given, _noted=noted, **named: _noted(*given, **named))
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: Any) -> None:
        sys.meta_path.remove(self)
        for owner, name, original in reversed(self.replaced):
            setattr(owner, name, original)
        with open(os.path.join(self.out, LOOKUPS), "w") as file:
            json.dump({key: sorted(paths) for key, paths in self.found.items()}, file)

    def replace(self, owner: Any, name: str, new: Any) -> None:
        self.replaced.append((owner, name, getattr(owner, name)))
        setattr(owner, name, new)

    def call(self, _function: Any, _place: int, _ending: str, *given: Any, **named: Any) -> Any:
        path = given[_place] if len(given) > _place else named.get("file", named.get("path", named.get("name", ".")))
        if isinstance(path, (str, bytes, pathlib.PurePath)):
            self.note(os.fsdecode(path if isinstance(path, bytes) else str(path)), _ending)
        return _function(*given, **named)

    def find_spec(self, name: str, folders: Any = None, _: Any = None) -> None:
        """Notes where an import will look, and leaves the finding to others."""
        for folder in list(sys.path if folders is None else folders):
            for ending in "", ".py", "/__init__.py":
                self.note(os.path.join(str(folder), name.rpartition(".")[2]) + ending)

    def note(self, path: str, ending: str = "") -> None:
        path = os.path.abspath(path)
        if path.startswith(self.root + "/"):
            self.found["staged"].add(path[len(self.root) :] + ending)
        elif not (path + "/").startswith(self.ignored) and not (self.root + "/").startswith(path + "/"):
            self.found["outside"].add(path + ending)
