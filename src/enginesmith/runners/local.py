"""Run workers in a locked environment on this machine."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from enginesmith.runners.base import ENVIRONMENT, WORKERS, Job, Log, Outcome, Runner
from enginesmith.toolchains import Toolchain, environment


class LocalRunner(Runner):
    name = "local"

    def execute(self, job: Job) -> Outcome:
        prefix = environment.ensure(job.toolchain)
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            home, job_file, reply = Path(scratch, "home"), Path(scratch, "job.json"), Path(scratch, "reply.json")
            home.mkdir()
            reply.touch()
            inputs = {name: str(path) for name, path in job.inputs.items()}
            job_file.write_bytes(job.describe(inputs, str(job.out), str(reply)))
            log = Log()
            with subprocess.Popen(
                [prefix / "bin" / "python", WORKERS / f"{job.worker}.py", job_file],
                cwd=home,
                env={**ENVIRONMENT, **search_paths(prefix), "HOME": str(home), "TMPDIR": str(home)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            ) as process:
                try:
                    for line in process.stdout or ():
                        log.show(line)
                    status = process.wait()
                finally:
                    process.kill()
            return Outcome(status, reply.read_bytes(), log.tail)

    def call[Result](self, function: Callable[..., Result], *arguments: Any, writes: Path) -> Result:
        return function(*arguments)

    def resolve(self, toolchain: Toolchain) -> None:
        return None

    def shell(self, toolchain: Toolchain, words: Sequence[str]) -> NoReturn:
        settings = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        os.execvpe(words[0], list(words), {**settings, **ENVIRONMENT, **search_paths(environment.ensure(toolchain))})

    def repair(self, toolchain: Toolchain) -> str:
        return f"Delete {environment.location(toolchain)}, and the next run will install it again."


class ToolchainNeeded(Exception):
    """A stage that is not in the store needs a toolchain."""


class CachedOnlyRunner(LocalRunner):
    """For tasks that promise to start no toolchain."""

    def execute(self, job: Job) -> Outcome:
        raise ToolchainNeeded


def search_paths(prefix: Path) -> dict[str, str]:
    return {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.defpath}", "LD_LIBRARY_PATH": str(prefix / "lib")}
