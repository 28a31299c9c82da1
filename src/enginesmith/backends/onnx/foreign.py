"""The signature of an ONNX file that another exporter wrote, found by reading it and running it."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx

from enginesmith.backends.onnx import runtime
from enginesmith.base.errors import ModelError
from enginesmith.contract.signature import Input, Output, Signature
from enginesmith.formats.onnx import reader
from enginesmith.graph import boundary
from enginesmith.graph.core import Node
from enginesmith.graph.tensor import CODES, INTEGER_RANGES, NARROW_INTEGERS
from enginesmith.store.cache import fingerprint

SIZED_BY_DATA = {"NonZero", "NonMaxSuppression", "Compress", "Unique"}
MOVES = {"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice"}


def describe(path: Path) -> Signature:
    """`reference["batch"]` is the batch size that the graph is fixed to, if it is."""
    model = reader.load(path)
    starts = {value.name: sizes_of(value) for value in reader.inputs(model)}
    inputs = [_input(model, value, starts[value.name]) for value in reader.inputs(model)]
    if not inputs:
        raise ModelError("The outputs are not computed from an input. Choose other outputs.")
    with runtime.opened(path) as session:
        one, two = _run(session, inputs, starts, 1), None
        if any(shape[:1] == (-1,) for shape in starts.values()):
            with contextlib.suppress(Exception):  # an exporter may open the axis, and still write 1 into the graph
                two = _run(session, inputs, starts, 2)
    firsts = {shape[:1] for shape in (*starts.values(), *map(np.shape, one))}
    is_fixed = len(firsts) == 1 and min(map(len, starts.values())) > 1
    batch = np.shape(one[0])[0] if is_fixed else 1
    for entry in inputs:
        if (shape := starts[entry["name"]])[:1] in ((-1,), (batch,)):
            entry["shape"] = list(shape[1:])
        else:
            entry["unbatched"] = True
    outputs = [_output(model, value, one[at], two and two[at], batch) for at, value in enumerate(model.graph.output)]
    wiring = [[node.op_type, list(node.input), list(node.output)] for node in model.graph.node]
    return Signature(
        nodes=len(model.graph.node),
        structure=fingerprint([wiring, inputs, outputs]),
        family=None,
        inputs=inputs,
        outputs=outputs,
        plugins=[],
        preprocessing=None,
        notes=[],
        reference={} if two else {"batch": batch},
        opset=max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")),
        converter="none",
    )


def sizes_of(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    """An input's shape, in which only the first size may be open."""
    if (shape := reader.dims(value)) is None or -1 in shape[1:]:
        boundary.require_sizes(Node(value.name, "Placeholder", [], {"shape": shape}))
    return tuple(shape or ())


def _number_type(value: onnx.ValueInfoProto) -> str:
    if (dtype := reader.dtype(value.type.tensor_type.elem_type)) not in CODES:
        raise ModelError(f"{value.name!r} holds text or another type that no engine has. Cut the graph around it.")
    return str(dtype)


def _input(model: onnx.ModelProto, value: onnx.ValueInfoProto, shape: Sequence[int]) -> Input:
    dtype = _number_type(value)
    whole = INTEGER_RANGES[dtype] if dtype in NARROW_INTEGERS else (0, 1 if "float" in dtype else 2)
    rows = _table_rows(model, value.name)
    sample_range = [0, min(*rows, INTEGER_RANGES.get(dtype, (0, rows[0]))[1])] if rows else list(whole)
    return Input(name=value.name, dtype=dtype, shape=list(shape), layout=_layout(shape), sample_range=[*sample_range])


def _layout(shape: Sequence[int]) -> Literal["NHWC", "NCHW"] | None:
    """ONNX's own is channels-first. A model from TensorFlow may take its images channels-last."""
    if len(shape) != 4:
        return None
    return "NHWC" if shape[3] in (1, 3) and shape[1] not in (1, 3) else "NCHW"


def _table_rows(model: onnx.ModelProto, name: str) -> list[int]:
    """The sizes of the tables that an input's values index."""
    copies, rows = {name}, []
    tables = {tensor.name: tensor.dims for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type in MOVES and node.input[0] in copies:
            copies.update(node.output)
        elif node.op_type == "Gather" and node.input[1] in copies and node.input[0] in tables:
            rows.append(tables[node.input[0]][next((each.i for each in node.attribute if each.name == "axis"), 0)])
    return rows


def _run(session: Any, inputs: list[Input], shapes: dict[str, tuple[int, ...]], batch: int) -> list[Any]:
    random, feeds = np.random.RandomState(0), {}
    for entry in inputs:
        shape = [batch if size < 0 else size for size in shapes[entry["name"]]]
        low, high = entry["sample_range"]
        feeds[entry["name"]] = np.asarray(random.uniform(low, high, shape)).astype(entry["dtype"])
    return list(session.run(None, feeds))


def _output(model: onnx.ModelProto, value: onnx.ValueInfoProto, one: Any, two: Any, batch: int) -> Output:
    """`one` is its value for the smallest batch, and `two` that for two samples, if the batch is open."""
    dtype, shape = _number_type(value), list(np.shape(one))
    is_data_sized = bool(SIZED_BY_DATA & _ops_before(model, value.name))
    if is_data_sized:
        declared = reader.dims(value) or [-1] * len(shape)
        grows = two is not None and shape[:1] == [1] and np.shape(two)[:1] == (2,)
        shape = [
            size if fixed > 0 or (grows and not axis) else -1
            for axis, (size, fixed) in enumerate(zip(shape, declared, strict=False))
        ]
    entry = Output(name=value.name, dtype=dtype, shape=shape, compare={"kind": "tensor"}, columns=None)
    if two is None or is_data_sized:
        has_batch = shape[:1] == [batch]
    else:
        has_batch = bool(shape) and list(np.shape(two)) == [2 * shape[0], *shape[1:]]
    if not has_batch:
        return entry | {"unbatched": True}
    return entry | {"shape": shape[1:]} if shape[0] == batch else entry


def _ops_before(model: onnx.ModelProto, name: str) -> set[str]:
    needed, ops = {name}, set()
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            ops.add(node.op_type)
    return ops
