"""What a toolchain's Dockerfile is built from."""

import shutil
import tempfile
from pathlib import Path

from enginesmith.base import paths
from enginesmith.base.errors import UsageError
from enginesmith.toolchains import environment
from enginesmith.toolchains.definition import Toolchain

SLIM = "slim"  # the toolchain that holds enginesmith itself
PREFIX = "/opt/toolchain"
CLUTTER = shutil.ignore_patterns("__pycache__", ".git")


def export(toolchain: Toolchain, folder: Path) -> None:
    """Write the context to a new folder, whole or not at all."""
    if folder.exists() and any(folder.iterdir()):
        raise UsageError(f"{folder} is not empty. Name a new folder.")
    folder = folder.absolute()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        write(toolchain, Path(scratch, "context"))
        Path(scratch, "context").rename(folder)


def write(toolchain: Toolchain, folder: Path) -> None:
    """Fill `folder` with the toolchain's own files and, under `toolchain`, its locked packages.

    They are installed here rather than by the Dockerfile, so that an image and the local environment come from the
    same code, and a build needs no network, proxy or certificate of its own.
    """
    if folder.resolve().is_relative_to(toolchain.folder.resolve()):
        raise UsageError(f"A build context cannot lie inside {toolchain.folder}. Choose another place.")
    shutil.copytree(toolchain.folder, folder, ignore=CLUTTER, dirs_exist_ok=True, copy_function=shutil.copy)
    folder.chmod(0o755)  # an installed package's folders may be read-only
    environment.install(toolchain, folder / "toolchain", PREFIX)
    if toolchain.name == SLIM:
        package = environment.site_packages(toolchain, folder / "toolchain") / "enginesmith"
        shutil.copytree(paths.PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__", "shipped"))
        for name in ("containers", "models", "recipes"):
            shutil.copytree(paths.shipped(name), package / "shipped" / name, ignore=CLUTTER)
