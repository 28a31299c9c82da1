"""One handler for each type of layer. Each gives UFF operations with the meaning that the layer has in Caffe."""

from enginesmith.lowering.caffe.layers import arithmetic, convolution, detection, normalization, pooling, shaping

__all__ = ["arithmetic", "convolution", "detection", "normalization", "pooling", "shaping"]
