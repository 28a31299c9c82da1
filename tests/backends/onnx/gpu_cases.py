"""The small ONNX files that still lack a GPU's verdict, and the record of those that have one.

    python -m tests.backends.onnx.gpu_cases prepare cases.pickle
    python3 tests/backends/uff/on_gpu.py cases.pickle results 900    # on the GPU's machine
    python -m tests.backends.onnx.gpu_cases record cases.pickle results

They are what we write for each golden graph, for each of NVIDIA's golden files, and for each plugin's standard form.
"""

import hashlib
import json
import pickle
import sys
import tempfile
from pathlib import Path

import onnx.compose
import onnxruntime

from enginesmith.backends.onnx import emission, export
from enginesmith.graph.request import Request
from enginesmith.graph.shape_inference import ANY_BATCH, ShapeInference
from tests.backends.onnx import plugin_cases
from tests.backends.onnx.test_graphs import CONVERTIBLE, GOLDEN, golden
from tests.backends.uff.support import agrees

VERDICTS = Path(__file__).with_name("gpu_verdicts.json")
PLATFORM = emission.Platform("8.5.3.1", batch=2)


def files():
    """Each case's name, ONNX file and inputs. Other tests hold onnxruntime's results for them against the truth."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for name in plugin_cases.CASES:
            graph, feeds = plugin_cases.build([name])
            emission.write(ShapeInference.of(graph, ANY_BATCH), path, PLATFORM)
            yield name, path.read_bytes(), feeds
        for name in CONVERTIBLE:
            case, feeds, _ = golden((GOLDEN / name).parent)
            job = export.Job(GOLDEN / name, Request(case["outputs"]), name.endswith(".uff"))
            signature = export.convert(job._replace(tensorrt=PLATFORM.tensorrt, batch=PLATFORM.batch), path)
            yield (
                name,
                path.read_bytes(),
                {at["name"]: feeds[at["name"]].astype(at["dtype"]) for at in signature["inputs"]},
            )


def verdicts():
    """By the digest of the file."""
    return json.loads(VERDICTS.read_text())


def digest(content):
    return hashlib.sha256(content).hexdigest()[:16]


def pending():
    recorded, cases = verdicts(), {}
    for name, content, feeds in files():
        if recorded.get(digest(content), {}).get("verdict") != "right" and content not in cases:
            session = onnxruntime.InferenceSession(content)
            fed = {value.name: feeds[value.name] for value in session.get_inputs()}
            outputs = zip(session.get_outputs(), session.run(None, fed), strict=True)
            cases[content] = {
                "name": name,
                "file": content,
                "feeds": {key: values.ravel().tolist() for key, values in fed.items()},
                "expected": {value.name: values.tolist() for value, values in outputs},
            }
    return numbered(cases.values())


def numbered(cases):
    """With the names that let on_gpu.py build several at once."""
    models = (onnx.compose.add_prefix(onnx.load_from_string(case["file"]), f"{at}#") for at, case in enumerate(cases))
    return [case | {"onnx": model.SerializeToString()} for case, model in zip(cases, models, strict=True)]


def record(cases, folder):
    current = {digest(content) for _, content, _ in files()}
    judged = {key: entry for key, entry in verdicts().items() if key in current}
    for index, case in enumerate(cases):
        if (path := folder / f"{index}.pickle").exists() and digest(case["file"]) in current:
            result = pickle.loads(path.read_bytes())
            found = result.get("outputs", {})
            right = all(name in found and agrees(found[name], values) for name, values in case["expected"].items())
            verdict = result.get("verdict") or ("right" if right else "wrong")
            judged[digest(case["file"])] = {"case": case["name"], "verdict": verdict}
    lines = (f'"{key}": {json.dumps(entry)}' for key, entry in sorted(judged.items(), key=lambda at: at[1]["case"]))
    VERDICTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        Path(sys.argv[2]).write_bytes(pickle.dumps(pending(), 3))
    else:
        record(pickle.loads(Path(sys.argv[2]).read_bytes()), Path(sys.argv[3]))
