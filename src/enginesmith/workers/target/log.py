"""TensorRT's log: capturing it, and turning a failure in it into a fault."""

import contextlib
import os
import re
import sys
from typing import Iterator

from ...contract.faults import LESS_MEMORY, MODEL, Fault, first_error

_NO_MEMORY = re.compile(r"out of memory|OutOfMemory|bad_alloc|Cannot allocate memory", re.IGNORECASE)


class Refusal(Exception):
    """TensorRT failed at something. The reason is only in its log."""


def blame(event: str, log_path: str) -> Fault:
    """The fault for something that TensorRT did, such as "TensorRT aborted"."""
    with open(log_path, encoding="utf-8", errors="replace") as file:
        cause = first_error(file.read())
    if cause and _NO_MEMORY.search(cause):
        return Fault(f"{event}, because memory ran out ({cause}). {LESS_MEMORY}")
    if cause:
        return Fault(f"{event}: {cause.rstrip('.')}. Correct the model or its surgery at that node.", MODEL)
    return Fault(f"{event}, and gave no reason. Check that the plugin libraries were built for this TensorRT.")


@contextlib.contextmanager
def logged(log_path: str) -> Iterator[None]:
    """Send all that is printed, by C++ too, to a file, and turn a `Refusal` into a fault with its cause."""
    sys.stdout.flush()
    saved = {number: os.dup(number) for number in (1, 2)}
    with open(log_path, "ab") as log:
        for number in saved:
            os.dup2(log.fileno(), number)
    try:
        yield
    except Refusal as refusal:
        raise blame(str(refusal), log_path) from None
    finally:
        sys.stdout.flush()
        for number, copy in saved.items():
            os.dup2(copy, number)
            os.close(copy)
