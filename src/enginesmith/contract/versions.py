"""Version numbers, and pins of them."""

import re
from typing import Any, Dict, Tuple


def numbers(version: str) -> Tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version))


def unmet_pins(pins: Dict[str, str], versions: Dict[str, str]) -> Dict[str, Any]:
    """The packages that miss their pin, as {name: version or None}. The pin 8.2 admits 8.2.1, and 1.14.0 1.14.0+nv."""
    return {
        name: versions.get(name)
        for name, pin in pins.items()
        if not re.match(re.escape(pin) + r"($|[.+])", versions.get(name, ""))
    }
