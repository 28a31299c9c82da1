"""Keras models in .h5 files."""
