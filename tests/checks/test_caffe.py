"""`check` and `diff` on Caffe models."""

import pytest

from enginesmith.formats.caffe import weights
from enginesmith.graph.request import Request
from enginesmith.lowering.caffe import reader

NET = """input: "data" input_shape { dim: 1 dim: 3 dim: 8 dim: 8 }
layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: 4 } }
"""


@pytest.fixture(autouse=True)
def net(tmp_path, monkeypatch):
    """net.prototxt, with the weights 1.caffemodel and 2.caffemodel."""
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "net.prototxt").write_text(NET)
    for seed in (1, 2):
        used = reader.load(path, Request(caffe={"seed": seed})).builder.blob_lookup.used
        weights.write(used, tmp_path / f"{seed}.caffemodel")


def test_names_and_sizes_get_their_own_codes(check):
    assert check("net.prototxt", "--output", "nothing").errors == {"output-name"}
    assert "--input data=3x8x8" in check("net.prototxt", "--input", "data=8x8x3").found["input-order"][0]["fix"]
    assert not check("net.prototxt", "--input", "data=3x16x3").errors


def test_diff_compares_weights_or_says_that_it_did_not(task):
    assert "No weights were compared" in task("diff", "net.prototxt", "net.prototxt").text
    for words in (
        ("1.caffemodel", "2.caffemodel", "--with", "net.prototxt"),
        ("net.prototxt", "net.prototxt", "--with", "1.caffemodel", "--with", "2.caffemodel"),
    ):
        assert [each["kind"] for each in task("diff", *words, "--json").result["differences"]] == ["weights"]


def test_a_model_is_the_same_as_its_own_uff(task):
    assert not task("convert", "net.prototxt", "net.uff", "--with", "1.caffemodel").status
    for companion, status in (((), 0), (("--with", "1.caffemodel"), 0), (("--with", "2.caffemodel"), 1)):
        assert task("diff", "net.prototxt", "net.uff", *companion).status == status
