"""TensorRT's plugins in ONNX: as standard operations or, where a target needs them or runs them faster, as they are.

Surgery leaves under a node's "unlimited" the model's own settings that the plugin could not take. They go before its
fields.
"""

import math
from typing import Any

import numpy as np

from enginesmith.backends.onnx.builder import Array, Builder, Platform, handles
from enginesmith.backends.onnx.plugins import general, rcnn, ssd
from enginesmith.backends.onnx.plugins.expressions import FORMS, Fields, Operand, Term
from enginesmith.base.attribute_types import DType
from enginesmith.base.errors import ModelError
from enginesmith.catalogue import CATALOGUE, release
from enginesmith.catalogue.plugin_limits import NATIVE_SUPPRESSION, ONNX_PLUGINS
from enginesmith.catalogue.rcnn import DEFAULT_IMAGE, MAX_PROPOSALS
from enginesmith.graph.core import Node
from enginesmith.graph.layout import EmittedTensor
from enginesmith.graph.ops.plugin import Plugin

__all__ = ["general", "rcnn", "ssd"]

SUPPRESSING = "NMS_TRT", "ProposalLayer_TRT", "DetectionLayer_TRT", "Proposal"


@handles("Plugin")
def plugin(out: Builder, node: Node, *names: str) -> EmittedTensor | list[Array]:
    inferred, kind = out.inferred, node.attrs["plugin"]
    operands = [Operand(out, name, Plugin().expected(inferred, name)) for name in names]
    layout = Plugin().expected(inferred, node.name)
    made: Term | list[Array]
    if kind not in FORMS or "shapes" in node.attrs:
        made = _as_it_is(out, node, kind, node.attrs["fields"], operands)
    else:
        defaults = CATALOGUE[kind].defaults()
        fields, unlimited = defaults | node.attrs["fields"], node.attrs.get("unlimited", {})
        if kept := _kept(kind, fields, unlimited, out.platform):
            made = _as_it_is(out, node, *kept, operands)
            if unlimited.get("topK", 0) > fields.get("topK", 0):
                out.notes.append(f"{kept[0]} suppresses among each class's best {fields['topK']} boxes, not among all.")
            if unlimited.get("drops_empty"):
                out.notes.append(f"{kept[0]} keeps a box that is wholly outside the image, as a row with no area.")
        else:
            _require_suppression(node, out.platform)
            made = FORMS[kind](fields | unlimited, *operands)
    if isinstance(made, list):
        return _logical(out, node, made)
    return EmittedTensor(made.name, layout._replace(shape=out.shapes.get(made.name, (1, *layout.shape))))


def _kept(kind: str, fields: Fields, unlimited: Fields, platform: Platform) -> tuple[str, Fields] | None:
    """The plugin to keep and its fields, if the target has one that gives the same results."""
    if not platform.batch or not platform.plugins or release(platform.tensorrt) < ONNX_PLUGINS:
        return None
    own = {**fields, **unlimited}
    if kind == "NMS_TRT" and "per_class" not in unlimited:
        kind = "NMSDynamic_TRT" if "NMSDynamic_TRT" in platform.plugins else kind
    elif kind == "PyramidROIAlign_TRT":  # earlier ones pick the wrong level, or have no `legacy`
        area = math.prod(DEFAULT_IMAGE[1:])
        if release(platform.tensorrt) < (8, 5) or own.get("image_area", area) != area:
            return None
        fields = {"pooled_size": fields["pooled_size"], "legacy": 1}
    elif kind == "ProposalLayer_TRT":
        if own["prenms_topk"] > MAX_PROPOSALS:
            return None
    elif kind == "DetectionLayer_TRT":  # it drops the lowest scores, which matters less than having no engine
        if "least_score" in unlimited and release(platform.tensorrt) >= NATIVE_SUPPRESSION:
            return None
    elif kind != "Proposal":
        return None
    return (kind, fields) if kind in platform.plugins else None


def _require_suppression(node: Node, platform: Platform) -> None:
    if node.attrs["plugin"] in SUPPRESSING and platform.tensorrt and release(platform.tensorrt) < NATIVE_SUPPRESSION:
        raise ModelError(
            f"From an ONNX file, TensorRT {platform.tensorrt} can build {node} neither as a plugin nor as standard "
            "operations. Build this target's engine from UFF."
        )


def _as_it_is(out: Builder, node: Node, kind: str, fields: Fields, operands: list[Operand]) -> Term:
    given: dict[str, Any] = {name: value for name, value in fields.items() if not isinstance(value, DType | None)}
    tensors = [operand.term().name for operand in operands]
    count = 1 + len(out.inferred[node.name].others)
    return Term(out, out.emit("Plugin", *tensors, plugin=kind, fields=given | {"plugin_version": "1"}, outputs=count))


def _logical(out: Builder, node: Node, arrays: list[Array]) -> list[Array]:
    """A plugin's constant outputs, under the shapes that the graph gives them."""
    value = out.inferred[node.name]
    first, *others = ((1, *shape[1:]) for shape in (value.shape, *value.others))
    if value.channels_last:
        arrays[0] = np.moveaxis(arrays[0].reshape(first[3], *first[1:3]), 0, -1)
    return [array.reshape(shape) for array, shape in zip(arrays, (first, *others), strict=True)]
