"""The nodes that take the place of an SSD's post-processing."""

from typing import Any

from enginesmith.base.attribute_types import DType
from enginesmith.catalogue import CATALOGUE
from enginesmith.detectors.ssd import anchors
from enginesmith.detectors.ssd.anchors import Box
from enginesmith.detectors.ssd.model import Scores
from enginesmith.detectors.steps import joined_anchors, plugin_node
from enginesmith.graph.core import Graph
from enginesmith.graph.tensor import Tensor

FLOAT, INT = DType("float32"), DType("int32")
Y, X, H, W = range(4)  # the columns of a box's offsets
# Relu6 turns a distance times STEEP into a step. Times PENALTY, that sinks any logit, and half precision holds it.
STEEP, PENALTY = 10000.0, -100.0


class Builder:
    """Adds nodes with every attribute that TensorFlow gives them, since NVIDIA's converter may read the result."""

    def __init__(self, graph: Graph, count: int) -> None:
        self.graph, self.count = graph, count  # of anchors

    def op(self, name: str, op: str, *inputs: str, **attrs: Any) -> str:
        return self.graph.add(name, op, inputs, T=FLOAT, **attrs)

    def floats(self, name: str, values: list[float], *shape: int) -> str:
        return self.graph.add_constant(name, Tensor.of(values, "float32", shape))

    def ints(self, name: str, values: int | list[int]) -> str:
        return self.graph.add_constant(
            name, Tensor.of([values], shape=()) if isinstance(values, int) else Tensor.of(values)
        )

    def plugin(self, name: str, plugin: str, *inputs: str, **fields: Any) -> str:
        name = self.graph.add(name, "Plugin")
        self.graph.nodes[name] = plugin_node(
            self.graph, name, CATALOGUE[plugin], list(inputs), fields, "The SSD preset"
        )
        return name

    def reshape(self, name: str, tensor: str, *sizes: int) -> str:
        """`sizes` leave out the batch, and one of them may be -1."""
        if -1 not in sizes:
            return self.op(name, "Reshape", tensor, self.ints(f"{name}/shape", [-1, *sizes]))
        bounds = [self.ints(f"{name}/{part}", [at]) for part, at in (("from", 0), ("to", 1), ("step", 1))]
        masks = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask"), 0)
        whole = self.op(f"{name}/Shape", "Shape", tensor, out_type=INT)
        batch = self.graph.add(f"{name}/batch", "StridedSlice", [whole, *bounds], T=INT, shrink_axis_mask=1, **masks)
        rest = [self.ints(f"{name}/size_{axis}", size) for axis, size in enumerate(sizes, 1)]
        return self.op(name, "Reshape", tensor, self.graph.add(f"{name}/shape", "Pack", [batch, *rest], T=INT, axis=0))

    def join(self, name: str, heads: list[str], width: int) -> str:
        """The predictions of all feature maps, anchor after anchor."""
        rows = [self.reshape(f"{name}/rows_{at}", head, -1, width, 1) for at, head in enumerate(heads)]
        return self.plugin(name, "FlattenConcat_TRT", *rows)

    def confidences(self, scores: Scores, penalties: str | None) -> str:
        """Logits where NMS_TRT applies the sigmoid, and otherwise scores. Each box's penalty is added to them."""
        tensor = self.join("concat_box_conf", scores.heads, scores.classes)
        if scores.factor != 1:
            tensor = self.op("scores/scaled", "Mul", tensor, self.floats("scores/factor", [scores.factor]))
        if scores.converter == "Softmax":
            rows = self.reshape("scores/rows", tensor, self.count, 1, scores.classes)
            tensor = self.op("scores/softmax", "Softmax", rows)
            tensor = self.reshape("scores/flat", tensor, self.count * scores.classes, 1, 1)
        if penalties:
            rows = self.reshape("scores/by_anchor", tensor, 1, self.count, scores.classes)
            tensor = self.op("scores/penalised", "Add", rows, penalties)
            tensor = self.reshape("scores/inside", tensor, self.count * scores.classes, 1, 1)
        return tensor

    def priors(self, boxes: list[Box], variances: list[float]) -> str:
        fields = anchors.grid_fields(boxes)
        if fields is None:  # NMS_TRT reads one set of priors for the whole batch
            corners = [corner for box in boxes for corner in box]
            return self.floats("priors", corners + variances * len(boxes), 2, len(corners), 1)
        layers = self.plugin("GridAnchor", "GridAnchor_TRT", variance=variances, **fields)
        node = joined_anchors(self.graph, "concat_priorbox", layers)
        return self.graph.add(node.name, node.op, node.inputs, **node.attrs)

    def clipped_corners(self, offsets: str, boxes: list[Box], factors: list[float]) -> tuple[str, str]:
        """How far each corner moves, in sides of its anchor, once the box is decoded and clipped to the image; and
        penalties for the boxes that are wholly outside it, which TensorFlow drops and NMS_TRT would keep.

        NMS_TRT clips only after it has compared the boxes. Measuring from the anchor keeps the numbers small, so
        that they survive low precision. The corners xmin, ymin, xmax and ymax are worked on as four channels.
        """
        rows = self.reshape("corners/rows", offsets, 1, self.count, 4)
        centres = self._pick("corners/centres", rows, (X, Y, X, Y), factors)
        sides = self.op("corners/sides", "Exp", self._pick("corners/log_sides", rows, (W, H, W, H), factors))
        outward = self.floats("corners/outward", [-0.5, -0.5, 0.5, 0.5], 1, 4, 1, 1)
        inward = self.floats("corners/inward", [0.5, 0.5, -0.5, -0.5], 1, 4, 1, 1)
        moved = self.op("corners/moved", "Add", centres, self.op("corners/reach", "Mul", sides, outward))
        moved = self.op("corners/relative", "Add", moved, inward)
        places = [(box[corner], box[corner % 2 + 2] - box[corner % 2]) for corner in range(4) for box in boxes]
        negated = self.op("corners/negated", "Neg", moved)
        before = self._excess("corners/before_0", negated, [at / side for at, side in places])
        after = self._excess("corners/after_1", moved, [(1 - at) / side for at, side in places])
        moved = self.op("corners/clipped", "Sub", self.op("corners/raised", "Add", moved, before), after)
        moved = self.op("corners/by_anchor", "Transpose", moved, self.ints("corners/order", [0, 2, 3, 1]))
        return self.reshape("corners/flat", moved, self.count * 4, 1, 1), self._penalties(before, after)

    def _penalties(self, before: str, after: str) -> str:
        """A box is outside if it ends before the image starts, or starts after the image ends."""
        early = self._mix("outside/early", before, [0, 0, STEEP, STEEP], 1, 1, 4, 1)
        late = self._mix("outside/late", after, [STEEP, STEEP, 0, 0], 1, 1, 4, 1)
        step = self.op("outside/step", "Relu6", self.op("outside/distance", "Add", early, late))
        return self.op("outside/penalty", "Mul", step, self.floats("outside/weight", [PENALTY]))

    def _pick(self, name: str, rows: str, columns: tuple[int, ...], factors: list[float]) -> str:
        """A channel for each of these columns, multiplied by the column's factor."""
        weights = [factor * (at == column) for at, factor in enumerate(factors) for column in columns]
        return self._mix(name, rows, weights, 1, 4, 1, len(columns))

    def _mix(self, name: str, tensor: str, weights: list[float], *shape: int) -> str:
        kernel = self.floats(f"{name}/kernel", weights, *shape)
        return self.op(name, "Conv2D", tensor, kernel, strides=[1, 1, 1, 1], padding="VALID", data_format="NCHW")

    def _excess(self, name: str, tensor: str, bounds: list[float]) -> str:
        """By how much each value is above its bound. TensorRT's parser has no minimum or maximum with a constant."""
        shift = self.floats(f"{name}/shift", [-bound for bound in bounds], 1, 4, self.count, 1)
        return self.op(name, "Relu", self.op(f"{name}/gap", "Add", tensor, shift))
