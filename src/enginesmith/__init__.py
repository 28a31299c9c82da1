"""A reproducible pipeline from Keras 2.1 and TensorFlow 1 models to verified TensorRT engines."""

__version__ = "0.4.0"
