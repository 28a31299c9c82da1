"""Fixtures that every part of the suite uses."""

import compileall
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from enginesmith.base import paths

pytest_plugins = [
    "tests.services.tensorrt",
    "tests.services.graphs",
    "tests.services.docker",
    "tests.services.web",
    "tests.services.tasks",
    "tests.services.detectors",
    "tests.services.boards",
    "tests.services.checks",
]

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
NO_ENGINE = f"unix://{ROOT}/no-engine.sock"


def pytest_configure():
    # A shell starts its background jobs with Ctrl-C ignored, and the tests that send one would wait in vain.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Under PYTHONDONTWRITEBYTECODE, each of the many processes that the tests start would compile the package again.
    compileall.compile_dir(paths.PACKAGE, rx=re.compile("shipped"), quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With several workers, keep together the tests that share slow fixtures. Only one worker starts Docker."""
    for item in items:
        group = "docker" if "daemon" in item.fixturenames else item.path.parent.as_posix().rpartition("tests/")[2]
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def new_cache(tmp_path_factory):
    """Make a cache with an empty store. Toolchains take long to install, so all caches share the user's."""
    installed = paths.environments_dir()
    installed.mkdir(parents=True, exist_ok=True)

    def make():
        folder = tmp_path_factory.mktemp("cache")
        (folder / "toolchains").symlink_to(installed)
        return folder

    return make


@pytest.fixture(scope="session", autouse=True)
def session_cache(new_cache, tmp_path_factory):
    """Keep every test away from the user's store, settings and Docker engine. Stages run once for the session."""
    folder = new_cache()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENGINESMITH_CACHE", str(folder))
        patch.setenv("ENGINESMITH_CONFIG", str(tmp_path_factory.mktemp("config")))
        patch.setenv("DOCKER_HOST", NO_ENGINE)
        for name in ("DOCKER_CONTEXT", "ENGINESMITH_DEBUG", "ENGINESMITH_RUNNER", "ENGINESMITH_SHARED_CACHE"):
            patch.delenv(name, raising=False)
        yield folder


@pytest.fixture
def fresh_cache(new_cache, monkeypatch):
    """An empty store for one test, in this process and in `cli`."""
    folder = new_cache()
    monkeypatch.setenv("ENGINESMITH_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's models that lies beside the checkout."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the third-party models in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def cli():
    """Run the real command line. It can reach no Docker engine unless `env` names one."""

    def run(*words, program="enginesmith", cwd=None, env=None, status=0):
        start = ["-m", "invoke", "--search-root", ROOT] if program == "invoke" else ["-m", "enginesmith"]
        settings = {**os.environ, "DOCKER_HOST": NO_ENGINE, **(env or {})}
        done = subprocess.run(
            [sys.executable, *map(str, [*start, *words])],
            cwd=cwd,
            env={name: str(value) for name, value in settings.items()},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run
