"""A toolchain's locked packages as a folder. The local runner uses it in place, and an image holds a copy."""

import os
import shutil
import tempfile
from pathlib import Path

from enginesmith.base import paths, progress
from enginesmith.base.errors import HostError, UsageError
from enginesmith.toolchains import installers
from enginesmith.toolchains.definition import PIP_LOCK, Toolchain


def location(toolchain: Toolchain) -> Path:
    """Where the local environment is, or would be. It appears there only once it is complete."""
    return paths.environments_dir() / toolchain.packages_digest[:16]


def installed(toolchain: Toolchain) -> bool:
    return (location(toolchain) / "bin" / "python").exists()


def site_packages(toolchain: Toolchain, prefix: Path) -> Path:
    return prefix / "lib" / "python{}.{}".format(*toolchain.python.split(".")) / "site-packages"


def ensure(toolchain: Toolchain) -> Path:
    """The local environment's folder, installed on first use."""
    _refuse_unsuited(toolchain)
    prefix = location(toolchain)
    if installed(toolchain):
        return prefix
    import filelock

    prefix.parent.mkdir(parents=True, exist_ok=True)
    label = f"Installing the toolchain {toolchain.name} into {prefix} (first use only)"
    with progress.activity(label), filelock.FileLock(prefix.with_suffix(".lock")):
        if not installed(toolchain):
            for leftover in (prefix, *prefix.parent.glob(f"{prefix.name}.partial*")):
                shutil.rmtree(leftover, ignore_errors=True)
            # A new name each time: the installer of a killed run may still be writing to the old one.
            scratch = Path(tempfile.mkdtemp(prefix=f"{prefix.name}.partial", dir=prefix.parent))
            try:
                install(toolchain, scratch / "prefix", str(prefix))
                (scratch / "prefix").rename(prefix)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    return prefix


def install(toolchain: Toolchain, folder: Path, destination: str) -> None:
    """Fill `folder` with an environment that will work once it is at `destination`. Every hash is checked."""
    folder.mkdir(parents=True, exist_ok=True)
    if not toolchain.preinstalled:
        _install_conda(toolchain, folder, destination)
    site = site_packages(toolchain, folder)
    words = ["install", "--require-hashes", "--no-deps", "--target", str(site), "-r", str(toolchain.folder / PIP_LOCK)]
    installers.uv_pip(f"install the packages of {toolchain.name}", toolchain.python, toolchain.glibc, words, folder)
    shutil.rmtree(site / "bin", ignore_errors=True)  # these launchers name the Python that ran the installer


def _install_conda(toolchain: Toolchain, folder: Path, destination: str) -> None:
    import asyncio

    import rattler

    home = installers.channel(toolchain.conda["channel"]).base_url
    records = [
        rattler.RepoDataRecord(
            rattler.PackageRecord(
                entry["name"],
                entry["version"],
                rattler.BuildString(entry["build"]),
                0,
                entry["subdir"],
                noarch=entry["noarch"],
                sha256=bytes.fromhex(entry["sha256"]),
            ),
            entry["file"],
            f"{home}{entry['subdir']}/{entry['file']}",
            home,
        )
        for entry in toolchain.conda["packages"]
    ]
    installing = rattler.install(
        records,
        folder,
        cache_dir=installers.download_cache("conda"),
        platform=rattler.Subdir(installers.SUBDIR),
        execute_link_scripts=False,
        show_progress=False,
        alternative_target_prefix=destination,
    )
    try:
        asyncio.run(installing)
    except Exception as error:  # rattler's errors share no base class
        raise installers.conda_failure(f"install the Python of {toolchain.name}", error) from None


def _refuse_unsuited(toolchain: Toolchain) -> None:
    if toolchain.preinstalled:
        raise UsageError(f"The toolchain {toolchain.name} exists only as an image. Use `--runner docker`.")
    system = os.uname()
    if (system.sysname, system.machine) != ("Linux", "x86_64"):
        raise HostError(
            f"The local runner needs x86-64 Linux, and this is {system.machine} {system.sysname}. "
            "Start Docker, which can emulate it, and use `--runner docker`."
        )
