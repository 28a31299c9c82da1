"""Translates a TensorFlow graph into UFF operations with the same meaning.

Where NVIDIA's converter keeps a node's meaning, the result is the same as its. Whether TensorRT then computes that
meaning is a separate question, for `graph.parser`. For ONNX, the result may also compute with integers and hold
operations that UFF lacks. For UFF, a node with no exact form is refused.
"""

from enginesmith.base.errors import ModelError, UnsupportedByUff
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.shape_inference import ANY_BATCH, BatchError
from enginesmith.lowering.core import HANDLERS, Lowering
from enginesmith.lowering.tensorflow import arithmetic, layers, logic, normalisation, shapes, sources

__all__ = ["arithmetic", "layers", "logic", "lower", "normalisation", "operands", "shapes", "sources"]

MOST_LISTED = 8
FREEZE = "The graph is not frozen, so it has no weights. Give enginesmith the checkpoint or the SavedModel instead"
INFERENCE = "Freeze the model in inference mode, or give enginesmith its .h5, checkpoint or SavedModel"
WAYS_OUT = (
    dict.fromkeys(("Variable", "VariableV2", "VarHandleOp"), FREEZE)
    | dict.fromkeys(("RandomUniform", "RandomStandardNormal"), "Choose outputs that come before the random numbers")
    | dict.fromkeys(("Switch", "Merge"), f"A branch must depend on constants alone. {INFERENCE}")
)


def operands(op: str) -> int | None:
    """How many operands a TensorFlow op takes, if that is fixed and known."""
    return HANDLERS[op].operands if op in HANDLERS else None


def lower(graph: Graph, batch: int | None, for_uff: bool = True) -> Lowering:
    """`graph` is pruned, and its placeholders have their sizes. `batch` is the size that they fix, if any."""
    _refuse_unknown([node for node in graph if node.op not in HANDLERS])
    lowering = Lowering(graph, batch or ANY_BATCH, for_uff)
    try:
        lowering.run()
    except BatchError as error:
        if batch:
            raise UnsupportedByUff(str(error)) from None
        try:
            lowering = lower(graph, 1, for_uff)
        except UnsupportedByUff:
            raise
        except ModelError:
            raise error from None
        lowering.notes.append(
            "The graph moves or counts its batch axis. The engine computes what it gives for each image alone."
        )
    return lowering


def _refuse_unknown(nodes: list[Node]) -> None:
    if not nodes:
        return
    kinds: dict[str, list[str]] = {}
    for node in nodes:
        kinds.setdefault(node.op, []).append(node.name)
    lines = [
        f"  {op}: {names[0]!r}{f' and {len(names) - 1} more' if names[1:] else ''}"
        for op, names in list(kinds.items())[:MOST_LISTED]
    ]
    lines += [f"  and {len(kinds) - MOST_LISTED} other kinds"] * (len(kinds) > MOST_LISTED)
    general = "Convert to ONNX, cut the graph around them with --input and --output, or collapse them into a plugin"
    way_out = next((WAYS_OUT[op] for op in WAYS_OUT if op in kinds), general)
    failure = ModelError if way_out == FREEZE else UnsupportedByUff
    raise failure("\n".join(["UFF has no form for these ops:", *lines, f"{way_out}."]))
