"""From a model to a plan."""

import contextlib
import fnmatch
import os
import time
from typing import Any, Callable, Dict, List

from ...contract import preflight
from ...contract.faults import USAGE, Fault
from ...contract.records import BuiltPlan, EngineSettings, JsonObject, TargetFacts
from ...contract.settings import PLAN, TIMING_CACHE
from . import board, calibration, cuda, network, rewrites, tensorrt_api

# Layers that only move data. They have no precision of their own to fix.
NO_ARITHMETIC = {"CONSTANT", "SHUFFLE", "CONCATENATION", "SLICE", "SHAPE", "GATHER", "IDENTITY", "PADDING"}


def build(
    job: JsonObject, files: Dict[str, str], out: str, facts: TargetFacts, say: Callable[[str], None]
) -> BuiltPlan:
    settings, signature, model_format = job["settings"], job["signature"], job["model_format"]
    batch, precision = settings["batch"], settings["precision"]

    def parse(into: tensorrt_api.Builder) -> Any:
        return network.parse(into, model_format, files, signature, batch)

    started = time.monotonic()
    say("Parsing the model")
    builder = tensorrt_api.Builder(explicit_batch=model_format == "onnx")
    weights = [parse(builder)]
    if settings["rewrites"] and tensorrt_api.can_rewire() and not builder.explicit_batch:
        weights += rewrites.apply(settings["rewrites"], builder, parse, job.get("nms_fields", {}))
    bindings = network.Boundary(builder, batch).adapt(signature, settings["input_layout"] == "planar")
    layers = _configure(builder, settings, facts)
    if not settings["library_tactics"]:
        builder.drop_library_tactics(signature["plugins"])
    timed = builder.set_timing_cache(read(files["timing_cache"]) if "timing_cache" in files else b"")
    say(f"Building the {precision.upper()} engine{' from its timing cache' if timed else ''}")
    with contextlib.closing(cuda.Stream()) as stream:
        if precision == "int8":
            calibrator = calibration.calibrator(files["calibration"], bindings, builder, batch, stream)
            builder.set_calibrator(calibrator)
        _write(os.path.join(out, PLAN), builder.build())
    cache = builder.timing_cache()
    if cache is not None:
        _write(os.path.join(out, TIMING_CACHE), cache)
    notes = []
    if "timing_cache" in files and not timed:
        notes.append("TensorRT did not accept the locked timing cache. Run `enginesmith lock --target` for a new one.")
    if cache is not None and not board.has_fixed_addresses():
        notes.append("This system keeps addresses random, as Docker does, so a rebuild may differ in unused bytes.")
    if not tensorrt_api.can_rewire() and any(binding.get("permutation") for binding in bindings):
        notes.append(f"TensorRT {facts['tensorrt']} cannot add a transpose, so the engine takes the parser's layout.")
    return {
        "notes": notes,
        "explicit_batch": builder.explicit_batch,
        "bindings": bindings,
        "layers": layers,
        "platform": preflight.identity(facts),
        "workspace_mb": preflight.workspace(facts, settings) // preflight.MB,
        "used_timing_cache": timed,
        "seconds": round(time.monotonic() - started, 2),
    }


def _configure(builder: tensorrt_api.Builder, settings: EngineSettings, facts: TargetFacts) -> List[str]:
    """Returns the names of the layers whose precision can be chosen, in order."""
    precision = settings["precision"]
    builder.set_batch(settings["batch"])
    builder.set_workspace(preflight.workspace(facts, settings))
    builder.allow("tf32", precision != "fp32")
    builder.allow("fp16", precision in ("fp16", "int8") and facts["gpu"]["compute_capability"] != "6.1")
    builder.allow("int8", precision == "int8")
    if settings["dla"] is not None:
        builder.use_dla(settings["dla"])
    layers = {layer.name: layer for layer in network.layers(builder.network) if _computes(layer)}
    for pattern in settings["fp32_layers"]:
        chosen = _select(list(layers), pattern)
        if not chosen:
            some = ", ".join(list(layers)[-3:])
            raise Fault(f"engine.fp32_layers: no layer matches {pattern!r}. Use names such as {some}.", USAGE)
        builder.obey_layer_precisions()
        for name in chosen:
            layers[name].precision = builder.trt.float32
            for index in range(layers[name].num_outputs):
                if layers[name].get_output(index).dtype == builder.trt.float32:
                    layers[name].set_output_type(index, builder.trt.float32)
    return list(layers)


def _select(names: List[str], pattern: str) -> List[str]:
    """A pattern is a name, a run such as "conv1 .. conv5", or has wildcards."""
    first, _, last = pattern.partition(" .. ")
    if first in names and (last or first) in names:
        return names[names.index(first) : names.index(last or first) + 1]
    return [name for name in names if fnmatch.fnmatchcase(name, pattern)]


def _computes(layer: Any) -> bool:
    moves = str(layer.type).rpartition(".")[2] in NO_ARITHMETIC
    return not moves and tensorrt_api.dtype_name(layer.get_output(0).dtype) == "float32"


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, content: Any) -> None:
    with open(path, "wb") as file:
        file.write(content)
