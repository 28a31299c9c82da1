"""From the graph to ONNX, without the slow `onnx` package."""
