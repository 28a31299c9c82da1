"""A target's facts in words, and what is wrong with it."""

from collections.abc import Iterator

from enginesmith.contract import platforms, preflight, releases
from enginesmith.contract.records import JsonObject, TargetFacts

GB = 1 << 30
SMALL_BOARD, ENOUGH_SWAP, ENOUGH_DISK, ENOUGH_MEMORY = 6 * GB, 3.5 * GB, GB, 1.5 * GB
FAMILIES = {
    "SSD": ("FlattenConcat_TRT", "GridAnchor_TRT", "NMS_TRT"),
    "Mask R-CNN": (
        "DetectionLayer_TRT",
        "ProposalLayer_TRT",
        "PyramidROIAlign_TRT",
        "ResizeNearest_TRT",
        "SpecialSlice_TRT",
    ),
}


def errors(facts: TargetFacts) -> list[str]:
    """What stops every build. Each ends in its fix."""
    too_old = preflight.refuse_format(facts, "onnx") and preflight.refuse_format(facts, "uff")
    return list(dict.fromkeys(filter(None, [too_old, *facts["problems"]])))


def _formats(facts: TargetFacts) -> list[str]:
    return [name for name in ("uff", "onnx") if facts["tensorrt"] and not preflight.refuse_format(facts, name)]


def warnings(facts: TargetFacts) -> Iterator[str]:
    """What stops some builds, or slows the engine."""
    memory, mode, clocks = facts["memory"], facts["power_mode"], facts["clocks"]
    if _formats(facts) == ["onnx"]:
        yield f"TensorRT {facts['tensorrt']} has no UFF parser, so its engines are built from ONNX."
    if memory["total"] < SMALL_BOARD and memory["swap_on_disk"] < ENOUGH_SWAP:
        yield (
            f"With {_size(memory['total'])} of memory and {_size(memory['swap_on_disk'])} of swap on disk, "
            "a large build will be killed. Add swap: `sudo fallocate -l 4G /swapfile && sudo chmod 600 /swapfile && "
            "sudo mkswap /swapfile && sudo swapon /swapfile`."
        )
    if memory["available"] < ENOUGH_MEMORY:
        yield (
            f"Only {_size(memory['available'])} of memory is free. Close other programs; "
            "`sudo systemctl isolate multi-user.target` stops the desktop."
        )
    if facts["disk_free"] < ENOUGH_DISK:
        yield f"Only {_size(facts['disk_free'])} of disk is free. Free some, or set `folder` in the targets file."
    if mode and mode["fastest"] not in (None, mode["id"]):
        yield f"Power mode {mode['name']} is not the fastest. With enough power: `sudo nvpmodel -m {mode['fastest']}`."
    if clocks["pinned"] is False:
        yield "The GPU's clock varies, so timings will too. Run `sudo jetson_clocks` before a build or a benchmark."
    if clocks["throttling"]:
        yield f"It is being throttled ({', '.join(clocks['throttling'])}). Check its cooling and its power supply."
    for family, needed in FAMILIES.items() if facts["plugins"] and "uff" in _formats(facts) else ():
        if missing := [name for name in needed if name not in facts["plugins"]]:
            yield (
                f"{family} needs {', '.join(missing)}. Move to JetPack 4.4 or newer, or build TensorRT's open-source "
                "plugins there and add the library to `plugin_libraries` in the targets file."
            )
    if facts["tensorrt"] and not errors(facts) and not releases.has_timing_cache(facts["tensorrt"]):
        yield "This TensorRT has no timing cache, so its engines cannot be rebuilt byte for byte. JetPack 4.6 has one."


def describe(facts: TargetFacts) -> dict[str, str]:
    jetson, gpu, memory, mode = facts["jetson"], facts["gpu"], facts["memory"], facts["power_mode"]
    rows = {
        "board": f"{jetson['model'] or 'Jetson'} ({jetson['chip'] or 'chip unknown'})" if jetson else "not a Jetson"
    }
    if jetson:
        rows["JetPack"] = f"{jetson['jetpack'] or 'unknown'} (L4T {jetson['l4t'] or 'unknown'})"
    if "image" in facts:
        rows["image"] = facts["image"]
    return rows | {
        "Python": f"{facts['python']} on {facts['machine']}, numpy {facts['numpy'] or 'missing'}",
        "TensorRT": facts["tensorrt"] or "missing",
        "builds from": ", ".join(_formats(facts)).upper() or "nothing",
        "CUDA": f"{gpu['cuda']} (the driver's)" if gpu else "not working",
        "GPU": f"{gpu['name']}, compute capability {gpu['compute_capability']}, {_size(gpu['memory'])}"
        if gpu
        else "none",
        "precisions": ", ".join(platforms.precisions(gpu)) if gpu else "none",
        "DLA cores": str(facts["dla_cores"]),
        "memory": f"{_size(memory['available'])} free of {_size(memory['total'])}",
        "swap": f"{_size(memory['swap'])}, of which {_size(memory['swap_on_disk'])} on disk",
        "disk": f"{_size(facts['disk_free'])} free",
        "power mode": describe_power(mode, facts["clocks"]),
        "plugins": ", ".join(facts["plugins"]) or "none",
    }


def describe_power(mode: JsonObject | None, clocks: JsonObject) -> str:
    parts = [f"{mode['name'] or 'mode'} ({mode['id']})" if mode else "none"]
    if clocks["gpu_mhz"]:
        parts.append(f"GPU at {clocks['gpu_mhz']} of {clocks['gpu_max_mhz']} MHz")
    if clocks["throttling"] is not None:
        parts.append(f"throttled by {', '.join(clocks['throttling'])}" if clocks["throttling"] else "not throttled")
    return ", ".join(parts)


def _size(count: float) -> str:
    return f"{count / GB:.1f} GB" if count >= GB else f"{int(count) >> 20} MB"
