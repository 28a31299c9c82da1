"""The command line. `enginesmith` and `invoke` both end up in `main`, which turns every failure into a status."""

import atexit
import gc
import importlib
import io
import os
import signal
import sys

from enginesmith.base import progress, urls
from enginesmith.base.errors import EnginesmithError, HostError, UsageError, suggest
from enginesmith.base.version import __version__
from enginesmith.tasks.command import Task, registry, reported, show

# Searched in this order and imported only as far as needed. None imports anything heavy at its top.
MODULES = (
    "convert",
    "init",
    "build",
    "check",
    "verify",
    "locks",
    "toolchains",
    "targets",
    "bench",
    "sharing",
    "store",
    "testing",
)
INTERRUPTED = 130


def all_tasks() -> dict[str, Task]:
    for module in MODULES:
        _load(module)
    return registry


def main(words: list[str] | None = None, program: str = "enginesmith") -> int:
    """Run one command line and return its exit status."""
    words = sys.argv[1:] if words is None else words
    _prepare_process()
    reported.clear()
    try:
        with progress.shown():
            _dispatch(program, words)
        return 0
    except SystemExit as end:  # after a task's help, or with a shell's own status
        return int(end.code or 0)
    except BrokenPipeError:  # the reader has seen enough, as `head` has
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return HostError.status
    except KeyboardInterrupt:
        message, status = "Interrupted. Finished stages are kept: run the command again to go on.", INTERRUPTED
    except Exception as error:
        if os.environ.get("ENGINESMITH_DEBUG"):
            raise
        known = _explain(error)
        message, status = urls.redact(str(known), words), known.status
    try:
        print(f"error: {message}", file=sys.stderr)
        if "--json" in words and not reported:
            show(lambda: {"error": message, "status": status}, list, as_json=True)
        sys.stdout.flush()
    except OSError:  # nobody is reading any more; keep Python from trying again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def _prepare_process() -> None:
    # Being terminated must unwind like Ctrl-C, so that containers and partial files are removed.
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is no reason to fail
        sys.stdout.reconfigure(errors="backslashreplace")
    # A conversion is short. A fifth of it would go to searching its graph for garbage and starting idle threads.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _load(module: str) -> None:
    importlib.import_module(f"{__name__}.{module}")


def _dispatch(program: str, words: list[str]) -> None:
    name, *rest = words or ["--help"]
    if name in ("--version", "-V"):
        print(f"enginesmith {__version__}")
    elif name not in ("--help", "-h", "help", "--list", "-l"):
        _find(program, name).run(program, rest)
    elif rest:
        _find(program, rest[0]).run(program, ["--help"])
    else:
        width = max(map(len, all_tasks()))
        print(f"usage: {program} TASK [ARGUMENTS]\n\ntasks:")
        print(*(f"  {task.name:{width}}  {task.summary}" for task in registry.values()), sep="\n")
        print(f"\n`{program} TASK --help` describes a task.")


def _find(program: str, name: str) -> Task:
    for module in MODULES:
        _load(module)
        if name in registry:
            return registry[name]
    raise UsageError(f"There is no task {name!r}.{suggest(name, registry) or f' See `{program} --list`.'}")


def _explain(error: Exception) -> EnginesmithError:
    if isinstance(error, EnginesmithError | OSError | MemoryError):
        from enginesmith.api.arguments import explained

        return explained(error)
    return HostError(
        f"enginesmith itself failed ({type(error).__name__}: {error}). "
        "Run the command again with ENGINESMITH_DEBUG=1, and report what it prints."
    )
