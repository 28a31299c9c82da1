"""What a Keras file's stored layer configuration shows. None of its code is run."""

from collections.abc import Iterator
from pathlib import Path

from enginesmith.checks import shapes
from enginesmith.checks.findings import Finding, finding
from enginesmith.formats.keras import describe, layers
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.request import Request

RECURRENT = "LSTM", "GRU", "SimpleRNN", "RNN"
NOT_IN_UFF = {
    "ConvLSTM2D", "CuDNNLSTM", "CuDNNGRU", "Conv3D", "Conv3DTranspose", "MaxPooling3D", "AveragePooling3D", "Dot",
    "LocallyConnected1D", "LocallyConnected2D",
}  # fmt: skip
OTHER_BUILT_IN = {
    "InputLayer", "Dense", "Activation", "Flatten", "Reshape", "Permute", "RepeatVector", "Masking", "Embedding",
    "BatchNormalization", "BatchNormalizationV1", "ActivityRegularization", "Add", "Subtract", "Multiply", "Average",
    "Maximum", "Minimum", "Concatenate", "Merge", "ReLU", "LeakyReLU", "PReLU", "ELU", "ThresholdedReLU", "Softmax",
    "GaussianNoise", "TimeDistributed", "Bidirectional", "Model", "Sequential", "TensorFlowOpLayer",
    "Functional", "LayerNormalization", "Attention", "AdditiveAttention",
}  # fmt: skip
BUILT_IN_ENDINGS = "1D", "2D", "3D", "2DTranspose", "Dropout"


def check(path: Path, request: Request) -> list[Finding]:
    description = describe(path)
    closing = finding("layers-only", None, "Only the layers' settings were checked, not the graph that they make.")
    if not description.architecture and not request.companion and not description.family:
        return [finding("no-architecture", None, f"{path} holds weights, but not the layers that they belong to.")]
    graph = layers.read(path, request.companion)
    found = [found for node in graph if node.op != "Const" for found in _check_layer(node)]
    return [*_check_inputs(graph, request), *found, closing]


def input_shapes(graph: Graph) -> dict[str, list[int | None]]:
    """A nested model's first layer also stores a shape, but is fed by the layer before that model."""
    models = [node for node in graph if node.op == "Model"]
    fed = tuple(f"{node.name}/" for node in models if any(graph.nodes[name].op != "Const" for name in node.inputs))
    stored = {node.name: node.attrs.get("batch_input_shape") for node in graph if not node.name.startswith(fed)}
    return {name: shape for name, shape in stored.items() if shape}


def _check_inputs(graph: Graph, request: Request) -> Iterator[Finding]:
    for name, shape in input_shapes(graph).items():
        if given := request.inputs.get(name) or request.inputs.get(f"{name}_input"):  # a Sequential's first layer
            yield from shapes.check_given(name if name in request.inputs else f"{name}_input", given, shape[1:])
        elif None in shape[1:] and not request.inputs:
            yield finding(
                "input-sizes", name, f"{graph.nodes[name]} leaves some sizes open, and an engine needs them all."
            )


def _check_layer(node: Node) -> Iterator[Finding]:
    kind, config = node.op, node.attrs
    while isinstance(config, dict) and isinstance(config.get("layer"), dict):  # a wrapper
        kind, config = config["layer"].get("class_name", ""), config["layer"].get("config", {})
    if kind in ("Sequential", "Model"):  # wrapped whole; old Keras saves a Sequential as a bare list of layers
        for layer in config if isinstance(config, list) else config.get("layers", ()):
            yield from _check_layer(Node(node.name, layer["class_name"], attrs=layer["config"]))
    elif kind == "Lambda":
        if config.get("function_type", "lambda") == "lambda":
            yield finding(
                "lambda-layer", node.name, f"{node} holds bytecode, which only the Python that saved it reads."
            )
    elif kind in NOT_IN_UFF or (kind in RECURRENT and not config.get("unroll")):
        yield finding(
            "onnx-only", node.name, f"UFF has no form for {kind}{' unless it is unrolled' * (kind in RECURRENT)}."
        )
    elif kind not in (*OTHER_BUILT_IN, *RECURRENT, "Weights") and not kind.endswith(BUILT_IN_ENDINGS):
        yield finding("custom-layer", node.name, f"{kind} is not one of Keras's own layers.")
