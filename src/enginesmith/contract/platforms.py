"""Facts about Jetson boards and GPUs."""

from typing import List, Optional

from .records import Gpu, PlatformId
from .versions import numbers

JETPACKS = {
    "28.2.0": "3.2", "28.2.1": "3.3",
    "32.1.0": "4.2", "32.2.0": "4.2.1", "32.2.1": "4.2.2", "32.2.3": "4.2.3", "32.3.1": "4.3",
    "32.4.2": "4.4 DP", "32.4.3": "4.4", "32.4.4": "4.4.1", "32.5.0": "4.5", "32.5.1": "4.5.1", "32.5.2": "4.5.1",
    "32.6.1": "4.6", "32.7.1": "4.6.1", "32.7.2": "4.6.2", "32.7.3": "4.6.3", "32.7.4": "4.6.4", "32.7.5": "4.6.5",
    "32.7.6": "4.6.6",
    "35.1.0": "5.0.2", "35.2.1": "5.1", "35.3.1": "5.1.1", "35.4.1": "5.1.2", "35.5.0": "5.1.3", "35.6.0": "5.1.4",
    "35.6.1": "5.1.5", "35.6.2": "5.1.5", "35.6.4": "5.1.6",
    "36.2.0": "6.0 DP", "36.3.0": "6.0", "36.4.0": "6.1", "36.4.3": "6.2", "36.4.4": "6.2.1", "36.5.0": "6.2.2",
    "38.2.0": "7.0", "38.4.0": "7.1", "39.2.0": "7.2",
}  # fmt: skip


def jetpack(l4t: str) -> Optional[str]:
    return JETPACKS.get(".".join(map(str, (*numbers(l4t), 0, 0)[:3])))


def precisions(gpu: Gpu) -> List[str]:
    """The precisions that a GPU has fast arithmetic for."""
    capability = numbers(gpu["compute_capability"])
    has = {
        "fp32": True,
        "tf32": capability >= (8, 0),
        "fp16": capability >= (5, 3) and capability != (6, 1),
        "int8": capability >= (6, 1) and capability != (6, 2),
    }
    return [name for name, present in has.items() if present]


def mismatch(platform: PlatformId, version: str, gpu: Gpu) -> Optional[str]:
    """Why an engine of this platform cannot run with this TensorRT and GPU, if it cannot."""
    if platform["tensorrt"] != version:
        return f"it was built with TensorRT {platform['tensorrt']}, and this is {version}"
    if (platform["gpu"], platform["compute_capability"]) != (gpu["name"], gpu["compute_capability"]):
        return "it was built for {gpu} (compute capability {compute_capability}), ".format(**platform) + (
            "and this is {name} ({compute_capability})".format(**gpu)
        )
    return None
