"""Writes a UFF file with its faults repaired, where every repair is certain."""

from pathlib import Path

from enginesmith.backends.uff import order
from enginesmith.base.errors import EnginesmithError
from enginesmith.checks import uff
from enginesmith.checks.findings import Finding, errors, from_error
from enginesmith.checks.platform import Platform
from enginesmith.checks.uff import Checked
from enginesmith.formats.uff import writer
from enginesmith.graph import registration
from enginesmith.graph.core import Graph
from enginesmith.graph.request import Request
from enginesmith.graph.rewriter import Rewriter
from enginesmith.lowering import uff as uff_lowering

# Rewriting a graph would hide these, and not mend them.
BEYOND_REWRITING = "output-name", "input-name", "dangling-input", "operand-count", "training-mode"


def repair(checked: Checked, request: Request, target: Platform, path: Path) -> Checked:
    """The check of the repaired graph. It is written only if that finds no error."""
    assert checked.inferred
    hopeless = [
        found
        for found in errors(checked.findings)
        if found.code in BEYOND_REWRITING or (found.code == "mistranslated" and "--fix" not in found.fix)
    ]
    if hopeless:
        return Checked(hopeless)
    graph, plain = checked.inferred.graph, request._replace(outputs=(), inputs={})
    after = uff.check(graph, plain, target)
    if errors(after.findings):
        try:
            graph = _rewritten(graph.copy())
        except EnginesmithError as error:
            return Checked([*errors(after.findings), *_reason(error, after)])
        after = uff.check(graph, plain, target)
    if not errors(after.findings):
        writer.write(graph, path)
    return after


def _rewritten(graph: Graph) -> Graph:
    inferred = uff_lowering.recover(graph, (), {})
    return order.arrange(Rewriter(inferred, dict(registration.input_layouts(inferred))).run())


def _reason(error: EnginesmithError, after: Checked) -> list[Finding]:
    """Why the rewrite failed, unless that is one of the findings again."""
    named = any(repr(found.node) in str(error) for found in errors(after.findings))
    return [] if named else [from_error("conversion", None, error)]
