"""What would stop a build, found from a probe's facts before the slow part. It imports nothing heavy."""

from typing import Optional, Sequence

from . import platforms, releases
from .faults import HOST, LESS_MEMORY, USAGE, Fault
from .records import EngineSettings, PlatformId, TargetFacts

MB = 1 << 20
BUILDER_MEMORY = 700 * MB  # the least that TensorRT's builder takes, before any model
COPIES_OF_WEIGHTS = 3  # in the parser, in the builder and in the plan


def identity(facts: TargetFacts) -> PlatformId:
    gpu = facts["gpu"]
    return {
        "tensorrt": facts["tensorrt"],
        "gpu": gpu["name"],
        "compute_capability": gpu["compute_capability"],
        "multiprocessors": gpu["multiprocessors"],
        "machine": facts["machine"],
        "l4t": (facts["jetson"] or {}).get("l4t"),
    }


def refuse_format(facts: TargetFacts, model_format: str) -> Optional[str]:
    return releases.refuse_format(facts["tensorrt"], model_format) if facts["tensorrt"] else None


def require_tensorrt(facts: TargetFacts) -> None:
    if not facts["tensorrt"]:
        raise Fault(facts["problems"][0])


def require_working(facts: TargetFacts, model_format: str) -> None:
    if facts["problems"] or refuse_format(facts, model_format):
        raise Fault(refuse_format(facts, model_format) or facts["problems"][0])


def check(facts: TargetFacts, model_format: str, plugins: Sequence[str], settings: EngineSettings) -> None:
    """Raise a fault if this machine cannot build the model with these settings."""
    require_working(facts, model_format)
    version, gpu, precision = facts["tensorrt"], facts["gpu"], settings["precision"]
    missing = sorted(set(plugins) - set(facts["plugins"]))
    if missing:
        raise Fault(
            f"TensorRT {version} has no plugin named {', '.join(missing)}. Build a library that provides it for "
            "this machine (NVIDIA's are in its TensorRT repository), and name it in engine.plugin_libraries."
        )
    offered = platforms.precisions(gpu)
    if precision not in offered:
        raise Fault(
            f"{gpu['name']} (compute capability {gpu['compute_capability']}) has no fast {precision.upper()}. "
            f"Set engine.precision to {' or '.join(offered)}."
        )
    if precision in ("fp16", "int8") and not releases.has_precision_flags(version):
        raise Fault(f"TensorRT {version} takes precisions from the model alone. Convert the model itself, or use fp32.")
    if settings["dla"] is not None:
        if precision not in ("fp16", "int8"):
            raise Fault("A DLA computes only in FP16 or INT8. Set engine.precision to one of them.", USAGE)
        if settings["dla"] >= facts["dla_cores"]:
            raise Fault(f"There is no DLA core {settings['dla']}: it has {facts['dla_cores']}. Change engine.dla.")
    if (settings["workspace_mb"] or 0) * MB > gpu["memory"]:
        raise Fault(f"The GPU has {gpu['memory'] // MB} MB, less than engine.workspace_mb. Lower that, or remove it.")


def check_room(facts: TargetFacts, model_size: int) -> None:
    """Raise a fault if the build cannot fit. Passing is no promise that it will."""
    needed = BUILDER_MEMORY + COPIES_OF_WEIGHTS * model_size
    free = facts["memory"]["available"] + facts["memory"]["swap_free"]
    if 0 < free < needed:
        raise Fault(f"The build needs at least {needed // MB} MB of memory, and {free // MB} MB is free. {LESS_MEMORY}")
    if facts["disk_free"] < 2 * model_size + MB:
        raise Fault(
            f"The build needs about {2 * model_size // MB + 1} MB of disk, and {facts['disk_free'] // MB} MB is free. "
            "Free some space, or give the target another `folder` in the targets file.",
            HOST,
        )


def workspace(facts: TargetFacts, settings: EngineSettings) -> int:
    """A quarter of the GPU's memory, as a power of two. It ignores what is free, so that builds repeat."""
    if settings["workspace_mb"]:
        return settings["workspace_mb"] * MB
    return int(min(1 << (facts["gpu"]["memory"] // 4).bit_length() - 1, 4096 * MB))
