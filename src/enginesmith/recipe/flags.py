"""Values of a model's flags, as users write them."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

from enginesmith.base.errors import UsageError

HELP = "a value for one of the model's own switches, as is_training=false; may be repeated"


def value_of(written: Any) -> bool | float:
    """Quotes and letter case change nothing."""
    with contextlib.suppress(ValueError):
        written = json.loads(written.lower()) if isinstance(written, str) else written
    if not isinstance(written, int | float) or not abs(written) < 2**63:
        raise ValueError("must be true, false or a number")
    return written


def parse(words: Sequence[str]) -> dict[str, bool | float]:
    """From the words that follow each --flag."""
    found: dict[str, bool | float] = {}
    for word in words:
        name, _, text = (part.strip() for part in word.rpartition("="))
        if not name:
            raise UsageError(f"--flag {word} lacks a name or a value. Write it as NAME=false.")
        if name in found:
            raise UsageError(f"--flag gives {name} twice. Keep one.")
        try:
            found[name] = value_of(text)
        except ValueError as error:
            raise UsageError(f"In --flag {word}, what follows `=` {error}.") from None
    return found
