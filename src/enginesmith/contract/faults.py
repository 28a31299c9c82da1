"""Failures, and finding their cause in what TensorRT printed."""

import re
from typing import Optional

MODEL, USAGE, HOST = 1, 2, 3  # the exit statuses
LESS_MEMORY = (
    "Close other programs (a desktop takes about 1 GB), add 4 GB of swap on disk, "
    "or lower the recipe's engine.workspace_mb or engine.batch."
)

_ERROR = re.compile(r"\[E\] |\[F\] |ERROR: |[Aa]ssertion|what\(\):|CHECK failed|Function not implemented")
_PREFIX = re.compile(r"^(\[[^\]]*\] )*(ERROR: )?")
_HARMLESS = re.compile(r"Could not register plugin creator")


class Fault(Exception):
    """A failure whose message names the cause and ends in the next step."""

    def __init__(self, message: str, status: int = HOST) -> None:
        super().__init__(message)
        self.message, self.status = message, status


def first_error(log: str) -> Optional[str]:
    """Later errors mostly follow from the first."""
    for line in log.splitlines():
        if _ERROR.search(line) and not _HARMLESS.search(line):
            return _PREFIX.sub("", line.strip())[:600]
    return None
