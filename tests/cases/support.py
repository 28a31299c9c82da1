"""Runs a case under data/ as a user would: `init`, `build`, and then model.onnx on the recorded arrays."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime

DATA = Path(__file__).parent / "data"


def cases(group):
    return sorted(path.parent.name for path in DATA.glob("*/case.json") if _read(path.parent)["group"] == group)


def check_case(cli, name, folder):
    """Returns the build's manifest, whose files are in `folder / "out" / "case"`."""
    case = _read(DATA / name)
    shutil.copytree(DATA / name, folder, dirs_exist_ok=True)
    cli("init", case["model"], "--out", "case.yaml", *case["init"], cwd=folder)
    manifest = json.loads(cli("build", "case.yaml", "--runner", "local", "--out", "out", "--json", cwd=folder).stdout)
    assert {report["passed"] for report in manifest["verification"].values()} == {True}
    with np.load(folder / "io.npz") as arrays:
        inputs, expected = (
            {key.partition(":")[2]: arrays[key] for key in arrays if key.startswith(side)} for side in ("in:", "out:")
        )
    actual = run_onnx(folder / "out" / "case" / "model.onnx", inputs)
    if expected.keys() == {"y"} and "y" not in actual:  # a Keras case does not name its output's node
        expected = {next(iter(actual)): expected["y"]}
    for output, values in expected.items():
        np.testing.assert_allclose(actual[output], values, rtol=1e-4, atol=1e-5 * np.abs(values).max(), strict=True)
    return manifest


def run_onnx(path, inputs):
    """Outputs by name. An input that is not given, such as a state, is zeros."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    count = len(next(iter(inputs.values())))
    feeds = {
        entry.name: inputs.get(entry.name.removesuffix(":0"))
        if entry.name.removesuffix(":0") in inputs
        else np.zeros([size if isinstance(size, int) else count for size in entry.shape], "float32")
        for entry in session.get_inputs()
    }
    names = [entry.name.removesuffix(":0") for entry in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def _read(folder):
    return json.loads((folder / "case.json").read_text())
