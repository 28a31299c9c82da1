"""A build's report: one HTML page that needs no other file. It is made from the manifest, and nothing pins it."""

import base64
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from enginesmith.base.text import spell_shape
from enginesmith.contract.delivery import measured
from enginesmith.results import plot
from enginesmith.results.folder import REPORT, write_report
from enginesmith.results.manifest import Benchmark, Manifest, basis
from enginesmith.store.cache import Store

TEMPLATE = Path(__file__).with_name("report.html.jinja")
DAMAGE = LookupError, TypeError, ValueError, AttributeError


def write(store: Store, folder: Path, manifest: Manifest) -> None:
    """The page is kept in the store, so that a build with nothing to do need not load Jinja."""
    benchmarks = list(_benchmarks(folder, manifest))
    rendered = store.stage(
        "report", [manifest, benchmarks], lambda _: page(manifest, benchmarks, store.root / "report")
    )
    write_report(folder / REPORT, rendered.result)


def page(manifest: Manifest, benchmarks: list[Benchmark], compiled: Path | None = None) -> str:
    """`compiled` is a folder to keep the compiled template in."""
    import jinja2

    def whole(caller: Callable[[], str]) -> str:
        """Records are carried over from the manifest that was in the folder, which anyone may have edited."""
        with suppress(jinja2.UndefinedError, *DAMAGE):
            return caller()
        return "<p>The manifest's record of this is incomplete. Build again to renew it.</p>"

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE.parent),
        bytecode_cache=jinja2.FileSystemBytecodeCache(str(compiled)) if compiled else None,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shape": spell_shape, "measured": measured, "timings": plot.timings, "picture": _picture}
    return environment.get_template(TEMPLATE.name).render(manifest=manifest, benchmarks=benchmarks, whole=whole) + "\n"


def _picture(benchmark: Benchmark) -> str:
    svg = plot.of_benchmark(benchmark).encode(errors="backslashreplace")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _benchmarks(folder: Path, manifest: Manifest) -> Iterator[Any]:
    """A file there that is not a benchmark of this build is passed over."""
    for path in sorted(folder.glob("bench/*.json")):
        with suppress(OSError, *DAMAGE):
            benchmark = json.loads(path.read_bytes())
            if benchmark["basis"] == basis(manifest) and plot.of_benchmark(benchmark):
                yield benchmark
