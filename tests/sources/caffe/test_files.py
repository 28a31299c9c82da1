"""Prototxts and caffemodels as they are really found, and what is said of those that cannot be used."""

import struct

import numpy as np
import pytest

from enginesmith.backends.uff import conversion
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.formats import wire
from enginesmith.formats.caffe import weights
from enginesmith.graph import digests
from enginesmith.graph.request import Request
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering.caffe import reader
from tests.sources.caffe.networks import conv, data, detector, layer

CLEAN = """name: "net"
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: 1 dim: 2 dim: 5 dim: 5 } } }
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv" convolution_param { num_output: 3 kernel_size: 2 } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" relu_param { negative_slope: 0.5 } }
layer { name: "pool" type: "Pooling" bottom: "conv" top: "pool" pooling_param { pool: AVE kernel_size: 3 stride: 2 } }
layer { name: "fc" type: "InnerProduct" bottom: "pool" top: "fc" inner_product_param { num_output: 4 } }
"""
HEAD = CLEAN.splitlines()[1]
OLD = """input: "data" input_dim: 10 input_dim: 2 input_dim: 5 input_dim: 5
layers { name: "conv" type: CONVOLUTION bottom: "data" top: "conv" blobs_lr: 1 weight_decay: 0
  convolution_param { num_output: 3 kernel_size: 2 } }
layers { name: "relu" type: RELU bottom: "conv" top: "conv" relu_param { negative_slope: 0.5 } }
layers { name: "pool" type: POOLING bottom: "conv" top: "pool" pooling_param { pool: AVE kernel_size: 3 stride: 2 } }
layers { name: "fc" type: INNER_PRODUCT bottom: "pool" top: "fc" inner_product_param { num_output: 4 } }
"""
TRAINING = CLEAN.replace(
    HEAD,
    layer("train", "Data", "", "data label", 'include { phase: TRAIN } data_param { source: "C:\\users\\x" }')
    + layer("test", "Data", "", "data label", "include { phase: TEST } transform_param { scale: 0.1 }"),
) + (layer("accuracy", "Accuracy", "fc label") + layer("loss", "SoftmaxWithLoss", "fc label"))


