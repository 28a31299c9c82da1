"""A container target on a real Docker engine. A hook that does nothing stands in for NVIDIA's container toolkit."""

import shutil

from tests.services.docker import start_daemon

LAUNCHER = '#!/bin/sh\nPYTHONPATH=/board LD_LIBRARY_PATH=/board exec /python/bin/python "$@"\n'
UNNEEDED = ("tensorrt*", "nvidia*", "include", "share", "pip*", "setuptools*", "test", "tests", "*.a")


def test_an_engine_is_built_in_an_image(
    project, docker_path, base_root, python_prefix, stand_ins, tmp_path, monkeypatch
):
    root, hook = tmp_path / "root", tmp_path / "nvidia-container-runtime-hook"
    shutil.copytree(python_prefix, root / "python", symlinks=True, ignore=shutil.ignore_patterns(*UNNEEDED))
    shutil.copytree(stand_ins, root / "board", ignore=shutil.ignore_patterns("converter"))
    project.recipe(format="onnx")  # the stand-in reads UFF with the help of this process, which is out of reach there
    hook.write_text("#!/bin/sh\n")
    hook.chmod(0o755)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with start_daemon(f"{tmp_path}:{docker_path}") as daemon:
        daemon.add_image("127.0.0.1:1/trt:1", base_root, root, files={"usr/bin/python3": LAUNCHER})
        monkeypatch.setenv("DOCKER_HOST", daemon.host)
        record = project.build("docker://127.0.0.1:1/trt:1")
        assert not daemon.containers()
    assert record["verification"]["passed"] and record["image"].startswith("127.0.0.1:1/trt:1@sha256:")
    assert (project.results / record["folder"] / "model.engine").is_file()


def test_with_no_docker_engine_the_target_fails_plainly(project):
    assert "No Docker engine is running" in project.build("tensorrt8.5", status=3)
