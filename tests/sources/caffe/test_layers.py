"""Each layer's settings, by both routes, against the reference stage."""

import itertools

import numpy as np
import pytest

from enginesmith.base.errors import ModelError
from enginesmith.contract import caffe_layers
from enginesmith.formats.caffe import weights
from enginesmith.graph.tensor import Tensor
from tests.services.parser import layers
from tests.sources.caffe.networks import conv, data, detector, layer

IMAGE = data(4, 6, 8) + conv("x", "data", 4) + conv("y", "data", 4)
ROW = layer("row", "InnerProduct", "x", None, "inner_product_param { num_output: 4 }")
POINT = layer("point", "Pooling", "y", None, "pooling_param { pool: AVE global_pooling: true }")
SMALL = conv("small", "y", 3, "kernel_size: 3")

# For each type: its bottoms and its settings.
CASES = {
    "ReLU": [("x", "relu_param { negative_slope: 1.5 }"), ("x", "relu_param { negative_slope: -0.5 }"), ("row", "")],
    "ReLU6": [("x", "")],
    "PReLU": [("x", "prelu_param { channel_shared: true }"), ("row", "")],
    "ELU": [("x", "elu_param { alpha: 0.3 }")],
    "Swish": [("x", "swish_param { beta: 2 }")],
    "Clip": [("x", "clip_param { min: -0.2 max: 0.5 }")],
    "Power": [("x", "power_param { power: -0.7 shift: 9 }"), ("x", "power_param { power: 0.5 shift: 9 scale: -1 }"),
              ("x", "power_param { power: 3 }"), ("x", "")],
    "Exp": [("x", ""), ("x", "exp_param { base: 2 scale: 0.5 shift: 1 }")],
    "Log": [("x", "log_param { shift: 9 }"), ("x", "log_param { base: 10 scale: 0.5 shift: 9 }")],
    "Dropout": [("x", "dropout_param { dropout_ratio: 0.3 scale_train: false }")],
    "Eltwise": [("x y data", "eltwise_param { coeff: 1 coeff: -1 coeff: 3 }"),
                ("x x", "eltwise_param { operation: 0 }")],
    "Scale": [("x", "scale_param { axis: 2 num_axes: 2 bias_term: true }"), ("x", "scale_param { num_axes: 0 }"),
              ("x", "scale_param { num_axes: -1 }"), ("x", "scale_param { axis: -1 }"), ("row", ""),
              ("x row", "scale_param { axis: 0 }"), ("x point", "scale_param { axis: 0 }"),
              ("x y", "scale_param { axis: 0 }")],
    "Bias": [("x", ""), ("x", "bias_param { axis: 2 }"), ("x row", "bias_param { axis: 0 }")],
    "Axpy": [("point x y", "")],
    "BatchNorm": [("row", ""), ("x", "batch_norm_param { scale_bias: true }"),
                  ("x", "batch_norm_param { use_global_stats: false eps: 0.1 }")],
    "MVN": [("x", ""), ("x", "mvn_param { across_channels: true }"), ("x", "mvn_param { normalize_variance: false }")],
    "LRN": [("x", "lrn_param { k: 2 }"), ("x", "lrn_param { local_size: 17 }"), ("x", "lrn_param { local_size: 1 }"),
            ("x", "lrn_param { norm_region: WITHIN_CHANNEL k: 3 }")],
    "Normalize": [("x", ""), ("row", ""), ("x", "norm_param { channel_shared: false scale_filler { value: 3 } }"),
                  ("x", "norm_param { across_spatial: false eps: 0.5 }"),
                  ("row", "norm_param { across_spatial: false }")],
    "Softmax": [("x", ""), ("x", "softmax_param { axis: -1 }")],
    "SoftmaxWithLoss": [("row", "")],
    "Reduction": [("x", f"reduction_param {{ operation: {name} axis: {axis} coeff: 2 }}")
                  for name, axis in (("SUM", 1), ("ASUM", 2), ("SUMSQ", -1), ("MEAN", 3))],
    "Concat": [("row row", ""), ("x", ""), ("x y", "concat_param { concat_dim: 2 }"),
               ("x y", "concat_param { axis: -1 }")],
    "Crop": [("x small", ""), ("x small", "crop_param { axis: 1 offset: 1 }"),
             ("x small", "crop_param { offset: 2 offset: 1 }")],
    "Flatten": [("x", "flatten_param { axis: 2 }"), ("x", "flatten_param { end_axis: 2 }")],
    "Reshape": [("x", "reshape_param { shape { dim: 1 dim: -1 dim: 3 } }"),
                ("x", "reshape_param { shape { dim: 2 dim: 2 } axis: 1 num_axes: 1 }"),
                ("x", "reshape_param { shape { dim: [0, 0, -1] } }")],
    "Permute": [("x", "permute_param { order: 0 order: 3 }"), ("x", "")],
    "Tile": [("x", "tile_param { axis: 2 tiles: 3 }")],
    "ShuffleChannel": [("x", "shuffle_channel_param { group: 2 }")],
    "Upsample": [("x", "upsample_param { scale: 2 }"), ("x", "upsample_param { scale_h: 3 scale_w: 1 }")],
    "Interp": [("x", "interp_param { height: 11 width: 5 }"), ("x", "interp_param { zoom_factor: 4 }"),
               ("x", "interp_param { shrink_factor: 2 }"), ("point x", "")],
    "InnerProduct": [("x", "inner_product_param { num_output: 3 axis: 2 }"),
                     ("x", "inner_product_param { num_output: 3 axis: -1 bias_term: false }"),
                     ("x", "inner_product_param { num_output: 3 transpose: true }")],
    "Pooling": [("x", "pooling_param { global_pooling: true }"), ("x", "pooling_param { kernel_size: 7 stride: 2 }"),
                ("x", "pooling_param { kernel_size: 3 stride: 2 round_mode: FLOOR }"),
                ("x", "pooling_param { kernel_size: 3 stride: 2 ceil_mode: false pool: AVE }"),
                ("x", "pooling_param { pool: AVE kernel_h: 1 kernel_w: 3 stride: 2 pad_h: 0 pad_w: 2 }")],
    "ConvolutionDepthwise": [("x", "convolution_param { num_output: 4 kernel_size: 3 }")],
    "Convolution": [("x", "convolution_param { num_output: 2 kernel_size: [3, 1] stride: [1, 2] pad: [2, 0] }"),
                    ("x", "convolution_param { num_output: 2 kernel_size: 3 dilation: 1 dilation: 2 }"),
                    ("x", "convolution_param { num_output: 2 kernel_h: 1 kernel_w: 3 pad_w: 1 }")],
    "Deconvolution": [("x", "convolution_param { num_output: 2 kernel_size: 3 stride: 2 dilation: 2 pad: 1 }"),
                      ("x", "convolution_param { num_output: 8 group: 4 kernel_size: 2 dilation: 3 }"),
                      ("x", "convolution_param { num_output: 4 group: 4 kernel_size: 1 pad: 1 "
                            "stride_h: 1 stride_w: 3 }"),
                      ("x", 'convolution_param { num_output: 4 group: 4 kernel_size: 4 stride: 2 pad: 1 '
                            'bias_term: false weight_filler { type: "bilinear" } }')],
}  # fmt: skip


