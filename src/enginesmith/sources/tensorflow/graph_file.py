"""A frozen graph, for `check`, `inspect` and `diff`."""

from enginesmith.backends import loading
from enginesmith.formats.tensorflow import reader
from enginesmith.graph import boundary
from enginesmith.graph.core import Graph
from enginesmith.lowering import dispatch
from enginesmith.sources.model_file import ConvertibleFile, Shapes


class GraphFile(ConvertibleFile):
    format = "frozen"

    def graph(self) -> Graph:
        return reader.read(self.path)

    def outputs(self, graph: Graph) -> list[str]:
        return super().outputs(graph) or boundary.ends(graph)

    def infer_shapes(self, graph: Graph) -> Shapes:
        return Shapes.of(dispatch.lowered(loading.load(self.path, self.request).graph).inferred)
