"""A Keras model's inputs and outputs, from its stored settings, and what would stop its build."""

from pathlib import Path

from enginesmith.base import files
from enginesmith.base.attribute_types import Dims
from enginesmith.base.errors import ModelError
from enginesmith.checks import keras as checks
from enginesmith.checks.platform import Platform
from enginesmith.checks.uff import Checked
from enginesmith.formats.keras import layers, reader
from enginesmith.graph import boundary
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.request import Request
from enginesmith.sources.model_file import ModelFile, Shape


class KerasFile(ModelFile):
    format = "keras"

    def graph(self) -> Graph:
        return layers.read(self.path, self.request.companion)

    def input_shapes(self, graph: Graph) -> dict[str, Shape | None]:
        return dict(checks.input_shapes(graph))

    def findings(self, target: Platform) -> Checked:
        covered, left = ("the stored layer settings",), ("the graph that the layers make", "the weights")
        return Checked(checks.check(self.path, self.request), covered=covered, left=left)


def require_fit(weights: Path, architecture: Path) -> None:
    if any(node.op == "Weights" for node in layers.read(weights, architecture)):
        raise ModelError(f"{architecture} lacks layers that {weights} has weights for. Give the model's own JSON.")


def survey(
    path: Path, architecture: Path | None, request: Request, has_custom_objects: bool
) -> tuple[dict[str, list[int]], list[str], list[str]]:
    """The inputs' sizes, the output layers, and notes."""
    found = checks.check(path, request._replace(companion=architecture))
    if not has_custom_objects and (custom := [each for each in found if each.code == "custom-layer"]):
        step = "Give the Python file that defines it with --with"
        if architecture:
            step = "Give --with a Python file whose `build()` returns the model"
        raise ModelError(f"{custom[0].cause} {step}.")
    graph, inputs = layers.read(path, architecture), {}
    text = files.read_text(architecture) if architecture else reader.describe(path).architecture
    config = reader.read_architecture(text or "", str(architecture or path))["config"]
    ends = config if isinstance(config, dict) else {}
    named = layers.named_in(ends.get("input_layers"))
    starts = [graph[name] for name in named if name in graph] or [next(iter(graph))]
    for node in starts:
        if shape := node.attrs.get("batch_input_shape"):
            name = node.name if node.op == "InputLayer" else f"{node.name}_input"
            inputs[name] = list(request.inputs.get(name) or [size or -1 for size in shape[1:]])
            if not request.inputs:
                boundary.require_sizes(Node(name, "Placeholder", [], {"shape": Dims((-1, *inputs[name]))}))
    outputs = list(dict.fromkeys(layers.named_in(ends.get("output_layers")))) or graph.outputs
    notes = [f"{each.cause} {each.fix}" for each in found if each.code in ("lambda-layer", "onnx-only")]
    return inputs, outputs, list(dict.fromkeys(notes))[:3]
