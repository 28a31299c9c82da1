"""The command line against a real engine and registry, with the shipped Dockerfiles built on a tiny base."""

import gzip
import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from enginesmith import toolchains
from enginesmith.base import paths
from enginesmith.toolchains import environment
from tests.services.docker import free_port, start_registry

DEFAULT = toolchains.DEFAULT
MODEL = paths.shipped("models") / "digits.h5"


@pytest.fixture(scope="module")
def published(cli, daemon, registry, mirror):
    """The default toolchain's image, which only the registry has: TAG@DIGEST."""
    built = json.loads(cli("toolchain-build", "--push", f"{registry}/tensorflow:1", "--json", env=mirror).stdout)
    daemon.api.remove_image(built["id"], force=True)
    return built["image"]


@pytest.fixture
def env(mirror, published, fresh_cache):
    return {**mirror, "ENGINESMITH_IMAGE": f"{DEFAULT}={published.partition('@')[0]}"}


@pytest.fixture
def recipe(tmp_path):
    path = tmp_path / "digits.yaml"
    path.write_text(f"format: 1\nsource: {{keras: {{model: {json.dumps(str(MODEL))}}}}}\n")
    return path


def images_of(path):
    return json.loads(path.read_text())["images"]


def test_digits_from_an_image_pulled_by_digest_has_the_local_runners_bytes(
    cli, daemon, env, published, recipe, tmp_path, new_cache
):
    cli("uff", recipe, "--runner", "local", "--out", tmp_path / "local")
    cli("lock", recipe, "--runner", "docker", env=env)  # the stages are cached, so this pulls nothing
    locked = images_of(recipe.with_suffix(".lock"))
    assert locked[DEFAULT] == published

    env["ENGINESMITH_CACHE"] = new_cache()
    said = cli("build", recipe, "--until", "uff", "--out", tmp_path / "docker", env=env).stderr
    assert "Runner: docker" in said
    assert f"Pulling {published}" in said
    for name in ("model.pb", "model.uff"):
        assert (tmp_path / "docker/digits" / name).read_bytes() == (tmp_path / "local/digits" / name).read_bytes()
    assert images_of(tmp_path / "docker/digits/manifest.json") == locked
    assert locked.keys() == {DEFAULT, "slim"}
    assert not daemon.containers()

    with socket.create_server(("127.0.0.1", 0)) as watcher:
        env["DOCKER_HOST"] = f"tcp://127.0.0.1:{watcher.getsockname()[1]}"
        for runner in (["--runner", "docker"], []):
            cli("build", recipe, "--until", "uff", "--out", tmp_path / "docker", *runner, env=env)
        watcher.setblocking(False)
        with pytest.raises(BlockingIOError):  # a cached build made no connection
            watcher.accept()


@pytest.mark.parametrize("where", ["registry", "engine"])
def test_a_moved_tag_fails_the_build_and_reproduce_names_it(
    cli, daemon, env, registry, base_root, recipe, new_cache, where
):
    """An air-gapped engine has its images from `docker load`, and no registry."""
    tag = f"{registry}/moving:1" if where == "registry" else "loaded:1"

    def publish(version):
        daemon.add_image(tag, base_root, files={"version": version})
        return daemon.push(tag) if where == "registry" else daemon.api.inspect_image(tag)["Id"]

    old = publish("old")
    del env["ENGINESMITH_IMAGE"]
    env["ENGINESMITH_BASE_IMAGE"] = f"{DEFAULT}={tag}"
    cli("uff", recipe, "--runner", "local", cwd=recipe.parent)
    cli("lock", recipe, env=env)
    assert images_of(recipe.with_suffix(".lock"))[DEFAULT] == f"{tag}@{old}"
    new = publish("new")
    env["ENGINESMITH_CACHE"] = new_cache()
    for words in (["uff", "--out", "moved"], ["reproduce"]):
        said = cli(*words, recipe, cwd=recipe.parent, env=env, status=3).stderr
        assert f"The image {tag} has changed: its digest is {new}, and the lock has {old}" in said
    assert not list(recipe.parent.glob("moved/**/*.uff"))


def test_mask_rcnn_has_3049_nodes_in_a_container(cli, env, shared, tmp_path):
    (tmp_path / "weights.h5").write_bytes(gzip.decompress((shared / "models/mask_rcnn/weights.h5.gz").read_bytes()))
    cli("uff", "mask-rcnn", "--weights", "weights.h5", "--runner", "docker", cwd=tmp_path, env=env)
    manifest = json.loads((tmp_path / "artifacts/mask-rcnn/manifest.json").read_text())
    assert (manifest["nodes"], manifest["images"].keys()) == (3049, {DEFAULT, "slim"})


