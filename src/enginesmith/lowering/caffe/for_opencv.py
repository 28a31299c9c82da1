"""The prototxt that OpenCV is given: the user's layers and settings, spelt in the one way that it always reads.

OpenCV passes over several of Caffe's spellings without a word, such as `concat_dim`, and has defaults of its own.
"""

from collections.abc import Callable, Sequence

from enginesmith.base.errors import UsageError
from enginesmith.contract.caffe_layers import LAYERS
from enginesmith.contract.records import JsonObject
from enginesmith.formats.caffe import text
from enginesmith.formats.caffe.network import Blob, Layer
from enginesmith.formats.caffe.settings import Settings
from enginesmith.formats.caffe.weights import Stored
from enginesmith.lowering.caffe import custom
from enginesmith.lowering.caffe.builder import HANDLERS, settings_of
from enginesmith.lowering.caffe.layers.convolution import pair
from enginesmith.lowering.caffe.layers.pooling import rounds_up
from enginesmith.lowering.caffe.reader import Model

MOST_BOTTOMS = {"DetectionOutput": 3, "Interp": 1}


def describe(model: Model, nodes: Sequence[str]) -> JsonObject:
    """The request to the OpenCV worker, which fetches the blob that each of these nodes of the graph holds."""
    builder, network = model.builder, model.builder.network
    names = {blob: f"blob/{number}" for number, blob in enumerate(builder.blobs)}
    feeds = {builder.blobs[blob]: (names[blob], [1, *shape[1:]]) for blob, shape in network.inputs.items()}
    layers: list[JsonObject] = []
    stand_ins: JsonObject = {}
    settings: JsonObject
    for position, layer in enumerate(network.layers):
        name, tops = _name(position, layer), [blob for blob in layer.tops if blob in names]
        bottoms = [names[blob] for blob in layer.bottoms]
        if position in model.rules:
            kind, settings, stand_in = "", {}, _users_own(model.rules[position], layer)
        else:
            kind, settings = _spelt(model, layer)
            is_needed = kind in LAYERS and LAYERS[kind].is_needed(settings, _shapes(model, layer.bottoms))
            stand_in = {"type": kind, "settings": settings} if is_needed else {}
        if kind == "PriorBox":  # OpenCV takes the image's size from a blob alone
            bottoms[1] = f"{name}/image"
            feeds[bottoms[1]] = bottoms[1], [1, 1, settings["img_h"], settings["img_w"]]
        wiring: JsonObject = {"name": name, "bottom": bottoms[: MOST_BOTTOMS.get(kind)]}
        wiring["top"] = [names[blob] for blob in tops]
        if stand_in:
            blobs = [blob.shape for blob in builder.blob_lookup.used.get(layer.name, ())]
            shapes = {"bottoms": _shapes(model, layer.bottoms), "tops": _shapes(model, tops), "blobs": blobs}
            stand_ins[name] = {"name": layer.name, **stand_in, **shapes}
            layers.append({**wiring, "type": name})
        else:
            layers.append({**wiring, "type": kind, **({HANDLERS[layer.kind].block: settings} if settings else {})})
    inputs = [
        {"name": name, "type": "Input", "top": name, "input_param": {"shape": {"dim": shape}}}
        for name, shape in feeds.values()
    ]
    held = fetchable(model)
    fetches = [
        {"name": f"fetch/{number}", "type": "Identity", "bottom": names[held[node]], "top": f"fetch/{number}"}
        for number, node in enumerate(nodes)
    ]
    prototxt = text.spell({"layer": [*inputs, *layers, *fetches]})
    return {"prototxt": prototxt, "feeds": feeds, "fetches": len(nodes), "stand_ins": stand_ins}


def weights(model: Model) -> Stored:
    """The blobs under the names that `describe` gives the layers, which are never the same twice."""
    used, layers = model.builder.blob_lookup.used, model.builder.network.layers
    return {_name(position, layer): used[layer.name] for position, layer in enumerate(layers) if used.get(layer.name)}


def fetchable(model: Model) -> dict[str, Blob]:
    """The nodes that hold one of Caffe's blobs."""
    builder = model.builder
    held = {node: blob for blob, node in builder.blobs.items()}
    return held | {builder.ends[blob]: blob for blob in builder.network.outputs}


def _name(position: int, layer: Layer) -> str:
    return f"{layer.name}/{position}"


