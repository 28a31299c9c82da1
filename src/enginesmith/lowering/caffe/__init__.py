"""Caffe's layers as the graph's ops."""
