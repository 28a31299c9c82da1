"""Small ONNX models as other exporters write them."""

import numpy as np
import onnx
import onnx.parser

HEADER = '<ir_version: 8, opset_import: ["" : 15]> net '  # the newest that the stand-in TensorRT computes
CNN = """
(float[{batch}, 3, {side}, {side}] image) => (float[{batch}, 5] scores) {{
    ["/conv/Conv"] convolved = Conv <pads = [1, 1, 1, 1]> (image, kernel)
    features = Relu (convolved)
    pooled = GlobalAveragePool (features)
    sizes = Constant <value = int64[2] {{{rows}, 4}}> ()
    flat = Reshape (pooled, sizes)
    logits = MatMul (flat, matrix)
    scores = Softmax (logits)
}}
"""


def parsed(text, **weights):
    model = onnx.parser.parse_model(text)
    random = np.random.RandomState(0)
    for name, shape in weights.items():
        values = random.normal(size=shape).astype("float32") if isinstance(shape, tuple) else shape
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def cnn(batch="N", side=8, rows=None):
    """With a fixed batch, its size is in the Reshape too, as when PyTorch traces a `view`."""
    rows = rows or (batch if isinstance(batch, int) else -1)
    return parsed(HEADER + CNN.format(batch=batch, side=side, rows=rows), kernel=(4, 3, 3, 3), matrix=(4, 5))


def save_apart(model, path, location="weights.bin"):
    """With the weights in another file."""
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path
