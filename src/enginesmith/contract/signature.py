"""What a converted model takes and gives. It is plain JSON: manifests store it and the engine worker reads it.

Shapes leave out the batch axis. A permutation lists, for each axis of its result, the axis it is taken from.
"""

from typing import Any, Dict, List, Optional

from .compatibility import Literal, NotRequired, TypedDict


class Registration(TypedDict):
    """How TensorRT's UFF parser must be told about an input."""

    shape: List[int]
    order: Literal["NCHW", "NHWC", "NC"]
    # Turns the model's tensor into the one that the parser expects, which may also have extra axes of size 1.
    permutation: Optional[List[int]]


class Input(TypedDict):
    name: str
    dtype: str
    shape: List[int]  # as in the original model
    layout: Optional[Literal["NHWC", "NCHW"]]  # None where the graph does not treat it as an image
    register: NotRequired[Registration]  # for a UFF file
    sample_range: List[float]  # made-up samples are drawn from [low, high)
    original_dtype: NotRequired[str]  # the model's own type, where the file takes another
    unbatched: NotRequired[bool]  # the model's tensor has no batch axis, so `shape` is all of it


class Output(TypedDict):
    name: str
    dtype: str
    shape: List[int]  # as in the original model; the parser may add or drop axes of size 1. -1 depends on the data.
    unbatched: NotRequired[bool]
    # How two results are compared:
    #   {"kind": "tensor"}, which turns out to be classes, masks or detections if the results and these hints say so:
    #       "noise"       for a sigmoid, the error that it may have however small its result
    #       "origin"      its last operation: "choice" (as ArgMax), "rounding" (other integers), "linear" or "other"
    #       "suppressed"  it comes after a non-maximum suppression
    #       "step", "roundings"  for a fake-quantised graph, the last step, and how many roundings lead to the output
    #       "constant"    it does not depend on the inputs' values
    #   {"kind": "detections", "label": 1, "score": 2, "box": [3, 4, 5, 6]}: rows in any order; these are columns.
    #       A row whose score is 0 is unused. With "keeps_outside", a plugin gives rows to boxes outside the image.
    #   {"kind": "per_detection", "of": NAME}: entry i of the first axis belongs to row i of output NAME.
    compare: Dict[str, Any]
    columns: Optional[List[str]]  # what each entry of the last axis means


class Preprocessing(TypedDict):
    """How an image becomes the input: (pixel - mean) * scale, for pixels from 0 to 255."""

    size: NotRequired[List[int]]  # height and width
    resize: str  # "stretch" or "pad"
    channels: str  # "RGB" or "BGR"
    mean: List[float]
    scale: float


class Signature(TypedDict):
    nodes: int
    structure: str  # sha256 of the graph without its weights
    family: Optional[str]  # "ssd" or "mask_rcnn"
    inputs: List[Input]
    outputs: List[Output]
    state: NotRequired[Dict[str, str]]  # for each input that holds state, the output that feeds it at the next call
    plugins: List[str]  # names in TensorRT's registry
    preprocessing: Optional[Preprocessing]  # known for detectors
    notes: List[str]  # what the user should be told: repairs made, limits that differ from the model's settings
    reference: Dict[str, Any]  # how to get these outputs from the original graph; read by `sources.tensorflow.feeds`
    opset: NotRequired[int]  # of an ONNX file
    converter: NotRequired[str]  # what wrote an ONNX file: "builtin", "tf2onnx" or "none"
