"""The folder that an engine is delivered in, and the record that describes it.

It can be copied to a board as it is. Paths in its files are relative to it.
"""

import json
import pkgutil
import re
import shlex
from typing import Dict, List, Optional

from . import releases, versions
from .records import BuiltPlan, EngineRecord, EngineSettings, JsonObject, ModelSummary, Verification
from .settings import PLAN
from .signature import Preprocessing

FORMAT = 1
RECORD, DEEPSTREAM = "engine.json", "deepstream.txt"
RUNTIME = "enginesmith_runtime"
RUNTIME_MODULES = {
    "contract": ("__init__", "compatibility", "faults", "platforms", "records", "releases", "signature", "versions"),
    "workers/target": ("__init__", "cuda", "log", "runtime", "session", "tensorrt_api"),
}
NETWORK_MODES = {"fp32": 0, "tf32": 0, "int8": 1, "fp16": 2}
COLOR_FORMATS = {"RGB": 0, "BGR": 1, "GRAY": 2}


def record(
    model: ModelSummary,
    settings: EngineSettings,
    built: BuiltPlan,
    verification: Verification,
    sha256: str,
    libraries: List[str],
) -> EngineRecord:
    result: EngineRecord = {
        "format": FORMAT,
        "model": model,
        "engine": {"file": PLAN, "sha256": sha256},
        "platform": built["platform"],
        "settings": {**settings, "workspace_mb": built["workspace_mb"]},
        "bindings": built["bindings"],
        "explicit_batch": built["explicit_batch"],
        "libraries": libraries,
        "verification": verification,
        "build_seconds": built["seconds"],
        "notes": list(built["notes"]),
    }
    if verification["weak"]:
        result["notes"].append(
            "The model's outputs hardly differ between the samples, so agreeing with them proves little. "
            "Set the recipe's engine.samples to real inputs."
        )
    version = built["platform"]["tensorrt"]
    if not releases.has_timing_cache(version):
        result["notes"].append(
            f"TensorRT {version} has no timing cache (8.0 brought it), so each build of this engine gives other bytes."
        )
    return {**result, "trtexec": trtexec(result)}


def disagreement(verification: Verification, precision: str) -> str:
    """Why an engine is not delivered."""
    if verification["passed"] is None:
        return f"The {precision.upper()} engine was not verified. {verification['problem']}"
    if precision == "fp32":
        step = "Choose earlier outputs to find the node where they part, or widen engine.tolerance if this is harmless."
    else:
        step = "Use fp32, let `enginesmith tune` find the layers that need it, or widen engine.tolerance."
    return f"The {precision.upper()} engine disagrees with the original model: {verification['problem']}. {step}"


def companions(engine: EngineRecord) -> Dict[str, bytes]:
    """The files that go beside the plan."""
    files = {RECORD: json.dumps(engine, indent=2) + "\n", DEEPSTREAM: deepstream(engine)}
    files[f"{RUNTIME}/__init__.py"] = "from .workers.target.runtime import Fault, load  # noqa: F401\n"
    names = [f"{folder}/{module}.py" for folder, modules in RUNTIME_MODULES.items() for module in modules]
    package = __name__.partition(".")[0]
    sources = {f"{RUNTIME}/{name}": pkgutil.get_data(package, name) or b"" for name in [*names, "workers/__init__.py"]}
    return dict(sources, **{name: text.encode() for name, text in files.items() if text})


def summary(engine: EngineRecord) -> List[str]:
    """Lines for a person, to follow the plan's path."""
    settings, platform, verification = engine["settings"], engine["platform"], engine["verification"]
    lines = [
        f"{settings['precision'].upper()}, batch {settings['batch']}, for {platform['gpu']} "
        f"with TensorRT {platform['tensorrt']}"
    ]
    for binding in engine["bindings"]:
        shape = "x".join(map(str, binding["shape"]))
        role = "extra output" if binding["role"] == "extra" else binding["role"]
        lines.append(f"{role} {binding['name']}: {binding['dtype']} {shape} {binding['layout'] or ''}".rstrip())
    for name, report in verification["outputs"].items():
        lines.append(f"{name} agrees with the original on {verification['samples']} samples: {measured(report)}")
    return [*lines, f"in its folder, on the target: {engine['trtexec']}", *engine["notes"]]


