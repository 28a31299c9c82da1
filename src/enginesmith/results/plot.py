"""A bar chart as SVG, and a benchmark as one."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from enginesmith.contract.records import Measurement, Timing
from enginesmith.results.manifest import Benchmark

WIDTH, LABELS, BARS = 820, 300, 430
TOP, ROW = 64, 26


class Bar(NamedTuple):
    label: str
    value: float
    part: float  # of the value, drawn darker


def bars(title: str, caption: str, rows: Sequence[Bar]) -> str:
    scale = BARS / max(row.value for row in rows)
    height = TOP + ROW * len(rows) + 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" '
        'font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="12" y="24" font-size="16" font-weight="bold">{escape(title)}</text>',
        f'<text x="12" y="44" fill="#555">{escape(caption)}</text>',
    ]
    for index, row in enumerate(rows):
        y = TOP + ROW * index
        parts += [
            f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{escape(row.label)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{row.value * scale:.1f}" height="18" fill="#9ecae1"/>',
            f'<rect x="{LABELS}" y="{y}" width="{row.part * scale:.1f}" height="18" fill="#08519c"/>',
            f'<text x="{LABELS + row.value * scale + 6:.1f}" y="{y + 14}">{row.value:.3f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def timings(report: Benchmark) -> list[tuple[Measurement, str, Timing]]:
    """Each row with each way of launching it that was timed."""
    modes = [(row, {"enqueue": row.get("plain"), "CUDA graph": row.get("cuda_graph")}) for row in report["rows"]]
    return [(row, name, times) for row, timed in modes for name, times in timed.items() if times]


def of_benchmark(report: Benchmark) -> str:
    rows = [
        Bar(
            f"{row['precision'].upper()}, batch {row['batch']}, {mode}{'' if row['agrees'] else ' (disagrees)'}",
            times["per_image_ms"],
            min(times["per_image_ms"], times["gpu_ms"] / row["batch"]),
        )
        for row, mode, times in timings(report)
    ]
    title = "{} on {gpu} with TensorRT {tensorrt}".format(report["name"], **report["platform"])
    return bars(title, "Milliseconds per image. Dark: on the GPU. Light: copies and waiting.", rows)
