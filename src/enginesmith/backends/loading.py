"""Reads a TensorFlow or Caffe model, and does its surgery."""

from pathlib import Path
from typing import NamedTuple

from enginesmith import detectors
from enginesmith.formats.tensorflow import reader
from enginesmith.graph import boundary, surgery_result
from enginesmith.graph.core import Graph
from enginesmith.graph.request import Request
from enginesmith.lowering.tensorflow import inference


class Loaded(NamedTuple):
    graph: Graph  # in TensorFlow's ops, after surgery; or, from Caffe, in UFF's
    prepared: surgery_result.SurgeryResult


def load(pb: Path, request: Request) -> Loaded:
    """Read a frozen graph, do its surgery, and keep what inference needs between its inputs and outputs."""
    if request.caffe is not None or pb.suffix.lower() == ".prototxt":
        from enginesmith.lowering.caffe import reader as caffe

        return Loaded(*caffe.load(pb, request)[:2])
    graph = reader.read(pb)
    graph.outputs = [name.removesuffix(":0") for name in request.outputs]
    prepared = detectors.prepare(graph, request)
    if prepared.family is None:  # a preset sizes its own input
        boundary.set_inputs(graph, request.inputs)
        boundary.open_defaults(graph)
    boundary.choose_outputs(graph)
    reference, notes = inference.for_inference(graph, request.flags)
    prepared = prepared._replace(reference={**prepared.reference, **reference}, notes=[*prepared.notes, *notes])
    return Loaded(graph, prepared)
