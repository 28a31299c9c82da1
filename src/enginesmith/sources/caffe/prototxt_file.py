"""A Caffe network, for `check`, `inspect` and `diff`."""

from enginesmith.backends import loading
from enginesmith.checks import shapes
from enginesmith.graph.core import Graph
from enginesmith.sources.model_file import ConvertibleFile, Shapes


class PrototxtFile(ConvertibleFile):
    format = "caffe"

    def graph(self) -> Graph:
        """In the graph's own ops."""
        return loading.load(self.path, self.request).graph

    @property
    def lacks_weights(self) -> bool:
        """Zeros stand in for those of a prototxt that has no caffemodel."""
        return not self.request.companion and (self.request.caffe or {}).get("seed") is None

    def infer_shapes(self, graph: Graph) -> Shapes:
        shapes.resize(graph, self.request.inputs)
        return Shapes.of(shapes.infer(graph, self.request.inputs).inferred)
