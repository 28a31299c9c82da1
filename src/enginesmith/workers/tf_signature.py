"""The inputs and outputs of a graph that goes through tf2onnx, found by running it."""

from collections import OrderedDict
from typing import Any, Dict, List, Sequence

import numpy as np
import tf_graphs
from protocol import Fault
from tf_graphs import gist, short, tf


def ported(tensor: str) -> str:
    return tensor if ":" in tensor else tensor + ":0"


def describe(loaded: tf.Graph, given: List[str], outputs: List[str]) -> Dict[str, Any]:
    """An input whose first axis is not a batch is "unbatched". A size that depends on the data is -1."""
    tensors = [loaded.get_tensor_by_name(ported(name)) for name in given]
    if not tensors:
        raise Fault("The outputs are not computed from an input. Choose other outputs.")
    for name, tensor in zip(given, tensors):
        require_sizes(name, tensor)
    session, fetches = tf_graphs.session(loaded), list(map(ported, outputs))
    batch = fixed_batch(session, tensors, fetches)
    try:
        runs = [session.run(fetches, feeds(tensors, batch, 0))]
    except tf.errors.OpError as error:
        raise Fault("TensorFlow cannot run the graph: {}. Check the input sizes.".format(gist(error))) from None
    if not all(loaded.get_tensor_by_name(name).shape.is_fully_defined() for name in fetches):
        runs += filter(None, [attempt(session, fetches, feeds(tensors, batch, seed)) for seed in (1, 2)])
    return {
        "batch": batch,
        "inputs": [describe_input(name, tensor, batch) for name, tensor in zip(given, tensors)],
        "outputs": [describe_output(name, results, batch) for name, results in zip(outputs, zip(*runs))],
    }


def require_sizes(name: str, tensor: tf.Tensor) -> None:
    if not tensor.shape.ndims or not tensor.shape[1:].is_fully_defined():
        example = "x".join(str(size or 28) for size in tensor.shape.as_list()[1:]) if tensor.shape.ndims else "28x28"
        message = "The graph leaves sizes of its input {0!r} open. Give them, as in `--input {0}={1}`."
        raise Fault(message.format(name, example), 2)


def feeds(tensors: List[tf.Tensor], batch: int, seed: int) -> Dict[tf.Tensor, Any]:
    """Zeros for seed 0, and otherwise numbers below 2."""
    random, fed = np.random.RandomState(seed), OrderedDict()  # type: Any, Dict[tf.Tensor, Any]
    for tensor in tensors:
        if tensor.dtype == tf.string:
            raise no_number(tensor.op.name)
        values = random.uniform(0, 2 if seed else 0, [size or batch for size in tensor.shape.as_list()])
        fed[tensor] = values.astype(tensor.dtype.as_numpy_dtype)
    return fed


def attempt(session: tf.Session, fetches: List[str], fed: Dict[tf.Tensor, Any]) -> Any:
    """None where the values are outside the graph's domain."""
    try:
        return session.run(fetches, fed)
    except tf.errors.InvalidArgumentError:
        return None


def fixed_batch(session: tf.Session, tensors: List[tf.Tensor], fetches: List[str]) -> int:
    """The size that the inputs fix for their first axis, if each entry along it has its own results, or 1."""
    sizes = {tensor.shape.as_list()[0] for tensor in tensors} - {None}
    if len(sizes) != 1 or sizes == {1}:
        return 1
    size = int(sizes.pop())
    fed, other = feeds(tensors, size, 1), feeds(tensors, size, 2)
    changed = {tensor: np.concatenate([other[tensor][:1], fed[tensor][1:]]) for tensor in tensors}
    before, after = attempt(session, fetches, fed), attempt(session, fetches, changed)
    if before is None or after is None:
        return 1
    for one, two in zip(before, after):
        if np.shape(one) != np.shape(two) or np.shape(one)[:1] != (size,) or one.dtype.kind not in "biuf":
            return 1
        if not np.allclose(one[1:], two[1:], rtol=1e-6, atol=0, equal_nan=True):
            return 1
    return size


def describe_input(name: str, tensor: tf.Tensor, batch: int) -> Dict[str, Any]:
    shape, dtype = tensor.shape.as_list(), np.dtype(tensor.dtype.as_numpy_dtype)
    entry = {"name": short(name), "dtype": dtype.name, "shape": shape[1:], "layout": None}
    if shape[0] not in (None, batch):
        entry.update(shape=shape, unbatched=True)
    return dict(entry, sample_range=sample_range(tensor, dtype))


def sample_range(tensor: tf.Tensor, dtype: Any) -> List[int]:
    """Indices lie within the smallest table, and narrow integers anywhere in their type."""
    if dtype.kind in "iu" and dtype.itemsize < 4 and not reaches_table(tensor):
        return [int(np.iinfo(dtype).min), int(np.iinfo(dtype).max) + 1]
    # Keras takes an embedding's indices as floats.
    is_cast = any(op.type == "Cast" and op.outputs[0].dtype.is_integer for op in tensor.consumers())
    if dtype.kind not in "iu" and not is_cast:
        return [0, 2 if dtype.kind == "b" else 1]
    tables = [
        op.inputs[0].shape.as_list()[0]
        for op in tensor.graph.get_operations()
        if op.type in ("Gather", "GatherV2") and op.inputs[0].dtype.is_floating and op.inputs[0].shape.ndims
    ]
    return [0, min(filter(None, tables), default=2)]


def reaches_table(tensor: tf.Tensor) -> bool:
    return any(
        (op.type in ("Gather", "GatherV2") and op.inputs[1] is tensor)
        or (op.type in ("Cast", "Identity", "Reshape") and reaches_table(op.outputs[0]))
        for op in tensor.consumers()
    )


def describe_output(name: str, results: Sequence[Any], batch: int) -> Dict[str, Any]:
    dtype = np.asarray(results[0]).dtype
    if dtype.kind not in "biuf":
        raise no_number(name)
    shape = [sizes[0] if sizes[0] and len(set(sizes)) == 1 else -1 for sizes in zip(*map(np.shape, results))]
    entry = {"name": short(name), "dtype": dtype.name, "shape": shape[1:]}
    return entry if shape[:1] == [batch] else dict(entry, shape=shape, unbatched=True)


def no_number(name: str) -> Fault:
    return Fault("{!r} holds text or another type that no engine has. Cut the graph around it.".format(name))
