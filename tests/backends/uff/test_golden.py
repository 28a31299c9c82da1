"""The golden graphs. Those that need surgery are in tests/detectors."""

import pytest

from enginesmith.backends.uff import conversion
from enginesmith.base import files
from enginesmith.base.errors import UnsupportedByUff
from enginesmith.formats.uff import reader, writer
from enginesmith.graph import request
from tests.backends.uff import gpu_cases
from tests.backends.uff.support import CASES, GOLDEN, PLAIN, assert_same, golden_arrays, run_converted

RIGHT = [name for name, case in CASES.items() if case["tensorrt_8_5"]["best"] == "right"]


def convert(name, folder):
    uff = folder / "model.uff"
    return uff, conversion.convert(GOLDEN / name / "model.pb", uff, request.Request(CASES[name]["outputs"]))


@pytest.mark.parametrize("name", [name for name in PLAIN if name in RIGHT])
def test_the_file_is_nvidias_where_that_is_right(name, tmp_path):
    uff, signature = convert(name, tmp_path)
    assert files.hash_file(uff) == CASES[name]["canonical_sha256"]
    assert signature["nodes"] == CASES[name]["node_count"]


@pytest.mark.parametrize("name", PLAIN)
def test_tensorrts_parser_computes_tensorflows_result(name, parser, tmp_path):
    uff, signature = convert(name, tmp_path)
    arrays = golden_arrays(name)
    for found, entry in zip(run_converted(parser, uff, signature, arrays), signature["outputs"], strict=True):
        assert_same(found, arrays[entry["name"]])
        assert entry["shape"] == list(arrays[entry["name"]].shape[1:])


@pytest.mark.parametrize(("name", "recorded"), gpu_cases.our_verdicts().items())
def test_these_bytes_were_right_on_a_gpu(name, recorded, tmp_path):
    """After a change to what is written, gpu_cases.py says how to get new verdicts."""
    assert gpu_cases.convert(name, tmp_path / "model.uff") | {"verdict": "right"} == recorded


@pytest.mark.parametrize("name", ["net_tiny_mobilenet", "softmax_4d", "conv_pad_asymmetric"])
def test_a_rewritten_image_model_is_right_in_planes_too(name, parser, tmp_path):
    uff, signature = convert(name, tmp_path)
    height, width, channels = signature["inputs"][0]["shape"]
    signature["inputs"][0]["register"] = {"shape": [channels, height, width], "order": "NCHW", "permutation": [2, 0, 1]}
    arrays = golden_arrays(name)
    assert_same(run_converted(parser, uff, signature, arrays)[0], arrays[CASES[name]["outputs"][0]])


def test_statistics_of_a_whole_batch_have_no_uff(tmp_path):
    with pytest.raises(
        UnsupportedByUff, match=r"FusedBatchNorm 'output' normalises by the statistics of the whole batch"
    ):
        convert("bug_batchnorm_training", tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", RIGHT)
def test_reading_and_writing_keeps_a_file(name, tmp_path):
    writer.write(reader.read(GOLDEN / name / "expected.uff"), tmp_path / "again.uff")
    assert files.hash_file(tmp_path / "again.uff") == CASES[name]["canonical_sha256"]


def test_only_a_sigmoid_is_allowed_its_rounding(tmp_path):
    rules = [convert(name, tmp_path)[1]["outputs"][0]["compare"] for name in ("act_sigmoid", "act_tanh")]
    assert ["noise" in rule for rule in rules] == [True, False]
