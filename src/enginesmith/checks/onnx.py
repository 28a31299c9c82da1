"""Checks of a valid ONNX file. What TensorRT's ONNX parser makes of it is not modelled."""

from enginesmith.base.errors import UsageError
from enginesmith.checks.findings import finding, from_error
from enginesmith.checks.platform import Platform
from enginesmith.checks.uff import Checked
from enginesmith.contract import releases
from enginesmith.graph import boundary
from enginesmith.graph.core import Graph, Node


def check(graph: Graph, target: Platform) -> Checked:
    found = []
    for node in [node for node in graph if node.op == "Input" and node.attrs["shape"] != ()]:
        try:
            boundary.require_sizes(Node(node.name, "Placeholder", [], node.attrs))
        except UsageError as error:
            found.append(from_error("input-sizes", node.name, error))
    if target.release[0] < (first := releases.FORMATS["onnx"][0]):
        cause = f"ONNX needs TensorRT {first}, so {target} cannot build it."
        found.append(finding("no-route", None, cause, fix="Move to JetPack 4.4 or later."))
    found.append(finding("other-route", None, "The engine is built from ONNX, whose parser these checks do not model."))
    covered = "that the file is valid ONNX", "its weights' files", "its inputs' sizes"
    return Checked(found, covered=covered, left=("whether TensorRT takes it",))
