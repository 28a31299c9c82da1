"""How engines agreed with OpenCV on a real GPU. `benchmarks/caffe.py --engines` measures it again."""

import json
from pathlib import Path

import pytest

from enginesmith.backends.uff import conversion
from enginesmith.base import paths
from enginesmith.graph.request import Request

VERDICTS = json.loads(Path(__file__).with_name("gpu_verdicts.json").read_text())


@pytest.mark.parametrize("name", VERDICTS)
def test_we_still_write_the_graph_that_agreed_with_opencv(name, request, tmp_path):
    folder = request.getfixturevalue("shared") / "public" if "/" in name else paths.shipped("models")
    prototxt = folder / f"{name.replace('-', '_')}.prototxt"
    weights = next(prototxt.parent.glob("*.caffemodel"), None)
    settings = Request(companion=weights, caffe={} if weights else {"seed": 0})
    signature = conversion.convert(prototxt, tmp_path / "model.uff", settings)
    (tmp_path / "model.uff").unlink()
    assert signature["structure"] == VERDICTS[name]["structure"], "The graph has changed. Run it on a GPU again."
    for report in VERDICTS[name]["outputs"].values():
        assert report["error"] < 1e-5 and report.get("matched") == report.get("expected") == report.get("found")
