"""What engines gave on a real GPU, with seeded weights. `benchmarks/detectors.py` measures it again."""

import json
from pathlib import Path

import numpy as np
import pytest

from enginesmith.backends import loading
from enginesmith.backends.uff import translation
from enginesmith.contract.compare import compare
from enginesmith.contract.settings import TOLERANCES
from enginesmith.detectors import mask_rcnn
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


def test_the_mask_rcnn_engine_passes_under_the_plugins_limit_and_fails_beside_the_model_as_it_is(shared):
    def outputs(rows, masks):
        padded = np.zeros((1, 100, 28, 28), "float32")
        padded[0, : len(masks)] = masks
        return {"rows": rows.reshape(1, 100, 6), "masks": padded}

    rules = {"rows": mask_rcnn.COMPARE, "masks": {"kind": "per_detection", "of": "rows"}}
    signature = {"outputs": [{"name": name, "compare": rule} for name, rule in rules.items()]}
    engine, verdicts = np.load(FOLDER / "mask_rcnn.npz"), []
    for name in ("tensorrt_8_5_fp32.npz", "reference.npz"):
        wanted = np.load(shared / "models/mask_rcnn" / name)
        expected = outputs(wanted["detections"], wanted["mask_of_detected_class"])
        verdicts.append(
            compare(signature, expected, outputs(engine["detections"], engine["masks"]), TOLERANCES["fp32"])
        )
    assert [(each["passed"], each["outputs"]["rows"]["expected"]) for each in verdicts] == [(True, 27), (False, 37)]
