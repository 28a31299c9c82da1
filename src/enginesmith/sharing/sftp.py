"""fsspec's SFTP over the system's `ssh`, which checks host keys. fsspec's own connection would accept any."""

import contextlib
import io
import select
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Any, cast

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem

from enginesmith.base.errors import HostError
from enginesmith.targets.ssh import OPTIONS


class _Channel(socket.socket):
    """What paramiko asks of a channel."""

    def get_name(self) -> str:
        return "ssh"

    def send(self, data: Any, flags: int = 0, /) -> int:
        try:
            return super().send(data, flags)
        except OSError:  # paramiko sends from a thread that would print this; its reader finds the connection closed
            return len(data)

    def recv_ready(self) -> bool:
        return bool(select.select([self], [], [], 0)[0])


class OverSsh(SFTPFileSystem):
    cachable = False

    def __init__(self, shown: str, destination: Sequence[str]) -> None:
        self.destination = destination
        super().__init__(shown)

    def _connect(self) -> None:
        ours, theirs = socket.socketpair()
        self.channel = _Channel(fileno=ours.detach())
        words = ["ssh", *OPTIONS, "-s", *self.destination, "sftp"]
        with tempfile.TemporaryFile() as errors:
            with theirs:
                try:
                    self.process = subprocess.Popen(words, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=errors)
                except FileNotFoundError:
                    raise HostError("There is no `ssh` command. Install OpenSSH's client.") from None
            try:
                self.ftp = paramiko.SFTPClient(cast(paramiko.Channel, self.channel))
            except (paramiko.SSHException, paramiko.SFTPError, OSError):
                self.close()
                errors.seek(0)
                said = errors.read().decode(errors="replace").strip().splitlines() or ["no answer"]
                raise HostError(
                    f"Could not open {self.host} ({said[-1].rstrip('.')}). "
                    "Check that `sftp` reaches it, and that its host key is the one in known_hosts."
                ) from None

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def cat_file(self, path: str, **_: Any) -> bytes:
        content = io.BytesIO()
        self.ftp.getfo(path, content)  # with many requests in flight
        return content.getvalue()

    def publish(self, draft: str, path: str, content: bytes, replace: bool) -> None:
        """Write `draft`, and rename it to `path`. SFTP's plain rename never replaces a file."""
        self._make_folder(path.rpartition("/")[0])
        try:
            self.ftp.putfo(io.BytesIO(content), draft)
            (self.ftp.posix_rename if replace else self.ftp.rename)(draft, path)
        except OSError:
            with contextlib.suppress(OSError):
                self.ftp.remove(draft)
            raise

    def close(self) -> None:
        self.channel.close()
        self.process.kill()
        self.process.wait()

    def _make_folder(self, path: str) -> None:
        if path and not self.exists(path):
            self._make_folder(path.rpartition("/")[0])
            self.ftp.mkdir(path)
