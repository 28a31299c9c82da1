"""What a check can find. A code never changes its meaning."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypedDict, cast

Severity = Literal["error", "warning", "note"]
Verdict = Literal["right", "wrong", "refused", "abort", "unknown"]

SILENT = "None: the engine builds and runs."
CONVERT = "Convert the original model with enginesmith."
REPAIR = "`check --fix` repairs it."


class Kind(NamedTuple):
    severity: Severity
    outcome: Verdict  # what TensorRT does about it
    message: str  # what it would print
    fix: str


KINDS = {
    # The file
    "output-name": Kind("error", "refused", "Output ... was not found in the graph", "Use one of the graph's names."),
    "input-name": Kind("error", "refused", "Invalid number of Dimensions 0", "Use one of the graph's names."),
    "input-order": Kind("error", "refused", "kernel weights has count ... but ... was expected", ""),
    "input-sizes": Kind("warning", "unknown", "None, if the right sizes are registered.", "Give them with --input."),
    "dangling-input": Kind("error", "refused", "Graph error: ... is not in the graph", CONVERT),
    "operand-count": Kind("error", "refused", "Validator error: ... Invalid number of inputs", CONVERT),
    "operand-order": Kind("error", "abort", "Assertion `isRegisteredConst(node.inputs(1))' failed", REPAIR),
    "weight-size": Kind("error", "refused", "kernel weights has count ... but ... was expected", CONVERT),
    "lost-value": Kind("error", "refused", "constant weights has count 0 but 1 was expected", CONVERT),
    "shape": Kind("error", "refused", "error while computing output extent", CONVERT),
    "unsupported-op": Kind("error", "refused", "Validator error: ... Unsupported operation", CONVERT),
    "training-mode": Kind(
        "error",
        "refused",
        "constant weights has count 0 but 1 was expected",
        "Freeze the model in inference mode, or give enginesmith its .h5, checkpoint or SavedModel.",
    ),
    "conversion": Kind("error", "refused", "None: no file can be written for TensorRT.", ""),
    # What the parser makes of it
    "parser-refuses": Kind("error", "refused", "UffParser: Parser error", REPAIR),
    "parser-aborts": Kind("error", "abort", "An assertion or a segmentation fault in the parser.", REPAIR),
    "wrong-result": Kind("error", "wrong", SILENT, REPAIR),
    "mistranslated": Kind("error", "wrong", SILENT, CONVERT),
    "missing-transpose": Kind("error", "wrong", SILENT, REPAIR),
    # Plugins
    "plugin-inputs": Kind("error", "abort", "Assertion `nbInputDims == 3' failed", REPAIR),
    "plugin-field": Kind("error", "abort", "An assertion in the plugin.", "Convert the model with the right value."),
    "plugin-missing": Kind(
        "error",
        "refused",
        "Validator error: ... Unsupported operation",
        "Build a library that provides it for the target, and declare it under the recipe's `plugins`.",
    ),
    "plugin-unchecked": Kind(
        "warning",
        "unknown",
        "None, if its inputs and fields are right.",
        "To check the rest, declare it with its `outputs` under a recipe's `plugins`.",
    ),
    "plugin-release": Kind("error", "wrong", SILENT, CONVERT),
    "plugin-needed": Kind(
        "note",
        "right",
        "getPluginCreator could not find plugin",
        "Call init_libnvinfer_plugins, and load any library of your own, before parsing or loading the engine.",
    ),
    "extra-binding": Kind(
        "note",
        "right",
        "Input/output name not found in network",
        "Give that binding a buffer too, and name it to trtexec with another --output.",
    ),
    # The target
    "no-parser": Kind("error", "refused", "module 'tensorrt' has no attribute 'UffParser'", "Convert it to .onnx."),
    "old-release": Kind(
        "warning",
        "unknown",
        "Invalid global read of size 16 in cuScale::scale ... is misaligned",
        "Move to JetPack 4.6 (Nano, TX1, TX2), 5.1 (Xavier) or 6.0 (Orin).",
    ),
    "op-too-new": Kind(
        "warning", "unknown", "Validator error: ... Unsupported operation", "Use JetPack 4.2.1 or later."
    ),
    "fp16-overflow": Kind(
        "warning",
        "right",
        "Weights ... are out of FP16 range; the results hold NaN or infinity",
        "Build in FP32, or name these layers in the recipe's engine.fp32_layers.",
    ),
    "bad-weights": Kind("error", "wrong", SILENT, "The training diverged: use an earlier checkpoint."),
    "memory": Kind(
        "warning",
        "right",
        "Killed",
        "Stop the desktop, add 4 GB of swap on disk, or lower the recipe's engine.workspace_mb.",
    ),
    # The source
    "rewritten": Kind("note", "right", "None from enginesmith's file.", "Keep to the built-in converter."),
    "onnx-only": Kind(
        "warning",
        "unknown",
        "Validator error: ... Unsupported operation",
        "`build` takes it through ONNX, and `verify` compares that with the original.",
    ),
    "no-route": Kind(
        "error",
        "refused",
        "None: no file can be written for this TensorRT.",
        "Move to JetPack 4.4 or later, or choose outputs that come before those nodes.",
    ),
    "other-route": Kind("note", "unknown", "None.", "Run `enginesmith build`, which checks what it makes."),
    "lambda-layer": Kind(
        "warning",
        "right",
        "bad marshal data",
        "If loading fails, give the model's Python definition with its weights.",
    ),
    "custom-layer": Kind("warning", "right", "Unknown layer", "Give the file that defines it as `custom_objects`."),
    "no-architecture": Kind("error", "refused", "No model found in config file", "Give its .json or .py with --with."),
    "layers-only": Kind("note", "unknown", "None.", "Run `enginesmith freeze`, or convert it to .pb, and check again."),
}


class FindingRecord(TypedDict):
    """A `Finding` as JSON."""

    code: str
    severity: Severity
    node: str | None
    cause: str
    tensorrt_message: str
    fix: str
    outcome: Verdict


class Finding(NamedTuple):
    code: str
    severity: Severity
    node: str | None
    cause: str
    tensorrt_message: str
    fix: str
    outcome: Verdict

    def record(self) -> FindingRecord:
        return cast(FindingRecord, self._asdict())


def finding(code: str, node: str | None, cause: str, **changes: Any) -> Finding:
    kind = KINDS[code]
    return Finding(code, kind.severity, node, cause, kind.message, kind.fix, kind.outcome)._replace(**changes)


def from_error(code: str, node: str | None, error: Exception, **changes: Any) -> Finding:
    """An error's message names the cause, and its last sentence the next step."""
    cause, stop, fix = str(error).replace("\n", " ").rpartition(". ")
    return finding(code, node, cause + "." if stop else fix, **{"fix": fix if stop else CONVERT, **changes})


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [found for found in findings if found.severity == "error"]


def verdict(findings: Iterable[Finding]) -> Verdict:
    """What TensorRT would do. It stops at the first fault that it notices, and those come first.

    A warning that the result may be wrong leaves the verdict open.
    """
    doubts = (found for found in findings if found.severity == "error" or found.outcome in ("wrong", "unknown"))
    outcomes = [found.outcome if found.severity == "error" else "unknown" for found in doubts]
    loud = (outcome for outcome in outcomes if outcome in ("refused", "abort"))
    return next(loud, "wrong" if "wrong" in outcomes else "unknown" if outcomes else "right")
