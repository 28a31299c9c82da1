"""Shapes and tables as text."""

from collections.abc import Sequence


def spell_shape(shape: Sequence[int | None] | None) -> str:
    """As in 28x28x1. A size that is not fixed is a question mark."""
    return "x".join("?" if size is None or size < 0 else str(size) for size in shape or ())


def table(rows: Sequence[Sequence[str]], text_columns: int | None = None) -> list[str]:
    """Aligned lines. Columns after the first `text_columns` hold numbers, and are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    count = len(widths) if text_columns is None else text_columns
    return [
        "  ".join(f"{cell:{'<' if at < count else '>'}{widths[at]}}" for at, cell in enumerate(row)).rstrip()
        for row in rows
    ]
