"""What a check has looked at and what it has not, so that its verdict claims no more."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from enginesmith.checks import platform
from enginesmith.checks.findings import Finding, finding
from enginesmith.checks.platform import Platform
from enginesmith.checks.uff import Checked
from enginesmith.contract import releases

if TYPE_CHECKING:
    from enginesmith.sources.model_file import ModelFile

RESULTS = "the results, since nothing was run (`verify` and `build` compare them with the original's)"
SHAPES_UNKNOWN = {"input-sizes", "plugin-unchecked", "plugin-missing", "unsupported-op", "shape"}


def complete(checked: Checked, subject: "ModelFile", target: Platform) -> Checked:
    """Add the findings about the way to an engine, and the lists of what was and was not checked."""
    found = [*checked.findings, *_check_route(checked, subject, target)]
    codes = {each.code for each in found}
    if subject.kind == "keras":
        covered, left = ["the stored layer settings"], ["the graph that the layers make", "the weights"]
    elif checked.inferred is None:
        covered, left = ["the model's names and ops"], ["shapes", "the weights", "what TensorRT's parser makes of it"]
    else:
        graph = "the UFF file" if subject.kind == "uff" else "the UFF graph that the built-in converter makes"
        covered, left = [f"the wiring, shapes and plugins of {graph}"], []
        (left if subject.lacks_weights else covered).append("the weights' sizes and range")
        if "no-parser" not in codes:
            covered.append(f"how TensorRT {platform.DEFAULT}'s UFF parser reads it")
            if target.release[:2] != Platform().release[:2]:
                left.append(f"how TensorRT {target.tensorrt} differs from that, beyond its known ops and plugins")
        if codes & SHAPES_UNKNOWN:
            left.append("whatever follows a node whose shape is unknown")
    if "onnx-only" in codes or ("no-parser" in codes and subject.kind != "uff"):
        left.append("the ONNX file, and whether TensorRT takes it")
    if subject.route:
        left.append(f"the build {subject.route}")
    return checked._replace(findings=found, covered=tuple(covered), left=(*left, RESULTS))


def _check_route(checked: Checked, subject: "ModelFile", target: Platform) -> Iterator[Finding]:
    first = releases.FORMATS["onnx"][0]
    needs_onnx = [each for each in checked.findings if each.code == "onnx-only"]
    if needs_onnx and target.release[0] < first:
        cause = f"The model has no UFF, and ONNX needs TensorRT {first}, so {target} cannot build it."
        yield finding("no-route", needs_onnx[0].node, cause)
    if subject.route:
        yield finding("other-route", None, f"The recipe builds its engine {subject.route}, which was not checked.")
