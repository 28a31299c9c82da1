"""What TensorRT made of our ONNX files on a real GPU."""

import json
from pathlib import Path

import onnx
import pytest

from enginesmith.backends.onnx import export
from tests.backends.onnx import gpu_cases

DETECTORS = json.loads(Path(__file__).with_name("gpu_detectors.json").read_text())


def test_the_files_that_a_gpu_has_judged_are_still_written_and_were_right():
    """After a change to what is written, gpu_cases.py says how to get new verdicts."""
    written = {gpu_cases.digest(content) for _, content, _ in gpu_cases.files()}
    verdicts = gpu_cases.verdicts()
    assert [entry["case"] for key, entry in verdicts.items() if key not in written] == []
    assert {entry["verdict"] for entry in verdicts.values()} == {"right"}


def wiring(path):
    """A digest of a file's nodes, without its weights."""
    nodes = onnx.load(path).graph.node
    return gpu_cases.digest(b"".join(node.SerializeToString() for node in nodes))


@pytest.mark.parametrize("run", DETECTORS["runs"], ids="{0[model]}-{0[plugin_limits]}".format)
def test_we_still_write_the_detectors_whose_engines_gave_tensorflows_detections(run, model, tmp_path):
    """`benchmarks/onnx_engines.py` gets new verdicts."""
    target = {"tensorrt": DETECTORS["tensorrt"], "registry": tuple(DETECTORS["plugins"]), "batch": run["batch"]}
    export.convert(export.Job(model(run["model"]), plugin_limits=run["plugin_limits"], **target), tmp_path / "m.onnx")
    assert wiring(tmp_path / "m.onnx") == run["wiring"], "The graph has changed. Run it on a GPU again."
    assert run["matched"] == run["expected"] > 0
    (tmp_path / "m.onnx").unlink()
