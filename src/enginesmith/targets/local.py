"""This machine's own TensorRT."""

import functools
import glob
import importlib.util
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith.base import files, paths
from enginesmith.base.errors import HostError
from enginesmith.contract.records import JsonObject, TargetFacts
from enginesmith.store.cache import code_version, fingerprint
from enginesmith.targets.base import Listener, Target
from enginesmith.targets.worker import RUN_ONCE

if TYPE_CHECKING:
    import subprocess

SETTING = "ENGINESMITH_TENSORRT_PYTHON"
GPU_DEVICES = ("/dev/nvidiactl", "/dev/nvhost-gpu", "/dev/nvgpu", "/dev/dxg")


@functools.cache
def _python_with_tensorrt() -> str | None:
    """This Python, or the system's, which is where JetPack puts the bindings."""
    if importlib.util.find_spec("tensorrt"):
        return sys.executable
    return "/usr/bin/python3" if glob.glob("/usr/lib/python3*/dist-packages/tensorrt") else None


def obstacle() -> str | None:
    """Why no engine can be built here. It loads nothing."""
    if os.environ.get(SETTING):
        return None
    if not any(map(os.path.exists, GPU_DEVICES)):
        return "this machine has no NVIDIA GPU"
    if not _python_with_tensorrt():
        return f"this machine has a GPU, but Python finds no tensorrt ({SETTING} names another Python)"
    return None


class Local(Target):
    def __init__(self, name: str, libraries: Sequence[str], python: str | None) -> None:
        super().__init__(name, libraries)
        self.python = os.path.expanduser(python or os.environ.get(SETTING) or _python_with_tensorrt() or sys.executable)
        self._process: subprocess.Popen[bytes] | None = None

    def recall(self) -> TargetFacts:
        """Loading TensorRT takes seconds, so the facts are kept until a restart or a change to what they rest on."""
        program, boot = shutil.which(self.python), Path("/proc/sys/kernel/random/boot_id")
        if self.libraries or not program or not boot.exists():
            return self.probe()
        settings = {name: value for name, value in os.environ.items() if name not in ("PWD", "OLDPWD", "_")}
        key = fingerprint([program, _stamp(program), boot.read_text(), settings, code_version()])
        note = paths.cache_dir() / "local-target.json"
        try:
            known: TargetFacts = json.loads(note.read_bytes())[key]
            if all(_stamp(path) == stamp for path, stamp in known["loaded"].items()):
                return known
        except (OSError, ValueError, KeyError):
            pass
        facts = self.probe()
        if not facts["problems"]:
            with files.atomic_write(note) as file:
                file.write(json.dumps({key: facts}).encode())
        return facts

    def execute(self, job: JsonObject, files: Mapping[str, Path], out: Path) -> JsonObject:
        import subprocess

        listener = Listener(self.say)
        # A folder with a name of its own, so that the worker of a killed run cannot write into the next one's.
        with tempfile.TemporaryDirectory(dir=out.absolute()) as scratch:
            request, made = Path(scratch, "request.json"), Path(scratch, "out")
            made.mkdir()
            job = job | {"folder": str(paths.cache_dir())}
            sent = {role: str(path.absolute()) for role, path in files.items()}
            request.write_text(json.dumps({"job": job, "files": sent, "out": str(made)}))
            words = [self.python, *RUN_ONCE, str(paths.PACKAGE), str(request)]
            try:
                process = subprocess.Popen(
                    words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
                )
            except OSError as error:
                raise HostError(f"{self.python} does not start ({error.strerror}). Name a Python that does.") from None
            with process:
                self._process = process
                try:
                    for line in process.stdout or ():
                        listener.hear(line)
                    process.wait()
                finally:
                    process.kill()
            for path in made.iterdir():
                path.rename(out / path.name)
        return listener.outcome(self.python, process.returncode)

    def close(self) -> None:
        super().close()
        if self._process:
            self._process.kill()


def _stamp(path: str) -> list[int]:
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns]
