"""A detector has a head on each of several feature maps. Its plugins take their order and sizes on trust."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from enginesmith.catalogue.ssd import GRID_FIELDS
from enginesmith.checks.findings import CONVERT, REPAIR, SILENT, Finding, finding
from enginesmith.checks.plugins import ASSERTIONS
from enginesmith.graph.boundary import spell
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.shape_inference import ShapeInference

LONGEST_PATH = 12  # from a head's convolution to the plugin
JOINS = "Concat", "ConcatV2", "FlattenConcat_TRT"
CONVOLUTIONS = "Conv", "Conv2D"
Map = tuple[int, ...]  # height and width


class Join(NamedTuple):
    node: Node
    maps: list[Map]  # of each input
    channels: list[int]


def upstream(graph: Graph, name: str) -> Iterator[Node]:
    """A node, its first input, and so on, as far as a convolution."""
    for _ in range(LONGEST_PATH):
        if name not in graph:
            return
        node = graph[name]
        yield node
        if not node.inputs or node.op in CONVOLUTIONS:
            return
        name = node.inputs[0]


def join_before(graph: Graph, name: str) -> Node | None:
    return next((node for node in upstream(graph, name) if node.attrs.get("plugin", node.op) in JOINS), None)


def check(graph: Graph, inferred: ShapeInference) -> Iterator[Finding]:
    """`graph` gets the certain repairs, and `inferred` are of a copy of it."""
    for node in [node for node in graph if node.op == "Plugin"]:
        plugin = node.attrs["plugin"]
        if plugin == "NMS_TRT":
            yield from _check_ssd(graph, inferred, node)
        elif plugin == "ProposalLayer_TRT":
            for join in _joins(graph, inferred, node):
                yield from _fine_to_coarse(join.node, join.maps)
        elif plugin == "PyramidROIAlign_TRT":
            shapes = [inferred.item(name)[1:] if name in inferred.values else () for name in node.inputs[1:]]
            if all(len(shape) == 3 for shape in shapes):
                last = [inferred[name].channels_last for name in node.inputs[1:]]
                yield from _fine_to_coarse(node, list(map(_map, shapes, last)))


def _map(shape: tuple[int, ...], channels_last: bool) -> Map:
    return shape[:2] if channels_last else shape[1:]


def _joins(graph: Graph, inferred: ShapeInference, plugin: Node) -> Iterator[Join]:
    """The plugin's inputs that are made of heads."""
    for node in filter(None, (join_before(graph, name) for name in plugin.inputs)):
        ends = [list(upstream(graph, name))[-1] for name in node.inputs]
        if ends and all(end.op == "Conv" and end.name in inferred.values for end in ends):
            shapes = [inferred[end.name].shape[-3:] for end in ends]
            maps = list(map(_map, shapes, (inferred[end.name].channels_last for end in ends)))
            yield Join(node, maps, [math.prod(s) // math.prod(m) for s, m in zip(shapes, maps, strict=True)])


def _fine_to_coarse(node: Node, maps: list[Map]) -> Iterator[Finding]:
    """`maps` are those of the node's last inputs."""
    if maps == _sorted(maps):
        return
    is_certain = len(set(map(math.prod, maps))) == len(maps)
    cause = f"{node} has its feature maps in the order {_listed(maps)}, but they are read from fine to coarse."
    fix = REPAIR if is_certain else CONVERT
    yield finding("plugin-inputs", node.name, cause, outcome="wrong", tensorrt_message=SILENT, fix=fix)
    if is_certain:
        names = dict(zip(maps, node.inputs[-len(maps) :], strict=True))
        node.inputs[-len(maps) :] = [names[each] for each in _sorted(maps)]


def _check_ssd(graph: Graph, inferred: ShapeInference, nms: Node) -> Iterator[Finding]:
    joins, anchors = list(_joins(graph, inferred, nms)), _anchors(graph, nms)
    if not anchors or len(joins) != 2 or _sorted(joins[0].maps) != _sorted(joins[1].maps):
        return
    fields, is_square = anchors.attrs["fields"], anchors.attrs["plugin"] == "GridAnchor_TRT"

    def spelt(maps: list[Map]) -> list[int]:
        return [side for each in maps for side in (each[:1] if is_square else each)]

    maps, stated = joins[0].maps, fields.get("featureMapShapes")
    is_as_long = isinstance(stated, list) and len(stated) == len(spelt(maps))
    if not is_as_long and fields.get("numLayers", GRID_FIELDS["numLayers"].default) != len(maps):
        return  # the fault may be a missing head
    if joins[1].maps != maps or stated != spelt(maps):
        for join in joins:
            yield from _fine_to_coarse(join.node, join.maps)
        maps = _sorted(maps)
    message = ASSERTIONS["inputOrder"]
    if is_square and any(height != width for height, width in maps):
        cause = f"{anchors} makes anchors for square maps only, but the model's are {_listed(maps)}."
        yield finding("plugin-field", anchors.name, cause, tensorrt_message=message, fix=CONVERT)
        return
    for name, value in {"featureMapShapes": spelt(maps), "numLayers": len(maps)}.items():
        if fields.get(name, GRID_FIELDS[name].default) != value:
            cause = (
                f"{anchors} has {name} = {fields.get(name, 'unset')}, but at this image size the model needs {value}."
            )
            yield finding("plugin-field", anchors.name, cause, tensorrt_message=message, fix=REPAIR)
            fields[name] = value
    if nms.attrs["fields"].get("shareLocation", 1):
        yield from _check_anchors_per_cell(anchors, joins)


def _anchors(graph: Graph, nms: Node) -> Node | None:
    """The one node that makes all the priors."""
    for name in nms.inputs:
        for node in upstream(graph, name):
            if node.attrs.get("plugin") in ("GridAnchor_TRT", "GridAnchorRect_TRT"):
                return node
            if node.op == "Concat" and len(node.inputs) > 1:
                break
    return None


def _check_anchors_per_cell(anchors: Node, joins: list[Join]) -> Iterator[Finding]:
    ratios = anchors.attrs["fields"].get("aspectRatios")
    if not isinstance(ratios, list):
        return
    made = [3] + [len(ratios) + 1] * (len(joins[0].maps) - 1)
    if all(sorted(join.channels) != sorted(4 * count for count in made) for join in joins):
        cause = (
            f"With {len(ratios)} aspectRatios, {anchors} makes {made} anchors in each cell of its maps. "
            "No input of NMS_TRT has four offsets for each of those."
        )
        yield finding("plugin-field", anchors.name, cause, tensorrt_message=ASSERTIONS["inputOrder"], fix=CONVERT)


def _sorted(maps: list[Map]) -> list[Map]:
    return sorted(maps, key=math.prod, reverse=True)


def _listed(maps: list[Map]) -> str:
    return ", ".join(map(spell, maps))
