"""Doing a job in a child process, so that an abort or a kill becomes a message.

The child is forked. The parent never loads TensorRT or CUDA, which do not survive a fork.
"""

import contextlib
import ctypes
import errno
import json
import os
import signal
import sys
import tempfile
import traceback
from typing import Callable, Dict

from ...contract.faults import LESS_MEMORY, Fault
from ...contract.records import JsonObject
from . import board, tasks
from .log import blame

PR_SET_PDEATHSIG = 1
RESUME = """
import importlib, json, os, sys
sys.path, importer, name, *work = json.load(open(int(sys.argv[1])))
exec(importer)
importlib.import_module(name)._work(*work)
os._exit(0)
"""
NO_DISK = "The disk is full. Free some space, or give the target another `folder` in the targets file."

importer = ""  # where this package is in no file: Python that lets another process import it


def supervise(job: JsonObject, files: Dict[str, str], out: str, say: Callable[[str], None]) -> JsonObject:
    """The job's outcome: {"result": ...} or {"error": message, "status": number}."""
    kills = board.kills_for_memory()
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.close(reading)
            _work(job, files, out, writing)
        finally:
            os._exit(0)  # skipping destructors, in which TensorRT is known to crash
    os.close(writing)
    outcome = None
    with open(reading, encoding="utf-8") as messages:
        for line in messages:
            if line.endswith("\n"):
                message = json.loads(line)
                if "say" in message:
                    say(message["say"])
                else:
                    outcome = message
    status = os.waitpid(child, 0)[1]
    return outcome or failure(_death(status, kills != board.kills_for_memory() or kills is None, out))


def failure(error: Exception) -> JsonObject:
    if isinstance(error, Fault):
        fault = error
    elif isinstance(error, MemoryError):
        fault = Fault(f"Memory ran out. {LESS_MEMORY}")
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        fault = Fault(NO_DISK)
    elif isinstance(error, OSError):
        fault = Fault(f"{error}. Check that this user may write there.")
    else:
        fault = Fault(f"The worker failed ({type(error).__name__}: {error}). Report this, with the build's log.")
    return {"error": fault.message, "status": fault.status}


def _work(job: JsonObject, files: Dict[str, str], out: str, pipe: int) -> None:
    def send(message: JsonObject) -> None:
        with open(pipe, "w", encoding="utf-8", closefd=False) as stream:
            stream.write(json.dumps(message) + "\n")

    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")  # when memory runs out, lose the build and not sshd or the user's programs
    if (board.jetson() or {}).get("chip") in ("tegra210", "tegra186", "tegra194"):
        os.environ.setdefault("OPENBLAS_CORETYPE", "ARMV8")  # numpy 1.19.5 dies of an illegal instruction without it
    os.environ.setdefault("CUDA_MODULE_LOADING", "LAZY")
    try:
        if job["task"] == "build":
            _start_again_at_fixed_addresses(job, files, out, pipe)
        send({"result": tasks.perform(job, files, out, lambda text: send({"say": text}))})
    except Exception as error:
        if not isinstance(error, Fault):
            with contextlib.suppress(OSError), open(os.path.join(out, tasks.LOG), "a", encoding="utf-8") as log:
                traceback.print_exc(file=log)
        send(failure(error))


def _start_again_at_fixed_addresses(job: JsonObject, files: Dict[str, str], out: str, pipe: int) -> None:
    """TensorRT leaves pieces of pointers in a plan's padding, so random addresses give random bytes.

    Returns if they are fixed already, or if the system does not allow it.
    """
    were_fixed = board.has_fixed_addresses()
    board.fix_addresses()
    if were_fixed or not board.has_fixed_addresses():
        return
    with tempfile.TemporaryFile("w+", dir=out) as work:
        json.dump([sys.path, importer, __name__, job, files, out, pipe], work)
        work.seek(0)
        for descriptor in (pipe, work.fileno()):
            os.set_inheritable(descriptor, True)
        os.execv(sys.executable, [sys.executable, "-B", "-c", RESUME, str(work.fileno())])


def _death(status: int, short_of_memory: bool, out: str) -> Fault:
    number = os.WTERMSIG(status) if os.WIFSIGNALED(status) else None
    if number == signal.SIGKILL and short_of_memory:
        return Fault(f"The build was killed because memory ran out. {LESS_MEMORY}")
    if number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        return Fault(
            f"The build was killed ({signal.Signals(number).name}), by a person or by a watchdog on memory. "
            f"If by the latter: {LESS_MEMORY}"
        )
    how = signal.Signals(number).name if number else f"exit status {os.WEXITSTATUS(status)}"
    return blame(f"TensorRT aborted ({how})", os.path.join(out, tasks.LOG))
