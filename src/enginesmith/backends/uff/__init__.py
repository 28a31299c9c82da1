"""From the graph to a UFF file that TensorRT computes correctly."""
