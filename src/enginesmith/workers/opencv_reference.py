"""Runs a Caffe model with OpenCV's dnn module, one sample at a time, for an engine to be compared with."""

import os
import runpy
from typing import Any, Callable, Dict, List

import cv2
import numpy as np
import protocol
from protocol import Fault

from enginesmith.contract import caffe_layers

NO_CHECK = "so there is nothing to check an engine against"


def run(request: Dict[str, Any], inputs: Dict[str, str], out: str) -> Dict[str, Any]:
    """feeds.npz has a batch for each of the request's feeds, and fetched.npz gets "SAMPLE/FETCH"."""
    faults = []  # type: List[Fault]
    kinds = {name: stand_in(entry, inputs, faults) for name, entry in request["stand_ins"].items()}
    for name, kind in kinds.items():
        cv2.dnn_registerLayer(name, kind)
    with np.load(inputs["feeds"]) as file:
        given = [file["arr_{}".format(number)] for number in range(len(request["feeds"]))]
    names = ["fetch/{}".format(number) for number in range(request["fetches"])]
    fetched = {}  # type: Dict[str, Any]
    try:
        prototxt = np.frombuffer(request["prototxt"].encode(), "uint8")
        net = cv2.dnn.readNetFromCaffe(prototxt, np.fromfile(inputs["weights"], "uint8"))
        net.enableFusion(False)
        net.enableWinograd(False)
        for sample in range(len(given[0])):
            for (name, shape), values in zip(request["feeds"].values(), given):
                net.setInput(as_blob(values[sample].reshape(shape)), name)
            for number, value in enumerate(net.forward(names)):
                fetched["{}/{}".format(sample, number)] = np.array(value)
    except cv2.error as error:
        faults.append(
            Fault(
                "OpenCV cannot run the original model, {}: {}. Choose earlier outputs to find the layer.".format(
                    NO_CHECK, " ".join(str(error).split())
                )
            )
        )
    finally:
        for name in kinds:
            cv2.dnn_unregisterLayer(name)
    if faults:
        raise faults[0]
    np.savez(os.path.join(out, "fetched.npz"), **fetched)
    return {}


def as_blob(array: Any) -> Any:
    """OpenCV would take the last of three axes for a picture's colours."""
    return cv2.Mat(np.ascontiguousarray(array, "float32"), wrap_channels=False)


def stand_in(entry: Dict[str, Any], inputs: Dict[str, str], faults: List[Fault]) -> type:
    """A layer for OpenCV that calls a Python function. OpenCV swallows exceptions, so they go into `faults`."""
    function = users_function(inputs[entry["file"]]) if "file" in entry else caffe_layers.LAYERS[entry["type"]].forward

    class StandIn:
        def __init__(self, params: Dict[str, Any], blobs: List[Any]) -> None:
            self.blobs = [np.reshape(blob, shape) for blob, shape in zip(blobs, entry["blobs"])]

        def getMemoryShapes(self, _: Any) -> List[List[int]]:
            return [shape + [1] * (2 - len(shape)) for shape in entry["tops"]]

        def forward(self, bottoms: List[Any]) -> List[Any]:
            shapes = self.getMemoryShapes(None)
            try:
                shaped = [np.reshape(bottom, shape) for bottom, shape in zip(bottoms, entry["bottoms"])]
                tops = function(shaped, entry["settings"], self.blobs)
                tops = tops if isinstance(tops, (list, tuple)) else [tops]
                return [as_blob(np.reshape(tops[number], shape)) for number, shape in enumerate(shapes)]
            except Exception as error:
                message = "The reference for the layer {!r} failed ({}: {}). It must give the shape {}."
                faults.append(Fault(message.format(entry["name"], type(error).__name__, error, shapes[0]), 2))
                return [as_blob(np.zeros(shape)) for shape in shapes]

    return StandIn


def users_function(path: str) -> Callable[..., Any]:
    try:
        function = runpy.run_path(path)["forward"]  # type: Callable[..., Any]
    except Exception as error:
        message = "{} cannot be loaded ({}: {}). It must define `forward(bottoms, settings, blobs)` with numpy alone."
        raise Fault(message.format(path, type(error).__name__, error), 2) from None
    return function


if __name__ == "__main__":
    protocol.main(run)