@pytest.fixture
def write(tmp_path):
    def call(text, name="net.prototxt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return call


@pytest.fixture
def stored(write, tmp_path):
    """CLEAN's weights, which are also in net.caffemodel."""
    used = reader.load(write(CLEAN), Request(caffe={"seed": 1})).builder.blob_lookup.used
    weights.write(used, tmp_path / "net.caffemodel")
    return used


def meaning(prototxt, caffemodel=None, **settings):
    graph = reader.read(prototxt, caffemodel or prototxt.with_name("net.caffemodel"), Request(**settings))
    return [digests.of_node(node) for node in graph], graph.outputs


SPELLINGS = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "comments": CLEAN.replace("\n", ' # a "quote, a { and é\n'),
    "one line": CLEAN.replace("\n", ""),
    "no spaces": CLEAN.replace(": ", ":").replace(" {", "{"),
    "wide spaces": CLEAN.replace(" ", "\u00a0\t"),
    "colons": CLEAN.replace(" {", ": {"),
    "angles": CLEAN.replace("{", "<").replace("}", ">"),
    "single quotes": CLEAN.replace('"', "'"),
    "separators": CLEAN.replace('" ', '", ').replace("3 ", "3; "),
    "lists": CLEAN.replace("dim: 1 dim: 2 dim: 5 dim: 5", "dim: [1, 2, 5, 5]"),
    "numbers": CLEAN.replace("0.5", "5E-1f").replace("AVE", "1").replace("output: 4", "output: 0x4"),
    "escapes": CLEAN.replace('"conv"', '"c\\157" "nv"'),
    "letter case": CLEAN.replace("ReLU", "Relu").replace("AVE", "ave").replace("Pooling", "POOLING"),
    "input_shape": CLEAN.replace(HEAD, 'input: "data" input_shape { dim: 8 dim: 2 dim: 5 dim: 5 }'),
    "old layers": OLD,
    "for training": CLEAN.replace("size: 2", 'size: 2 engine: CUDNN weight_filler { type: "xavier" std: 1 }').replace(
        'top: "fc"', 'top: "fc" param { lr_mult: 0 } dropout_param { dropout_ratio: 0.5 }'
    ),
    "other phases": CLEAN
    + layer("a", "Unknown", "fc", None, "include { phase: TRAIN }")
    + layer("b", "Unknown", "fc", None, "exclude { phase: TEST }")
    + layer("c", "Unknown", "fc", None, 'include { stage: "val" } include { min_level: 1 }'),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_graph(spelling, write, stored):
    assert meaning(write(SPELLINGS[spelling], "other.prototxt")) == meaning(write(CLEAN))


def encode(blob, form):
    values, dims = blob.values(), (1, 1, 1, *blob.shape)[-4:]
    shape = wire.wrap(7, [b"".join(bytes([8, size]) for size in blob.shape)])
    return {
        "old": [bytes([8, dims[0], 16, dims[1], 24, dims[2], 32, dims[3]]), *wire.wrap(5, [blob.data])],
        "unpacked": shape + [b"\x2d" + struct.pack("<f", value) for value in values],
        "double": shape + wire.wrap(8, [struct.pack(f"<{len(values)}d", *values)]),
        "raw": [*shape, b"\x50\x01", *wire.wrap(12, [blob.data])],
        "gradients": shape + wire.wrap(5, [blob.data]) + wire.wrap(6, [bytes(len(blob.data))]),
    }[form]


@pytest.mark.parametrize("form", ["old", "unpacked", "double", "raw", "gradients"])
def test_every_form_of_caffemodel_gives_the_same_graph(form, write, stored):
    layers, name, blobs = (2, 4, 6) if form == "old" else (100, 1, 7)
    chunks = []
    for key, tensors in stored.items():
        wrapped = [chunk for blob in tensors for chunk in wire.wrap(blobs, encode(blob, form))]
        chunks += wire.wrap(layers, wire.wrap(name, [key.encode()]) + wrapped)
    assert meaning(write(CLEAN), write(b"".join(chunks), "other.caffemodel")) == meaning(write(CLEAN))


def test_old_files_match_opencv(write, stored, convert, plain_opencv, tmp_path):
    model = convert(write(OLD, "old.prototxt"), tmp_path / "net.caffemodel")
    np.save(tmp_path / "x.npy", model.given["data"])
    ((found,),) = plain_opencv([(tmp_path / "old.prototxt", tmp_path / "net.caffemodel", tmp_path / "x.npy", None)])
    model.check({"fc": found})


def test_a_blob_is_what_its_last_writer_leaves_and_earlier_readers_saw_the_old_value(convert):
    text = (
        data(3) + layer("copy", "Power", "data", "x") + layer("early", "Power", "x", None, "power_param { scale: 2 }")
    )
    model = convert(text + layer("x", "ReLU", "x") + layer("data", "TanH", "data"))
    x = model.given["data"]
    model.check({"early": 2 * x, "x": x.clip(0), "data_1": np.tanh(x)})


def test_inputs_and_outputs_may_be_any_blob_or_layer(write, stored, convert, tmp_path):
    model = convert(CLEAN, tmp_path / "net.caffemodel", inputs={"data": [2, 7, 9]}, outputs=["pool", "conv"])
    assert [(output["name"], output["shape"]) for output in model.signature["outputs"]] == [
        ("pool", [3, 3, 4]),
        ("conv", [3, 6, 8]),
    ]
    model.check()
    tail = convert(CLEAN, tmp_path / "net.caffemodel", inputs={"pool": [3, 2, 2]})
    assert list(tail.given) == ["pool"]
    tail.check()


def test_odd_and_repeated_names_keep_their_wiring(convert):
    text = data(2, 3, 3, name="in:0") + conv("a b/ü", "in:0", 2).replace('top: "a" top: "b/ü"', 'top: "x"')
    text += layer("same", "TanH", "x", "x/Conv") + layer("same", "Sigmoid", "x/Conv", "out:1")
    assert list(convert(text).check()) == ["out_1"]


def test_blobs_in_the_prototxt_are_weights(convert):
    model = convert(data(2) + layer("out", "Scale", "data", None, "blobs { shape { dim: 2 } data: [3, -1] }"), caffe={})
    model.check({"out": model.given["data"] * [3, -1]})


def test_a_data_layer_for_training_alone_or_none_at_all_marks_the_input(write, stored):
    only_training = CLEAN.replace(HEAD, layer("feed", "AnnotatedData", "", "data label", "include { phase: TRAIN }"))
    for text, words in ((only_training, "layer 'feed'.*training prototxt"), (CLEAN.replace(HEAD, ""), "layer 'conv'")):
        with pytest.raises(ModelError, match=f"{words}.*--input data="):
            meaning(write(text))
        assert meaning(write(text), inputs={"data": (2, 5, 5)}) == meaning(write(CLEAN))


def test_a_training_prototxt_is_named_and_works_once_the_input_is_given(write, stored):
    with pytest.raises(ModelError, match=r"layer 'test' \(Data\).*training prototxt.*deploy prototxt.*--input data="):
        meaning(write(TRAINING))
    sizes = {"data": [2, 5, 5]}
    assert meaning(write(TRAINING), inputs=sizes, outputs=["fc"]) == meaning(write(CLEAN))
    assert meaning(write(TRAINING), inputs=sizes) == meaning(write(CLEAN + layer("loss", "Softmax", "fc")))


FAULTS = {
    "a fork's field": (
        CLEAN.replace("stride: 2", "stride: 2\nfancy: true"),
        r"line 6: layer 'pool' \(Pooling\) has the field 'fancy', .* map the layer to a plugin",
    ),
    "a fork's block": (CLEAN.replace('top: "fc"', 'top: "fc" int8_param { bits: 8 }'), "'fc'.*'int8_param'"),
    "a field of the net": ("mem_param { optimize: true }\n" + CLEAN, "line 1: the network has the field 'mem_param'"),
    "unsupported layers": (
        CLEAN + layer("rois", "ROIPooling", "fc") + layer("py", "Python", "rois", None, "python_param { layer: 'x' }"),
        r"line 7: layer 'rois' \(ROIPooling\) is of a type that is not supported. Nor are Python \('py'\).*--output fc",
    ),
    "RPROI": (CLEAN + layer("r", "RPROI", "fc", "rois pool5"), "'r'.* only one of its two tops.*--output"),
    "another size": (CLEAN.replace("output: 3", "output: 5"), "'conv'.* 5x2x2x2 and 5, but .* 3x2x2x2 and 3 for"),
    "no bias": (CLEAN.replace("output: 3", "output: 3 bias_term: false"), "'conv'.* of 3x2x2x2, but .*another network"),
    "a renamed layer": (CLEAN.replace('name: "fc"', 'name: "FC"'), "'FC'.* no weights in .* Did you mean 'fc'"),
    "a new BatchNorm": (CLEAN + layer("bn", "BatchNorm", "fc"), "'bn'.* no weights in .* those of conv, fc"),
    "a wrong bottom": (CLEAN.replace('bottom: "pool"', 'bottom: "pool1"'), "'fc'.* 'pool1'.* Did you mean 'pool'"),
    "an open brace": (CLEAN.replace("size: 2 } }", "size: 2 }"), "ends where .* a `}` for the `{` in line 3"),
    "curly quotes": (CLEAN.replace('"relu"', "“relu”"), "line 4: the file has '“' where a prototxt needs a value"),
    "a decimal comma": (CLEAN.replace("0.5", "0,5"), "line 4: the file has '5' where a prototxt needs a field's name"),
    "a word for a number": (CLEAN.replace("output: 3", "output: N"), "'conv'.* num_output: N, .* a whole number"),
    "two values": (CLEAN.replace("output: 3", "output: 3 num_output: 4"), "'conv'.* gives num_output twice"),
    "a solver": ('net: "train.prototxt"\nbase_lr: 0.01', "describes a solver"),
    "a label map": ('item { name: "cat" label: 1 }', "has no layers"),
    "a web page": ("<!DOCTYPE html><html>", "is an HTML page"),
    "weights": (b"\n\x03net\xa2\x06\0\0", "is not text"),
    "deep nesting": ("layer {" * 5000, "needs a value"),
    "the first format": ('input: "x" layers { layer { name: "a" type: "relu" } }', "upgrade_net_proto_text"),
    "huge": (data(9, 9, 9) + conv("conv", "data", 2_000_000_000), "more than 2 GB"),
    "a small image": (CLEAN.replace("dim: 5", "dim: 2"), "'pool'.* too large for .* Check the input sizes"),
    "an empty window": (
        data(1, 4, 4) + layer("p", "Pooling", "data", None, "pooling_param { kernel_size: 1 stride: 2 }"),
        "'p'.* wholly outside",
    ),
    "a pooling mask": (
        data(1, 4, 4) + layer("p", "Pooling", "data", "p mask", "pooling_param { kernel_size: 2 }"),
        "'p'.* cannot give its top 'mask'",
    ),
    "three axes": (data(1, 4, 4, 4) + conv("c", "data", 1), "'c'.* needs an image"),
    "no top": (data(3) + 'layer { name: "r" type: "ReLU" bottom: "data" }', "computes nothing"),
}  # fmt: skip


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_layer_and_a_way_out(fault, write, stored):
    text, message = FAULTS[fault]
    with pytest.raises(ModelError, match=message):
        meaning(write(text))


def test_a_wrong_class_count_is_named_before_the_plugin_asserts(write):
    with pytest.raises(ModelError, match=r"'out'.* 120 priors and 4 classes, so it needs 480 scores, but gets 360"):
        reader.read(write(detector("").replace("num_classes: 3", "num_classes: 4")))


def test_a_damaged_or_missing_caffemodel_is_named(write, stored, tmp_path):
    whole = (tmp_path / "net.caffemodel").read_bytes()
    for content, message in [
        (whole[:-9], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (CLEAN, "is not a caffemodel"),
        (b"\x08\x10\x12\x01x", "is not a caffemodel"),  # a .solverstate
    ]:
        with pytest.raises(ModelError, match=message):
            meaning(write(CLEAN), write(content, "bad.bin"))
    with pytest.raises(UsageError, match=r"'conv' .* has learned weights.*--with .*net.caffemodel"):
        conversion.convert(write(CLEAN), tmp_path / "net.uff", Request())
    assert not (tmp_path / "net.uff").exists()


def test_every_cut_of_a_prototxt_is_read_or_refused_in_words(write):
    text = detector("code_type: CENTER_SIZE")
    words, read = text.split(" "), 0
    for place in range(len(words)):
        for change in ([], ["0"], ["-1"], ["99999"]):
            try:
                read += bool(reader.read(write(" ".join([*words[:place], *change, *words[place + 1 :]]))))
            except (ModelError, UsageError):
                continue
    assert 0 < read < len(words)


class TestWhatTensorRTsCaffeParserFailsOn:
    """Each of these makes its users edit their prototxt."""

    def test_flatten_before_concat(self, convert):
        text = data(2, 4, 4) + conv("small", "data", 3, "kernel_size: 2")
        text += layer("a", "Flatten", "data") + layer("b", "Flatten", "small") + layer("out", "Concat", "a b")
        assert convert(text).check()["out"].shape == (2, 32 + 27)

    @pytest.mark.parametrize("tops", ["out", "out keep_count"])
    def test_detection_output_with_or_without_the_count(self, tops, convert):
        model = convert(detector("code_type: CENTER_SIZE keep_top_k: 20", tops=tops))
        assert list(model.check()) == ["out"]

    def test_upsample_param(self, convert):
        model = convert(data(2, 3, 3) + layer("up", "Upsample", "data", None, "upsample_param { scale: 2 }"))
        model.check({"up": np.kron(model.given["data"], np.ones((2, 2)))})

    def test_prelu_with_the_layers_of_tensorrt_5(self, convert, tmp_path):
        weights.write({"out": [Tensor.of([0.25, -2], "float32")]}, tmp_path / "net.caffemodel")
        model = convert(data(2, 3, 3) + layer("out", "PReLU", "data"), tmp_path / "net.caffemodel")
        x = model.given["data"]
        model.check({"out": np.where(x > 0, x, x * np.reshape([0.25, -2], (2, 1, 1)))})
        kinds = {kind for kind, *_ in model.parse()[1]}
        assert kinds <= {"activation", "unary", "scale", "elementwise", "shuffle", "constant"}


@pytest.mark.parametrize(
    ("sizes", "kind", "bottoms", "settings"),
    [
        ((40000, 1, 1), "LRN", "data", "lrn_param { local_size: 17 }"),
        ((1, 30000, 30000), "PriorBox", "data data", "prior_box_param { min_size: 3 }"),
        ((1, 40000, 40000), "Pooling", "data", "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }"),
        ((1, 8, 8), "Pooling", "data", "pooling_param { kernel_size: 100000000 stride: 100000000 pad: 1 }"),
        ((1, 40000, 40000), "Upsample", "data", "upsample_param { scale: 1000 }"),
        ((500, 2, 2), "Deconvolution", "data", "convolution_param { num_output: 500 kernel_size: 2 dilation: 1000 }"),
    ],
)
def test_absurd_sizes_are_refused_before_anything_is_made_for_them(sizes, kind, bottoms, settings, write):
    with pytest.raises(ModelError, match=r"layer 'huge'.*Check its s"):
        reader.read(write(HEAD + layer("huge", kind, bottoms, "huge", settings)), None, Request(inputs={"data": sizes}))
