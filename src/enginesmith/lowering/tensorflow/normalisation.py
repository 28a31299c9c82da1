"""Batch normalisation and fake quantisation."""

import math
from typing import Any

from enginesmith.graph.core import Node
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering.core import Lowering, handles
from enginesmith.lowering.tensorflow.layers import data_order


@handles("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", operands=5)
def batch_norm(low: Lowering, node: Node, x: str, gamma: str, beta: str, *statistics: str) -> str:
    epsilon, order = node.attrs.get("epsilon", 1e-4), data_order(low, node)
    if not node.attrs.get("is_training", True):
        return low.emit("BatchNorm", x, gamma, beta, *statistics, epsilon=epsilon, inputs_orders=[order])
    if order == "NC+":
        gamma, beta = (low.reshape(name, (*low[name].shape, 1, 1)) for name in (gamma, beta))
    scaled = low.binary("mul", _standardised(low, x, [1, 2] if order == "N+C" else [2, 3], epsilon), gamma)
    return low.emit("Binary", scaled, beta, func="add")


def _standardised(low: Lowering, x: str, axes: list[int], epsilon: float) -> str:
    """By the batch's own statistics. Deviations are scaled to 1 at most, so that their squares fit FP16."""

    def reduce(function: str, tensor: str) -> str:
        if low.inferred.batch == 1 or low[tensor].constant:
            along = [0, *axes] if low[tensor].shape[0] > 1 else axes
            return low.step("Reduce", tensor, func=function, axes=along, keepdims=True)
        low.require_onnx("normalises by the statistics of the whole batch")
        each = low.step("Reduce", tensor, func=function, axes=axes, keepdims=True)
        return low.step("BatchReduce", each, func=function)

    deviation, floor = low.binary("sub", x, reduce("mean", x)), math.sqrt(epsilon)
    scale = low.binary("add", reduce("max", low.unary("abs", deviation)), floor)
    deviation = low.binary("div", deviation, scale)
    variance = reduce("mean", low.unary("square", deviation))
    spread = low.binary("add", variance, low.unary("square", low.binary("div", floor, scale)))
    return low.binary("mul", deviation, low.unary("rsqrt", spread))


@handles("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel", "FakeQuantWithMinMaxArgs", operands=None)
def fake_quantise(low: Lowering, node: Node, x: str, *limits: str) -> str:
    import numpy as np

    given = [low.array(name, "range") for name in limits] or [node.attrs.get("min", -6), node.attrs.get("max", 6)]
    least, most = (np.asarray(limit, "float32") for limit in given)
    if not limits or low[limits[0]].shape or least or most:
        grid = _nudged(least, most, int(node.attrs.get("narrow_range", False)), 2 ** node.attrs.get("num_bits", 8) - 1)
    else:  # a range that was never trained gives zeros
        grid = least, most, np.float32(1)
    if not low[x].constant:
        low.require_onnx("rounds to quantisation levels")
    low.must_rewrite = True
    bottom, top, step = (low.constant(Tensor.from_array(np.asarray(part, "float32"))) for part in grid)
    shifted = low.binary("sub", low.binary("max", low.binary("min", x, top), bottom), bottom)
    level = low.unary("floor", low.binary("add", low.binary("div", shifted, step), 0.5))
    rounded = low.binary("add", low.binary("mul", level, step), bottom)
    return rounded if low[x].constant else low.emit("Quantize", rounded, step=float(np.max(grid[2])))


def _nudged(least: Any, most: Any, first: int, last: int) -> tuple[Any, Any, Any]:
    """The range, moved so that zero is one of the levels from `first` to `last`, and their spacing."""
    import numpy as np

    step = (most - least) / np.float32(last - first)
    zero = np.floor(np.clip(first - least / step, first, last).astype("float64") + 0.5).astype("float32")
    return (first - zero) * step, (last - zero) * step, step
