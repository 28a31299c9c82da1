"""The plugins that come with TensorRT, and those that a recipe declares."""

from collections.abc import Iterable, Mapping
from typing import Any

from enginesmith.catalogue import general, rcnn, ssd
from enginesmith.catalogue.spec import Field, Plugin
from enginesmith.contract.versions import numbers

CATALOGUE = {plugin.name: plugin for module in (general, ssd, rcnn) for plugin in module.PLUGINS}


def including(declarations: Iterable[Mapping[str, Any]]) -> dict[str, Plugin]:
    """The catalogue with a recipe's own plugins. One that only names a library for a known plugin changes nothing."""
    known = dict(CATALOGUE)
    for declared in declarations:
        if declared["name"] not in CATALOGUE or declared.get("fields"):
            fields = {name: Field(kind) for name, kind in declared.get("fields", {}).items()}
            inputs = tuple(declared.get("inputs") or ())
            outputs = [inputs.index(o) if isinstance(o, str) else tuple(o) for o in declared.get("outputs") or ()]
            known[declared["name"]] = Plugin(declared["name"], fields, inputs or None, None, outputs=outputs)
    return known


def release(version: str | None) -> tuple[int, ...]:
    """A TensorRT version as (major, minor). An unknown one is taken to be the last that reads UFF."""
    return (*numbers(version or "8.6"), 0)[:2]
