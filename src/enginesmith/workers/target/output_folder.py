"""The folder that a bundle puts its engine in. Only files that an earlier run wrote, unchanged, are replaced."""

import json
import os
from typing import Any, Dict, Iterable

from ...contract import delivery, settings
from ...contract.faults import USAGE, Fault
from ...contract.records import EngineRecord
from .probe import digest


def require_free(out: str, libraries: Iterable[str]) -> None:
    """Fail if a file of the user's has the name of one that would be written."""
    names = [settings.PLAN, settings.TIMING_CACHE, delivery.RECORD, delivery.DEEPSTREAM, *libraries]
    names += [f"{delivery.RUNTIME}/{module}.py" for module in ("__init__", *delivery.RUNTIME_MODULES)]
    present = {name: os.path.join(out, name) for name in names if os.path.lexists(os.path.join(out, name))}
    record = _read(os.path.join(out, delivery.RECORD))
    taken = [path for name, path in present.items() if not _is_ours(record, name, path)]
    if taken:
        raise Fault(
            f"{', '.join(taken)} would be overwritten, and no bundle wrote that or someone has changed it since. "
            "Move or delete it, or name another folder.",
            USAGE,
        )


def fill(out: str, record: EngineRecord, made: Dict[str, str]) -> None:
    """Move the files in. The engine's record goes last, with the digests of the others."""
    made = {name: path for name, path in made.items() if os.path.exists(path)}
    written = {name: digest(path) for name, path in made.items() if name != delivery.RECORD}
    with open(made[delivery.RECORD], "w") as file:
        file.write(json.dumps(dict(record, files=written), indent=2) + "\n")
    for name in [*written, delivery.RECORD]:
        os.makedirs(os.path.dirname(os.path.join(out, name)), exist_ok=True)
        os.replace(made[name], os.path.join(out, name))


def _read(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            record = json.loads(file.read().decode())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and {"engine", "platform", "bindings"} <= set(record) else {}


def _is_ours(record: EngineRecord, name: str, path: str) -> bool:
    """The records of 0.3.0 and earlier list no files."""
    if not record or not os.path.isfile(path):
        return False
    return name == delivery.RECORD or "files" not in record or record["files"].get(name) == digest(path)
