"""The small files that still lack a GPU's verdict, and the records of those that have one.

    python -m tests.backends.uff.gpu_cases prepare cases.pickle
    python3 tests/backends/uff/on_gpu.py cases.pickle results 900    # on the GPU's machine
    python -m tests.backends.uff.gpu_cases record cases.pickle results

gpu_verdicts.json has the verdicts on what we write for the golden graphs. nvidia_random.json.gz has graphs from
make_graphs.py as NVIDIA's uff 0.6.3 converts them, with TensorFlow's results and a verdict for each registration.
"""

import base64
import gzip
import hashlib
import io
import json
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np

from enginesmith.backends.uff import conversion
from enginesmith.graph import request
from tests.backends.uff.support import CASES, GOLDEN, PLAIN, agrees, golden_arrays, in_order

OURS = Path(__file__).with_name("gpu_verdicts.json")
NVIDIAS = Path(__file__).with_name("nvidia_random.json.gz")


def our_verdicts():
    return json.loads(OURS.read_text())


def nvidias_graphs():
    return json.loads(gzip.decompress(NVIDIAS.read_bytes()))


def unpack(graph):
    """One of NVIDIA's files, and its inputs and outputs by name."""
    return base64.b64decode(graph["uff"]), dict(np.load(io.BytesIO(base64.b64decode(graph["arrays"]))))


def convert(name, uff):
    """Write a golden graph's file, and return what a verdict on it depends on."""
    signature = conversion.convert(GOLDEN / name / "model.pb", uff, request.Request(CASES[name]["outputs"]))
    registrations = {entry["name"]: entry["register"] for entry in signature["inputs"]}
    return {"sha256": hashlib.sha256(uff.read_bytes()).hexdigest(), "registrations": registrations}


def case(name, uff, registrations, outputs, arrays, **more):
    feeds = {key: values.ravel().tolist() for key, values in in_order(registrations, arrays).items()}
    return {"name": name, "uff": uff, "registrations": registrations, "outputs": outputs, "feeds": feeds, **more}


def pending():
    recorded = our_verdicts()
    with tempfile.TemporaryDirectory() as folder:
        for name in sorted(PLAIN, key=lambda name: CASES[name]["tensorrt_8_5"]["best"] == "right"):
            basis = convert(name, uff := Path(folder, "model.uff"))
            if recorded.get(name) != basis | {"verdict": "right"}:
                outputs = CASES[name]["outputs"]
                yield case(name, uff.read_bytes(), basis["registrations"], outputs, golden_arrays(name), basis=basis)
    for seed, graph in nvidias_graphs().items():
        uff, arrays = unpack(graph)
        for index, run in enumerate(graph["runs"]):
            if not run["verdict"]:
                yield case(seed, uff, run["registrations"], graph["outputs"], arrays, run=index)


def record(cases, folder):
    ours, theirs = our_verdicts(), nvidias_graphs()
    for index, each in enumerate(cases):
        if (path := folder / f"{index}.pickle").exists():
            result, name = pickle.loads(path.read_bytes()), each["name"]
            arrays = golden_arrays(name) if "basis" in each else unpack(theirs[name])[1]
            found = result.get("outputs", {})
            right = all(output in found and agrees(found[output], arrays[output]) for output in each["outputs"])
            verdict = result.get("verdict") or ("right" if right else "wrong")
            if "basis" in each:
                ours[name] = each["basis"] | {"verdict": verdict}
            else:
                theirs[name]["runs"][each["run"]]["verdict"] = verdict
    save(ours, theirs)


def save(ours, theirs):
    lines = (f"{json.dumps(name)}: {json.dumps(ours[name])}" for name in sorted(ours))
    OURS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    NVIDIAS.write_bytes(gzip.compress(json.dumps(theirs).encode(), mtime=0))


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        Path(sys.argv[2]).write_bytes(pickle.dumps(list(pending()), 3))
    else:
        record(pickle.loads(Path(sys.argv[2]).read_bytes()), Path(sys.argv[3]))
