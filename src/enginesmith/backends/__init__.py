"""From the graph to UFF and to ONNX."""
