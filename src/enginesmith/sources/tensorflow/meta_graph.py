"""The inputs and outputs that a SavedModel's signature or a checkpoint's graph names, read with no TensorFlow."""

import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from google.protobuf.message import DecodeError

from enginesmith import detectors
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.contract import tf_predictions
from enginesmith.formats import wire
from enginesmith.formats.tensorflow import reader
from enginesmith.graph import boundary
from enginesmith.graph.core import Graph
from enginesmith.graph.request import Request
from enginesmith.lowering.tensorflow import inference

MESSAGES = wire.messages(
    "saved",
    {
        "SavedModel": "graphs 2 Meta*",
        "Meta": "graph 2 bytes, signatures 5 SignatureEntry*",
        "SignatureEntry": "key 1 string, value 2 Signature",
        "Signature": "outputs 2 TensorEntry*",
        "TensorEntry": "key 1 string, value 2 Tensor",
        "Tensor": "name 1 string",
    },
)
FUNCTION_CALLS = "StatefulPartitionedCall", "PartitionedCall"
PIPELINES = "IteratorGetNext", "QueueDequeue"  # freezing puts inputs in their place


def survey(folder: Path, request: Request) -> tuple[dict[str, list[int]], list[str], list[str]]:
    """The inputs' sizes and the outputs, as far as they are certain before the model is frozen, and notes."""
    meta = _meta_graph(folder)
    if meta is None:
        return {}, [], []
    with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
        Path(scratch, "graph.pb").write_bytes(meta.graph)
        try:
            graph = reader.read(Path(scratch, "graph.pb"))
        except ModelError:
            raise _damaged() from None
    signatures = {entry.key: entry.value for entry in meta.signatures if not entry.key.startswith("__")}
    chosen = signatures.get("serving_default") or (next(iter(signatures.values())) if len(signatures) == 1 else None)
    if signatures and not chosen and not request.outputs:
        raise UsageError(
            f"The model has the signatures {', '.join(sorted(signatures))}. Name its outputs with --output."
        )
    own = [entry.value.name for entry in sorted(chosen.outputs, key=lambda entry: entry.key)] if chosen else []
    graph.outputs = [name.removesuffix(":0") for name in request.outputs or own]
    if _is_detector(graph) or any(node.op.startswith(PIPELINES) for node in graph):
        return {}, [], []
    graph.outputs = graph.outputs or _likely_outputs(graph)
    boundary.choose_outputs(graph)
    whole = graph.copy()
    graph.prune()
    if any(node.op in FUNCTION_CALLS for node in graph):
        raise ModelError(
            "The model calls TensorFlow functions, as TensorFlow 2's do. "
            "Export it from TensorFlow 1, or freeze it there with convert_variables_to_constants_v2."
        )
    return _inputs(graph, request), graph.outputs, _open_flags(whole, request)


def _open_flags(graph: Graph, request: Request) -> list[str]:
    """A note on the flags that the build will ask for."""
    try:
        inference.for_inference(graph, request.flags)
    except inference.FlagError as error:
        if not error.missing:
            raise
        return [str(error)]
    return []


def _meta_graph(folder: Path) -> Any:
    """None where only TensorFlow can tell: for the text form, and for a choice of graphs."""
    try:
        if (folder / "model.ckpt.meta").is_file():
            return MESSAGES["Meta"].FromString(bytes(wire.load(folder / "model.ckpt.meta")))
        if (folder / "saved_model.pb").is_file():
            graphs = MESSAGES["SavedModel"].FromString(bytes(wire.load(folder / "saved_model.pb"))).graphs
            return graphs[0] if len(graphs) == 1 else None
    except DecodeError:
        raise _damaged() from None
    return None


def _damaged() -> ModelError:
    return ModelError("The model's graph is truncated or damaged. Copy or export the model again.")


def _is_detector(graph: Graph) -> bool:
    """Its preset decides its inputs and outputs."""
    return any(preset.recognises(graph) for preset in detectors.PRESETS.values())


def _likely_outputs(graph: Graph) -> list[str]:
    nodes = {node.name: SimpleNamespace(op=node.op, input=[*node.inputs, *node.controls]) for node in graph}
    likely, is_clear = tf_predictions.guess(nodes, list(nodes.values()))
    if not is_clear:
        hint = f" Likely ones are: {', '.join(likely[:8])}." if likely else ""
        raise UsageError(f"The model does not say which nodes are its outputs.{hint} Name them with --output.")
    return likely


def _inputs(graph: Graph, request: Request) -> dict[str, list[int]]:
    """A placeholder with no axes is a setting, such as a dropout rate, which freezing removes."""
    starts = [node for node in graph if node.op == "Placeholder" and node.attrs.get("shape")]
    for node in starts if not request.inputs else ():
        boundary.require_sizes(node)
    return {node.name: list(node.attrs["shape"][1:]) for node in starts} | {
        name: list(sizes) for name, sizes in request.inputs.items()
    }
