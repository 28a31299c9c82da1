"""A user's own small toolchain, really resolved and installed."""

import json
import re
import shutil
import subprocess
import sys
import time

import pytest

from enginesmith import toolchains
from enginesmith.base import paths
from enginesmith.toolchains import environment


@pytest.fixture(scope="module")
def locked(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toolchain")
    (folder / "toolchain.yaml").write_text("format: 1\npins: {python: 3.7, six: 1.16}\n")
    cli("toolchain-lock", folder)
    return folder


@pytest.fixture
def folder(locked, tmp_path, monkeypatch):
    """The toolchain, with a cache in which nothing is installed."""
    installed = tmp_path / "my cache é" / "toolchains"
    installed.mkdir(parents=True)
    (installed / "downloads").symlink_to(paths.environments_dir() / "downloads")
    monkeypatch.setenv("ENGINESMITH_CACHE", str(installed.parent))
    return shutil.copytree(locked, tmp_path / "own")


def start(folder):
    words = [sys.executable, "-m", "enginesmith", "toolchain-versions", folder, "--json"]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_a_killed_install_is_finished_by_two_runs_at_once(folder):
    with start(folder) as killed:
        while not list(paths.environments_dir().glob("*.partial*/prefix")):
            assert killed.poll() is None
            time.sleep(0.005)
        killed.kill()
    assert not environment.installed(toolchains.Toolchain(folder))
    for run in [start(folder), start(folder)]:
        printed, said = run.communicate()
        assert json.loads(printed)["packages"]["six"] == "1.16.0", said
    assert not list(paths.environments_dir().glob("*.partial*"))


@pytest.mark.parametrize("lock", ["requirements.txt", "conda.lock"])
def test_a_wrong_hash_installs_nothing(cli, folder, lock):
    text = (folder / lock).read_text()
    (folder / lock).write_text(text.replace(re.findall("[0-9a-f]{64}", text)[0], "0" * 64))
    assert "hash" in cli("toolchain-versions", folder, status=3).stderr.lower()
    assert not environment.location(toolchains.Toolchain(folder)).exists()


def test_a_changed_environment_is_an_error(cli, folder):
    toolchain = toolchains.Toolchain(folder)
    site = environment.site_packages(toolchain, environment.ensure(toolchain))
    (site / "six-1.16.0.dist-info").rename(site / "six-1.15.0.dist-info")
    said = cli("toolchain-versions", folder, status=3).stderr
    assert "six is 1.15.0, not 1.16.0" in said
    assert f"Delete {environment.location(toolchain)}" in said
