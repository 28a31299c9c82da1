"""Toolchains: the pinned interpreters and packages that stages run under.

Each is a folder with a toolchain.yaml, a Dockerfile and the hash locks made from its pins.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from enginesmith.base import paths
from enginesmith.base.errors import UsageError, suggest
from enginesmith.contract.versions import numbers
from enginesmith.toolchains.definition import DEFINITION, Toolchain

__all__ = ["DEFAULT", "Toolchain", "available", "for_keras", "load"]

DEFAULT = "tf1.14-keras2.1.3"
NEWER = "tf1.15"


def available(folders: Iterable[Path] = ()) -> dict[str, Path]:
    """Each toolchain's folder by name. `folders` come first, then the user's own, then the shipped ones."""
    chosen = os.environ.get("ENGINESMITH_TOOLCHAINS", "").split(os.pathsep)
    found: dict[str, Path] = {}
    named = [Path(name).expanduser() for name in chosen if name]
    for parent in (*folders, *named, paths.config_dir() / "toolchains", paths.shipped("containers")):
        for definition in sorted(parent.glob(f"*/{DEFINITION}")):
            found.setdefault(definition.parent.name, definition.parent)
    return found


def load(name: str, folders: Iterable[Path] = ()) -> Toolchain:
    """The toolchain with this name. A name with a slash is its folder's path, from `folders` or from here."""
    folders = list(folders)
    if "/" in name or name in (".", ".."):
        for parent in (*folders, Path()):
            folder = parent / Path(name).expanduser()
            if (folder / DEFINITION).is_file():
                return Toolchain(folder.resolve())
        raise UsageError(f"{name} holds no {DEFINITION}. Check the path.")
    known = available(folders)
    if name not in known:
        hint = suggest(name, known) or f" Choose from {', '.join(known)}."
        raise UsageError(f"There is no toolchain {name!r}.{hint}")
    return Toolchain(known[name].absolute())


def for_keras(version: str | None) -> str:
    """The toolchain that reads a file saved by this version of Keras, such as "2.1.3" or "2.2.4-tf"."""
    return NEWER if numbers(version or "")[:3] > (2, 1, 3) or (version or "").endswith("-tf") else DEFAULT
