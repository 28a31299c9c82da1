"""An input's sizes as people type them."""

import re

MAX_SIZE = 2**31 - 1  # TensorRT's dimensions are 32-bit


def of(value: object) -> list[int]:
    """From a list of numbers, or from text."""
    return parse(",".join(map(str, value)) if isinstance(value, list | tuple) else str(value))


def parse(text: str) -> list[int]:
    """The sizes in "28x28x1" or "28,28,1"."""
    words = re.split(r"\s*[xX\u00d7,]\s*", text.strip(" []()"))
    if not all(re.fullmatch("[0-9]{1,10}", word) and 0 < int(word) <= MAX_SIZE for word in words):
        raise ValueError("must be positive sizes without the batch, such as 28x28x1")
    return [int(word) for word in words]
