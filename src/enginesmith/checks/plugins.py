"""Faults of plugin nodes: ones that the target lacks, and inputs and fields that a plugin would assert on."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from enginesmith.base.errors import ModelError, suggest
from enginesmith.catalogue import CATALOGUE, release
from enginesmith.catalogue.rcnn import MAX_PROPOSALS
from enginesmith.catalogue.spec import Plugin, Unnoticed, WrongShape
from enginesmith.checks import plugin_fields
from enginesmith.checks.findings import CONVERT, REPAIR, SILENT, Finding, finding, from_error
from enginesmith.checks.platform import Platform
from enginesmith.graph import ops
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.plugin_shapes import output_shapes
from enginesmith.graph.shape_inference import ShapeInference
from enginesmith.graph.tensor import Tensor
from enginesmith.lowering import uff
from enginesmith.lowering.tensorflow import HANDLERS

MASK_RCNN = "ResizeNearest_TRT", "ProposalLayer_TRT", "PyramidROIAlign_TRT", "DetectionLayer_TRT", "SpecialSlice_TRT"
BEFORE_OPEN_SOURCE = "GridAnchor_TRT", "LReLU_TRT", "NMS_TRT", "Normalize_TRT", "PriorBox_TRT"  # in TensorRT 5.0
# TensorRT's plugins that the catalogue does not describe, each with the first release that has it.
UNDESCRIBED = {
    **dict.fromkeys(("BatchedNMS_TRT", "Clip_TRT", "RPROI_TRT", "Region_TRT", "Reorg_TRT"), (5, 1)),
    **dict.fromkeys(("GenerateDetection_TRT", "MultilevelCropAndResize_TRT", "MultilevelProposeROI_TRT"), (7, 0)),
    "InstanceNormalization_TRT": (6, 0),
    "CoordConvAC": (7, 1),
}
TRAINING = "Switch", "Merge", "RandomUniform", "RandomStandardNormal"
ASSERTIONS = {
    "inputOrder": "Assertion `numPriors * numLocClasses * 4 == inputDims[param.inputOrder[0]].d[0]' failed",
    "numClasses": "Assertion `numPriors * param.numClasses == inputDims[param.inputOrder[1]].d[0]' failed",
    "num_classes": "Assertion `inputs[0].d[1] == mNbClasses * 4' failed",
    "image_size": "Assertion `mAnchorsCnt == (int) (mAnchorBoxesHost.size() / 4)' failed",
}
FIRST_ASSERTION = {"NMS_TRT": "inputOrder", "DetectionLayer_TRT": "num_classes", "ProposalLayer_TRT": "image_size"}


def check_presence(graph: Graph, known: Mapping[str, Plugin], platform: Platform) -> Iterator[Finding]:
    """Each kind of plugin that the target lacks or gets wrong, and what needs no shapes to see."""
    nodes = [node for node in graph.ordered() if node.op == "Plugin"]
    for node in nodes:
        name = node.attrs["plugin"]
        message = f"Validator error: {node.name}: Unsupported operation _{name}"
        if name not in known:
            found = _unknown(node, known, platform)
            yield found._replace(tensorrt_message=message) if found.severity == "error" else found
        elif name in CATALOGUE and known[name].shapes:
            if reason := _absence(known[name], platform):
                yield finding("plugin-missing", node.name, reason, tensorrt_message=message)
            yield from plugin_fields.check(node, known[name], platform)
            yield from _check_release(graph, node, platform)
    if used := sorted({node.attrs["plugin"] for node in nodes if node.attrs["plugin"] in known}):
        yield finding("plugin-needed", None, f"The engine needs {', '.join(used)} wherever it is built or loaded.")


def _unknown(node: Node, known: Mapping[str, Plugin], platform: Platform) -> Finding:
    name = node.attrs["plugin"]
    is_stock = name in UNDESCRIBED and platform.release >= UNDESCRIBED[name]
    if is_stock if platform.plugins is None else name in platform.plugins:
        cause = f"{platform} has {name}, but its shapes are not known here, so nothing after {node} was checked."
        return finding("plugin-unchecked", node.name, cause)
    if name in UNDESCRIBED:
        return finding("plugin-missing", node.name, f"{platform} comes without {name}.")
    if name in TRAINING:
        return training_op(node)
    if name.endswith("_TRT") or "plugin" in name.lower():
        return finding(
            "plugin-missing", node.name, f"TensorRT comes with no plugin named {name}.{suggest(name, known)}"
        )
    cause = f"The converter had no form for TensorFlow's {name}, and wrote it as a plugin that nothing provides."
    mendable = name in (*HANDLERS, *uff.DILATING) and name not in uff.SEVERAL_RESULTS
    return finding(
        "unsupported-op", node.name, cause, fix=f"`check --fix` may repair it. {CONVERT}" if mendable else CONVERT
    )


def training_op(node: Node) -> Finding:
    cause = f"{node} is a branch or a random draw, which a model frozen for inference does not have."
    message = f"Unsupported operation _{node.attrs.get('plugin', node.op)}"
    return finding("training-mode", node.name, cause, tensorrt_message=message)


def _absence(plugin: Plugin, platform: Platform) -> str | None:
    if platform.plugins is not None:
        return None if plugin.name in platform.plugins else f"The target's {platform} has not registered {plugin.name}."
    if plugin.name in BEFORE_OPEN_SOURCE:
        return None
    added = (7, 0) if plugin.name in MASK_RCNN else (6, 0) if plugin.name == "FlattenConcat_TRT" else (0, 0)
    stock_lacks = platform.jetpack and platform.release < added
    gap = plugin.name == "GridAnchorRect_TRT" and platform.release == (7, 0)
    if platform.release < release(plugin.since) or stock_lacks or gap:
        return f"{platform} comes without {plugin.name}."
    return None


def _check_release(graph: Graph, node: Node, platform: Platform) -> Iterator[Finding]:
    name, fields = node.attrs["plugin"], node.attrs["fields"]
    if name.startswith("GridAnchor") and not node.inputs and platform.release < (8, 5):
        cause = f"{node} has no input. It reads none, but the parser of {platform} needs one."
        yield finding("plugin-inputs", node.name, cause, tensorrt_message="CHECK failed: (index) < (current_size_)")
        node.inputs = [graph.add_constant(f"{node.name}/unused", Tensor.of([1, 1], "float32"))]
    sides = fields.get("featureMapShapes", [])
    faulty = platform.release < (8, 5) and platform.release not in ((6, 0), (7, 1))
    if name == "GridAnchorRect_TRT" and sides[::2] != sides[1::2] and faulty:
        cause = f"In {platform}, {name} steps across by the map's height, so the anchors of this model are misplaced."
        yield finding("plugin-release", node.name, cause)
    top = fields.get("prenms_topk")
    if name == "ProposalLayer_TRT" and isinstance(top, int) and top > MAX_PROPOSALS:
        cause = f"{node} has prenms_topk = {top}, but its suppression kernel holds {MAX_PROPOSALS} boxes."
        checked = f"Validation failed: mPreNMSTopK <= {MAX_PROPOSALS}"
        message = checked if platform.release >= (8, 4) else "Assertion `samples <= Threads * ItemsPerThreads` failed"
        fix = "Lower it, or build from ONNX."
        yield finding("plugin-release", node.name, cause, outcome="abort", tensorrt_message=message, fix=fix)
    if (
        name == "ProposalLayer_TRT"
        and fields.get("image_size", [3, 1024, 1024]) != [3, 1024, 1024]
        and platform.release < (7, 1)
    ):
        cause = f"In {platform}, {name} ignores image_size, and has 1024 x 1024 compiled in."
        changes = {
            "outcome": "abort",
            "tensorrt_message": ASSERTIONS["image_size"],
            "fix": "Use TensorRT 7.1 or later.",
        }
        yield finding("plugin-release", node.name, cause, **changes)


def diagnose(node: Node, inferred: ShapeInference, error: ModelError) -> list[Finding]:
    """Why a plugin rejects its inputs. If exactly one set of inputs and fields fits, the node gets it."""
    plugin = CATALOGUE.get(node.attrs["plugin"])
    fields = node.attrs["fields"]
    fitting = list(_fitting(node, inferred, plugin)) if plugin and plugin.inputs and len(node.inputs) < 7 else []
    fewest = min((len(changes) + (inputs != node.inputs) for inputs, changes in fitting), default=0)
    best = [(inputs, changes) for inputs, changes in fitting if len(changes) + (inputs != node.inputs) == fewest]
    if len(best) != 1:
        return [_beyond_repair(node, plugin, error)]
    assert plugin and plugin.inputs
    ((inputs, changes),) = best
    found = []
    if inputs != node.inputs:
        roles = ", ".join(
            f"{role} {name!r}"
            for role, name in zip(plugin.roles({**_defaults(plugin), **fields, **changes}) or (), inputs, strict=True)
        )
        cause = f"{node} has the inputs {', '.join(map(repr, node.inputs))}. It takes {len(inputs)}, in order: {roles}."
        same = {"tensorrt_message": "An assertion on an input's shape."} if len(inputs) == len(node.inputs) else {}
        found.append(finding("plugin-inputs", node.name, cause, **same))
    for name, value in changes.items():
        cause = f"{node} has {name} = {fields.get(name, 'unset')}, but the shapes of its inputs need {value}."
        cause += " That counts the background." * name.lower().endswith("classes")
        found.append(finding("plugin-field", node.name, cause, tensorrt_message=ASSERTIONS[name], fix=REPAIR))
    node.inputs, node.attrs["fields"] = inputs, fields | changes
    return found


def _beyond_repair(node: Node, plugin: Plugin | None, error: ModelError) -> Finding:
    if plugin and plugin.inputs and len(plugin.inputs) != len(node.inputs):
        return from_error("plugin-inputs", node.name, error, fix=CONVERT)
    found, name = from_error("plugin-field", node.name, error, fix=CONVERT), node.attrs["plugin"]
    if isinstance(error, WrongShape) and name in FIRST_ASSERTION:
        return found._replace(tensorrt_message=ASSERTIONS[FIRST_ASSERTION[name]])
    return found._replace(outcome="wrong", tensorrt_message=SILENT) if isinstance(error, Unnoticed) else found


def _defaults(plugin: Plugin) -> dict[str, Any]:
    compiled_in = {"image_size": [3, 1024, 1024]} if plugin.name == "ProposalLayer_TRT" else {}
    return compiled_in | plugin.defaults()


def _fitting(node: Node, inferred: ShapeInference, plugin: Plugin) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """Every choice of inputs, with the fields that follow from their shapes, that the plugin would accept."""
    shapes = {name: ops.plugin.Plugin().expected(inferred, name).shape for name in node.inputs}
    fields, count = {**_defaults(plugin), **node.attrs["fields"]}, len(plugin.inputs or ())
    for chosen in map(list, itertools.permutations(dict.fromkeys(node.inputs), count)):
        inputs, derived = chosen, _derive(plugin.name, inferred, [shapes[name] for name in chosen])
        if plugin.order_field:  # the wiring stays, and the field tells the order
            inputs = sorted(chosen, key=node.inputs.index)
            derived[plugin.order_field] = [inputs.index(name) for name in chosen]
        elif (
            plugin.name == "PyramidROIAlign_TRT"
            and sorted(chosen[1:], key=lambda name: shapes[name])[::-1] != chosen[1:]
        ):
            continue  # the maps go from fine to coarse
        trial = Node(node.name, "Plugin", inputs, {"plugin": plugin.name, "fields": fields | derived})
        try:
            output_shapes(trial, [shapes[name] for name in inputs])
        except ModelError:
            continue
        yield inputs, {name: value for name, value in derived.items() if fields.get(name) != value}


def _derive(name: str, inferred: ShapeInference, shapes: list[tuple[int, ...]]) -> dict[str, Any]:
    if name == "NMS_TRT":
        return {"numClasses": math.prod(shapes[1]) * 8 // max(math.prod(shapes[2]), 1)}
    if name == "DetectionLayer_TRT":
        return {"num_classes": math.prod(shapes[1][1:])}
    images = [
        inferred.item(node.name)[1:] for node in inferred.graph if node.op == "Input" and node.name in inferred.values
    ]
    if name == "ProposalLayer_TRT" and len(images) == 1 and len(images[0]) == 3:
        return {"image_size": list(images[0])}
    return {}


def extra_bindings(graph: Graph, inferred: ShapeInference) -> dict[str, str]:
    """The outputs that nobody registered, each with the node that it comes from."""
    known = [name for name in graph.outputs if name in inferred.values]
    return {f"{name}_{index}": name for name in known for index in range(1, len(inferred[name].others) + 1)}
