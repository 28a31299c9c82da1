"""Feeding INT8 calibration.

The data is an .npz with one member per sample and input, "INDEX/NAME", in the model's layout, so that only one batch
is in memory at a time. Images stay 8-bit; "mean" and "scale" then turn their pixels into the input.
"""

from typing import Any, List, Optional

import numpy as np

from ...contract.records import Binding
from . import cuda, network, tensorrt_api


def calibrator(
    path: str, bindings: List[Binding], builder: tensorrt_api.Builder, batch: int, stream: cuda.Stream
) -> Any:
    base = tensorrt_api.calibrator_base()
    inputs = {binding["name"]: binding for binding in bindings if binding["role"] == "input"}
    size = batch if builder.explicit_batch else 1  # single samples leave none over, whatever their number
    buffers = {name: stream.allocate([size, *entry["shape"]], entry["dtype"]) for name, entry in inputs.items()}
    data = np.load(path)
    count = sum("/" in member for member in data.files) // len(inputs)

    def sample(index: int, name: str) -> Any:
        array = data[f"{index % count}/{name}"]
        is_image = "mean" in data.files and data.files[0] == f"0/{name}"  # a model's state comes after its image
        return (array - data["mean"]) * data["scale"] if is_image else array

    class Calibrator(base):  # type: ignore[misc, valid-type]
        def __init__(self) -> None:
            base.__init__(self)
            self.starts = iter(range(0, count, size))

        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, *arguments: Any) -> Optional[List[int]]:
            start = next(self.starts, None)
            if start is None:
                return None
            names = arguments[-1]  # TensorRT 5.0 passes the bindings first
            cuda.activate()
            for name in names:
                array, address = buffers[name]
                samples = np.stack([sample(index, name) for index in range(start, start + size)])
                array[...] = network.to_engine(inputs[name], samples)
                stream.upload(address, array)
            stream.wait()
            return [buffers[name][1] for name in names]

        def read_calibration_cache(self, *_: Any) -> None:
            return None

        def write_calibration_cache(self, *_: Any) -> None:
            pass

    return Calibrator()
