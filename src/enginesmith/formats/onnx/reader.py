"""Reads an ONNX file from any exporter, with the files that hold its weights."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from enginesmith.base import files
from enginesmith.base.attribute_types import Dims, DType
from enginesmith.base.errors import ModelError
from enginesmith.graph.core import Graph, Node
from enginesmith.graph.tensor import CODES, Tensor

LARGEST = onnx.checker.MAXIMUM_PROTOBUF
EXPORT_AGAIN = "Copy or export the model again."


def load(path: Path, shown: str | None = None) -> onnx.ModelProto:
    """Weights that are in other files are not read."""
    files.refuse_placeholder(path, shown)
    _require_fit(path.stat().st_size, shown or str(path))
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError:
        model = onnx.ModelProto()
    if not (model.graph.output and model.opset_import):
        raise ModelError(f"{shown or path} is truncated or damaged, or is no ONNX model. {EXPORT_AGAIN}")
    return model


def weight_files(model: onnx.ModelProto, shown: str) -> list[str]:
    """The names of its external data files, relative to its folder."""
    names = sorted({_entries(tensor).get("location", "") for tensor in _external(model)})
    for name in names:
        path = PurePosixPath(name.replace("\\", "/"))
        if not path.name or path.is_absolute() or ".." in path.parts or ":" in path.parts[0] or "\0" in name:
            raise _outside(shown, name)
    return names


def whole(path: Path, found: Mapping[str, Path] | None = None, shown: str | None = None) -> onnx.ModelProto:
    """The checked model with all its weights in it. `found` has its `weight_files`, if they are not beside it."""
    model, shown = load(path, shown), shown or str(path)
    found = found or {name: files.beside(path, name) for name in weight_files(model, shown)}
    pieces = [(tensor, _content(tensor, found)) for tensor in _external(model)]
    _require_fit(path.stat().st_size + sum(len(content) for _, content in pieces), shown)
    for tensor, content in pieces:
        tensor.raw_data = bytes(content)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    try:
        onnx.checker.check_model(model)
    except (onnx.checker.ValidationError, UnicodeDecodeError) as error:
        reason = " ".join(str(error).split())[:300].rstrip(".")
        raise ModelError(f"{shown} is not valid ONNX: {reason}. {EXPORT_AGAIN}") from None
    return model


def inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Old exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def dims(value: onnx.ValueInfoProto) -> Dims | None:
    if not value.type.tensor_type.HasField("shape"):
        return None
    return Dims(size.dim_value if size.dim_value > 0 else -1 for size in value.type.tensor_type.shape.dim)


def dtype(element_type: int) -> DType:
    """numpy's name. It is "object" for what is no tensor of numbers."""
    is_known = element_type in onnx.helper.get_all_tensor_dtypes()
    return DType(onnx.helper.tensor_dtype_to_np_dtype(element_type).name if is_known else "object")


def shapes(model: onnx.ModelProto) -> dict[str, Dims]:
    """Of the tensors that are no weights, as far as ONNX's shape inference finds them."""
    found = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    constants = {name for node in found.node if node.op_type == "Constant" for name in node.output}
    constants.update(tensor.name for tensor in found.initializer)
    values = [value for value in (*found.input, *found.value_info, *found.output) if value.name not in constants]
    return {value.name: shape for value in values if (shape := dims(value)) is not None}


def graph(model: onnx.ModelProto) -> Graph:
    """Its nodes, each named after its first output."""
    nodes = [
        Node(value.name, "Input", attrs={"shape": dims(value), "dtype": dtype(value.type.tensor_type.elem_type)})
        for value in inputs(model)
    ]
    nodes += [Node(tensor.name, "Const", attrs={"value": _tensor(tensor)}) for tensor in model.graph.initializer]
    for node in model.graph.node:
        first, *others = filter(None, node.output)
        attrs = {each.name: _attribute(each) for each in node.attribute}
        is_constant = node.op_type == "Constant" and "value" in attrs
        nodes.append(Node(first, "Const" if is_constant else node.op_type, filter(None, node.input), attrs))
        nodes += [Node(name, f"{node.op_type} output", [first]) for name in others]
    return Graph(nodes, [value.name for value in model.graph.output])


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return _tensor(value)
    if isinstance(value, Message):  # a loop's body, which is compared as its bytes
        content = value.SerializeToString()
        return Tensor(attribute.name, (len(content),), content)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _tensor(tensor: onnx.TensorProto) -> Tensor:
    if (name := dtype(tensor.data_type)) not in CODES:
        return Tensor(name, tuple(tensor.dims), tensor.SerializeToString())
    try:
        return Tensor.from_array(onnx.numpy_helper.to_array(tensor))
    except ValueError:
        raise ModelError(f"The weight {tensor.name!r} has too few or too many values. {EXPORT_AGAIN}") from None


def _external(message: Message) -> Iterator[onnx.TensorProto]:
    """Wherever they are: among the weights, in attributes, or in loops and functions."""
    if isinstance(message, onnx.TensorProto):
        yield from [message] * onnx.external_data_helper.uses_external_data(message)
        return
    for field, value in message.ListFields():
        if field.message_type and field.message_type.name != "ValueInfoProto":
            for inner in [value] if isinstance(value, Message) else value:
                yield from _external(inner)


def _entries(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _content(tensor: onnx.TensorProto, found: Mapping[str, Path]) -> memoryview:
    entries = _entries(tensor)
    data, numbers = (
        memoryview(files.map_file(found[entries["location"]])),
        [entries.get(key, "0") for key in ("offset", "length")],
    )
    if not all(number.isdecimal() for number in numbers) or sum(map(int, numbers)) > len(data):
        raise ModelError(f"{entries['location']} is truncated: it lacks the weight {tensor.name!r}. {EXPORT_AGAIN}")
    start, length = map(int, numbers)
    return data[start : start + length if "length" in entries else None]


def _require_fit(size: int, shown: str) -> None:
    if size > LARGEST:
        raise ModelError(
            f"{shown} has {size >> 20} MB with its weights, and the limit is 2 GB. Export a smaller model."
        )


def _outside(shown: str, name: str) -> ModelError:
    return ModelError(
        f"{shown} keeps weights in {name!r}, which is outside its folder. Export it again, with its weights beside it."
    )
