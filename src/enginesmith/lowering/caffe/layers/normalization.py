"""Layers that look along whole axes."""

import math
from collections.abc import Sequence

from enginesmith.formats.caffe.settings import Choice, Settings
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering.caffe.blob_lookup import FILLER, Need, fixed_by
from enginesmith.lowering.caffe.builder import Builder, handles, require, require_room
from enginesmith.lowering.caffe.layers.convolution import slide

BATCH_NORM = {"use_global_stats": True, "eps": 1e-5, "scale_bias": False} | dict.fromkeys(
    ("moving_average_fraction", "scale_filler", "bias_filler")
)
LRN = {"local_size": 5, "alpha": 1.0, "beta": 0.75, "k": 1.0}
REGION = Choice("ACROSS_CHANNELS WITHIN_CHANNEL", "ACROSS_CHANNELS")
NORMALIZE = {"across_spatial": True, "channel_shared": True, "eps": 1e-10, "scale_filler": FILLER}
REDUCTION = {"operation": Choice("SUM ASUM SUMSQ MEAN", "SUM", first=1), "axis": 0, "coeff": 1.0}


def _centred(net: Builder, x: str, axes: Sequence[int]) -> tuple[str, str]:
    """The distances from the mean, and the variance."""
    x = net.binary("sub", x, net.reduce("mean", x, axes))
    return x, net.reduce("mean", net.unary("square", x), axes)


@handles("BatchNorm", block="batch_norm_param", schema=BATCH_NORM)
def batch_norm(net: Builder, settings: Settings, x: str) -> str:
    """The stored mean and variance are sums, and the third blob is what they are to be divided by."""
    import numpy as np

    channels = (net.shape(x)[net.along(x, 1)],)
    needs = [Need(channels, "offset"), Need(channels, "factor"), Need((1,), "factor")]
    if settings.scale_bias or len(net.blob_lookup.stored.get(net.layer.name, ())) == 5:  # in NVIDIA's Caffe
        needs += [Need(channels, "factor"), Need(channels, "offset")]
    mean, variance, (count,), *learned = (blob.array().astype("float64") for blob in net.learned(*needs))
    factor, offset = learned or (np.ones(channels), np.zeros(channels))
    if settings.use_global_stats:
        share = 1 if learned else 1 / count if count else 0
        require((variance * share + settings.eps > 0).all(), "has a variance that is not above 0", "Check its weights")
        factor = factor / np.sqrt(variance * share + settings.eps)
        offset = offset - mean * share * factor
    else:
        require(
            net.declared_batch == 1 and len(net.shape(x)) > 2,
            "has `use_global_stats: false`, so it normalises by each batch, as in training",
            "Give the deploy prototxt, or remove that line",
        )
        net.notes.append(
            "A BatchNorm has `use_global_stats: false`, so each image is normalised by its own statistics, as in "
            "Caffe. To use the learned ones, remove that line."
        )
        x, spread = _centred(net, x, range(2, len(net.shape(x))))
        x = net.binary("div", x, net.unary("sqrt", net.affine(spread, 1, settings.eps)))
        if not learned:
            return x
    factors, offsets = (net.spread(Tensor.from_array(array.astype("float32")), x) for array in (factor, offset))
    return net.binary("add", net.binary("mul", x, factors), offsets)


@handles("MVN", block="mvn_param", schema={"normalize_variance": True, "across_channels": False, "eps": 1e-9})
def mean_and_variance(net: Builder, settings: Settings, x: str) -> str:
    x, variance = _centred(net, x, range(1 if settings.across_channels else 2, len(net.shape(x))))
    if not settings.normalize_variance:
        return x
    return net.binary("div", x, net.affine(net.unary("sqrt", variance), 1, settings.eps))


@handles("LRN", block="lrn_param", schema={**LRN, "norm_region": REGION})
def lrn(net: Builder, settings: Settings, x: str) -> str:
    size, alpha, beta, k, channels = settings.local_size, settings.alpha, settings.beta, settings.k, net.image(x)[0]
    require(size > 0 and size % 2, "needs an odd local_size")
    if settings.norm_region == "WITHIN_CHANNEL":  # here Caffe ignores k
        window = {"kernel": [size] * 2, "strides": [1, 1], "padding": [size // 2] * 2}
        scaled = net.affine(
            net.step("Pool", net.unary("square", x), func="avg", inputs_orders=["NC+"], **window), alpha, 1
        )
    elif 1 < size <= 15 and 0.01 <= beta <= 1e5 and 1e-5 <= k <= 1e10:  # TensorRT's limits
        return net.step("LRN", x, window_size=size, alpha=alpha, beta=beta, k=k, inputs_orders=["NC+"])
    else:
        import numpy as np

        require_room(channels, channels)
        places = np.arange(channels, dtype="int32")
        band = np.float32(alpha / size) * (abs(places[:, None] - places) <= size // 2)
        scaled = net.affine(slide(net, net.unary("square", x), Tensor.from_array(band[..., None, None])), 1, k)
    return net.binary("mul", x, net.binary("pow", scaled, -beta))


@handles("Normalize", "NormalizeBBox", block="norm_param", schema=NORMALIZE)
def normalize(net: Builder, settings: Settings, x: str) -> str:
    """x / sqrt(sum(x * x) + eps), with x first divided by its peak: an SSD's squares overflow in FP16."""
    count = 1 if settings.channel_shared else net.shape(x)[net.along(x, 1)]
    fixed = fixed_by(settings.scale_filler) if "scale_filler" in settings else 1.0
    (factors,) = net.learned(Need((count,), "factor", fixed))
    require(settings.eps >= 0, "needs an eps of 0 or more")
    axes = range(net.along(x, 1), len(net.shape(x)) if settings.across_spatial else 2)
    peak = net.affine(net.reduce("max", net.unary("abs", x), axes), 1, 2**-10)
    x = net.binary("div", x, peak)
    eps = net.unary("square", net.binary("div", math.sqrt(settings.eps), peak))
    x = net.binary("div", x, net.unary("sqrt", net.binary("add", net.reduce("sum", net.unary("square", x), axes), eps)))
    return x if set(factors.values()) == {1} else net.binary("mul", x, net.spread(factors, x))


@handles("Softmax", block="softmax_param", schema={"axis": 1})
def softmax(net: Builder, settings: Settings, x: str) -> str:
    axis = net.along(x, settings.axis) or -len(net.shape(x))  # to UFF, 0 means the channels
    return net.step("Softmax", x, axis=axis, inputs_orders=["NC+"])


@handles("Reduction", block="reduction_param", schema=REDUCTION)
def reduction(net: Builder, settings: Settings, x: str) -> str:
    shape, axis = net.shape(x), net.along(x, settings.axis)
    if settings.operation in ("ASUM", "SUMSQ"):
        x = net.unary("abs" if settings.operation == "ASUM" else "square", x)
    x = net.reduce("mean" if settings.operation == "MEAN" else "sum", x, range(axis, len(shape)))
    return net.reshape(net.affine(x, settings.coeff), shape[:axis] or (1,))
