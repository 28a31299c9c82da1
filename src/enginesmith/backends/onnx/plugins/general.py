"""The plugins that stand for a single layer."""

import math

import numpy as np

from enginesmith.backends.onnx.builder import Array
from enginesmith.backends.onnx.plugins.expressions import Fields, Operand, Term, form, join
from enginesmith.backends.onnx.shapes import enlarge


@form("FlattenConcat_TRT")
def flatten_concat(fields: Fields, *operands: Operand) -> Term | list[Array]:
    arrays = [operand.array for operand in operands]
    if all(array is not None for array in arrays):
        return [np.concatenate(arrays, axis=None)]
    sizes = [math.prod(operand.shape) for operand in operands]
    return join([operand.term(size) for operand, size in zip(operands, sizes, strict=True)], 1).being(1, sum(sizes))


@form("Normalize_TRT")
def normalize(fields: Fields, operand: Operand) -> Term:
    x, weights = operand.term(), np.reshape(fields["weights"], (1, -1, 1, 1))
    if fields["acrossSpatial"] and not fields["channelShared"]:
        weights = 1 / weights  # as the plugin's kernel does
    total = (x * x).apply("ReduceSum", axes=[1, 2, 3] if fields["acrossSpatial"] else [1], keepdims=1)
    return x / (total + fields["eps"]).apply("Sqrt") * weights


@form("ResizeNearest_TRT")
def resize_nearest(fields: Fields, operand: Operand) -> Term:
    x, scale = operand.term(), np.float32(fields["scale"])
    if scale == int(scale):
        return Term(x.out, enlarge(x.out, x.name, [1, 1, int(scale), int(scale)]))
    for axis, size in enumerate(operand.shape[1:], 2):
        positions = np.arange(int(size * fields["scale"]), dtype="float32") / scale
        x = x.apply("Gather", x.ints(positions.clip(0, size - 1)), axis=axis)
    return x


@form("LReLU_TRT")
def leaky_relu(fields: Fields, operand: Operand) -> Term:
    return operand.term().apply("LeakyRelu", alpha=float(fields["negSlope"]))


@form("BatchTilePlugin_TRT")
def batch_tile(fields: Fields, batch: Operand, tile: Operand) -> Term | list[Array]:
    return tile.term() if tile.array is None else [tile.array]
