"""The layers of a prototxt that inference needs, and how they are wired.

Layers may write to the blob that they read, so one name stands for many values. Here each value is a `Blob`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from enginesmith.base.errors import ModelError, UsageError, suggest
from enginesmith.formats.caffe import text
from enginesmith.formats.caffe.settings import SHAPE, Choice, Misfit, Schema, Settings
from enginesmith.formats.caffe.text import Field

STATE = {"phase": Choice("TRAIN TEST"), "level": 0, "stage": [str]}
RULE = {"phase": STATE["phase"], "min_level": -(2**31), "max_level": 2**31, "stage": [str], "not_stage": [str]}
PRECISIONS = "forward_type", "backward_type", "forward_math", "backward_math"  # in NVIDIA's Caffe
NET = {"input": [str], "input_shape": [SHAPE], "input_dim": [int], "state": STATE} | dict.fromkeys(
    ("name", "layer", "layers", "force_backward", "debug_info", *(f"default_{name}" for name in PRECISIONS))
)
WIRING = {"name": "", "type": "", "bottom": [str], "top": [str], "include": [RULE], "exclude": [RULE]} | dict.fromkeys(
    ("phase", "param", "loss_weight", "propagate_down", "blobs_lr", "weight_decay", "blob_share_mode", *PRECISIONS)
)
FEEDERS = "data", "python"  # how the types end that read a training set
SOFTMAX_LOSSES = "softmaxwithloss", "softmaxloss"
REPORTS = "accuracy", "silence", "hdf5output", "detectionevaluate"


class WrongEnd(UsageError):
    """An input or output that was asked for does not fit the network. `code` is the finding's."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Blob(NamedTuple):
    name: str
    version: int = 0  # how many layers wrote to this name before


class Layer(NamedTuple):
    name: str
    type: str
    bottoms: list[Blob]
    tops: list[Blob]
    fields: list[Field]  # all but the wiring
    path: Path
    line: int

    @property
    def kind(self) -> str:
        return kind_of(self.type)

    def fault(self, problem: str, line: int | None = None) -> ModelError:
        return ModelError(f"{self.path}, line {line or self.line}: layer {self.name!r} ({self.type}) {problem}")

    def settings(self, fields: Sequence[Field], schema: Schema) -> Settings:
        try:
            return Settings(fields, schema)
        except Misfit as misfit:
            way_out = (
                " If it comes from a fork and matters to inference, map the layer to a plugin under the recipe's "
                "`source.caffe.layers`. Otherwise correct or remove it."
            )
            raise self.fault(f"{misfit}{way_out if misfit.is_unknown else ''}", misfit.line) from None


class Network(NamedTuple):
    inputs: dict[Blob, tuple[int, ...]]  # with the batch that the file gives
    layers: list[Layer]
    outputs: list[Blob]
    names: set[str]  # of every layer in the file
    notes: list[str]


def kind_of(type_name: str) -> str:
    """The same for `type: "InnerProduct"` and for an old file's `type: INNER_PRODUCT`."""
    return type_name.strip().lower().replace("_", "")


def read(path: Path, sizes: Mapping[str, Sequence[int]] = {}, outputs: Sequence[str] = ()) -> Network:
    """The network in the test phase, from the blobs in `sizes` or its own inputs, to `outputs` or its own ends."""
    fields = text.read(path)
    if any(field.name in ("base_lr", "net", "train_net") for field in fields):
        raise ModelError(f"{path} describes a solver, not a network. Give the deploy prototxt.")
    if not any(field.name.lower() in ("layer", "layers") for field in fields):
        raise ModelError(f"{path} has no layers, so it is no Caffe network. Give the deploy prototxt.")
    try:
        net = Settings(fields, NET)
    except Misfit as misfit:
        step = " Correct or remove it." if misfit.is_unknown else ""
        raise ModelError(f"{path}, line {misfit.line}: the network {misfit}{step}") from None
    latest = {name: Blob(name) for name in net.input}
    shapes = dict(zip(latest.values(), _old_shapes(path, net), strict=False))
    written = [_layer(path, field) for field in fields if field.name in ("layer", "layers")]
    undeclared = set(sizes) - {name for _, wiring in written for name in wiring.top}
    latest |= {name: Blob(name) for _, wiring in written for name in wiring.bottom if name in undeclared}
    layers = [_connect(layer, wiring, latest) for layer, wiring in _in_test_phase(written, net)]
    names = {layer.name for layer, _ in written}
    for layer in layers:
        if layer.kind == "input":
            shapes |= _input_shapes(layer)
    layers, notes = _for_inference([layer for layer in layers if layer.kind != "input"])
    for name, given in sizes.items():
        blob = _find(name, "input", latest, layers)
        _resize(shapes, Blob(name) if _is_source(Blob(name), latest, layers) else blob, given)
    ends = list(dict.fromkeys(_find(name, "output", latest, layers) for name in outputs)) or _ends(path, layers, shapes)
    return _cut(path, Network(shapes, layers, ends, names, notes))


