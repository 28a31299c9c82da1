"""One conversation with the worker, through the system's `ssh`."""

import contextlib
import json
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, cast

from enginesmith.base.errors import ERRORS, HostError
from enginesmith.contract.records import JsonObject
from enginesmith.contract.transport import GREETING
from enginesmith.targets import worker

BLOCK = 1 << 20
SSH_FAILED, NOT_FOUND = 255, 127

# The worker's source comes first on standard input and is imported from memory, so nothing is installed. The command
# passes through the board's login shell, whichever that is, so it is kept to one plain line.
BOOT = 'import sys,json; exec(json.loads(getattr(sys.stdin,"buffer",sys.stdin).readline().decode()))'
LOADER = """
if sys.version_info < (3, 6):
    sys.exit("Python %d.%d is too old" % sys.version_info[:2])
sys.path = [place for place in sys.path if place]
import importlib.util

class Memory:
    def find_spec(self, name, path=None, target=None):
        if name in SOURCES or name + ".__init__" in SOURCES:
            return importlib.util.spec_from_loader(name, self, is_package=name not in SOURCES)
    def create_module(self, spec):
        return None
    def exec_module(self, module):
        name = module.__name__
        exec(compile(SOURCES.get(name) or SOURCES[name + ".__init__"], name, "exec"), vars(module))

sys.meta_path.insert(0, Memory())
"""
SERVE = """
exec(IMPORTER)
from enginesmith_target.workers.target import agent, supervisor
supervisor.importer = IMPORTER
agent.serve()
"""

REMEDIES = {
    r"HOST IDENTIFICATION HAS CHANGED|[Hh]ost key for .* has changed": (
        "The board's host key is not the one in known_hosts, so nothing was sent. "
        "If you reflashed it, remove the old key with `ssh-keygen -R`; if not, find out why it changed."
    ),
    r"Host key verification failed": "The board's host key is not known. Check and accept it with `ssh`.",
    r"Permission denied \(|Too many authentication": "ssh could not log in. Check the user, or run `ssh-copy-id`.",
    r"Could not resolve": "ssh could not find the host. Check its name, or use its address.",
    r"Python \S+ is too old": (
        "The board's Python is older than 3.6. Move to JetPack 4.6, or name a newer `python` in the targets file."
    ),
}


class Dropped(Exception):
    """The connection ended after it had worked."""


class Connection:
    def __init__(self, ssh: Sequence[str], python: str) -> None:
        self.python = python
        command = f"{shlex.quote(python.removeprefix('~/'))} -c {shlex.quote(BOOT)}"
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self.process = subprocess.Popen(
                [*ssh, command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
            )
        except FileNotFoundError:
            raise HostError("There is no `ssh` command. Install OpenSSH's client.") from None
        self._to, self._from = cast(IO[bytes], self.process.stdin), cast(IO[bytes], self.process.stdout)

    def greet(self) -> None:
        """Start the worker. Whatever the login shell prints first is skipped."""
        sources = {name.removesuffix(".py").replace("/", "."): code.decode() for name, code in worker.sources().items()}
        importer = f"SOURCES = {sources!a}\n{LOADER}"
        with contextlib.suppress(Dropped):
            self._write([json.dumps(f"IMPORTER = {importer!a}\n{SERVE}").encode() + b"\n"])
        if not any(line.strip() == GREETING.encode() for line in self._from):
            raise HostError(self._diagnosis())

    def ask(
        self, request: JsonObject, content: Iterable[bytes] = (), say: Callable[[str], None] = lambda _: None
    ) -> Any:
        self._write([json.dumps(request).encode() + b"\n"])
        self._write(content)
        while (line := self._from.readline()).endswith(b"\n"):
            answer = json.loads(line)
            if "error" in answer:
                raise ERRORS[answer["status"]](answer["error"])
            if "result" in answer:
                return answer["result"]
            say(answer["say"])
        raise Dropped

    def read(self, size: int) -> Iterator[bytes]:
        while size:
            block = self._from.read(min(size, BLOCK))
            if not block:
                raise Dropped
            size -= len(block)
            yield block

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            self._to.close()  # which ends the worker where a shared master connection outlives this process

    def _write(self, blocks: Iterable[bytes]) -> None:
        for block in blocks:
            try:
                self._to.write(block)
                self._to.flush()
            except (BrokenPipeError, ValueError):
                raise Dropped from None

    def _diagnosis(self) -> str:
        status = self.process.wait()
        self._errors.seek(0)
        text = self._errors.read().decode(errors="replace")
        for pattern, remedy in REMEDIES.items():
            if re.search(pattern, text):
                return remedy
        last = (text.strip().splitlines() or [f"status {status}"])[-1].rstrip(".")
        if status == NOT_FOUND:
            return f"The board has no {self.python}. Name its Python 3 with `python` in the targets file."
        if status == SSH_FAILED:
            return f"ssh failed ({last}). Check that the board is on, and that `ssh` reaches it."
        return f"The worker did not start ({last}). Check that `ssh` can run {self.python} on the board."
