"""What the machine says about itself, read without TensorRT, CUDA or root."""

import ctypes
import glob
import os
import platform
import re
import shutil
import subprocess
from typing import Dict, List, Optional

from ...contract import platforms
from ...contract.records import JsonObject

# Bits of nvidia-smi's clocks_throttle_reasons that mean a slowdown.
SLOWDOWNS = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
GPU_CLOCKS = re.compile(r"gpu|gp10b|gv11b|ga10b")
ADDR_NO_RANDOMIZE, ASK_PERSONALITY = 0x40000, 0xFFFFFFFF


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except (OSError, TypeError):  # sysfs answers some reads with EAGAIN, which surfaces as TypeError
        return ""


def _ask(*command: str) -> str:
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.decode(errors="replace")


def _find(pattern: str, text: str) -> Optional[str]:
    match = re.search(pattern, text, re.MULTILINE)
    return match.group(1) if match else None


def describe(folder: str) -> JsonObject:
    """`folder` is where builds would be written."""
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder) or "."
    return {
        "machine": platform.machine(),
        "python": platform.python_version(),
        "jetson": jetson(),
        "memory": memory(),
        "disk_free": shutil.disk_usage(folder).free,
        "power_mode": power_mode(),
    }


def jetson() -> Optional[JsonObject]:
    release = re.match(r"# R(\d+) .*?REVISION: ([\d.]+)", read("/etc/nv_tegra_release"))
    chip = _find(r"nvidia,(tegra\d+)", read("/proc/device-tree/compatible"))
    if not release and not chip:
        return None
    l4t = ".".join(release.groups()) if release else _ask("dpkg-query", "-W", "-f=${Version}", "nvidia-l4t-core")
    l4t = l4t.partition("-")[0]
    return {
        "model": read("/sys/firmware/devicetree/base/model").strip("\0\n") or None,
        "chip": chip,
        "l4t": l4t or None,
        "jetpack": platforms.jetpack(l4t),
    }


def memory() -> Dict[str, int]:
    """In bytes. Swap in zram is memory too, so it is not counted as swap on disk."""
    sizes = {name: int(size) << 10 for name, size in re.findall(r"^(\w+):\s+(\d+) kB", read("/proc/meminfo"), re.M)}
    swaps = [line.split() for line in read("/proc/swaps").splitlines()[1:]]
    return {
        "total": sizes.get("MemTotal", 0),
        "available": sizes.get("MemAvailable", 0),
        "swap": sizes.get("SwapTotal", 0),
        "swap_free": sizes.get("SwapFree", 0),
        "swap_on_disk": sum(int(swap[2]) << 10 for swap in swaps if "zram" not in swap[0]),
    }


def power_mode() -> Optional[JsonObject]:
    modes = dict(re.findall(r"^<\s*POWER_MODEL\s+ID=(\d+)\s+NAME=(\S+)\s*>", read("/etc/nvpmodel.conf"), re.M))
    current = _find(r"pmode:0*(\d+)", read("/var/lib/nvpmodel/status"))
    if current is None:
        return None
    fastest = [int(number) for number, name in modes.items() if name.startswith("MAXN")]
    return {"id": int(current), "name": modes.get(current), "fastest": fastest[-1] if fastest else None}


def clocks() -> JsonObject:
    """The GPU's clock now, and whatever is holding it back."""
    for folder in sorted(glob.glob("/sys/class/devfreq/*")):
        now, lowest, highest = (read(f"{folder}/{name}_freq").strip() for name in ("cur", "min", "max"))
        if GPU_CLOCKS.search(os.path.basename(folder)) and now and highest:
            megahertz = {"gpu_mhz": int(now) // 10**6, "gpu_max_mhz": int(highest) // 10**6}
            return dict(megahertz, pinned=lowest == highest, throttling=_cooling())
    query = "--query-gpu=clocks.sm,clocks.max.sm,clocks_throttle_reasons.active"
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    row = re.match(r"(\d+), (\d+), (0x\w+)", _ask("nvidia-smi", query, "--format=csv,noheader,nounits", "-i", first))
    if not row:
        return {"gpu_mhz": None, "gpu_max_mhz": None, "pinned": None, "throttling": None}
    reasons = sorted({reason for bit, reason in SLOWDOWNS.items() if int(row.group(3), 16) & bit})
    return {"gpu_mhz": int(row.group(1)), "gpu_max_mhz": int(row.group(2)), "pinned": None, "throttling": reasons}


def _cooling() -> List[str]:
    """The thermal limiters that are slowing a processor down. Fans are cooling devices too, but slow nothing."""
    active = []
    for folder in sorted(glob.glob("/sys/class/thermal/cooling_device*")):
        kind = read(f"{folder}/type").strip()
        if re.search(r"balanced|devfreq|cpufreq|throttle", kind) and read(f"{folder}/cur_state").strip("0\n"):
            active.append(kind)
    return active


def kills_for_memory() -> Optional[int]:
    """How many processes the kernel has killed for memory. JetPack 4's kernel does not count them."""
    count = _find(r"^oom_kill (\d+)", read("/proc/vmstat"))
    return None if count is None else int(count)


def has_fixed_addresses() -> bool:
    """Whether a program that starts now finds its libraries and its stack where it did the last time."""
    for_everyone = read("/proc/sys/kernel/randomize_va_space").strip() == "0"
    return for_everyone or bool(_personality(ASK_PERSONALITY) & ADDR_NO_RANDOMIZE)


def fix_addresses() -> None:
    """For the programs that this process starts, if it may. Docker's default seccomp profile says no."""
    _personality(_personality(ASK_PERSONALITY) | ADDR_NO_RANDOMIZE)


def _personality(wanted: int) -> int:
    return max(0, int(ctypes.CDLL(None).personality(ctypes.c_ulong(wanted))))
