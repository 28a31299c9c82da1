"""Load a built engine and run it.

with load("artifacts/digits/engines/local") as engine:
    outputs = engine.run(images)
"""

import glob
import hashlib
import json
import os
from typing import Any, List, Optional, Tuple

from ...contract.faults import MODEL, USAGE, Fault
from ...contract.platforms import mismatch
from ...contract.records import JsonObject
from . import cuda, tensorrt_api
from .log import Refusal
from .session import Session

__all__ = ["Fault", "load"]

FORMAT = 1
REBUILD = "Build it again for this machine."


def load(path: Any, cuda_graph: Optional[bool] = None) -> Session:
    """Load the engine at `path`: its file or folder, or a build's folder, where the one for this machine is chosen.

    The session's `record` is the engine's manifest. By default a CUDA graph is used if `tune` chose one.
    A stateful model's state is carried from call to call, until the session's `reset`.
    """
    engines = _records(os.fspath(path))
    reasons = [mismatch(record["platform"], tensorrt_api.version(), cuda.describe()) for _, record in engines]
    if all(reasons):
        raise Fault(f"{path} does not fit this machine: {'; '.join(map(str, reasons))}. {REBUILD}")
    folder, record = engines[reasons.index(None)]
    plan_path = os.path.join(folder, record["engine"]["file"])
    if not os.path.isfile(plan_path):
        raise Fault(f"{plan_path} is missing. Copy the engine's whole folder.", USAGE)
    with open(plan_path, "rb") as file:
        plan = file.read()
    if hashlib.sha256(plan).hexdigest() != record["engine"]["sha256"]:
        raise Fault(f"{plan_path} is not the engine that its manifest describes. Copy both again.", MODEL)
    libraries = [os.path.join(folder, name) if name.startswith("./") else name for name in record["libraries"]]
    missing = sorted(set(record["model"]["plugins"]) - set(tensorrt_api.load_plugins(libraries)))
    if missing:
        raise Fault(f"This TensorRT has no plugin named {', '.join(missing)}. Load its library first.")
    settings = record["settings"]
    try:
        session = Session(plan, settings["cuda_graph"] if cuda_graph is None else cuda_graph, settings["dla"])
    except Refusal as refusal:
        raise Fault(f"{refusal}, for the reason that it printed. {REBUILD}") from None
    session.record = record
    session.carry(record["model"].get("state", {}), record.get("bindings", []))
    return session


def _records(path: str) -> List[Tuple[str, JsonObject]]:
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    places = [folder, *sorted(glob.glob(os.path.join(glob.escape(folder), "engines", "*")))]
    manifests = [os.path.join(place, "engine.json") for place in places]
    found = [(os.path.dirname(file), _read(file)) for file in manifests if os.path.isfile(file)]
    if not found or not os.path.exists(path):
        raise Fault(f"There is no engine with its engine.json at {path}. Give the folder that `build` wrote.", USAGE)
    if not os.path.isdir(path) and os.path.basename(path) not in ("manifest.json", "engine.json", "model.engine"):
        raise Fault(f"The manifest beside {path} describes model.engine, not it. Give that file.", USAGE)
    return found


def _read(path: str) -> JsonObject:
    try:
        with open(path, encoding="utf-8-sig") as file:
            record = dict(json.load(file))
        if record["format"] > FORMAT:
            raise Fault(f"{path} is in format {record['format']}. Use the runtime that came with it.", USAGE)
        if {"platform", "engine", "libraries", "model", "settings"} <= set(record):
            return record
    except (ValueError, KeyError, TypeError):
        pass
    raise Fault(f"{path} is damaged. Copy it again.", USAGE)
