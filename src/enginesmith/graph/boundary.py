"""Where a TensorFlow graph starts and ends."""

from collections.abc import Mapping, Sequence

from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import ModelError, UnsupportedByUff, UsageError
from enginesmith.base.text import spell_shape
from enginesmith.graph.core import PASS_THROUGH, Graph, Node, source
from enginesmith.graph.surgery import upstream

NO_RESULT = (
    "Assert",
    "NoOp",
    "Assign",
    "AssignVariableOp",
    "SaveV2",
    "ScalarSummary",
    "HistogramSummary",
    "MergeSummary",
)


def choose_outputs(graph: Graph) -> None:
    """Check the outputs that were asked for. With none, take every result that nothing else uses."""
    graph.outputs = list(dict.fromkeys(name.removesuffix(":0") for name in graph.outputs))
    for name in graph.outputs:
        graph.find(name, "output")
    if graph.outputs:
        return
    computed = {node.name for node in graph if node.op == "Placeholder"}
    for node in graph.ordered(unused := ends(graph)):
        if any(source(name) in computed for name in node.inputs):
            computed.add(node.name)
    graph.outputs = [name for name in unused if name in computed]
    if not graph.outputs:
        raise ModelError("The graph computes nothing from an input. Name an output with --output, or export it again.")


def ends(graph: Graph) -> list[str]:
    """The results that nothing uses."""
    used = {source(name) for node in graph for name in (*node.inputs, *node.controls)}
    return [node.name for node in graph if node.inputs and node.name not in used and node.op not in NO_RESULT]


def open_defaults(graph: Graph) -> None:
    """If a graph has no other input, one with a default, such as a blank image or a training set, is its input."""
    if any(node.op == "Placeholder" and node.attrs.get("shape") for node in graph):
        return
    for node in [node for node in graph if node.op == "PlaceholderWithDefault"]:
        fed = any(other.op == "Placeholder" for other in upstream(graph.nodes, node.inputs).values())
        if len(node.attrs.get("shape") or ()) > 1 and not fed:
            node.become("Placeholder", **node.attrs)


def set_inputs(graph: Graph, sizes: Mapping[str, Sequence[int]]) -> None:
    """Give each named node its sizes. One that is not a placeholder becomes one, so the graph starts there."""
    for name, given in sizes.items():
        node = graph.find(name, "input")
        stored = node.attrs.get("shape") if node.op.startswith("Placeholder") else None
        if stored and (
            len(stored) != len(given) + 1 or any(a not in (-1, b) for a, b in zip(stored[1:], given, strict=False))
        ):
            raise UsageError(
                f"The graph's input {node.name!r} is {spell(stored[1:])}, not {spell(given)}. "
                "Give the sizes in the graph's own order, without the batch."
            )
        dtype = next((node.attrs[key] for key in ("dtype", "DstT", "T") if key in node.attrs), DType("float32"))
        node.become("Placeholder", dtype=dtype, shape=Dims((stored[0] if stored else -1, *given)))


def batch_size(graph: Graph) -> int | None:
    """The size that the inputs fix for the batch, if they do. All their other sizes must be known."""
    inputs = [node for node in graph if node.op == "Placeholder"]
    _refuse_single_image(graph)
    for node in inputs:
        require_sizes(node)
    fixed = {node.attrs["shape"][0]: node.name for node in inputs if node.attrs["shape"][0] > 0}
    if len(fixed) > 1:
        listed = " and ".join(f"{size} for {name!r}" for size, name in fixed.items())
        raise UnsupportedByUff(
            f"The first axis must be the batch in every input, but it is {listed}. Export the model with one."
        )
    return next(iter(fixed), None)


def _refuse_single_image(graph: Graph) -> None:
    """Some graphs take height, width and channels, and add the batch axis themselves."""
    for node in [node for node in graph if node.op == "ExpandDims" and len(node.inputs) == 2]:
        axis, image = graph.constant(node.inputs[1]), graph[node.inputs[0]]
        while image.op in (*PASS_THROUGH, "Cast"):
            image = graph[image.inputs[0]]
        shape = image.attrs.get("shape") if image.op == "Placeholder" else None
        if shape and len(shape) == 3 and (shape[0] > 1 or shape[:2] == (-1, -1)) and axis and axis.values() == [0]:
            raise (UnsupportedByUff if min(shape) > 0 else ModelError)(
                f"The input {image.name!r} has no batch axis, which an engine needs. Start the graph where it gets "
                f"one, as in `--input {node.name}={example(shape)}`."
            )


def require_sizes(node: Node) -> None:
    shape = node.attrs.get("shape")
    if shape and min(shape[1:], default=1) > 0:
        return
    if shape:
        raise UsageError(
            f"The input {node.name!r} is {spell(shape[1:])}, and an engine needs every size. "
            f"Give them, as in `--input {node.name}={example(shape[1:])}`, or under a recipe's `inputs`."
        )
    raise UsageError(
        f"The graph stores no sizes for its input {node.name!r}. Give them, as in `--input {node.name}=28x28x1`. "
        f"If it is a setting, give its value instead, as in `--flag {node.name}=1` or under a recipe's `flags`."
    )


def example(sizes: Sequence[int]) -> str:
    """What to give --input, with a usual size for each open one."""
    return spell([size if size > 0 else 224 for size in sizes])


def spell(sizes: Sequence[int]) -> str:
    return spell_shape(sizes) or "a single value"
