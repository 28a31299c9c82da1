"""Changes to a parsed network that can make it faster.

`native_concat` and `constant_anchors` keep its results. `short_nms` and `coarse_nms` may not, so they are for engines
that are verified on real samples.
"""

from typing import Any, Callable, Dict, List

import numpy as np

from ...contract.records import JsonObject
from . import network, tensorrt_api
from .session import Session

COARSE_SCORE_BITS = 10

Parse = Callable[[tensorrt_api.Builder], Any]


def apply(names: List[str], builder: tensorrt_api.Builder, parse: Parse, nms_fields: JsonObject) -> List[Any]:
    """Returns the weights and plugins that were made, which must outlive the build.

    `nms_fields` are those of the model's NMS_TRT node, if it has exactly one.
    """
    made = _constant_anchors(builder, parse) if "constant_anchors" in names else []
    if "native_concat" in names:
        _native_concat(builder)
    for layer in network.layers(builder.network):
        if _plugin_name(builder, layer) == "NMS_TRT" and nms_fields:
            fields = dict(nms_fields)
            if "short_nms" in names:  # its time goes into sorting topK boxes for every class
                fields["topK"] = min(fields["topK"], fields["keepTopK"])
            if "coarse_nms" in names:  # in FP16, it then sorts in two passes
                fields["scoreBits"] = COARSE_SCORE_BITS
            if fields != nms_fields:
                made.append(_replace_plugin(builder, layer, fields))
    return made


def make_plugin(kind: str, name: str, fields: JsonObject) -> Any:
    trt = tensorrt_api.tensorrt()
    kinds = {"f": (np.float32, trt.PluginFieldType.FLOAT32), "i": (np.int32, trt.PluginFieldType.INT32)}
    types = {name: kinds[np.array(value).dtype.kind] for name, value in fields.items()}
    arrays = {name: np.array(value, types[name][0], ndmin=1) for name, value in fields.items()}
    collection = trt.PluginFieldCollection([trt.PluginField(name, arrays[name], types[name][1]) for name in fields])
    return trt.get_plugin_registry().get_plugin_creator(kind, "1").create_plugin(name, collection)


def _replace_plugin(builder: tensorrt_api.Builder, layer: Any, fields: JsonObject) -> Any:
    graph, name = builder.network, layer.name
    readers, plugin = network.layers(graph), make_plugin(layer.plugin.plugin_type, name, fields)
    layer.name = f"{name}/replaced"
    replacement = graph.add_plugin_v2(network.inputs_of(layer), plugin)
    replacement.name = name
    for old, new in zip(network.outputs_of(layer), network.outputs_of(replacement)):
        network.redirect(readers, old, new)
        name, old.name = old.name, f"{old.name}/replaced"
        new.name = name
        if old.is_network_output:
            graph.unmark_output(old)
            graph.mark_output(new)
    return plugin


def _plugin_name(builder: tensorrt_api.Builder, layer: Any) -> str:
    if layer.type != builder.trt.LayerType.PLUGIN_V2:
        return ""
    layer.__class__ = builder.trt.IPluginV2Layer  # the bindings return every layer as an ILayer
    return str(layer.plugin.plugin_type)


def _native_concat(builder: tensorrt_api.Builder) -> None:
    """FlattenConcat copies each input of each image in its own call. TensorRT's concatenation copies nothing."""
    layers = network.layers(builder.network)
    for layer in layers:
        if _plugin_name(builder, layer) == "FlattenConcat_TRT" and list(layer.get_output(0).shape)[1:] == [1, 1]:
            flat = []
            for index, tensor in enumerate(network.inputs_of(layer)):
                shuffle = builder.network.add_shuffle(tensor)
                shuffle.name, shuffle.reshape_dims = f"{layer.name}/flatten_{index}", [-1, 1, 1]
                flat.append(shuffle.get_output(0))
            joined = builder.network.add_concatenation(flat)
            joined.name, joined.axis = f"{layer.name}/concat", 0
            network.redirect(layers, layer.get_output(0), joined.get_output(0))


def _anchors(builder: tensorrt_api.Builder) -> Dict[str, Any]:
    """The last tensors that come from GridAnchor alone."""
    made: Dict[str, Any] = {}
    last: Dict[str, Any] = {}
    for layer in network.layers(builder.network):
        read = [tensor.name for tensor in network.inputs_of(layer) if tensor is not None]
        if _plugin_name(builder, layer).startswith("GridAnchor") or (read and all(name in made for name in read)):
            made.update((tensor.name, tensor) for tensor in network.outputs_of(layer))
        else:
            last.update((name, made[name]) for name in read if name in made)
    return last


def _constant_anchors(builder: tensorrt_api.Builder, parse: Parse) -> List[Any]:
    """GridAnchor copies the same boxes on every run. Run it once, in an engine of its own, and keep them."""
    anchors = _anchors(builder)
    if not anchors:
        return []
    alone = tensorrt_api.Builder(builder.explicit_batch)
    parser = parse(alone)
    while alone.network.num_outputs:
        alone.network.unmark_output(alone.network.get_output(0))
    for tensor in _anchors(alone).values():
        alone.network.mark_output(tensor)
    with Session(alone.build()) as session:
        session.infer()
        values = {name: np.array(session.outputs[name][0]) for name in anchors}
    del parser
    layers = network.layers(builder.network)
    for name, tensor in anchors.items():
        constant = builder.network.add_constant(tensor.shape, values[name])
        constant.name = f"{name}/constant"
        network.redirect(layers, tensor, constant.get_output(0))
    return list(values.values())
