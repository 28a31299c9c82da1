"""What engines gave on a real GPU, with seeded weights. `benchmarks/detectors.py` measures it again."""

import json
from pathlib import Path

import numpy as np
import pytest

from enginesmith.backends import loading
from enginesmith.backends.uff import translation
from enginesmith.graph.request import Request
from tests.services.detectors import EXPORTS

FOLDER = Path(__file__).with_name("gpu")
VERDICTS = json.loads((FOLDER / "verdicts.json").read_text())


@pytest.mark.parametrize("name", VERDICTS)
def test_we_still_write_the_graph_that_gave_tensorflows_detections(name, model):
    here = (EXPORTS / f"{name}.pb.gz").exists()
    pb = model("mask_rcnn/frozen.pb" if name == "mask_rcnn" else f"{name}.pb" if here else f"ssd/{name}.pb")
    _, signature = translation.translate(loading.load(pb, Request()))
    assert signature["structure"] == VERDICTS[name]["structure"], "The graph has changed. Run it on a GPU again."
    for batch in ["batch_1"] if name == "mask_rcnn" else ["batch_1", "batch_2"]:
        rows = VERDICTS[name][batch][signature["outputs"][0]["name"]]
        assert rows["matched"] == rows["expected"] == rows["found"] > 0


def test_the_mask_rcnn_engine_gave_the_results_of_nvidias_file(shared):
    ours, theirs = np.load(FOLDER / "mask_rcnn.npz"), np.load(shared / "models/mask_rcnn/tensorrt_8_5_fp32.npz")
    np.testing.assert_array_equal(ours["detections"], theirs["detections"])
    np.testing.assert_array_equal(ours["masks"], theirs["mask_of_detected_class"][:27])