@pytest.mark.parametrize("kind", CASES)
def test_a_layer_gives_what_the_reference_gives(kind, convert):
    cases = {f"out{number}": case for number, case in enumerate(CASES[kind])}
    text = "".join(layer(name, kind, bottoms, None, settings) for name, (bottoms, settings) in cases.items())
    model = convert(IMAGE + ROW + POINT + SMALL + text, outputs=list(cases))
    model.check()
    assert not model.signature["plugins"]
    assert not any("one image at a time" in note for note in model.signature["notes"])


@pytest.mark.parametrize("method", ["MAX", "AVE"])
@pytest.mark.parametrize("before", ["AbsVal", "ReLU", "TanH"])
def test_pooling_follows_caffes_rules_for_every_small_window(method, before, convert):
    text, windows = data(2, 5, 6) + layer("x", before, "data"), {}
    for size, stride, pad in itertools.product(range(1, 8), range(1, 5), range(3)):
        if stride <= size < 5 + 2 * pad + stride and pad < size:
            settings = f"pooling_param {{ pool: {method} kernel_size: {size} stride: {stride} pad: {pad} }}"
            text += layer(name := f"pool_{size}_{stride}_{pad}", "Pooling", "x", None, settings)
            sides = zip(("kernel", "stride", "pad"), (size, stride, pad), strict=True)
            windows[name] = {f"{key}_{side}": value for key, value in sides for side in "hw"}
    model = convert(text)
    x = {"AbsVal": np.abs, "ReLU": lambda values: values.clip(0), "TanH": np.tanh}[before](model.given["data"])
    expected = {
        name: caffe_layers.pooling([x], {"pool": method, "ceil_mode": True, **sides}, [])
        for name, sides in windows.items()
    }
    assert {output["name"]: tuple(output["shape"]) for output in model.signature["outputs"]} == {
        name: values.shape[1:] for name, values in expected.items()
    }
    model.check(expected)
    if before == "TanH":
        model.check()


