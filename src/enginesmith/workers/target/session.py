"""Running an engine. Verification, benchmarks and applications all go through this, so they see the same speed."""

from typing import Any, Callable, Dict, List, Optional, Tuple

import numpy as np

from ...contract.faults import USAGE, Fault
from ...contract.records import Arrays
from . import cuda, tensorrt_api
from .log import Refusal


class Session:
    """A loaded engine with its buffers. Use it from one thread at a time."""

    def __init__(self, plan: Any, cuda_graph: bool = False, dla: Optional[int] = None) -> None:
        self.stream = cuda.Stream()
        self.engine = tensorrt_api.Engine(plan, dla)
        self.batch = self.engine.batch
        self.cuda_graph = cuda_graph
        self.record: Dict[str, Any] = {}
        # Pinned arrays, batch first, valid until `close`. Fill `inputs` and call `infer` to save a copy.
        self.inputs: Arrays = {}
        self.outputs: Arrays = {}
        self.addresses: Dict[str, int] = {}
        for tensor in self.engine.tensors:
            shape = [self.batch, *tensor["shape"]] if self.engine.implicit_batch else tensor["shape"]
            array, self.addresses[tensor["name"]] = self.stream.allocate(shape, tensor["dtype"])
            (self.inputs if tensor["input"] else self.outputs)[tensor["name"]] = array
        self._carried: Dict[str, Tuple[str, List[int]]] = {}
        self._graphs: Dict[int, Optional[Callable[[], None]]] = {}

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def close(self) -> None:
        self.inputs, self.outputs, self._graphs = {}, {}, {}
        self.stream.close()
        self.engine.close()

    def carry(self, state: Dict[str, str], bindings: List[Dict[str, Any]]) -> None:
        """From now on, feed each input in `state` from its output's last value, starting at zero."""
        orders = {binding["name"]: binding.get("permutation") or [] for binding in bindings}
        self._carried = {name: (output, orders[name]) for name, output in state.items()}
        self.reset()

    def reset(self) -> None:
        """Set a stateful model's state to zero, as for a new sequence."""
        for name in self._carried:
            self.inputs[name][...] = 0

    def run(self, inputs: Any, at_once: Optional[int] = None) -> Arrays:
        """Outputs by name for `inputs`: arrays by name, or a lone array. Batch first, of any length.

        They go through the engine in full batches, or `at_once` at a time. Each place in the batch has its own state,
        which is carried over unless it is among the `inputs`.
        """
        arrays, step = self._checked(inputs), min(at_once or self.batch, self.batch)
        total = len(next(iter(arrays.values())))
        parts = []
        for start in range(0, total, step):
            count = min(step, total - start)
            for name, array in arrays.items():
                self.inputs[name][:count] = array[start : start + count]
            self.infer(count)
            parts.append({name: array[:count].copy() for name, array in self.outputs.items()})
        if len(parts) == 1:
            return parts[0]
        return {name: np.concatenate([part[name] for part in parts]) for name in self.outputs}

    def infer(self, count: Optional[int] = None) -> None:
        """Turn the first `count` entries of `inputs` into those of `outputs`."""
        cuda.activate()
        self.upload()
        self.launcher(count or self.batch, self.cuda_graph)()
        self.download()
        self.stream.wait()
        for name, (output, order) in self._carried.items():
            state = self.outputs[output][:count]
            if order:  # the input is planar
                state = state.transpose([0, *(axis + 1 for axis in order)])
            self.inputs[name][:count] = state.reshape(len(state), *self.inputs[name].shape[1:])

    def upload(self) -> None:
        for name, array in self.inputs.items():
            self.stream.upload(self.addresses[name], array)

    def download(self) -> None:
        for name, array in self.outputs.items():
            self.stream.download(array, self.addresses[name])

    def launcher(self, count: int, cuda_graph: bool) -> Callable[[], None]:
        """A function that starts one inference. It is a plain enqueue where no graph can be captured."""
        return (cuda_graph and self.graph(count)) or self._plain(count)

    def graph(self, count: int) -> Optional[Callable[[], None]]:
        if count not in self._graphs:
            self._plain(count)()  # the first run sets things up in ways that cannot be captured
            for name, array in self.outputs.items():  # its results must not pass for the graph's
                self.stream.upload(self.addresses[name], array)
            self.stream.wait()
            self._graphs[count] = self.stream.capture(self._enqueuer(count))
        return self._graphs[count]

    def _enqueuer(self, count: int) -> Callable[[], bool]:
        return self.engine.enqueuer(list(self.addresses.values()), count, self.stream.handle.value)

    def _plain(self, count: int) -> Callable[[], None]:
        enqueue = self._enqueuer(count)

        def launch() -> None:
            if not enqueue():
                raise Refusal("TensorRT could not run the engine")

        return launch

    def _checked(self, inputs: Any) -> Arrays:
        needed = [name for name in self.inputs if name not in self._carried]
        if not isinstance(inputs, dict) and len(needed) == 1:
            inputs = dict.fromkeys(needed, inputs)
        if not isinstance(inputs, dict) or not set(needed) <= set(inputs) <= set(self.inputs):
            raise Fault(f"The engine's inputs are {', '.join(needed)}. Give an array for each, by name.", USAGE)
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        for name, array in arrays.items():
            wanted = self.inputs[name]
            if array.shape[1:] != wanted.shape[1:] or not array.size:
                shape = ", ".join(map(str, ["N", *wanted.shape[1:]]))
                raise Fault(f"Input {name} has shape {list(array.shape)}. Give it the shape [{shape}].", USAGE)
            if not np.can_cast(array.dtype, wanted.dtype, "same_kind"):
                raise Fault(f"Input {name} holds {array.dtype}. Give it {wanted.dtype}.", USAGE)
        if len({len(array) for array in arrays.values()}) > 1:
            raise Fault("The inputs hold different numbers of samples. Give each the same number.", USAGE)
        return arrays
