"""Run one command in a confined container, and leave nothing behind."""

import contextlib
import os
import shutil
import signal
import tarfile
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from enginesmith.base.errors import HostError
from enginesmith.runners import memory
from enginesmith.runners.docker_client import ANSWER_SECONDS, PLATFORM, DockerClient, reason
from enginesmith.runners.images import emulation_hint
from enginesmith.runners.sdk import docker

ROOT = "/job"  # every mount lies below it
LABEL = "enginesmith"
SCRATCH = "rw,exec,nosuid,nodev,mode=1777"

_running: dict[str, DockerClient] = {}


class Command(NamedTuple):
    image: str
    words: Sequence[str]
    inputs: Mapping[str, Path]  # read-only files and folders, by their path below ROOT
    outputs: Mapping[str, Path]  # writable folders, likewise
    environment: Mapping[str, str] = {}
    folder: str = "/tmp"  # where the command starts
    gpu: bool = False
    platform: str | None = PLATFORM


def run(engine: DockerClient, command: Command, on_line: Callable[[bytes], None]) -> int:
    """Run a command to its end, passing on each line that it prints. A negative status is a signal."""
    name = f"enginesmith-{os.urandom(8).hex()}"
    _running[name] = engine
    try:
        with engine.explained("run a container"):
            shared = engine.may_share_files and _create_sharing(engine, name, command)
            if not shared:
                _create(engine, name, command, [docker.types.Mount(ROOT, None, type="volume")])
                _upload(engine, name, command)
            _start(engine, name, command)
            with memory.watched(engine, name) as starved:
                for line in _lines(engine.api.logs(name, stream=True, follow=True)):
                    on_line(line)
                status: int = engine.api.wait(name)["StatusCode"]
            if status and (starved.is_set() or engine.api.inspect_container(name)["State"]["OOMKilled"]):
                raise memory.exhausted(engine)
            if not shared:
                _download(engine, name, command)
    finally:
        _remove(name)
    return 128 - status if 128 < status < 128 + signal.NSIG else status


def remove_all() -> None:
    """Remove the containers of every thread. Only the main one hears Ctrl-C."""
    for name in list(_running):
        _remove(name)


def _create_sharing(engine: DockerClient, name: str, command: Command) -> bool:
    """Mount the files in place. That fails where the socket leads to another machine, or out of a container."""
    mounts = [
        docker.types.Mount(f"{ROOT}/{place}", str(path.resolve()), type="bind", read_only=place in command.inputs)
        for place, path in {**command.inputs, **command.outputs}.items()
    ]
    try:
        _create(engine, name, command, mounts)
    except docker.errors.APIError as error:
        if "mount" not in reason(error).lower():
            raise
        return False
    return True


def _create(engine: DockerClient, name: str, command: Command, mounts: list[dict[str, Any]]) -> None:
    devices: dict[str, Any] = {}
    if command.gpu and "nvidia" in engine.info.get("Runtimes", {}):  # the only way on a Jetson
        devices = {"runtime": "nvidia"}
    elif command.gpu:
        devices = {"device_requests": [docker.types.DeviceRequest(count=-1, capabilities=[["gpu"]])]}
    limits = engine.api.create_host_config(
        mounts=mounts,
        network_mode="none",
        read_only=True,
        tmpfs={"/tmp": SCRATCH},
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        mem_limit=engine.memory_limit,
        memswap_limit=engine.memory_limit,
        pids_limit=4096,
        log_config=docker.types.LogConfig(type="json-file"),  # the engine's default may be one that cannot be read back
        **devices,
    )
    gpus = {"NVIDIA_VISIBLE_DEVICES": "all" if command.gpu else "void"}
    with _uninterrupted():  # or the engine might finish creating it after its removal
        engine.api.create_container(
            command.image,
            name=name,
            entrypoint=command.words[:1],  # NVIDIA's own prints a banner and tests for a GPU
            command=command.words[1:],
            user=engine.user,
            working_dir=command.folder,
            environment={"HOME": "/tmp", **gpus, **command.environment},
            labels=[LABEL],
            host_config=limits,
            healthcheck={"test": ["NONE"]},
            platform=command.platform if docker.utils.version_gte(engine.api.api_version, "1.41") else None,
            use_config_proxy=False,
            detach=True,
        )


def _start(engine: DockerClient, name: str, command: Command) -> None:
    try:
        engine.api.start(name)
    except docker.errors.APIError as error:
        said = reason(error)
        if "could not select device driver" in said or "no known GPU vendor" in said:
            raise HostError(
                "The Docker engine has no GPU runtime. Install the NVIDIA Container Toolkit on its machine and "
                "restart Docker, or choose another target."
            ) from None
        if command.gpu and "nvidia" in said.lower():
            raise HostError(
                f"NVIDIA's runtime could not give the container a GPU: {said}. "
                "Check that `nvidia-smi` works on the engine's machine, and that its driver is new enough."
            ) from None
        step = emulation_hint(engine) or "Check that it was made from the toolchain's Dockerfile."
        raise HostError(f"The image could not start {command.words[0]}: {said}. {step}") from None


def _remove(name: str) -> None:
    with _uninterrupted(), contextlib.suppress(OSError):  # it was never made, or the engine has gone
        if engine := _running.pop(name, None):
            with engine.connect(6 * ANSWER_SECONDS) as client:
                client.remove_container(name, v=True, force=True)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and termination until the end of the block."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: signal.signal(number, lambda number, _: heard.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if heard:
            signal.raise_signal(heard[0])


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        yield from whole
    if rest:
        yield rest


def _upload(engine: DockerClient, name: str, command: Command) -> None:
    def protect(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        # With no capabilities, not even root may change what belongs to another user.
        entry.uid = entry.gid = 2 if engine.user.startswith("1:") else 1
        entry.mode = 0o555
        return None if Path(entry.name).name == "__pycache__" else entry

    def open_up(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.mode = 0, 0, 0o777
        return entry

    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
            for place, path in command.inputs.items():
                tar.add(path, place, filter=protect)
            for place, path in command.outputs.items():
                tar.add(path, place, filter=open_up)
        archive.seek(0)
        engine.api.put_archive(name, ROOT, archive)


def _download(engine: DockerClient, name: str, command: Command) -> None:
    for place, folder in command.outputs.items():
        with tempfile.TemporaryFile() as archive:
            archive.writelines(engine.api.get_archive(name, f"{ROOT}/{place}")[0])
            archive.seek(0)
            _unpack(archive, folder)


def _unpack(archive: IO[bytes], folder: Path) -> None:
    """Take the plain files, which come under the name of their folder."""
    with tarfile.open(fileobj=archive) as tar:
        for entry in tar:
            parts = Path(entry.name).parts[1:]
            if entry.isfile() and ".." not in parts and (content := tar.extractfile(entry)):
                path = folder.joinpath(*parts)
                path.parent.mkdir(parents=True, exist_ok=True)
                with open(path, "wb") as file:
                    shutil.copyfileobj(content, file, 1 << 20)
