"""From a frozen graph to a UFF file that TensorRT computes correctly, and the signature that says how to use it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from enginesmith.signature import Signature


class Request(NamedTuple):
    outputs: Sequence[str] = ()  # none: every result that nothing else uses
    inputs: Mapping[str, Sequence[int]] = {}  # sizes without the batch, in the graph's own layout
    surgery: Sequence[dict[str, Any]] = ()  # a recipe's steps; none: a known family gets its preset
    plugins: Sequence[dict[str, Any]] = ()  # a recipe's own plugins
    companion: Path | None = None  # an SSD's pipeline.config, or a caffemodel
    tensorrt: str | None = None  # the target's release, where it is known
    caffe: Mapping[str, Any] | None = None  # a recipe's `source.caffe`: it marks a prototxt, whatever its name
    shapes_only: bool = False  # a Caffe model may lack its weights
    flags: Mapping[str, bool | float] = {}  # values for a TensorFlow graph's own switches


def convert(pb: Path, uff: Path, request: Request) -> "Signature":
    from enginesmith import translation
    from enginesmith.formats.uff import writer

    graph, signature = translation.translate(translation.load(pb, request))
    writer.write(graph, uff)
    return signature


def operate(pb: Path, operated: Path, request: Request) -> list[str]:
    """Do the surgery and nothing else, for another converter. Returns the outputs."""
    from enginesmith import translation
    from enginesmith.formats.tensorflow import writer

    graph = translation.load(pb, request).graph
    writer.write(graph, operated)
    return graph.outputs


def adopt(pb: Path, theirs: Path, uff: Path, request: Request) -> "Signature":
    """Check what another converter made of `pb`, and write it with stable bytes."""
    from enginesmith import adoption
    from enginesmith.formats.uff import reader, writer

    graph = reader.read(theirs)
    signature = adoption.check(graph, pb, request)
    writer.write(graph, uff)
    return signature


def node_digests(uff: Path) -> dict[str, str]:
    from enginesmith.formats.uff import reader
    from enginesmith.graph import digests

    return {node.name: digests.of_node(node) for node in reader.read(uff)}
