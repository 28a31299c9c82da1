"""A UFF file, for `check`, `inspect` and `diff`."""

from pathlib import Path

from enginesmith.base.errors import UsageError
from enginesmith.checks import coverage, parsing, repair, shapes, uff
from enginesmith.checks.platform import Platform
from enginesmith.checks.uff import Checked
from enginesmith.formats.uff import reader
from enginesmith.graph.core import Graph
from enginesmith.sources.model_file import ModelFile, Shapes


class UffFile(ModelFile):
    format, counts_outputs = "uff", True

    def graph(self) -> Graph:
        return reader.read(self.path)

    def as_uff(self) -> Graph:
        return self.graph()

    def findings(self, target: Platform) -> Checked:
        return coverage.of_graph(uff.check(self.graph(), self.request, target), target, is_converted=False)

    def repair(self, checked: Checked, target: Platform, destination: Path) -> Checked:
        if destination.suffix.lower() != ".uff" or (destination.exists() and destination.samefile(self.path)):
            raise UsageError("--fix needs the name of a new file that ends in .uff. The original is never overwritten.")
        after = repair.repair(checked, self.request, target, destination)
        return coverage.complete(coverage.of_graph(after, target, is_converted=False), target, self.route)

    def infer_shapes(self, graph: Graph) -> Shapes:
        shapes.resize(graph, self.request.inputs)
        inferred = shapes.infer(graph, self.request.inputs).inferred
        parsed = parsing.parse(inferred, shapes.declared(graph)).parser.held
        return Shapes.of(inferred)._replace(in_tensorrt={name: list(at.layout.shape) for name, at in parsed.items()})