def test_an_average_counts_the_padding_but_not_the_overhang(convert):
    settings = "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }"
    model = convert(data(1, 4, 4) + layer("pool", "Pooling", "data", None, settings))
    side = np.array([2 / 3, 3 / 3, 1 / 2])
    model.check({"pool": np.outer(side, side)[None, None]}, {"data": np.ones((1, 1, 4, 4), "f4")})


@pytest.mark.parametrize(("count", "expected"), [(4, [-0.5, -1]), (0, [1, 1])])
def test_batch_norm_divides_its_sums_by_the_scale_factor(count, expected, convert, tmp_path):
    blobs = [Tensor.of(values, "float32") for values in ([8, 16], [12, 32], [count])]
    weights.write({"norm": blobs}, tmp_path / "net.caffemodel")
    text = data(2, 1, 1) + layer("norm", "BatchNorm", "data", None, "batch_norm_param { eps: 1 }")
    model = convert(text, tmp_path / "net.caffemodel")
    wanted = {"norm": np.reshape(expected, (1, 2, 1, 1)).astype("f4")}
    model.check(wanted, {"data": np.ones((1, 2, 1, 1), "f4")}, telling=bool(count))


def test_the_bilinear_filler_needs_no_caffemodel_and_interpolates(convert):
    settings = 'group: 1 kernel_size: 4 stride: 2 pad: 1 bias_term: false weight_filler { type: "bilinear" }'
    model = convert(data(1, 2, 3) + conv("up", "data", 1, settings, "Deconvolution"), caffe={})
    ramp = np.float32([[[[4, 8, 12]] * 2]])
    model.check({"up": np.outer([0.75, 1, 1, 0.75], [3, 5, 7, 9, 11, 9])[None, None]}, {"data": ramp})


def test_normalize_stays_within_half_precision(convert):
    """A trained SSD's conv4_3 has values in the thousands, whose squares FP16 cannot hold."""
    model = convert(data(8, 2, 2) + layer("norm", "Normalize", "data", None, "norm_param { across_spatial: false }"))
    x = np.random.RandomState(0).uniform(0, 3000, (1, 8, 2, 2)).astype("f4")
    x[..., 0, 0] = 0
    with pytest.MonkeyPatch.context() as patch:
        for kind, function in layers.COMPUTE.items():
            patch.setitem(layers.COMPUTE, kind, lambda *a, f=function, **k: f(*a, **k).astype("f2").astype("f4"))
        found = model.parse({"data": x})[0]["norm"]
    np.testing.assert_allclose(found, x / np.sqrt((x**2).sum(1, keepdims=True) + 1e-10), atol=2e-3)


