"""ONNX files, written without the slow `onnx` package."""
