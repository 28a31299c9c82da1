import json

import numpy as np
import onnx
import pytest

from enginesmith.base.errors import UsageError
from enginesmith.pipeline.build import Build
from enginesmith.sources.base import OnnxOptions
from tests.cases.support import run_onnx
from tests.services.onnx_models import HEADER, cnn, parsed

TOKEN = "(float[1, 3, 4] x) => (float[1, 4, 4] y) { t = Expand (token, sizes) y = Concat <axis = 1> (t, x) }"
RESIZE = "(float[1, 2, 3, 3] x) => (float[1, 2, 6, 6] y) { y = Resize (x, , , sizes) }"
SEQUENCE_FIRST = (
    "(float[1, 3, 4] x) => (float[1, 3, 4] y) { s = Reshape (x, sizes) c = CumSum (s, axis) y = Reshape (c, back) }"
)


@pytest.fixture
def for_batch(tmp_path):
    def write(model, batch):
        onnx.save(model, tmp_path / "net.onnx")
        (tmp_path / "net.yaml").write_text(json.dumps({"format": 1, "source": {"onnx": {"model": "net.onnx"}}}))
        return Build(str(tmp_path / "net.yaml"), runner="local").source.onnx(OnnxOptions(batch=batch)).path

    return write


@pytest.mark.parametrize(
    ("model", "traced"),
    [
        (cnn("N"), 1),
        (cnn("N", rows=1), 1),
        (cnn(1), 1),
        (cnn(2), 2),
        (parsed(HEADER + TOKEN, token=(1, 1, 4), sizes=np.array([1, 1, 4])), 1),
        (parsed(HEADER + RESIZE, sizes=np.array([1, 2, 6, 6])), 1),
    ],
    ids=["open", "open but traced", "one", "two", "class token", "resize"],
)
@pytest.mark.parametrize("batch", [1, 3])
def test_each_sample_gets_what_it_got_before(for_batch, tmp_path, model, traced, batch):
    path, (start,) = for_batch(model, batch), model.graph.input
    assert onnx.load(path).graph.input[0].type.tensor_type.shape.dim[0].dim_value == batch
    samples = np.random.RandomState(0).normal(
        size=[batch, *(size.dim_value for size in start.type.tensor_type.shape.dim[1:])]
    )
    (found,) = run_onnx(path, {start.name: samples.astype("float32")}).values()
    for sample, result in zip(samples.astype("float32"), found, strict=True):
        (wanted,) = run_onnx(tmp_path / "net.onnx", {start.name: np.stack([sample] * traced)}).values()
        np.testing.assert_allclose(result, wanted[0], atol=1e-6)


def test_a_graph_whose_samples_would_mix_is_refused(for_batch):
    model = parsed(HEADER + SEQUENCE_FIRST, sizes=np.array([3, 1, 4]), axis=np.array(0), back=np.array([1, 3, 4]))
    with pytest.raises(UsageError, match=r"fixed at batch 1, and does not give the same results at engine\.batch 2"):
        for_batch(model, 2)