def test_an_image_with_other_versions_is_refused(cli, env, published):
    env["ENGINESMITH_IMAGE"] = published
    said = cli("toolchain-versions", "tf1.15", env=env, status=3).stderr
    assert "tensorflow is 1.14.0, not 1.15.5" in said
    assert "keras is 2.1.3, not 2.3.1" in said


def recipe_that_runs(folder, statement):
    (folder / "model.py").write_text(f"import time\ndef build():\n    {statement}\n")
    source = {"keras": {"weights": str(MODEL), "architecture": {"python": "model.py"}}}
    (folder / "model.yaml").write_text(json.dumps({"format": 1, "source": source}))
    return folder / "model.yaml"


@pytest.mark.parametrize("limit", [512, 32])
def test_running_out_of_memory(cli, daemon, env, tmp_path, limit):
    """At the larger limit the kernel kills the stage. At the smaller it may only starve it, as TensorFlow loads."""
    recipe = recipe_that_runs(tmp_path, "b'x' * (1 << 30)")
    said = cli("freeze", recipe, cwd=tmp_path, env={**env, "ENGINESMITH_MEMORY": f"{limit}m"}, status=3).stderr
    assert f"ran out of memory at its limit of {limit} MiB" in said
    assert not daemon.containers()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_container(daemon, env, tmp_path, number):
    recipe = recipe_that_runs(tmp_path, "print('thinking'); time.sleep(120)")
    words = [sys.executable, "-m", "enginesmith", "freeze", recipe, "--runner", "docker"]
    with subprocess.Popen(words, cwd=tmp_path, env={**os.environ, **env}, stderr=subprocess.PIPE, text=True) as run:
        assert "  thinking\n" in run.stderr  # reads up to that line
        assert len(daemon.containers()) == 1
        run.send_signal(number)
        assert "Interrupted" in run.stderr.read()
    assert run.returncode == 130
    assert not daemon.containers()


def test_a_fault_in_a_container_names_the_users_file(cli, env, tmp_path):
    (tmp_path / "cut.pb").write_bytes(b"\n\x7f\n\x01a")
    said = cli("convert", tmp_path / "cut.pb", tmp_path / "x.uff", "--runner", "docker", env=env, status=1).stderr
    assert f"error: {tmp_path / 'cut.pb'}" in said
    assert not (tmp_path / "x.uff").exists()


def test_each_failed_pull_has_its_message(cli, daemon, registry, tmp_path):
    (tmp_path / "users").touch()
    logins = {"htpasswd": {"realm": "private", "path": str(tmp_path / "users")}}
    with start_registry(daemon.path, tmp_path, auth=logins) as private:
        for address, message in {
            private: f"the registry denied access.*docker login {private}",
            f"{registry}/empty": "the registry has no such image.*Check the name",
            f"127.0.0.1:{free_port()}": "the registry cannot be reached.*ENGINESMITH_REGISTRY",
        }.items():
            said = cli("toolchain-pull", env=daemon.env(ENGINESMITH_REGISTRY=address), status=3).stderr
            assert all(part in said for part in message.split(".*")), said


def test_the_slim_image_is_enginesmith_and_has_a_shell(cli, env, tmp_path):
    image = cli("toolchain-build", "slim", env=env).stdout.strip()
    assert subprocess.check_output(["docker", "run", "--rm", image, "--version"], env=env).startswith(b"enginesmith ")
    here = tmp_path / 'a, "b"'
    here.mkdir()
    cli("toolchain-shell", "slim", "--command", "python -V > version; exit 7", cwd=here, env=env, status=7)
    assert (here / "version").read_text().startswith("Python 3.14")


def test_a_tensorrt_image_adds_locked_numpy_to_its_bases_tensorrt(cli, daemon, base_root, tmp_path):
    """TensorRT 7.0 is in no package index, so the base has a real Python 3.6 and a module with only a version."""
    bare = shutil.copytree(toolchains.load("tf1.12-keras2.1.3").folder, tmp_path / "bare")
    (bare / "toolchain.yaml").write_text("format: 1\npins: {python: 3.6}\n")
    (bare / "requirements.txt").write_text("")
    environment.install(toolchains.Toolchain(bare), tmp_path / "root/usr/local", "/usr/local")
    module = {"usr/local/lib/python3.6/site-packages/tensorrt.py": "__version__ = '7.0.0.11'"}
    daemon.add_image("tensorrt-stand-in:7", base_root, tmp_path / "root", files=module)
    env = daemon.env(ENGINESMITH_BASE_IMAGE="tensorrt-stand-in:7")
    found = json.loads(cli("toolchain-versions", "tensorrt7.0", "--json", env=env).stdout)["packages"]
    assert (found["tensorrt"], found["numpy"]) == ("7.0.0.11", "1.19.5")
    assert "tensorrt is 7.0.0.11, not 8.2" in cli("toolchain-build", "tensorrt8.2", env=env, status=3).stderr
