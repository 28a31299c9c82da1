"""The two installers, set up for x86-64 Linux whatever this machine is. They and the user's settings know the hosts."""

import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith.base import paths
from enginesmith.base.errors import HostError

if TYPE_CHECKING:
    import rattler

CHANNEL = "conda-forge"
SUBDIR = "linux-64"


def download_cache(installer: str) -> Path:
    return paths.environments_dir() / "downloads" / installer


def channel(name: str) -> "rattler.Channel":
    import rattler

    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    return rattler.Channel(name, rattler.ChannelConfig(alias.rstrip("/") + "/") if alias else None)


def conda_failure(action: str, error: Exception) -> HostError:
    return HostError(
        f"Could not {action}: {' '.join(str(error).split())}. Check the network and run the command again. "
        "CONDA_CHANNEL_ALIAS names a mirror, and SSL_CERT_FILE a private certificate authority."
    )


def uv_pip(action: str, python: str, glibc: str, words: list[str], folder: Path) -> str:
    """Run `uv pip WORDS` in `folder`, for wheels that suit this Python and glibc, and return what it prints."""
    import uv

    settings = {"UV_CACHE_DIR": str(download_cache("uv")), "UV_PYTHON_DOWNLOADS": "never", **os.environ}
    if "PIP_INDEX_URL" in settings and not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} & settings.keys():
        settings["UV_DEFAULT_INDEX"] = settings["PIP_INDEX_URL"]
    platform = f"x86_64-manylinux_{glibc.replace('.', '_')}"
    target = ["--python-version", python, "--python-platform", platform, "--only-binary", ":all:"]
    done = subprocess.run(
        [uv.find_uv_bin(), "pip", *words, *target, "--python", sys.executable, "--tls-ca-store", "system", "--quiet"],
        cwd=folder,
        env=settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        raise HostError(
            f"Could not {action}:\n{done.stderr.strip()}\n"
            "If the network is at fault, UV_DEFAULT_INDEX names a mirror, and SSL_CERT_FILE a private certificate "
            "authority. Then run the command again."
        )
    return done.stdout
