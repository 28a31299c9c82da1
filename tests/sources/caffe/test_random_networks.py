"""Both routes against OpenCV, which reads the same two files by itself."""

import os

import numpy as np
import pytest

from enginesmith.formats.caffe import weights
from enginesmith.graph.request import Request
from enginesmith.lowering.caffe import reader
from tests.sources.caffe import networks

COUNT = int(os.environ.get("ENGINESMITH_TEST_NETWORKS", "48"))


@pytest.fixture(scope="module")
def cases(tmp_path_factory, plain_opencv):
    folder, jobs = tmp_path_factory.mktemp("random"), []
    for seed in range(COUNT):
        prototxt, caffemodel, arrays = (folder / f"{seed}.{suffix}" for suffix in ("prototxt", "caffemodel", "npy"))
        networks.Random(seed, prototxt)
        model = reader.load(prototxt, Request(caffe={"seed": seed}))
        weights.write(model.builder.blob_lookup.used, caffemodel)
        shape = model.graph["data"].attrs["shape"][1:]
        np.save(arrays, np.random.RandomState(seed).normal(size=(2, *shape)).astype("float32"))
        jobs.append((prototxt, caffemodel, arrays, None))
    return list(zip(jobs, plain_opencv(jobs), strict=True))


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_network_gives_what_opencv_gives(seed, cases, convert):
    (prototxt, caffemodel, arrays, _), (expected,) = cases[seed]
    model = convert(prototxt, caffemodel)
    (output,) = model.signature["outputs"]
    assert [size for size in output["shape"] if size > 1] == [size for size in expected.shape[1:] if size > 1]
    given = {"data": np.load(arrays)}
    for found in (model.by_onnx(given), model.parse(given)[0]):
        found = found[output["name"]].reshape(expected.shape)
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * abs(expected).max())
    assert not model.signature["plugins"]
    if seed % 6 == 0:  # and the reference stage, which spells the network anew
        np.testing.assert_allclose(model.by_opencv(given)[output["name"]].ravel(), expected.ravel(), 1e-4, 1e-5)
