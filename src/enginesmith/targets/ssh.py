"""A board over SSH. The build runs there on its own, so any connection can pick it up."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from enginesmith.base import files as local_files
from enginesmith.base import progress
from enginesmith.base.errors import ERRORS, HostError, UsageError
from enginesmith.contract.records import JsonObject, TargetFacts
from enginesmith.store.cache import Store, code_version, fingerprint
from enginesmith.targets.base import Target
from enginesmith.targets.connection import BLOCK, Connection, Dropped

FOLDER = "~/.cache/enginesmith"
OPTIONS = ("-T", "-oConnectTimeout=20", "-oServerAliveInterval=15")
PAUSES = (0, 1, 2, 4, 8, 15)  # seconds before each try at a lost connection
STEADY_SECONDS = 120  # a connection that lasted this long earns all the tries again
SHOWN_SIZE = 1 << 20  # smaller transfers are not announced


class Ssh(Target):
    is_remote = True

    def __init__(
        self,
        name: str,
        libraries: Sequence[str],
        address: str,
        python: str | None,
        folder: str | None,
        config: str | None,
    ) -> None:
        destination, path = split(address)
        super().__init__(name, libraries)
        self.words = ["ssh", *OPTIONS, *(["-F", config] if config else []), *destination]
        self.python, self.folder = python or "python3", folder or path or FOLDER
        self._connection: Connection | None = None
        self._has_connected = False

    def probe(self) -> TargetFacts:
        job = {"task": "probe", "libraries": self.libraries}
        facts: TargetFacts = self._retrying(lambda: self._ask("probe", job=job))
        return facts

    def execute(self, job: JsonObject, files: Mapping[str, Path], out: Path) -> JsonObject:
        digests = {role: Store().digest(path) for role, path in files.items()}
        key = fingerprint([job, digests, code_version()])
        has_started = False

        def carry_on() -> JsonObject:
            nonlocal has_started
            # Never a second start: a build that takes the board down would be repeated without end.
            if has_started or self._ask("has_job", arguments=[key]):
                self.say(f"Picking up the {job['task']} that was started there")
            else:
                self._send({digests[role]: (role, path) for role, path in files.items()})
                self._ask("start", arguments=[key, job, digests])
            has_started = True
            outcome: JsonObject = self._ask("follow", key=key)
            for name, (sha256, size) in outcome.get("files", {}).items():
                self._fetch(out / Path(name).name, sha256, size, key)
            return outcome

        outcome = self._retrying(carry_on)
        with contextlib.suppress(Dropped):
            self._ask("forget", arguments=[key])
        return outcome

    def close(self) -> None:
        super().close()
        self._hang_up()

    def _hang_up(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _ask(self, what: str, content: Iterator[bytes] | tuple[()] = (), **request: Any) -> Any:
        if not self._connection:
            raise Dropped
        return self._connection.ask({"do": what, "folder": self.folder, **request}, content, self.say)

    def _retrying[Result](self, work: Callable[[], Result]) -> Result:
        """Do `work`, connecting again for as long as the connection is only briefly lost."""
        pauses = iter(PAUSES)
        while not self.closed:
            started = time.monotonic()
            try:
                self._connect()
                return work()
            except Dropped:
                self._hang_up()
            if time.monotonic() - started > STEADY_SECONDS:
                pauses = iter(PAUSES)
            if self.closed or (pause := next(pauses, None)) is None:
                break
            self.say("The connection dropped. Connecting again")
            time.sleep(pause)
        raise HostError(
            "The connection was lost. A build that had started goes on there: run the command again to pick it up."
        )

    def _connect(self) -> None:
        if self._connection:
            return
        self._connection = Connection(self.words, self.python)
        try:
            self._connection.greet()
        except HostError as error:
            self._hang_up()
            if self._has_connected and str(error).startswith("ssh failed"):
                raise Dropped from None
            raise
        self._has_connected = True

    def _send(self, files: Mapping[str, tuple[str, Path]]) -> None:
        sizes = {sha256: path.stat().st_size for sha256, (_, path) in files.items()}
        for sha256, offset in self._ask("lacks", arguments=[sizes]).items():
            role, path = files[sha256]
            for start in (offset, 0):  # what had arrived before may be damaged
                with self._progress(
                    "Sending" if not start else "Sending the rest of", role, sizes[sha256] - start
                ) as advance:
                    blocks = _blocks(path, start, sizes[sha256], advance)
                    if self._ask("put", blocks, sha256=sha256, offset=start, size=sizes[sha256]):
                        break
            else:
                raise HostError(f"The {role} was damaged on its way to the board, twice. Check the board's disk.")

    def _fetch(self, path: Path, sha256: str, size: int, key: str) -> None:
        with open(path, "ab") as file, self._progress("Fetching", path.name, size - file.tell()) as advance:
            try:
                length = self._ask("get", sha256=sha256, offset=min(size, file.tell()))
            except tuple(ERRORS.values()):
                length = 0
            for block in self._connection.read(length) if self._connection else ():
                advance(file.write(block))
        if local_files.hash_file(path) != sha256:
            self._ask("forget", arguments=[key])
            raise HostError(f"{path.name} was damaged on the board or on its way here. Run the command again.")

    def _progress(self, verb: str, what: str, size: int) -> contextlib.AbstractContextManager[Callable[[int], None]]:
        if size < SHOWN_SIZE:
            return contextlib.nullcontext(lambda _: None)
        return progress.transfer(f"{self.name}: {verb} the {what}", size)


def _blocks(path: Path, start: int, end: int, advance: Callable[[int], None]) -> Iterator[bytes]:
    with open(path, "rb") as file:
        for place in range(file.seek(start), end, BLOCK):
            size = min(BLOCK, end - place)
            yield file.read(size).ljust(size, b"\0")  # a file that shrank must fail its checksum, not hang
            advance(size)


def split(address: str) -> tuple[list[str], str]:
    """ssh's arguments for the machine, and the folder on it."""
    form = "Write ssh://user@host, or ssh://user@host:port/folder."
    try:
        parts = urlsplit(address)
        if parts.password is not None:
            raise UsageError("A target takes no password. Leave it out, and let ssh ask or use a key.")
        port = ["-p", str(parts.port)] if parts.port else []
    except ValueError:
        raise UsageError(f"An ssh target has a bad host or port. {form}") from None
    # Not `parts.hostname`, which is in lower case: names in ssh's config are matched as they are typed.
    host = re.sub(r":\d*$", "", parts.netloc.rpartition("@")[2]).strip("[]")
    user = unquote(parts.username or "")
    if not re.fullmatch(r"[\w:][\w.:%-]*", host) or not re.fullmatch(r"(\w[\w.@-]*)?", user):
        raise UsageError(f"{address} names no host, or an impossible user. {form}")
    path = unquote(address.partition(parts.netloc + "/")[2])
    return [*port, *(["-l", user] if user else []), "--", host], path if path.startswith(
        "~"
    ) or not path else f"/{path}"
