"""Parsing a model into a network that takes and gives the original model's tensors."""

from typing import Any, Dict, List, Optional, Sequence, cast

from ...contract.faults import MODEL, USAGE, Fault
from ...contract.records import Binding
from ...contract.signature import Input, Output, Signature
from . import tensorrt_api
from .log import Refusal

PLANAR = [2, 0, 1]


def parse(
    builder: tensorrt_api.Builder, model_format: str, files: Dict[str, str], signature: Signature, batch: int
) -> Any:
    """Fill the builder's network. Returns the parser, which owns the weights and must outlive the build."""
    parse_format = {"uff": _parse_uff, "onnx": _parse_onnx}[model_format]
    parser = parse_format(builder.trt, builder.network, files, signature)
    if builder.explicit_batch:
        _fix_batch(builder.network, signature, batch)
    return parser


def _parse_uff(trt: Any, network: Any, files: Dict[str, str], signature: Signature) -> Any:
    parser = trt.UffParser()
    for entry in signature["inputs"]:
        register = entry["register"]
        parser.register_input(entry["name"], register["shape"], getattr(trt.UffInputOrder, register["order"]))
    for output in signature["outputs"]:
        parser.register_output(output["name"])
    if not parser.parse(files["model"], network):
        raise Refusal("TensorRT's UFF parser refused the model")
    return parser


def _parse_onnx(trt: Any, network: Any, files: Dict[str, str], signature: Signature) -> Any:
    parser = trt.OnnxParser(network, tensorrt_api.logger())
    with open(files["model"], "rb") as file:
        if parser.parse(file.read()):
            return parser
    cause = parser.get_error(0) if parser.num_errors else "no reason given"
    raise Fault(f"TensorRT's ONNX parser refused the model: {cause}. Export it without that operation.", MODEL)


def _fix_batch(network: Any, signature: Signature, batch: int) -> None:
    """An input that has no batch axis in the model gets one of size 1."""
    whole = [entry["name"] for entry in signature["inputs"] + signature["outputs"] if entry.get("unbatched")]
    if whole and batch > 1:
        raise Fault(f"The model's {whole[0]} has no batch axis. Set engine.batch to 1.", USAGE)
    for entry in signature["inputs"]:
        tensor = _find(network.get_input, network.num_inputs, entry["name"], "input")
        if entry.get("unbatched"):
            readers, layer = layers(network), network.add_shuffle(tensor)
            layer.name, layer.reshape_dims = f"{entry['name']}/without_batch", entry["shape"]
            redirect(readers, tensor, layer.get_output(0))
        elif tensor.shape[0] not in (-1, batch):
            raise Fault(
                f"Input {entry['name']} is fixed at batch {tensor.shape[0]}, and engine.batch is {batch}. "
                "Make them equal, or export the model with a free batch size.",
                USAGE,
            )
        tensor.shape = [batch, *entry["shape"]]


def layers(network: Any) -> List[Any]:
    return [network.get_layer(index) for index in range(network.num_layers)]


def inputs_of(layer: Any) -> List[Any]:
    return [layer.get_input(index) for index in range(layer.num_inputs)]


def outputs_of(layer: Any) -> List[Any]:
    return [layer.get_output(index) for index in range(layer.num_outputs)]


def redirect(readers: Sequence[Any], old: Any, new: Any) -> None:
    for layer in readers:
        for index, tensor in enumerate(inputs_of(layer)):
            if tensor is not None and tensor.name == old.name:
                layer.set_input(index, new)


def _find(get: Any, count: int, name: str, kind: str) -> Any:
    tensors = {get(index).name: get(index) for index in range(count)}
    if name not in tensors:
        found = ", ".join(tensors) or "none"
        raise Fault(f"TensorRT made no {kind} named {name} (it made {found}). Choose another {kind}.", MODEL)
    return tensors[name]


def _pick(items: Sequence[int], permutation: Sequence[int]) -> List[int]:
    return [items[axis] for axis in permutation]


def _inverse(permutation: Sequence[int]) -> List[int]:
    return [list(permutation).index(axis) for axis in range(len(permutation))]


def _squeezed(shape: Sequence[int]) -> List[int]:
    return [size for size in shape if size != 1]


