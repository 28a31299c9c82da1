"""A build's report: one HTML page that needs no other file. It is made from the manifest, and nothing pins it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from enginesmith.contract.delivery import measured
from enginesmith.contract.records import (
    Binding,
    JsonObject,
)
from enginesmith.results import folder as artifacts
from enginesmith.results import plot
from enginesmith.sources import uff
from enginesmith.store.cache import fingerprint

FILE = artifacts.REPORT
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
OUTCOMES = {True: ("good", "agrees"), False: ("bad", "disagrees"), None: ("open", "not verified")}
SEVERITIES = {"error": "bad", "warning": "open", "note": "plain"}
STYLE = """
:root { color-scheme: light dark; --line: #8884; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: .3rem; } h2 { margin-top: 2rem; border-bottom: 1px solid var(--line); } h3 { font-size: 1rem; }
h1, h3, p, li, code { overflow-wrap: anywhere; }
.scroll { overflow-x: auto; margin: .8rem 0; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: .3rem 1rem .3rem 0; border-bottom: 1px solid var(--line); }
th { font-size: .85rem; opacity: .7; }
code { font-size: .85rem; } td code { display: inline-block; min-width: 11em; } img { max-width: 100%; }
.good, .bad, .open, .plain { padding: .1rem .5rem; border-radius: .3rem; color: #fff; background: #59636e; }
td .good, td .bad, td .open, td .plain { white-space: nowrap; }
.good { background: #1a7f37; } .bad { background: #c62828; } .open { background: #9a6700; }
"""


class Html(str):
    """Markup. Every other value is escaped where it enters the page."""


def basis(manifest: Mapping[str, Any]) -> str:
    """What a benchmark was measured on. The report shows only those of the build that it describes."""
    return fingerprint([manifest["recipe"], manifest["inputs"]])


def write(folder: Path, manifest: Manifest) -> None:
    artifacts.write_report(folder / FILE, page(manifest, list(_benchmarks(folder, manifest))))


def page(manifest: Manifest, benchmarks: Sequence[Html]) -> str:
    sections = {
        "Verification": _verification(manifest),
        "Findings": _findings(manifest),
        "Bindings": _bindings(manifest.get("bindings", ())),
        "Engines": _engines(manifest),
        "Benchmarks": benchmarks
        or [_tag("p", "None of this build. ", _tag("code", "enginesmith bench"), " adds them.")],
        "Provenance": _provenance(manifest),
    }
    parts = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _tag("title", manifest["name"], ": build report"),
        f"<style>{STYLE}</style></head><body>",
        _tag("h1", manifest["name"]),
        *_whole(_headline(manifest)),
    ]
    for title, content in sections.items():
        parts += [_tag("h2", title), *_whole(content)]
    return "\n".join([*parts, "</body></html>\n"])


def _whole(section: Iterable[Html]) -> list[Html]:
    """Records are carried over from the manifest that was in the folder, which anyone may have edited."""
    try:
        return list(section)
    except (LookupError, TypeError, ValueError, AttributeError):
        return [_tag("p", "The manifest's record of this is incomplete. Build again to renew it.")]


def _tag(name: str, *content: Any, kind: str = "") -> Html:
    inner = "".join(part if isinstance(part, Html) else escape(str(part)) for part in content)
    return Html(f'<{name} class="{kind}">{inner}</{name}>' if kind else f"<{name}>{inner}</{name}>")


def _code(text: Any) -> Html:
    return _tag("code", text)


def _table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> Html:
    lines = [_tag("tr", *(_tag("th", cell) for cell in head))] if head else []
    lines += [_tag("tr", *(_tag("td", "" if cell is None else cell) for cell in row)) for row in rows]
    return _tag("div", _tag("table", *lines), kind="scroll")


def _list(items: Iterable[str]) -> Html:
    return _tag("ul", *(_tag("li", item) for item in items))


def _headline(manifest: Manifest) -> Iterator[Html]:
    engines = manifest["engines"]
    passed = [report["passed"] for report in manifest.get("verification", {}).values()]
    if False in passed:
        kind, text = "bad", "The converted model failed its check on the CPU"
    elif failed := [record["target"] for record in engines if "error" in record]:
        kind, text = "bad", f"No engine for {', '.join(failed)}"
    elif engines and all(record["verification"]["passed"] for record in engines):
        kind, text = "good", "Built, and verified in TensorRT"
    elif passed and all(passed):
        kind, text = "good", "Verified on the CPU; no engine yet"
    else:
        kind, text = "open", "Not verified"
    yield _tag("p", _tag("span", text, kind=kind))


def _verification(manifest: Manifest) -> Iterator[Html]:
    reports = {(name, "onnxruntime"): report for name, report in manifest.get("verification", {}).items()}
    for record in manifest["engines"]:
        if "error" not in record:
            reports[record["target"], f"TensorRT {record['platform']['tensorrt']}"] = record["verification"]
    if not reports:
        yield _tag("p", "The build stopped before this stage.")
        return
    rows, remarks = [], []
    for (name, runtime), report in reports.items():
        for output, found in (report.get("outputs") or {"": {}}).items():
            kind, word = OUTCOMES[report["passed"]]
            result = _tag("span", word, kind=kind)
            rows.append([name, runtime, _code(output), result, report.get("samples"), _measure(found, report)])
        if report["problem"]:
            remarks.append(f"{name}: {report['problem']} {(report.get('divergence') or {}).get('text', '')}")
        if "loss" in report:
            remarks.append(f"{name} agrees only with {report['reference']}. Without them, {report['loss']}.")
        if report.get("weak"):
            remarks.append(f"{name}: the outputs hardly differ between the samples, so agreeing proves little.")
    reference = uff.REFERENCE if "source.uff.graph" in manifest["inputs"] else "the original model"
    yield _tag("p", f"Compared with {reference}. An error is a share of the output's largest value.")
    yield _table(["What", "Run in", "Output", "Result", "Samples", "Measured"], rows)
    yield _list(remarks)


def _measure(found: JsonObject, report: JsonObject) -> str:
    if "matched" in found or "decisions" in found:
        return measured(found)
    if found.get("error") is None:
        return ""
    return f"error {found['error']:.1e}, limit {report['tolerance']['tensors']:.1e}"


def _findings(manifest: Manifest) -> Iterator[Html]:
    if findings := manifest.get("findings"):
        rows = [
            [
                _tag("span", each["severity"], kind=SEVERITIES[each["severity"]]),
                _code(each["code"]),
                each["cause"],
                each["fix"],
            ]
            for each in findings
        ]
        yield _table(["Severity", "Code", "Cause", "Fix"], rows)
    else:
        is_checked = "findings" in manifest and "model.uff" in manifest["artifacts"]
        yield _tag(
            "p", "The checks found nothing in model.uff." if is_checked else "No UFF file has passed the checks."
        )
    if manifest.get("notes"):
        yield from (_tag("h3", "Notes"), _list(manifest["notes"]))


def _bindings(bindings: Sequence[Binding]) -> Iterator[Html]:
    def details(binding: Binding) -> str:
        if how := binding.get("register"):
            return f"For the UFF parser: {_spell(how['shape'])}, {how['order']}"
        return f"Columns: {', '.join(binding['columns'])}" if binding.get("columns") else ""

    rows = [
        [each["role"], _code(each["name"]), each["dtype"], _spell(each["shape"]), each.get("layout"), details(each)]
        for each in bindings
    ]
    head = ["Role", "Name", "Type", "Shape", "Layout", "Details"]
    yield _table(head, rows) if rows else _tag("p", "The build stopped before they were known.")


def _spell(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "1"


def _engines(manifest: Manifest) -> Iterator[Html]:
    if not manifest["engines"]:
        yield _tag("p", "None. Build on a machine with TensorRT, or name one with ", _code("--target"), ".")
    for record in manifest["engines"]:
        yield _tag("h3", record["target"])
        if "error" in record:
            yield _tag("p", _tag("span", "failed", kind="bad"), " ", record["error"])
            continue
        settings = record["settings"]
        rows = [
            ["For", "{gpu} with TensorRT {tensorrt}".format(**record["platform"])],
            ["Settings", f"{settings['precision'].upper()}, batch {settings['batch']}"],
            ["File", _code(f"{record['folder']}/{record['engine']['file']}")],
            ["SHA-256", _code(record["engine"]["sha256"])],
            ["To time it", _code(record["trtexec"])],
        ]
        yield from (_table([], rows), *_bindings(record["bindings"]), _list(record["notes"]))


def _benchmarks(folder: Path, manifest: Manifest) -> Iterator[Html]:
    """A file there that is not a benchmark of this build is passed over."""
    for path in sorted(folder.glob("bench/*.json")):
        try:
            result = json.loads(path.read_bytes())
            if result["basis"] == basis(manifest):
                yield from list(_benchmark(result))
        except (OSError, ValueError, LookupError, TypeError):
            continue


def _benchmark(result: JsonObject) -> Iterator[Html]:
    import base64

    picture = base64.b64encode(plot.of_benchmark(result).encode(errors="backslashreplace")).decode()
    yield Html(f'<img alt="Milliseconds per image, as in the table below" src="data:image/svg+xml;base64,{picture}">')
    rows = [
        [
            *(row["precision"].upper(), row["batch"], mode, "yes" if row["agrees"] else "NO"),
            *(f"{ms:.3f}" for ms in (times["latency_ms"]["median"], times["latency_ms"]["p99"], times["per_image_ms"])),
            f"{times['images_per_second']:.1f}",
        ]
        for row, mode, times in plot.timings(result)
    ]
    yield _table(["Precision", "Batch", "Launch", "Agrees", "Median ms", "p99 ms", "ms per image", "Images/s"], rows)
    failed = [row for row in result["rows"] if "error" in row]
    yield _list(f"{row['precision'].upper()}, batch {row['batch']} was not built: {row['error']}" for row in failed)


def _provenance(manifest: Manifest) -> Iterator[Html]:
    toolchain, onnx = manifest["toolchain"], manifest.get("onnx")
    facts = {
        "Written by": f"enginesmith {manifest['enginesmith']}",
        "Recipe": _code(manifest["recipe"]),
        "Family": manifest.get("family"),
        "UFF": "model.uff" in manifest["artifacts"]
        and f"{manifest['nodes']} nodes; converter: {manifest['converter']}",
        "ONNX": onnx and "{nodes} nodes, opset {opset}; converter: {converter}".format(**onnx),
        "Plugins": ", ".join(manifest.get("plugins", ())),
        "Toolchain": _tag("span", toolchain["name"], " ", _code(toolchain["digest"])),
        **{f"Image for {name}": _code(image) for name, image in manifest["images"].items()},
    }
    yield _table([], [[name, value] for name, value in facts.items() if value])
    rows = [
        [_code(key), " in ".join(filter(None, (record.get("member"), record["source"]))), _code(record["sha256"])]
        for key, record in manifest["inputs"].items()
    ]
    yield _table(["Input", "From", "SHA-256"], rows)
    yield _table(["Result", "SHA-256"], [[name, _code(digest)] for name, digest in manifest["artifacts"].items()])
    packages = _table(["Package", "Version"], toolchain["packages"].items())
    yield _tag("details", _tag("summary", f"The toolchain's {len(toolchain['packages'])} packages"), packages)
