"""Which file a target's engine is built from, where a plugin's limit can cost detections."""

import numpy as np
import pytest
import yaml

from enginesmith.base.errors import ModelError
from enginesmith.catalogue import CATALOGUE, plugin_limits
from enginesmith.pipeline.build import Build


@pytest.fixture
def engine_model(tmp_path):
    def make(pb, tensorrt, **settings):
        recipe = {"format": 1, "source": {"frozen": {"graph": str(pb)}}, **settings}
        (tmp_path / "net.yaml").write_text(yaml.safe_dump(recipe))
        return Build(str(tmp_path / "net.yaml"), runner="local", out=tmp_path).engine_model().on(tensorrt, CATALOGUE)

    return make


@pytest.mark.parametrize(
    ("name", "tensorrt", "route", "is_limited"),
    [
        ("mask_rcnn/frozen.pb", "8.5.3.1", "onnx", False),
        ("mask_rcnn/frozen.pb", "8.2.1.8", "uff", True),
        ("softmax.pb", "8.5.3.1", "onnx", False),
        ("softmax.pb", "6.0.1.10", "uff", True),
        ("ssdlite.pb", "8.5.3.1", "uff", False),
        ("ssdlite.pb", "10.3.0.26", "onnx", False),
    ],
)
def test_the_route_is_uff_unless_onnx_is_free_of_a_limit(name, tensorrt, route, is_limited, model, engine_model):
    chosen = engine_model(model(name), tensorrt)
    assert (chosen.format, bool(plugin_limits.of(chosen.signature))) == (route, is_limited)


def test_a_limit_that_costs_detections_is_refused_until_the_recipe_accepts_it(model, seeded, engine_model):
    pb = seeded(model("softmax.pb"))
    with pytest.raises(ModelError, match=r"On the samples.*plugin_limits: true"):
        engine_model(pb, "6.0.1.10").samples  # noqa: B018
    limited = np.load(engine_model(pb, "6.0.1.10", onnx={"plugin_limits": True}).samples)["output/NMS"]
    whole = np.load(engine_model(pb, "8.5.3.1").samples)["output/NMS"]
    assert limited.shape == whole.shape and not np.allclose(limited, whole)