@pytest.mark.parametrize("axis", ["axis: 1", "slice_dim: 2", "axis: -1"])
def test_slice_divides_evenly_and_split_copies(axis, convert):
    text = IMAGE + layer("cut", "Slice", "x", "a b", f"slice_param {{ {axis} }}") + layer("copy", "Split", "y", "c d")
    found = convert(text).check()
    assert list(found) == ["a", "b", "c", "d"]
    assert found["a"].size == found["c"].size / 2


def test_one_convolution_may_serve_several_bottoms(convert):
    settings = "convolution_param { num_output: 2 kernel_size: 3 }"
    found = convert(IMAGE + layer("both", "Convolution", "x y", "a b", settings)).check()
    assert not np.allclose(found["a"], found["b"])


@pytest.mark.parametrize(
    "last",
    [
        layer("out", "Reshape", "x", None, "reshape_param { shape { dim: -1 dim: 8 } }"),
        layer("out", "Concat", "x y", None, "concat_param { axis: 0 }"),
        layer("out", "Permute", "x", None, "permute_param { order: 1 order: 0 }"),
        layer("out", "Reduction", "x"),
        layer("out", "Flatten", "x", None, "flatten_param { axis: 0 }"),
    ],
    ids=["reshape", "concat", "permute", "reduction", "flatten"],
)
def test_a_network_for_one_image_may_use_the_batch_axis(last, convert):
    convert(IMAGE + last, outputs=["out"]).check()


def test_a_batch_size_written_into_a_reshape_follows_the_engines(convert):
    text = data(4, 2, 2, batch=10) + layer("out", "Reshape", "data", None, "reshape_param { shape { dim: [10, 16] } }")
    model = convert(text)
    model.check({"out": model.given["data"].reshape(2, 16)})
    with pytest.raises(ModelError, match=r"layer 'out' \(Softmax\) works across the batch"):
        convert(data(4, batch=10) + layer("out", "Softmax", "data", None, "softmax_param { axis: 0 }"))


LIMITS = "nms_param { nms_threshold: 0.45 top_k: 50 } keep_top_k: 30 confidence_threshold: 0.1"


@pytest.mark.parametrize(
    ("priors", "each"),
    [
        ("min_size: 4 max_size: 9 aspect_ratio: 2", 4),
        ("min_size: 4.5 min_size: 7 aspect_ratio: 2 aspect_ratio: 1 flip: false clip: true step: 3 offset: 0.2", 4),
        ("min_size: 4 min_size: 6 max_size: 5 max_size: 30 aspect_ratio: 3 step_h: 5 step_w: 3 img_h: 30 img_w: 40", 8),
        ("min_size: 6 img_size: 50", 1),
    ],
)
def test_priors_are_a_constant_and_only_suppression_is_a_plugin(priors, each, convert):
    model = convert(detector(f"{LIMITS} code_type: CENTER_SIZE", priors, each))
    assert (model.check()["out"][..., 2] > 0).sum() > 20
    assert model.signature["plugins"] == ["NMS_TRT"]


@pytest.mark.parametrize(
    ("settings", "sets"),
    [
        ("", 1),
        ("code_type: CORNER_SIZE", 1),
        ("code_type: CENTER_SIZE variance_encoded_in_target: true", 1),
        ("code_type: CENTER_SIZE share_location: false", 3),
        ("code_type: CENTER_SIZE background_label_id: 2", 1),
        ("code_type: CENTER_SIZE background_label_id: -1", 1),
    ],
)
def test_detection_output_decodes_as_its_settings_say(settings, sets, convert):
    model = convert(detector(f"{LIMITS} {settings}", "min_size: 14 max_size: 19 aspect_ratio: 2", sets=sets))
    model.check(uff="background" in settings)  # the tests' own NMS_TRT knows only the usual boxes


def test_more_detections_than_candidates_would_silence_the_plugin(convert):
    model = convert(detector("code_type: CENTER_SIZE nms_param { top_k: 10 } keep_top_k: 200"))
    assert model.signature["outputs"][0]["shape"] == [1, 10, 7]
    assert any("best 10 of up to 20 detections" in note for note in model.signature["notes"])
    model.check()
    assert convert(detector("code_type: CENTER_SIZE")).check()["out"].shape == (2, 1, 120, 7)
