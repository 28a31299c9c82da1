"""Runs an ONNX file in onnxruntime, on the CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from enginesmith.base.errors import EnginesmithError, ModelError
from enginesmith.contract import sample_file
from enginesmith.contract.records import Arrays
from enginesmith.contract.signature import Signature

DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """A session. Whatever onnxruntime raises within is a fault of the model."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # what fails is raised too
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # those fusions round in their own way
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        yield onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except (EnginesmithError, MemoryError):
        raise
    except Exception as error:  # onnxruntime's errors have no base of their own
        reason = " ".join(str(error).split())[:400].rstrip(".")
        raise ModelError(
            f"onnxruntime cannot run the model: {reason}. Check the input sizes, or export it again."
        ) from None


def run(path: Path, inputs: Arrays, mixed: bool = False) -> Arrays:
    """An ONNX file's flattened outputs for a batch of inputs, each of which it is given alone.

    A fixed batch is filled with copies of one sample. If `mixed`, it is filled with different ones, starting over where
    they run out, and every result is returned.
    """
    with opened(path) as session:
        wanted, count = session.get_inputs(), len(next(iter(inputs.values())))
        given = by_name(inputs, [entry.name for entry in wanted], "input")
        batched = [entry for entry in wanted if len(entry.shape) != given[entry.name].ndim - 1]
        size = next((entry.shape[0] for entry in batched if entry.shape and isinstance(entry.shape[0], int)), 1)
        results: list[Any] = []
        for start in range(0, count, size if mixed else 1):
            places = [(start + at * mixed) % count for at in range(size)]
            feeds = {
                entry.name: _fitted(given[entry.name][places if entry in batched else start], entry) for entry in wanted
            }
            rows = [np.split(np.ravel(value), size) for value in session.run(None, feeds)]
            results += list(zip(*rows, strict=True))[: size if mixed else 1]
    outputs = zip(session.get_outputs(), zip(*results, strict=True), strict=True)
    return {entry.name: sample_file.stack(values) for entry, values in outputs}


def shaped(signature: Signature, found: Arrays) -> Arrays:
    """What `run` gave, in the signature's shapes. An output with several open sizes stays flat."""

    def reshaped(values: Any, shape: list[int]) -> Any:
        return sample_file.stack([one.reshape(shape) for one in values]) if shape.count(-1) < 2 else values

    return {entry["name"]: reshaped(found[entry["name"]], entry["shape"]) for entry in signature["outputs"]}


def by_name(arrays: Arrays, names: list[str], role: str) -> Arrays:
    """Another converter may add a port to a name, or rename a model's only input or output."""
    if len(arrays) == len(names) == 1:
        return {names[0]: next(iter(arrays.values()))}
    known = {name.removesuffix(":0"): value for name, value in arrays.items()}
    if missing := [name for name in names if name.removesuffix(":0") not in known]:
        raise ModelError(
            f"The file and the original model do not share the {role} {missing[0]!r}; one has {', '.join(known)}. "
            f"Give the recipe the file's {role}s."
        )
    return {name: known[name.removesuffix(":0")] for name in names}


def _fitted(values: Any, entry: Any) -> Any:
    """A file may take an image channels-first that the model takes channels-last."""
    if values.ndim == 4 and list(values.shape[1:]) != entry.shape[1:] == [values.shape[axis] for axis in (3, 1, 2)]:
        values = values.transpose(0, 3, 1, 2)
    return np.asarray(values).astype(DTYPES.get(entry.type) or entry.type.removeprefix("tensor(").rstrip(")"))
