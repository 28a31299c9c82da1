"""Findings as text and as JSON."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from enginesmith.checks.findings import Finding, errors, verdict
from enginesmith.checks.uff import Checked
from enginesmith.graph.layout import at_least_three

SEVERITIES = "error", "warning", "note"
MOST_NAMED = 20
OUTCOMES = {
    "right": "no fault found in what was checked",
    "wrong": "it would build, and give wrong results",
    "refused": "it would be refused",
    "abort": "it would abort",
    "unknown": "not everything could be checked",
}


def result(checked: Checked) -> dict[str, Any]:
    """The verdict, the findings, and how to register each input and what comes out, as TensorRT's parser sees it."""
    summary: dict[str, Any] = {"verdict": verdict(checked.findings), "inputs": {}, "outputs": {}}
    if parser := checked.parser:
        summary["inputs"] = dict(parser.registrations)
        for name in parser.inferred.graph.outputs:
            if name in parser.held:
                summary["outputs"][name] = list(parser.held[name].layout.shape)
                for index, shape in enumerate(parser.inferred[name].others, 1):
                    summary["outputs"][f"{name}_{index}"] = list(at_least_three(shape[1:]))
    summary |= {"checked": list(checked.covered), "not_checked": list(checked.left)}
    return summary | {"findings": [found._asdict() for found in checked.findings]}


def text(checked: Checked, title: str) -> str:
    summary, lines = result(checked), paragraphs(checked.findings)
    for name, how in summary["inputs"].items():
        planes = ", and give it the image in planes" if how["permutation"] else ""
        lines.append(f"Register input {name!r} as {tuple(how['shape'])}, order {how['order']}{planes}.")
    lines += [f"Output {name!r} has shape {tuple(shape)}." for name, shape in summary["outputs"].items()]
    scope = {"Checked": checked.covered, "Not checked": checked.left}
    lines += [f"{label}: {'; '.join(items)}." for label, items in scope.items() if items]
    count = len(errors(checked.findings))
    return "\n".join([*lines, f"{title}: {OUTCOMES[summary['verdict']]} ({count} error{'s' * (count != 1)})."])


def paragraphs(findings: Iterable[Finding]) -> list[str]:
    """The worst first. Findings that differ only in names and numbers are told once."""
    groups: dict[tuple[str, ...], list[Finding]] = {}
    for found in sorted(findings, key=lambda found: SEVERITIES.index(found.severity)):
        groups.setdefault((found.code, re.sub(r"'[^']*'|\[[^\]]*\]|\d+", "", found.cause), found.fix), []).append(found)
    return [_paragraph(group) for group in groups.values()]


def _paragraph(group: Sequence[Finding]) -> str:
    first, others = group[0], [str(found.node) for found in group[1:]]
    lines = [f"{first.severity} [{first.code}]{f' {first.node}' if first.node else ''}", first.cause]
    if others:
        more = f" and {len(others) - MOST_NAMED} more" * (len(others) > MOST_NAMED)
        lines.append(f"Also at: {', '.join(others[:MOST_NAMED])}{more}")
    return "\n  ".join([*lines, f"TensorRT's message: {first.tensorrt_message}", f"Fix: {first.fix}"]) + "\n"
