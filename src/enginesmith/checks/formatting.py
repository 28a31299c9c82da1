"""Findings as text and as JSON."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

from enginesmith.checks.findings import Finding, FindingRecord, Verdict, errors, verdict
from enginesmith.checks.uff import Checked
from enginesmith.contract.signature import Registration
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


class CheckReport(TypedDict):
    verdict: Verdict
    inputs: dict[str, Registration]  # how to register each with TensorRT's parser
    outputs: dict[str, list[int]]  # as the parser shapes them
    checked: list[str]
    not_checked: list[str]
    findings: list[FindingRecord]


class Repair(CheckReport):
    """The findings after the repairs."""

    path: Path | None  # None if a fault remains, so that nothing was written


class CheckResult(CheckReport):
    tensorrt: str
    jetpack: str | None
    fix: NotRequired[Repair]


def result(checked: Checked) -> CheckReport:
    inputs, outputs = {}, {}
    if parser := checked.parser:
        inputs = dict(parser.registrations)
        for name in parser.inferred.graph.outputs:
            if name in parser.held:
                outputs[name] = list(parser.held[name].layout.shape)
                for index, shape in enumerate(parser.inferred[name].others, 1):
                    outputs[f"{name}_{index}"] = list(at_least_three(shape[1:]))
    return CheckReport(
        verdict=verdict(checked.findings),
        inputs=inputs,
        outputs=outputs,
        checked=list(checked.covered),
        not_checked=list(checked.left),
        findings=[found.record() for found in checked.findings],
    )


def faults(report: CheckReport) -> list[Finding]:
    return errors(Finding(**found) for found in report["findings"])


def text(report: CheckReport, title: str) -> str:
    lines = paragraphs(Finding(**found) for found in report["findings"])
    for name, how in report["inputs"].items():
        planes = ", and give it the image in planes" if how["permutation"] else ""
        lines.append(f"Register input {name!r} as {tuple(how['shape'])}, order {how['order']}{planes}.")
    lines += [f"Output {name!r} has shape {tuple(shape)}." for name, shape in report["outputs"].items()]
    scope = {"Checked": report["checked"], "Not checked": report["not_checked"]}
    lines += [f"{label}: {'; '.join(items)}." for label, items in scope.items() if items]
    count = len(faults(report))
    return "\n".join([*lines, f"{title}: {OUTCOMES[report['verdict']]} ({count} error{'s' * (count != 1)})."])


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