def _shapes(model: Model, blobs: Sequence[Blob]) -> list[tuple[int, ...]]:
    return [model.builder.inferred.item(model.builder.blobs[blob]) for blob in blobs]


def _users_own(rule: custom.Rule, layer: Layer) -> JsonObject:
    if "reference" not in rule:
        raise UsageError(
            f"OpenCV cannot run the custom layer {layer.name!r}, so there is nothing to check an engine against. "
            "Give its entry under `source.caffe.layers` a `reference`: a Python file that computes it."
        )
    return {"file": rule["reference"], "settings": custom.settings_of(layer)}


def _spelt(model: Model, layer: Layer) -> tuple[str, JsonObject]:
    """The layer's type, and all of its settings."""
    kind, settings = HANDLERS[layer.kind].type, settings_of(layer)
    values = {name: value for name, value in settings.plain().items() if not name.endswith("filler")}
    values = SPELLINGS[kind](model, layer, settings, values) if kind in SPELLINGS else values
    return kind.removesuffix("Depthwise"), values


def _sides(settings: Settings) -> JsonObject:
    named = (("kernel", 0), ("stride", 1), ("pad", 0))
    return {
        f"{name}_{side}": pair(settings, name, default)[at] for name, default in named for at, side in enumerate("hw")
    }


def _convolution(model: Model, layer: Layer, settings: Settings, values: JsonObject) -> JsonObject:
    is_implied = HANDLERS[layer.kind].type == "ConvolutionDepthwise" and "group" not in settings
    groups = _shapes(model, layer.bottoms)[0][1] if is_implied else settings.group
    kept = {name: values[name] for name in ("num_output", "bias_term")}
    return kept | _sides(settings) | {"group": groups, "dilation": pair(settings, "dilation", 1)}


def _pooling(model: Model, layer: Layer, settings: Settings, values: JsonObject) -> JsonObject:
    window = {"global_pooling": True} if settings.global_pooling else _sides(settings)
    return {"pool": settings.pool, "ceil_mode": rounds_up(settings), **window}


def _one_axis(model: Model, layer: Layer, settings: Settings, values: JsonObject) -> JsonObject:
    old = [values.pop(name) for name in ("concat_dim", "slice_dim") if values.get(name) is not None]
    return values | {"axis": old[0]} if old else values


def _permute(model: Model, layer: Layer, settings: Settings, values: JsonObject) -> JsonObject:
    return {"order": list(dict.fromkeys([*settings.order, *range(len(_shapes(model, layer.bottoms)[0]))]))}


def _reshape(model: Model, layer: Layer, settings: Settings, values: JsonObject) -> JsonObject:
    """The file's own batch size may be written into it."""
    return {"shape": {"dim": list(_shapes(model, layer.tops)[0])}}


def _interp(model: Model, layer: Layer, settings: Settings, values: JsonObject) -> JsonObject:
    return dict(zip(("height", "width"), _shapes(model, layer.tops)[0][2:], strict=True))


def _prior_box(model: Model, layer: Layer, settings: Settings, values: JsonObject) -> JsonObject:
    height, width = _shapes(model, layer.bottoms)[1][2:]
    image = {
        "img_h": settings.img_h or settings.img_size or height,
        "img_w": settings.img_w or settings.img_size or width,
    }
    steps = {"step_h": settings.step_h or settings.step or None, "step_w": settings.step_w or settings.step or None}
    return values | image | steps | {"step": None, "img_size": None, "variance": settings.variance or [0.1]}


def _detection_output(model: Model, layer: Layer, settings: Settings, values: JsonObject) -> JsonObject:
    """Under NMS_TRT's limits."""
    fields = model.builder.graph[model.builder.blobs[layer.tops[0]]].attrs["fields"]
    values["nms_param"]["top_k"] = fields["topK"]
    return values | {"keep_top_k": fields["keepTopK"], "confidence_threshold": fields["confidenceThreshold"]}


SPELLINGS: dict[str, Callable[[Model, Layer, Settings, JsonObject], JsonObject]] = {
    **dict.fromkeys(("Convolution", "ConvolutionDepthwise", "Deconvolution"), _convolution),
    **dict.fromkeys(("Concat", "Slice"), _one_axis),
    "Pooling": _pooling,
    "Permute": _permute,
    "Reshape": _reshape,
    "Interp": _interp,
    "PriorBox": _prior_box,
    "DetectionOutput": _detection_output,
}
