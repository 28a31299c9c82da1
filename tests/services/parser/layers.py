"""TensorRT's layers with an implicit batch, in numpy. Arrays have the batch first; axes in settings leave it out."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SAME_UPPER = 2


def axes_of(mask):
    return tuple(axis + 1 for axis in range(8) if mask >> axis & 1)


def margins(sizes, span, stride, mode=0, padding=(0, 0), before=None, after=None):
    if mode == SAME_UPPER:
        totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(sizes, span, stride, strict=True)]
        return [(total // 2, total - total // 2) for total in totals]
    assert mode == 0
    return list(zip(before or padding, after or padding, strict=True))


def windows(x, window, stride, dilation=(1, 1), fill=0.0, **settings):
    assert x.ndim >= 4, "a window needs three axes"
    span = [(k - 1) * d + 1 for k, d in zip(window, dilation, strict=True)]
    x = np.pad(x, [(0, 0)] * (x.ndim - 2) + margins(x.shape[-2:], span, stride, **settings), constant_values=fill)
    return sliding_window_view(x, span, (-2, -1))[..., :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def convolution(x, outputs, window, weights, bias, stride=(1, 1), groups=1, **settings):
    assert not bias.size
    kernels = weights.reshape(groups, outputs // groups, x.shape[-3] // groups, *window)
    parts = np.split(windows(x, window, stride, **settings), groups, -5)
    found = [np.tensordot(part, kernel, ((-5, -2, -1), (1, 2, 3))) for part, kernel in zip(parts, kernels, strict=True)]
    return np.moveaxis(np.concatenate(found, -1), -1, -3)


def deconvolution(x, outputs, window, weights, bias, stride=(1, 1), groups=1, **settings):
    assert groups == 1 and not bias.size and x.ndim >= 4
    (height, width), (down, across) = x.shape[-2:], stride
    kernel = weights.reshape(x.shape[-3], outputs, *window)
    full = np.zeros((*x.shape[:-3], outputs, (height - 1) * down + window[0], (width - 1) * across + window[1]), "f4")
    for row, column in np.ndindex(*window):
        part = np.einsum("...chw,ck->...khw", x, kernel[:, :, row, column])
        full[..., row::down, column::across][..., :height, :width] += part
    (top, bottom), (left, right) = margins((height * down, width * across), window, stride, **settings)
    return full[..., top : full.shape[-2] - bottom, left : full.shape[-1] - right]


def pooling(x, function, window, stride=(1, 1), exclusive=True, **settings):
    found = windows(x, window, stride, fill=np.nan if exclusive or function == 0 else 0, **settings)
    in_the_padding = np.isnan(found).all((-2, -1), keepdims=True)  # such a window gives 0 on a GPU
    return (np.nanmax, np.nanmean)[function](np.where(in_the_padding, 0, found), (-2, -1))


def dense(x, outputs, weights, bias):
    assert x.ndim >= 4, "a fully connected layer needs three axes"
    rows = x.reshape(*x.shape[:-3], -1)
    return (rows @ weights.reshape(outputs, rows.shape[-1]).T)[..., None, None]


def activation(x, function, alpha=None, beta=None):
    usual = {3: (0.01, 0), 5: (1.67326319, 1.05070102)}.get(function, (1, 1))
    alpha, beta = (usual[0] if alpha is None else alpha), (usual[1] if beta is None else beta)
    assert x.dtype.kind == "f"
    return [
        lambda: np.maximum(x, 0),
        lambda: 1 / (1 + np.exp(-x)),
        lambda: np.tanh(x),
        lambda: np.where(x > 0, x, alpha * x),
        lambda: np.where(x > 0, x, alpha * np.expm1(x)),
        lambda: beta * np.where(x > 0, x, alpha * np.expm1(x)),
        lambda: x / (1 + abs(x)),
        lambda: alpha * np.logaddexp(0, beta * x),
        lambda: np.clip(x, alpha, beta),
    ][function]()


def lrn(x, window, alpha, beta, k):
    assert window % 2 and window <= 15 and x.ndim >= 4
    squares = np.pad(x * x, [(0, 0)] * (x.ndim - 3) + [(window // 2, window // 2), (0, 0), (0, 0)])
    return x / (k + alpha / window * sliding_window_view(squares, window, -3).sum(-1)) ** beta


def scale(x, mode, shift, scale, power):
    assert x.ndim >= 4, "a scale layer needs three axes"
    assert x.dtype.kind == "f"
    shape = [(), (x.shape[-3], 1, 1), x.shape[-3:]][mode]
    for weights, function in ((scale, np.multiply), (shift, np.add), (power, np.power)):
        x = function(x, weights.reshape(shape)) if weights.size else x
    return x


def softmax(x, axes=None):
    (axis,) = axes_of(axes) if axes is not None else (max(x.ndim - 3, 1),)
    raised = np.exp(x - x.max(axis, keepdims=True))
    return raised / raised.sum(axis, keepdims=True)


def same_batch(values):
    return [np.broadcast_to(value, (max(map(len, values)), *value.shape[1:])) for value in values]


def concatenation(*values, axis=None):
    axis = None if axis is None or axis < 0 else axis  # the layer ignores a negative one
    batch = max(map(len, values))  # a constant is copied for the first image alone
    values = [np.pad(value, [(0, batch - len(value))] + [(0, 0)] * (value.ndim - 1)) for value in values]
    return np.concatenate(values, max(values[0].ndim - 3, 1) if axis is None else axis + 1)


def elementwise(a, b, function):
    assert a.ndim == b.ndim, "element-wise operands differ in rank"
    return (np.add, np.multiply, np.maximum, np.minimum, np.subtract, np.divide, np.power)[function](a, b)


UNARY = (
    "exp log sqrt reciprocal abs negative sin cos tan sinh cosh arcsin arccos arctan arcsinh arccosh arctanh ceil floor"
)


def padding(x, before, after):
    assert x.ndim >= 4, "a padding layer needs three axes"
    return np.pad(x, [(0, 0)] * (x.ndim - 2) + list(zip(before, after, strict=True)))


def shuffle(x, first=None, shape=None, second=None):
    def permute(x, order):
        return x if order is None else x.transpose(0, *(axis + 1 for axis in order[: x.ndim - 1]))

    x = permute(x, first)
    if shape is not None:
        x = x.reshape(len(x), *(size or x.shape[axis + 1] for axis, size in enumerate(shape)))
    return permute(x, second)


def topk(x, function, k, axes):
    (axis,) = axes_of(axes)
    order = np.argsort(x if function else -x, axis, kind="stable").take(range(k), axis).astype(np.int32)
    return [np.take_along_axis(x, order, axis), order]


def gather(data, indices, axis):
    return np.stack([item.take(chosen, axis) for item, chosen in zip(*same_batch([data, indices]), strict=True)])


def slice_(x, start, size, stride):
    assert len(start) == x.ndim - 1 and min(size) > 0
    for axis, (first, count, step) in enumerate(zip(start, size, stride, strict=True)):
        chosen = first + step * np.arange(count)
        assert chosen.min() >= 0, "slice out of bounds"
        x = x.take(chosen, axis + 1)
    return x


def plugin(name, values, shapes):
    """Plugins that only move data are computed. The others give zeros of the right shape."""
    batch = max(map(len, values), default=1)
    if name == "FlattenConcat_TRT":
        return [np.concatenate([value.reshape(batch, -1) for value in values], 1).reshape(batch, *shapes[0])]
    if name == "ResizeNearest_TRT":
        factor = shapes[0][-1] // values[0].shape[-1]
        return [values[0].repeat(factor, -1).repeat(factor, -2)]
    return [np.zeros((batch, *shape), "f4") for shape in shapes]


COMPUTE = {
    function.__name__.rstrip("_"): function
    for function in (convolution, deconvolution, pooling, dense, activation, lrn, scale, softmax, concatenation,
                     elementwise, padding, shuffle, topk, gather, slice_)
} | {
    "unary": lambda x, function: getattr(np, UNARY.split()[function])(x),
    "reduce": lambda x, function, axes, keep: (np.sum, np.prod, np.max, np.min, np.mean)[function](
        x, axes_of(axes), keepdims=keep
    ),
    "constant": lambda shape, weights: weights.reshape(1, *shape),
    "identity": lambda x: x,
}  # fmt: skip
