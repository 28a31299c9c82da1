"""Progress. Any thread may call these.

While it is `shown`, it goes to standard error: live bars on a terminal, plain lines in a file. At other times each line
goes to the logger "enginesmith".
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from enginesmith.base import urls

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

QUICK_SECONDS = 0.5  # work that ends sooner is not worth loading rich for
LOG_EVERY_SECONDS = 10.0

_is_shown = False
_lock = threading.RLock()
_display: "Progress | None" = None
_thread = threading.local()  # .work is the innermost work that this thread has announced


@contextmanager
def shown() -> Iterator[None]:
    global _is_shown
    before, _is_shown = _is_shown, True
    try:
        yield
    finally:
        _is_shown = before


def say(text: str) -> None:
    """Print one line, with no secret of any URL in it."""
    text = urls.redact(text)
    with _lock:
        if not _is_shown:
            import logging

            logging.getLogger("enginesmith").info(text)
        elif _display is None:
            print(text, file=sys.stderr, flush=True)
        else:
            _display.console.out(text, highlight=False)


@contextmanager
def activity(label: str) -> Iterator[None]:
    """Announce work of unknown length, and show that it is still going."""
    with transfer(label, None):
        yield


@contextmanager
def transfer(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Announce work on `total` bytes. Call the yielded function with each count of bytes done."""
    say(label)
    work = _Work(label, total)
    watcher = threading.Thread(target=work.draw if _is_shown and sys.stderr.isatty() else work.log, daemon=True)
    outer, _thread.work = getattr(_thread, "work", None), work
    if outer:
        outer.inner = work
    watcher.start()
    try:
        yield work.advance
    finally:
        _thread.work = outer
        work.finished.set()
        watcher.join()


class _Work:
    def __init__(self, label: str, total: int | None) -> None:
        self.label, self.total, self.done = label, total, 0
        self.started = time.monotonic()
        self.finished = threading.Event()
        self.inner: _Work | None = None

    def advance(self, count: int) -> None:
        with _lock:
            self.done += count

    def amount(self) -> str:
        seconds = f"{time.monotonic() - self.started:.0f} s"
        if self.total:
            return f"{self.done / 1e6:.1f} of {self.total / 1e6:.1f} MB, {seconds}"
        return f"{self.done / 1e6:.1f} MB, {seconds}" if self.done else seconds

    def log(self) -> None:
        while not self.finished.wait(LOG_EVERY_SECONDS):
            if self.inner is None or self.inner.finished.is_set():
                say(f"{self.label} ({self.amount()})")

    def draw(self) -> None:
        if self.finished.wait(QUICK_SECONDS):
            return
        with _row(self.label, self.total) as (display, row):
            while True:
                display.update(row, completed=self.done, amount=self.amount())
                if self.finished.wait(0.1):
                    return


@contextmanager
def _row(label: str, total: int | None) -> Iterator[tuple["Progress", "TaskID"]]:
    """A row of the one live display, which lasts as long as it has rows."""
    global _display
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    with _lock:
        if _display is None:
            columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[amount]}")
            _display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            _display.start()
        display = _display
        row = display.add_task(label, total=total, amount="")
    try:
        yield display, row
    finally:
        with _lock:
            display.remove_task(row)
            if not display.tasks:
                display.stop()
                _display = None
