"""Values of a model's flags, as users write them."""

import contextlib
from typing import Any


def value_of(written: Any) -> bool | float:
    """Quotes and letter case change nothing."""
    import json

    with contextlib.suppress(ValueError):
        written = json.loads(written.lower()) if isinstance(written, str) else written
    if not isinstance(written, int | float) or not abs(written) < 2**63:
        raise ValueError("must be true, false or a number")
    return written
