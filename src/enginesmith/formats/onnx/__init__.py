"""ONNX files. They are written without the `onnx` package, which is slow to import."""
