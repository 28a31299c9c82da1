"""Draws a model's scopes as SVG, from top to bottom."""

from html import escape

from enginesmith.base.text import spell_shape
from enginesmith.inspection.summary import ScopeSummary, Summary

WIDTH, HEIGHT, GAP_ACROSS, GAP_DOWN = 230, 44, 24, 22
MOST_LETTERS = 32
STYLE = (
    "rect{fill:#eef2f8;stroke:#5b6b85} .plugin rect{fill:#fdf0d9} .end rect{fill:#dff2e1}"
    "path{fill:none;stroke:#8894a8}"
    "text{font:11px monospace;text-anchor:middle;fill:#444} .name{font-weight:bold;fill:#111}"
)


def draw(summary: Summary) -> str:
    rows: dict[str, int] = {}
    places: dict[str, tuple[int, int]] = {}
    taken: dict[int, int] = {}
    for scope in summary["scopes"]:
        row = rows[scope["name"]] = max((rows[name] + 1 for name in scope["reads"] if name in rows), default=0)
        column = taken[row] = taken.get(row, -1) + 1
        places[scope["name"]] = 4 * GAP_ACROSS + column * (WIDTH + GAP_ACROSS), GAP_DOWN + row * (HEIGHT + GAP_DOWN)
    ends = {entry["name"] for entry in (*summary["inputs"], *summary["outputs"])}
    plugins = {plugin["plugin"] for plugin in summary["plugins"]}
    edges = [_edge(places[name], places[scope["name"]]) for scope in summary["scopes"] for name in scope["reads"]]
    boxes = [
        _box(scope, places[scope["name"]], "plugin" if plugins & set(scope["ops"]) else "end" * (scope["name"] in ends))
        for scope in summary["scopes"]
    ]
    width = max((x for x, _ in places.values()), default=0) + WIDTH + GAP_ACROSS
    height = max((y for _, y in places.values()), default=0) + HEIGHT + GAP_DOWN
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" style="background:#fff">'
    return "\n".join([head, f"<style>{STYLE}</style>", *edges, *boxes, "</svg>\n"])


def _edge(start: tuple[int, int], end: tuple[int, int]) -> str:
    (x, y), (to_x, to_y) = start, end
    if to_y - y == HEIGHT + GAP_DOWN:
        return f'<path d="M{x + WIDTH // 2} {y + HEIGHT}L{to_x + WIDTH // 2} {to_y}"/>'
    bend = min(abs(to_y - y) // 5, 5 * GAP_ACROSS)  # a longer edge passes beside the boxes between
    y, to_y = y + HEIGHT // 2, to_y + HEIGHT // 2
    return f'<path d="M{x} {y}C{x - bend} {y} {to_x - bend} {to_y} {to_x} {to_y}"/>'


def _box(scope: ScopeSummary, place: tuple[int, int], style: str) -> str:
    def line(text: str, down: int, more: str = "") -> str:
        shown = text if len(text) <= MOST_LETTERS else f"{text[: MOST_LETTERS - 3]}..."
        return f'<text x="{WIDTH // 2}" y="{down}"{more}>{_text(shown)}</text>'

    title = f"<title>{_text(scope['name'])}: {scope['nodes']} nodes, {scope['parameters']:,} parameters</title>"
    lines = (
        line(scope["name"], 13, ' class="name"')
        + line(", ".join(scope["ops"]), 26)
        + line(spell_shape(scope["shape"]), 39)
    )
    frame = f'<rect width="{WIDTH}" height="{HEIGHT}" rx="5"/>'
    return f'<g class="{style}" transform="translate({place[0]} {place[1]})">{title}{frame}{lines}</g>'


def _text(text: str) -> str:
    return escape("".join(letter if letter.isprintable() else "?" for letter in text))
