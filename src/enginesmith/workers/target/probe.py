"""Finding out what a machine has. A part that is broken becomes a problem in the facts, never a failure."""

import hashlib
import os
import re
import sys
from typing import Callable, Optional, Sequence, cast

from ...contract import platforms
from ...contract.faults import Fault
from ...contract.records import JsonObject, TargetFacts
from . import board, cuda, tensorrt_api


def digest(path: str) -> str:
    result = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            result.update(block)
    return result.hexdigest()


def probe(folder: str, libraries: Sequence[str] = ()) -> TargetFacts:
    facts = board.describe(folder)
    facts.update(tensorrt=None, numpy=None, gpu=None, plugins=[], dla_cores=0, problems=[])

    def learn(name: str, find: Callable[[], object]) -> None:
        try:
            facts[name] = find()
        except Fault as fault:
            facts["problems"].append(fault.message)

    learn("tensorrt", tensorrt_api.version)
    learn("numpy", _numpy_version)
    learn("gpu", cuda.describe)
    if facts["tensorrt"]:
        learn("plugins", lambda: tensorrt_api.load_plugins(libraries))
    else:
        facts["tensorrt"] = _installed_without_bindings()
    may_have_dla = facts["gpu"] and facts["gpu"]["integrated"]
    if may_have_dla and not facts["problems"] and "int8" in platforms.precisions(facts["gpu"]):  # asking takes seconds
        learn("dla_cores", tensorrt_api.count_dla_cores)
    facts["libraries"] = [digest(path) if os.path.isfile(path) else path for path in libraries]
    facts["clocks"] = board.clocks()
    facts["loaded"] = _loaded_files()
    return cast(TargetFacts, facts)


def _numpy_version() -> str:
    try:
        import numpy
    except ImportError as error:
        raise Fault(f"Python cannot import numpy ({error}). Install it (the package python3-numpy).") from None
    return numpy.__version__


def _installed_without_bindings() -> Optional[str]:
    """Before JetPack 4.2 there were no Python bindings to ask."""
    header = "".join(
        board.read(f"/usr/include/{os.uname().machine}-linux-gnu/{name}.h") for name in ("NvInfer", "NvInferVersion")
    )
    return ".".join(re.findall(r"#define NV_TENSORRT_(?:MAJOR|MINOR|PATCH) (\d+)", header)) or None


def _loaded_files() -> JsonObject:
    """The size and time of each file that these facts rest on: while they are unchanged, so are the facts."""
    paths = set(re.findall(r" (/.*(?:nvinfer|libcuda\.).*)$", board.read("/proc/self/maps"), re.MULTILINE))
    paths.add(getattr(sys.modules.get("tensorrt"), "__file__", None) or "")
    return {path: [os.stat(path).st_size, os.stat(path).st_mtime_ns] for path in sorted(paths) if os.path.isfile(path)}
