"""The stage that checks a build's UFF file without running it."""

from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from enginesmith.base.errors import ModelError
from enginesmith.contract.records import TargetFacts
from enginesmith.graph.request import Request
from enginesmith.sources.base import Source

if TYPE_CHECKING:
    from enginesmith.checks.findings import FindingRecord

# The engine stage takes care of these. It looks for plugins once the recipe's libraries are loaded.
HANDLED = "plugin-needed", "plugin-missing", "extra-binding"


class _Outcome(TypedDict):
    findings: list["FindingRecord"]
    errors: list[str]


def findings(source: Source, facts: TargetFacts | None = None) -> list["FindingRecord"]:
    """What the checks find, in general or for a target with these facts. An error stops the build."""
    model, plugins = source.uff(facts["tensorrt"] if facts else None), source.settings.get("plugins", [])
    sizes = {each["name"]: each["shape"] for each in model.signature["inputs"]}

    def check(_: Path) -> _Outcome:
        from enginesmith.checks import formatting, platform, uff
        from enginesmith.checks.findings import errors
        from enginesmith.formats.uff import reader

        target = platform.of_target(facts) if facts else platform.Platform()
        found = uff.check(reader.read(model.path), Request(inputs=sizes, plugins=plugins), target).findings
        found = [each for each in found if each.code not in HANDLED]
        return {"findings": [each.record() for each in found], "errors": formatting.paragraphs(errors(found))}

    target = facts and [facts["tensorrt"], facts["jetson"], facts["plugins"], facts["memory"]["total"]]
    result = source.store.stage("check", [model.sha256, sizes, plugins, target], check).result
    if result["errors"]:
        raise ModelError("\n".join(["The UFF file would not give a right engine.", *result["errors"]]).rstrip())
    return result["findings"]


def warnings(found: list["FindingRecord"], precision: str) -> list[str]:
    relevant = [each for each in found if each["code"] != "fp16-overflow" or precision in ("fp16", "int8")]
    return [f"{each['cause']} {each['fix']} [{each['code']}]" for each in relevant if each["severity"] == "warning"]
