"""From a frozen graph to a UFF file that TensorRT computes correctly, and the signature that says how to use it."""

from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith.graph.request import Request

if TYPE_CHECKING:
    from enginesmith.contract.signature import Signature


def convert(pb: Path, uff: Path, request: Request) -> "Signature":
    from enginesmith.backends import loading
    from enginesmith.backends.uff import translation
    from enginesmith.formats.uff import writer

    graph, signature = translation.translate(loading.load(pb, request))
    writer.write(graph, uff)
    return signature


def operate(pb: Path, operated: Path, request: Request) -> list[str]:
    """Do the surgery and nothing else, for another converter. Returns the outputs."""
    from enginesmith.backends import loading
    from enginesmith.formats.tensorflow import writer

    graph = loading.load(pb, request).graph
    writer.write(graph, operated)
    return graph.outputs


def adopt(pb: Path, theirs: Path, uff: Path, request: Request) -> "Signature":
    """Check what another converter made of `pb`, and write it with stable bytes."""
    from enginesmith.backends.uff import foreign
    from enginesmith.formats.uff import reader, writer

    graph = reader.read(theirs)
    signature = foreign.check(graph, pb, request)
    writer.write(graph, uff)
    return signature


def node_digests(uff: Path) -> dict[str, str]:
    from enginesmith.formats.uff import reader
    from enginesmith.graph import digests

    return {node.name: digests.of_node(node) for node in reader.read(uff)}
