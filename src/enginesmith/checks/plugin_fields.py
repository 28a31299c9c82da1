"""Faults in a plugin's fields that need no shapes to see. Those with a certain repair are repaired."""

import math
from collections.abc import Iterator

from enginesmith.catalogue.spec import Plugin
from enginesmith.checks.findings import CONVERT, REPAIR, SILENT, Finding, finding
from enginesmith.checks.platform import Platform
from enginesmith.graph.core import Node

NUMBER_TYPES = {"int": int, "ints": int, "float": float, "floats": float}
# Scripts for TensorRT 5 and 6 load a FlattenConcat_TRT of their own, which has no fields.
NEEDED_SINCE = {"axis": (7, 0), "ignoreBatch": (8, 5)}
NEVER_SET = "shareLocation", "backgroundLabelId", "isNormalized"  # by NMS_TRT itself


def check(node: Node, plugin: Plugin, platform: Platform) -> Iterator[Finding]:
    yield from _check_types(node, plugin)
    if plugin.name == "FlattenConcat_TRT":
        yield from _check_flatten_concat(node, plugin, platform)
    elif plugin.name == "NMS_TRT":
        yield from _check_nms(node)
    elif plugin.name.startswith("GridAnchor"):
        yield from _check_anchors(node)


def _check_types(node: Node, plugin: Plugin) -> Iterator[Finding]:
    """The Python type of a value in a config.py decides its type in the file, and plugins check it strictly."""
    fields = node.attrs["fields"]
    for name, value in fields.items():
        wanted = NUMBER_TYPES.get(plugin.fields[name].kind) if name in plugin.fields else None
        items = value if isinstance(value, list) else [value]
        if wanted and any(type(item) is not wanted for item in items):
            exact = all(
                isinstance(item, int | float) and math.isfinite(item) and wanted(item) == item for item in items
            )
            cause = f"{node} has {name} = {value!r}, but reads it as {'floats' if wanted is float else 'integers'}."
            message = "Assertion `fields[i].type == PluginFieldType::...' failed"
            yield finding("plugin-field", node.name, cause, tensorrt_message=message, fix=REPAIR if exact else CONVERT)
            if exact:
                fields[name] = list(map(wanted, items)) if isinstance(value, list) else wanted(value)


def _check_flatten_concat(node: Node, plugin: Plugin, platform: Platform) -> Iterator[Finding]:
    fields = node.attrs["fields"]
    if missing := [name for name, since in NEEDED_SINCE.items() if name not in fields and platform.release >= since]:
        cause = f"{node} lacks {' and '.join(missing)}, as in scripts for older releases than {platform}."
        message = "Assertion failed: mConcatAxisID == 1 || mConcatAxisID == 2 || mConcatAxisID == 3, or a crash"
        yield finding("plugin-field", node.name, cause, tensorrt_message=message, fix=REPAIR)
        node.attrs["fields"] = plugin.defaults() | fields
    if fields.get("ignoreBatch"):
        yield _silent(node, "has ignoreBatch set, so only a batch's first image is right", severity="warning")


def _check_nms(node: Node) -> Iterator[Finding]:
    fields = node.attrs["fields"]
    if missing := [name for name in NEVER_SET if name not in fields]:
        problem = f"lacks {' and '.join(missing)}, for which it takes whatever its memory holds"
        yield _silent(node, problem, severity="warning", outcome="unknown")
    threshold = fields.get("confidenceThreshold")
    if isinstance(threshold, float) and threshold >= 1 and fields.get("confSigmoid"):
        yield _silent(node, f"has confidenceThreshold = {threshold:g}, which no score exceeds, so it detects nothing")


def _check_anchors(node: Node) -> Iterator[Finding]:
    variance, ratios = (node.attrs["fields"].get(name) for name in ("variance", "aspectRatios"))
    if isinstance(variance, float) or (isinstance(variance, list) and len(variance) < 4):
        yield _silent(node, f"has variance = {variance}, but always reads four values")
    if isinstance(ratios, list) and any(isinstance(ratio, float) and ratio <= 0 for ratio in ratios):
        yield _silent(node, "has one of aspectRatios that is not above 0, so those anchors have no size")


def _silent(node: Node, problem: str, **changes: str) -> Finding:
    changes = {"outcome": "wrong", "tensorrt_message": SILENT, **changes}
    return finding("plugin-field", node.name, f"{node} {problem}.", **changes)
