"""The surgery that puts TensorRT's plugins into a graph: a recipe's steps, and the presets for known detectors."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from enginesmith import catalogue
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.detectors import mask_rcnn, saved_plugins, ssd, steps
from enginesmith.graph.core import Graph
from enginesmith.graph.surgery import Surgeon
from enginesmith.graph.surgery_result import SurgeryResult

if TYPE_CHECKING:
    from enginesmith.graph.request import Request

PRESETS = {"mask_rcnn": mask_rcnn, "ssd": ssd}


def prepare(graph: Graph, request: "Request") -> SurgeryResult:
    """Edit the graph in place: by the request's steps or, where it has none, by the preset for the graph's family."""
    saved_plugins.adopt(graph, catalogue.including(request.plugins))
    plan = request.surgery or [{"preset": name} for name, preset in PRESETS.items() if preset.recognises(graph)]
    if not plan:
        return SurgeryResult()
    surgeon, prepared = Surgeon(graph, find_ends=not plan[0].get("preset")), SurgeryResult()
    placeholders = {node.name for node in graph if node.op == "Placeholder"}
    for number, step in enumerate(plan, 1):
        ((kind, settings),) = ((key, value) for key, value in step.items() if value is not None)
        surgeon.step = f"Surgery step {number} ({kind})"
        if kind != "preset":
            steps.STEPS[kind](surgeon, settings, request)
        else:
            prepared = _apply(PRESETS[settings], surgeon, request)
    surgeon.finish()
    if prepared.family:
        _check_sizes(graph, {name: sizes for name, sizes in request.inputs.items() if name not in placeholders})
    return prepared.after(surgeon)


def _apply(preset: ModuleType, surgeon: Surgeon, request: "Request") -> SurgeryResult:
    if not preset.recognises(surgeon.graph):
        raise ModelError(f"{surgeon.step}: the graph is not {preset.WHAT}. Check the model's file.")
    try:
        return preset.apply(surgeon, request)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"The graph looks like {preset.WHAT}, but it is damaged or has been edited ({error!r}). "
            "Export it again, or write its surgery out in a recipe."
        ) from None


def _check_sizes(graph: Graph, given: Mapping[str, Sequence[int]]) -> None:
    """A preset decides the inputs, so sizes that were given for new ones can only confirm them."""
    inputs = {node.name: tuple(node.attrs["shape"][1:]) for node in graph if node.op == "Placeholder"}
    for name, sizes in given.items():
        if inputs.get(name) != tuple(sizes):
            actual = " and ".join(f"{known}={'x'.join(map(str, shape))}" for known, shape in inputs.items())
            raise UsageError(f"This model's input is {actual}, read from the graph. Leave out the sizes for {name!r}.")
