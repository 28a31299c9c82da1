"""The task that runs the test suite, in a checkout or in an installation."""

import os
import sys

from enginesmith.base import paths
from enginesmith.base.errors import HostError
from enginesmith.tasks.command import task

NEEDED = ("pytest", "tensorboard")  # the `test` extra


@task(words="arguments for pytest; put `--` before options")
def test(*words: str) -> None:
    """Run enginesmith's own tests on this machine."""
    import importlib.util

    if missing := " ".join(name for name in NEEDED if not importlib.util.find_spec(name)):
        raise HostError(f"The tests need more packages. Run `{sys.executable} -m pip install {missing}`.")
    os.chdir(paths.shipped("tests").parent)
    os.execv(sys.executable, [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *words])
