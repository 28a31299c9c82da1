"""Where enginesmith keeps things."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def cache_dir() -> Path:
    """The folder that holds the store and the local toolchains."""
    if chosen := os.environ.get("ENGINESMITH_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("enginesmith")


def environments_dir() -> Path:
    """Where local toolchains are installed. Links are followed, because an environment remembers its own path."""
    return (cache_dir() / "toolchains").resolve()


def config_dir() -> Path:
    """The folder that holds the user's own targets and toolchains."""
    if chosen := os.environ.get("ENGINESMITH_CONFIG"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_config_path("enginesmith")


def shipped(folder: str) -> Path:
    """`containers`, `models`, `recipes` or `tests`: inside the package when installed, at the top of a checkout."""
    installed = PACKAGE / "shipped"
    return (installed if installed.is_dir() else PACKAGE.parent.parent) / folder
