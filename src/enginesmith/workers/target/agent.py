"""The worker's side of a conversation on standard input and output.

A request is a line of JSON. It is answered by any number of {"say": text} lines and then one that holds "result" or
"error". A file's bytes follow the line that announces them.
"""

import json
import os
import sys
import tempfile
from typing import Any, Iterator

from ...contract.faults import Fault
from ...contract.records import JsonObject
from ...contract.transport import GREETING
from . import supervisor
from .remote_cache import RemoteCache

BLOCK = 1 << 16


def _send(message: JsonObject) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def _say(text: str) -> None:
    _send({"say": text})


def _from_utf8(path: str) -> str:
    """Python 3.6 takes file names for ASCII where no locale is set, as in most ssh commands."""
    return os.path.abspath(os.path.expanduser(os.fsdecode(path.encode("utf-8", "surrogateescape"))))


def once(request_path: str) -> None:
    """Do one job whose files are in reach already."""
    with open(request_path) as file:
        request = json.load(file)
    files = {role: _from_utf8(path) for role, path in request["files"].items()}
    _send(supervisor.supervise(request["job"], files, _from_utf8(request["out"]), _say))


def serve() -> None:
    """Answer requests until the connection ends."""
    sys.stdout.buffer.write(f"\n{GREETING}\n".encode())
    sys.stdout.buffer.flush()
    for line in iter(sys.stdin.buffer.readline, b""):
        request = json.loads(line.decode())
        try:
            _answer(RemoteCache(_from_utf8(request["folder"])), request)
        except (Fault, OSError) as error:
            _send(supervisor.failure(error))


def _answer(cache: RemoteCache, request: JsonObject) -> None:
    kind = request["do"]
    if kind == "probe":
        in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # works when the disk is full
        with tempfile.TemporaryDirectory(dir=in_memory) as out:
            _send(supervisor.supervise(dict(request["job"], folder=cache.folder), {}, out, _say))
    elif kind == "put":
        blocks = _blocks(sys.stdin.buffer, request["size"] - request["offset"])
        try:
            intact = cache.receive(request["sha256"], request["offset"], blocks)
        finally:
            for _ in blocks:  # what is left of the file is not a request
                pass
        _send({"result": intact})
    elif kind == "get":
        with open(cache.path(request["sha256"]), "rb") as file:
            size = os.fstat(file.fileno()).st_size - file.seek(request["offset"])
            _send({"result": size})
            sys.stdout.buffer.writelines(_blocks(file, size))
            sys.stdout.buffer.flush()
    elif kind == "follow":
        _send({"result": cache.follow(request["key"], _say)})
    else:
        methods: Any = {"lacks": cache.lacks, "has_job": cache.has_job, "start": cache.start, "forget": cache.forget}
        _send({"result": methods[kind](*request["arguments"])})


def _blocks(stream: Any, size: int) -> Iterator[bytes]:
    while size > 0:
        block = stream.read(min(size, BLOCK))
        if not block:
            sys.exit("The connection ended in the middle of a file.")
        size -= len(block)
        yield block
