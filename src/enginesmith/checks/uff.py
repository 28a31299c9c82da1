"""All the checks of a UFF graph, in an order in which each can rely on the repairs of those before it."""

from collections.abc import Sequence
from typing import NamedTuple

from enginesmith import catalogue
from enginesmith.base.errors import suggest
from enginesmith.checks import heads, mistranslations, parsing, platform, plugins, resources, shapes, wiring
from enginesmith.checks.findings import Finding, errors, finding
from enginesmith.checks.platform import Platform
from enginesmith.graph.core import Graph
from enginesmith.graph.parser import Parser
from enginesmith.graph.request import Request
from enginesmith.graph.shape_inference import ShapeInference


class Checked(NamedTuple):
    findings: list[Finding]
    inferred: ShapeInference | None = None  # of the graph with its certain repairs made
    parser: Parser | None = None
    covered: tuple[str, ...] = ()  # what was checked
    left: tuple[str, ...] = ()  # and what was not


def check(original: Graph, request: Request, target: Platform) -> Checked:
    graph, known = original.copy(), catalogue.including(request.plugins)
    for node in graph:
        if node.op == "Plugin":
            node.attrs["fields"] = dict(node.attrs["fields"])
            if node.attrs["plugin"] in known and known[node.attrs["plugin"]].outputs:
                node.attrs.setdefault("shapes", known[node.attrs["plugin"]].outputs)
    request = request._replace(inputs={name.removesuffix(":0"): sizes for name, sizes in request.inputs.items()})
    unnamed = _choose_outputs(graph, request.outputs)
    found = [*platform.check(graph, target), *wiring.cut_loose_ends(graph)]
    graph.ordered()  # a loop ends the check
    found += plugins.check_presence(graph, known, target)
    found += wiring.check_operands(graph)
    if any(each.code == "operand-order" for each in found):
        mistranslations.restore_sums(graph)
    found += mistranslations.missing_transposes(graph)
    found += shapes.resize(graph, request.inputs)
    inferred, more = shapes.infer(graph, request.inputs)
    if misplaced := list(heads.check(graph, inferred)):
        found += misplaced
        inferred, more = shapes.infer(graph, request.inputs)
    parser, faults = parsing.parse(inferred, {**shapes.declared(graph), **request.inputs})
    found += [
        *more,
        *faults,
        *mistranslations.mistranslations(inferred),
        *_check_outputs(inferred, unnamed, request.outputs),
    ]
    found += [*resources.check_weights(inferred.graph), *resources.check_memory(inferred, target)]
    for name in shapes.declared(graph):  # a repaired file declares what the original did
        inferred.graph[name].attrs["shape"] = graph[name].attrs["shape"]
    if not errors(faults):
        found = [_excused(each, request, parser) for each in found]
    return Checked(found, inferred, parser)


def _choose_outputs(graph: Graph, asked: Sequence[str]) -> list[str]:
    """Returns the names that are no node's."""
    marked = {f"MarkOutput_{index}": name for index, name in enumerate(graph.outputs)}
    names = [marked.get(name, name.removesuffix(":0")) for name in asked] or graph.outputs
    graph.outputs = [name for name in dict.fromkeys(names) if name in graph.nodes] or [
        name for name in graph.outputs if name in graph.nodes
    ]
    return [name for name in names if name not in graph.nodes]


def _check_outputs(inferred: ShapeInference, unnamed: list[str], asked: Sequence[str]) -> list[Finding]:
    graph = inferred.graph
    extra = plugins.extra_bindings(graph, inferred)
    found = []
    for name in [name for name in unnamed if name not in extra]:
        hint = suggest(name, graph.nodes) or f" It marks {', '.join(map(repr, graph.outputs)) or 'none'}."
        found.append(finding("output-name", name, f"The file has no node {name!r} to take as an output.{hint}"))
    if not graph.outputs and not found:
        found.append(finding("output-name", None, "The file marks no output.", fix="Name one with --output."))
    for name, source in extra.items():
        if name not in asked:
            cause = f"{graph[source]} has a second result, so the engine also gets the binding {name!r}."
            found.append(finding("extra-binding", source, cause, severity="warning" if asked else "note"))
    return found


def _excused(found: Finding, request: Request, parser: Parser) -> Finding:
    """Channels-first sizes for a channels-last graph are what NVIDIA advises, and often right."""
    name = found.node or ""
    if found.code != "input-order" or found.severity != "error":
        return found
    if parser.registrations[name]["shape"] != list(request.inputs[name]):
        return found
    cause = f"{found.cause} Registered as shown below, they do give the right result."
    return found._replace(severity="warning", cause=cause, tensorrt_message="None.")