def _layer(path: Path, field: Field) -> tuple[Layer, Settings]:
    fields = field.value if isinstance(field.value, list) else []
    given = {inner.name: inner.value for inner in reversed(fields) if isinstance(inner.value, str)}
    name = given.get("name") or given.get("top", "")
    others = [inner for inner in fields if inner.name not in WIRING]
    layer = Layer(name, given.get("type", "no type"), [], [], others, path, field.line)
    if any(inner.name == "layer" for inner in fields):
        raise layer.fault("is in Caffe's first format, of 2013. Run Caffe's upgrade_net_proto_text on the file.")
    return layer, layer.settings([inner for inner in fields if inner.name in WIRING], WIRING)


def _in_test_phase(written: list[tuple[Layer, Settings]], net: Settings) -> list[tuple[Layer, Settings]]:
    """A file may have a data layer only for training. That stays, as the place where an input belongs."""
    sources = [wiring for _, wiring in written if not wiring.bottom and _is_included(wiring, net.state)]
    fed = {*net.input, *(top for wiring in sources for top in wiring.top)}
    kept = []
    for layer, wiring in written:
        stands_in = not wiring.bottom and fed.isdisjoint(wiring.top[:1]) and layer.kind.endswith(FEEDERS)
        if stands_in or _is_included(wiring, net.state):
            kept.append((layer, wiring))
            fed.update(wiring.top)
    return kept


def _is_included(wiring: Settings, state: Settings) -> bool:
    def holds(rule: Settings) -> bool:
        in_stage = set(rule.stage) <= set(state.stage) and not set(rule.not_stage) & set(state.stage)
        return rule.phase != "TRAIN" and rule.min_level <= state.level <= rule.max_level and in_stage

    return any(map(holds, wiring.include)) if wiring.include else not any(map(holds, wiring.exclude))


def _connect(layer: Layer, wiring: Settings, latest: dict[str, Blob]) -> Layer:
    for name in wiring.bottom:
        if name not in latest and not _is_for_training(layer):
            hint = suggest(name, latest) or f" Correct the name, or give its sizes, as in `--input {name}=3x224x224`."
            raise layer.fault(f"reads {name!r}, which is no input and which no layer before it writes.{hint}")
        layer.bottoms.append(latest.get(name, Blob(name)))
    for name in wiring.top:
        latest[name] = Blob(name, latest[name].version + 1 if name in latest else 0)
        layer.tops.append(latest[name])
    return layer


def _old_shapes(path: Path, net: Settings) -> list[tuple[int, ...]]:
    shapes = [tuple(shape.dim) for shape in net.input_shape]
    shapes += [tuple(net.input_dim[start : start + 4]) for start in range(0, len(net.input_dim), 4)]
    if len(net.input_dim) % 4 or len(shapes) not in (0, len(net.input)):
        raise ModelError(f"{path} needs one input_shape, or four input_dim, for each input. Correct it.")
    return shapes or [()] * len(net.input)


def _input_shapes(layer: Layer) -> dict[Blob, tuple[int, ...]]:
    given = layer.settings(layer.fields, {"input_param": {"shape": [SHAPE]}, "transform_param": None})
    shapes = [tuple(shape.dim) for shape in given.input_param.shape] or [()]
    if len(shapes) not in (1, len(layer.tops)):
        raise layer.fault("needs one shape, or one for each top. Correct it.")
    return dict(zip(layer.tops, shapes * len(layer.tops), strict=False))


def _is_for_training(layer: Layer) -> bool:
    return layer.kind in REPORTS or (layer.kind.endswith("loss") and len(layer.bottoms) != 1)


