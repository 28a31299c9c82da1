"""What a check has looked at and what it has not, so that its verdict claims no more."""

from collections.abc import Iterator

from enginesmith.checks import platform
from enginesmith.checks.findings import Finding, finding
from enginesmith.checks.platform import Platform
from enginesmith.checks.uff import Checked
from enginesmith.contract import releases

ONNX_FILE = "the ONNX file, and whether TensorRT takes it"
RESULTS = "the results, since nothing was run (`verify` and `build` compare them with the original's)"
SHAPES_UNKNOWN = {"input-sizes", "plugin-unchecked", "plugin-missing", "unsupported-op", "shape"}


def of_graph(checked: Checked, target: Platform, is_converted: bool, lacks_weights: bool = False) -> Checked:
    """Add what the checks of a UFF graph covered. `is_converted` if the built-in converter made that graph."""
    codes = {each.code for each in checked.findings}
    if checked.inferred is None:
        covered, left = ["the model's names and ops"], ["shapes", "the weights", "what TensorRT's parser makes of it"]
    else:
        graph = "the UFF graph that the built-in converter makes" if is_converted else "the UFF file"
        covered, left = [f"the wiring, shapes and plugins of {graph}"], []
        (left if lacks_weights else covered).append("the weights' sizes and range")
        if "no-parser" not in codes:
            covered.append(f"how TensorRT {platform.DEFAULT}'s UFF parser reads it")
            if target.release[:2] != Platform().release[:2]:
                left.append(f"how TensorRT {target.tensorrt} differs from that, beyond its known ops and plugins")
        if codes & SHAPES_UNKNOWN:
            left.append("whatever follows a node whose shape is unknown")
    if "no-parser" in codes and is_converted and "onnx-only" not in codes:
        left.append(ONNX_FILE)
    return checked._replace(covered=tuple(covered), left=tuple(left))


def complete(checked: Checked, target: Platform, route: str | None) -> Checked:
    """Add the findings about the way to an engine, and what no check covers. `route` is a recipe's own."""
    left = [ONNX_FILE] * any(each.code == "onnx-only" for each in checked.findings)
    left += [f"the build {route}"] * bool(route)
    found = [*checked.findings, *_check_route(checked, target, route)]
    return checked._replace(findings=found, left=(*checked.left, *left, RESULTS))


def _check_route(checked: Checked, target: Platform, route: str | None) -> Iterator[Finding]:
    first = releases.FORMATS["onnx"][0]
    needs_onnx = [each for each in checked.findings if each.code == "onnx-only"]
    if needs_onnx and target.release[0] < first:
        cause = f"The model has no UFF, and ONNX needs TensorRT {first}, so {target} cannot build it."
        yield finding("no-route", needs_onnx[0].node, cause)
    if route:
        yield finding("other-route", None, f"The recipe builds its engine {route}, which was not checked.")