class Boundary:
    """Adds the transposes and reshapes between the model's tensors and the parser's."""

    def __init__(self, builder: tensorrt_api.Builder, batch: int) -> None:
        self.network = builder.network
        self.lead = [batch] if builder.explicit_batch else []

    def adapt(self, signature: Signature, planar: bool) -> List[Binding]:
        """Returns the bindings. An input's `permutation` turns the model's tensor into the engine's."""
        bindings = [self._adapt_input(entry, planar) for entry in signature["inputs"]]
        bindings += [self._adapt_output(entry) for entry in signature["outputs"]]
        named = {binding["name"] for binding in bindings}
        for tensor in map(self.network.get_output, range(self.network.num_outputs)):
            if tensor.name not in named:
                bindings.append(self._binding(tensor, "extra", None))
        return bindings

    def _shape(self, tensor: Any) -> List[int]:
        return list(tensor.shape)[len(self.lead) :]

    def _binding(self, tensor: Any, role: str, layout: Optional[str], **more: Any) -> Binding:
        dtype = tensorrt_api.dtype_name(tensor.dtype)
        binding = dict(name=tensor.name, role=role, shape=self._shape(tensor), dtype=dtype, layout=layout, **more)
        return cast(Binding, binding)

    def _shuffle(self, tensor: Any, name: str, shape: List[int], transpose: Optional[List[int]] = None) -> Any:
        layer = self.network.add_shuffle(tensor)
        layer.name = name
        if transpose:
            layer.first_transpose = [0, *(axis + 1 for axis in transpose)] if self.lead else transpose
        layer.reshape_dims = self.lead + shape
        return layer.get_output(0)

    def _adapt_input(self, entry: Input, planar: bool) -> Binding:
        name, layout, shape = entry["name"], entry["layout"], entry["shape"] or [1]
        tensor = _find(self.network.get_input, self.network.num_inputs, name, "input")
        parsed = self._shape(tensor)
        to_parser = ("register" in entry and entry["register"]["permutation"]) or list(range(len(shape)))
        if planar and len(shape) == 3:
            layout = layout or "NHWC"  # where the graph does not say, as TensorFlow's images are
        to_engine = PLANAR if planar and layout == "NHWC" and len(shape) == 3 else list(range(len(shape)))
        if not tensorrt_api.can_rewire():
            to_engine = to_parser
        elif to_engine != to_parser or _pick(shape, to_engine) != parsed:
            readers = layers(self.network)
            between = _pick(_inverse(to_engine), to_parser)
            redirect(readers, tensor, self._shuffle(tensor, f"{name}/from_model", parsed, between))
            tensor.shape = self.lead + _pick(shape, to_engine)
        if to_engine == sorted(to_engine):
            return self._binding(tensor, "input", layout, permutation=None)
        layout = "NCHW" if layout == "NHWC" and to_engine == PLANAR else None
        return self._binding(tensor, "input", layout, permutation=to_engine)

    def _adapt_output(self, entry: Output) -> Binding:
        name, shape = entry["name"], entry["shape"] or [1]
        tensor = _find(self.network.get_output, self.network.num_outputs, name, "output")
        parsed, dtype = list(tensor.shape) if entry.get("unbatched") else self._shape(tensor), tensor.dtype
        merged = [size * shape[0] for size in self.lead] + shape[1:]  # the batch shares the first axis
        if _squeezed(parsed) != _squeezed(shape) and not (self.lead and list(tensor.shape) == merged):
            raise Fault(
                f"TensorRT gives output {name} the shape {parsed}, where the model has {shape}, so its parser "
                "has misread a node. Choose earlier outputs to find which.",
                MODEL,
            )
        if parsed != shape or entry.get("unbatched"):
            self.network.unmark_output(tensor)
            tensor.name = f"{name}/as_parsed"
            tensor = self._shuffle(tensor, f"{name}/to_model", shape)
            tensor.name = name
            self.network.mark_output(tensor)
            tensor.dtype = dtype
        return self._binding(tensor, "output", None, columns=entry.get("columns"))


def to_engine(binding: Binding, array: Any) -> Any:
    """A batch in the model's layout, as the engine's input takes it."""
    if binding["permutation"]:
        array = array.transpose([0, *(axis + 1 for axis in binding["permutation"])])
    return array.reshape([len(array), *binding["shape"]]).astype(binding["dtype"], copy=False)
