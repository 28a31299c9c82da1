"""Small graphs written by hand, and converted files run through TensorRT's real parser."""

import json
from pathlib import Path

import numpy as np

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.formats.tensorflow import reader as pb_reader
from enginesmith.formats.tensorflow import writer as pb_writer
from enginesmith.formats.uff import writer as uff_writer
from enginesmith.graph.core import Graph
from enginesmith.graph.tensor import Tensor

GOLDEN = Path(__file__).parents[2] / "golden"
CASES = {path.parent.name: json.loads(path.read_text()) for path in sorted(GOLDEN.glob("*/case.json"))}
ONNX_ONLY = "bug_batchnorm_training"
PLAIN = [name for name, case in CASES.items() if "plugins" not in case and name != ONNX_ONLY]
X = np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype("float32")


def golden_arrays(name):
    arrays = dict(np.load(GOLDEN / name / "io.npz"))
    if name == "bug_deconv_dilation":  # TensorFlow cannot run it on a CPU
        x, kernel = arrays["input"], pb_reader.read(GOLDEN / name / "model.pb").constant("kernel").array()
        arrays["output"] = np.zeros((2, 8, 9, 4), "float32")
        for row, column in np.ndindex(3, 3):
            arrays["output"][:, 2 * row : 2 * row + 4, 2 * column : 2 * column + 5] += x @ kernel[row, column].T
    return arrays


class Sketch(Graph):
    """A graph in either dialect. The last node added is the output."""

    def node(self, name, op, *inputs, **attrs):
        self.outputs = [self.add(name, op, inputs, **attrs)]
        return self.outputs[0]

    def placeholder(self, *sizes, name="x", op="Placeholder", dtype="float32", batch=-1):
        return self.node(name, op, shape=Dims((batch, *sizes)), dtype=DType(dtype))

    def value(self, values, dtype="float32", name="constant"):
        return self.add_constant(name, Tensor.from_array(np.asarray(values, dtype)))

    def save(self, path):
        (uff_writer if path.suffix == ".uff" else pb_writer).write(self, path)
        return path


def sketch(**settings):
    graph = Sketch()
    graph.placeholder(3, 4, 5, **settings)
    return graph


def in_order(registrations, inputs):
    """From the model's layout to the one that was registered."""
    return {
        name: inputs[name].transpose(0, 3, 1, 2) if how["permutation"] else inputs[name]
        for name, how in registrations.items()
    }


def run(parser, uff, registrations, outputs, inputs):
    found, _ = parser.run(uff, registrations, outputs, in_order(registrations, inputs))
    return [found[name] for name in outputs]


def run_converted(parser, uff, signature, inputs):
    registrations = {entry["name"]: entry["register"] for entry in signature["inputs"]}
    return run(parser, uff, registrations, [entry["name"] for entry in signature["outputs"]], inputs)


def agrees(found, expected):
    """TensorRT may add or drop axes of size 1."""
    found, expected = np.squeeze(found), np.squeeze(expected)
    return found.shape == expected.shape and np.allclose(found, expected, rtol=1e-3, atol=2e-4)


def assert_same(found, expected):
    assert agrees(found, expected), (found, expected)
