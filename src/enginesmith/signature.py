"""What a converted model takes and gives. It is plain JSON: manifests store it and the engine worker reads it.

Shapes leave out the batch axis. A permutation lists, for each axis of its result, the axis it is taken from.
"""

from typing import Any, Literal, TypedDict


class Registration(TypedDict):
    """How TensorRT's UFF parser must be told about an input."""

    shape: list[int]
    order: Literal["NCHW", "NHWC", "NC"]
    # Turns the model's tensor into the one that the parser expects, which may also have extra axes of size 1.
    permutation: list[int] | None


class Input(TypedDict):
    name: str
    dtype: str
    shape: list[int]  # as in the original model
    layout: Literal["NHWC", "NCHW"] | None  # None where the graph does not treat it as an image
    register: Registration
    sample_range: list[float]  # made-up samples are drawn from [low, high)


class Output(TypedDict):
    name: str
    dtype: str
    shape: list[int]  # as in the original model; the parser may add or drop axes of size 1
    # How two results are compared:
    #   {"kind": "tensor"}. A sigmoid's has "noise", the error that it may have however small its result.
    #   {"kind": "detections", "label": 1, "score": 2, "box": [3, 4, 5, 6]}: rows in any order; these are columns.
    #       A row whose score is 0 is unused. With "keeps_outside", a plugin gives rows to boxes outside the image.
    #   {"kind": "per_detection", "of": NAME}: entry i of the first axis belongs to row i of output NAME.
    compare: dict[str, Any]
    columns: list[str] | None  # what each entry of the last axis means


class Signature(TypedDict):
    nodes: int
    structure: str  # sha256 of the graph without its weights
    family: str | None  # "ssd" or "mask_rcnn"
    inputs: list[Input]
    outputs: list[Output]
    plugins: list[str]  # names in TensorRT's registry
    # For detectors, how an image becomes the input: {"size": [h, w], "resize": "stretch" | "pad", "channels": "RGB",
    # "mean": [r, g, b], "scale": s} means (pixel - mean) * scale, for pixels from 0 to 255.
    preprocessing: dict[str, Any] | None
    notes: list[str]  # what the user should be told: repairs made, limits that differ from the model's settings
    reference: dict[str, Any]  # how to get these outputs from the original graph; read by `enginesmith.samples`