def _for_inference(layers: list[Layer]) -> tuple[list[Layer], list[str]]:
    """Without losses and accuracies. What only they or a Silence read is used all the same."""
    kept, dropped, notes = [], [], []
    for layer in layers:
        if layer.kind in SOFTMAX_LOSSES and layer.bottoms:
            fields = [field for field in layer.fields if field.name != "loss_param"]
            tops = layer.tops[-1:] or [Blob(layer.name)]
            kept.append(layer._replace(type="Softmax", bottoms=layer.bottoms[:1], tops=tops, fields=fields))
            notes.append(f"The layer {layer.name!r} gives its softmax, not the loss.")
        elif layer.kind == "silence":
            kept.append(layer._replace(tops=[]))
        elif layer.kind in REPORTS or layer.kind.endswith("loss"):
            dropped.append(layer.name)
        else:
            kept.append(layer)
    return kept, notes + [f"Left out, as only training uses them: {', '.join(dropped)}."] * bool(dropped)


def _is_source(blob: Blob, latest: Mapping[str, Blob], layers: list[Layer]) -> bool:
    return blob.name in latest and not any(blob in layer.tops and layer.bottoms for layer in layers)


def _find(name: str, role: str, latest: Mapping[str, Blob], layers: list[Layer]) -> Blob:
    """A blob as the last layer leaves it or, failing that, what the layer of this name gives."""
    known = {layer.name: layer.tops[0] for layer in layers if layer.tops} | dict(latest)
    if name not in known:
        step = suggest(name, known) or " Use the name of a top in the prototxt."
        raise WrongEnd(f"{role}-name", f"The network has no blob {name!r} to take as an {role}.{step}")
    return known[name]


def _resize(shapes: dict[Blob, tuple[int, ...]], blob: Blob, given: Sequence[int]) -> None:
    """Caffe lets a caller reshape an input, so other sizes than the file's are welcome."""
    stored = shapes.get(blob, ())
    is_channels_last = len(given) == 3 and stored[1:2] == (given[2],) and given[2] < min(*given[:2], 5)
    if stored and (len(given) != len(stored) - 1 or is_channels_last):
        own = "x".join(map(str, stored[1:]))
        raise WrongEnd(
            "input-order",
            f"The input {blob.name!r} is {own}, so it cannot be {'x'.join(map(str, given))}. "
            f"Give the sizes channels first, without the batch, as in `--input {blob.name}={own}`.",
        )
    batch = next((shape[0] for shape in (stored, *shapes.values()) if shape), 1)
    shapes[blob] = (batch, *given)


def _ends(path: Path, layers: list[Layer], inputs: Mapping[Blob, tuple[int, ...]]) -> list[Blob]:
    used = {*inputs, *(blob for layer in layers for blob in layer.bottoms)}
    ends = []
    for layer in layers:
        tops = layer.tops[:1] if layer.kind == "detectionoutput" else layer.tops  # a second is TensorRT's count
        ends += [blob for blob in tops if blob not in used and layer.bottoms]
    if not ends:
        raise ModelError(f"{path} computes nothing from its inputs. Give the whole deploy prototxt.")
    return ends


def _cut(path: Path, network: Network) -> Network:
    needed = set(network.outputs)
    layers: list[Layer] = []
    for layer in reversed(network.layers):
        wanted = [blob for blob in layer.tops if blob in needed and blob not in network.inputs]
        if wanted and not layer.bottoms and layer.kind.endswith(FEEDERS):
            raise layer.fault(
                "feeds the network for training, so this is a training prototxt. Give the deploy prototxt instead, "
                f"or the sizes of one sample, as in `--input {wanted[0].name}=3x224x224`."
            )
        if wanted:
            layers.insert(0, layer)
            needed.update(layer.bottoms)
    made = {*network.inputs, *(blob for layer in layers for blob in layer.tops)}
    for blob in sorted(needed - made):
        raise ModelError(f"In {path}, only training computes {blob.name!r}. Choose other outputs with --output.")
    for blob in set(network.outputs) & set(network.inputs):
        raise UsageError(f"{blob.name!r} is an input, so it cannot be an output. Choose another output.")
    inputs = {blob: shape for blob, shape in network.inputs.items() if blob in needed}
    for blob, shape in inputs.items():
        if not shape or min(shape[1:], default=1) < 1:
            raise UsageError(
                f"{path} leaves a size of the input {blob.name!r} open, and an engine needs every one. "
                f"Give them without the batch, as in `--input {blob.name}=3x224x224`."
            )
    return network._replace(inputs=inputs, layers=layers)
