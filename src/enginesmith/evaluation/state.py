"""Values for a stateful model's state inputs, which a user's samples and calibration data do not have."""

import zipfile
from collections.abc import Callable
from pathlib import Path

from enginesmith.contract.signature import Signature


def write_with_state(signature: Signature, write: Callable[[Signature, Path], None], path: Path) -> None:
    """Have `write` make an .npz for the other inputs, and add state: zero for the first sample, then from -1 to 1."""
    import numpy as np

    states = [entry for entry in signature["inputs"] if entry["name"] in signature.get("state", ())]
    others = [entry for entry in signature["inputs"] if entry not in states]
    write(signature | {"inputs": others}, path)
    if not states:
        return
    with np.load(path) as data:
        name = others[0]["name"]
        is_stacked = name in data.files  # calibration data has a member for each sample
        count = len(data[name]) if is_stacked else sum(member.partition("/")[2] == name for member in data.files)
    random = np.random.RandomState(0)
    with zipfile.ZipFile(path, "a") as archive:
        for entry in states:
            values = random.uniform(-1, 1, (count, *entry["shape"])).astype(entry["dtype"])
            values[0] = 0
            members = (
                {entry["name"]: values} if is_stacked else {f"{n}/{entry['name']}": v for n, v in enumerate(values)}
            )
            for member, array in members.items():
                with archive.open(zipfile.ZipInfo(f"{member}.npy"), "w", force_zip64=True) as file:
                    np.save(file, array)