def measured(report: JsonObject) -> str:
    """What the comparison of one output found, in a few words."""
    if "confident" in report:
        words = "{confident_matched} of {confident} confident detections, and {matched} of {expected} in all"
    elif "matched" in report:
        words = "{matched} of {expected} detections"
    elif "decisions" in report:
        words = "{same} of {decisions} decisions" + (", typical error {typical:.2g}" if "typical" in report else "")
    else:
        words = "" if report.get("error") is None else "largest error {error:.2g}"
    return words.format(**report)


def trtexec(engine: EngineRecord) -> str:
    settings, release = engine["settings"], versions.numbers(engine["platform"]["tensorrt"])
    words = ["/usr/src/tensorrt/bin/trtexec" if engine["platform"]["l4t"] else "trtexec"]
    words.append(f"--{'loadEngine' if release >= (5, 1) else 'engine'}={PLAN}")
    if not engine["explicit_batch"]:
        words.append(f"--batch={settings['batch']}")
    if settings["dla"] is not None:
        words.append(f"--useDLACore={settings['dla']}")
    if settings["cuda_graph"] and release >= (7,):
        words.append("--useCudaGraph")
    if release >= (6,):
        words += [f"--{'staticPlugins' if release >= (8, 6) else 'plugins'}={path}" for path in engine["libraries"]]
    elif engine["libraries"]:
        words = ["env", f"LD_PRELOAD={':'.join(engine['libraries'])}", *words]
    return " ".join(map(shlex.quote, words))


def deepstream(engine: EngineRecord) -> str:
    """A config for nvinfer, or nothing if the engine does not take exactly one image."""
    inputs = [binding for binding in engine["bindings"] if binding["role"] == "input"]
    image = inputs[0]
    if len(inputs) > 1 or len(image["shape"]) != 3 or image["permutation"] not in (None, [2, 0, 1]):
        return ""
    settings, is_planar = engine["settings"], image["layout"] == "NCHW"
    channels = image["shape"][0 if is_planar else 2]
    if channels not in (1, 3):
        return ""
    outputs = [_key_file_text(binding["name"]) for binding in engine["bindings"] if binding["role"] != "input"]
    lines = [
        f"# nvinfer settings for {_key_file_text(engine['model']['name'])}, written by enginesmith.",
        "[property]",
        "gie-unique-id=1",
        f"model-engine-file={PLAN}",
        f"batch-size={settings['batch']}",
        f"network-mode={NETWORK_MODES[settings['precision']]}",
        f"output-blob-names={';'.join(outputs)}",
    ]
    if not engine["explicit_batch"]:
        lines.append("force-implicit-batch-dim=1")
    if not is_planar:
        lines += ["# Needs DeepStream 6. For older ones, build with `input_layout: planar`.", "network-input-order=1"]
    if settings["dla"] is not None:
        lines += ["enable-dla=1", f"use-dla-core={settings['dla']}"]
    lines += _preprocessing(engine["model"]["preprocessing"], channels)
    lines += ["# Every output is attached to its frame as NvDsInferTensorMeta.", "network-type=100"]
    lines.append("output-tensor-meta=1")
    for binding in engine["bindings"]:
        columns = ", ".join(binding.get("columns") or ())
        if columns:
            lines.append(f"# Each row of {_key_file_text(binding['name'])} holds: {columns}.")
    libraries = [_key_file_text(path) for path in engine["libraries"]]
    lines += [f"custom-lib-path={path}" for path in libraries[:1]]
    lines += [f"# nvinfer loads one library. Put {path} in LD_PRELOAD." for path in libraries[1:]]
    return "\n".join(lines) + "\n"


def _preprocessing(steps: Optional[Preprocessing], channels: int) -> List[str]:
    """nvinfer computes net-scale-factor * (pixel - offsets)."""
    color = "GRAY" if channels == 1 else steps["channels"] if steps else "RGB"
    lines = [f"model-color-format={COLOR_FORMATS[color]}"]
    if not steps:
        return [
            *lines,
            "# The recipe has no engine.preprocessing, so pixels go in from 0 to 255.",
            "net-scale-factor=1",
        ]
    offsets = ";".join(map(repr, (steps["mean"] * channels)[:channels]))
    lines += [f"net-scale-factor={steps['scale']!r}", f"offsets={offsets}"]
    if steps["resize"] == "pad":
        return [*lines, "maintain-aspect-ratio=1", "symmetric-padding=1"]
    return [*lines, "maintain-aspect-ratio=0"]


def _key_file_text(text: str) -> str:
    return re.sub(r"[\\;]", r"\\\g<0>", text).replace("\n", "\\n").replace("\r", "\\r")
