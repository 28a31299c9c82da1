"""Whole processes, timed side by side."""

import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Command(NamedTuple):
    words: Sequence[str | Path]
    env: Mapping[str, str] = {}
    before: Callable[[], object] = lambda: None  # runs before each measurement, and is not timed


class Figures(NamedTuple):
    seconds: float  # the median
    fastest: float
    slowest: float
    mebibytes: float  # the median of the peak resident size, mapped files included

    def __str__(self) -> str:
        return f"{self.seconds:.2f} ({self.fastest:.2f} to {self.slowest:.2f})"


def run(command: Command) -> tuple[float, float]:
    """Seconds and peak MiB of one run. A failure ends the benchmark."""
    command.before()
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(command.words, env=os.environ | dict(command.env), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(map(str, command.words))} failed:\n{log.read().decode(errors='replace')[-2000:]}")
    return seconds, usage.ru_maxrss / 1024


def side_by_side(commands: Sequence[Command], runs: int, warming: int = 1) -> list[Figures]:
    """Run the commands in turn, `runs` times over, after the rounds that warm the file cache."""
    rounds = [[run(command) for command in commands] for _ in range(warming + runs)][warming:]
    figures = []
    for results in zip(*rounds, strict=True):
        seconds, sizes = zip(*results, strict=True)
        figures.append(Figures(statistics.median(seconds), min(seconds), max(seconds), statistics.median(sizes)))
    return figures


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "unknown CPU")
    return f"{model}, {len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|" + "---|" * len(cells))
