"""The recipe's `engine` section, and what a lock holds for each platform."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, FiniteFloat, WithJsonSchema, model_validator

from enginesmith.recipe.fields import Count, File, Section, Sha256, Text


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _upper(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


Precision = Annotated[Literal["fp32", "tf32", "fp16", "int8"], BeforeValidator(_lower)]
Share = Annotated[float, Field(gt=0, le=1)]
Batch = Annotated[Count, Field(le=4096)]
Rewrite = Literal["native_concat", "constant_anchors", "short_nms", "coarse_nms"]


class Tolerance(Section):
    """How far the engine may be from the original model. The defaults depend on the precision."""

    tensors: Share | None = None
    """The largest error in an output, as a share of its largest value. It then holds for every sample of any output."""
    scores: Share | None = None
    """The largest difference in score between two detections that match."""
    boxes: Share | None = None
    """The largest difference in a coordinate between two detections that match, as a share of the image."""
    matched: Share | None = None
    """The share of detections that must match."""


class Preprocessing(Section):
    """How an image becomes the input: (pixel - mean) * scale, for pixels from 0 to 255."""

    mean: Annotated[
        list[FiniteFloat],
        BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
        WithJsonSchema({"type": ["number", "array"], "items": {"type": "number"}}),
    ] = [0.0]
    """One number, or one for each channel in the order of `channels`."""
    scale: Annotated[FiniteFloat, Field(gt=0)] = 1.0
    channels: Annotated[Literal["RGB", "BGR"], BeforeValidator(_upper)] = "RGB"
    resize: Annotated[Literal["stretch", "pad"], BeforeValidator(_lower)] = "stretch"

    @model_validator(mode="after")
    def _has_a_mean_for_each_channel(self) -> "Preprocessing":
        if len(self.mean) not in (1, 3):
            raise ValueError("needs one `mean`, or three")
        return self


class Choices(Section):
    """The settings that `tune` searches."""

    precision: Precision = "fp32"
    """fp32 keeps TF32 off. int8 needs `calibration`."""
    batch: Batch = 1
    """The most samples that one run takes."""
    fp32_layers: list[Text] = []
    """Layers that stay in FP32: names, wildcards such as `head/*`, or runs such as `conv1 .. conv5`."""
    rewrites: list[Rewrite] = []
    """Faster forms of SSD's plugins. Those for NMS may change the detections."""
    cuda_graph: bool = False
    """Whether the Python runtime and the trtexec command use a CUDA graph."""
    dla: Annotated[int, Field(ge=0, strict=True)] | None = None
    """The DLA core to build for. Layers that it lacks run on the GPU."""
    tolerance: Tolerance | None = None


class Engine(Choices):
    """How the engine is built and checked."""

    format: Annotated[Literal["uff", "onnx"], BeforeValidator(_lower)] | None = None
    """What the engine is built from. The default is UFF, if the target reads it and it gives the model's results."""
    input_layout: Annotated[Literal["original", "planar"], BeforeValidator(_lower)] = "original"
    """With `planar`, a channels-last image input is taken channels-first."""
    workspace_mb: Count | None = None
    """The builder's scratch memory. The default is sized to the GPU."""
    library_tactics: bool = True
    """Whether TensorRT may use cuDNN and cuBLAS. Without them a build is quicker and takes less memory."""
    plugin_libraries: list[File] = []
    """Libraries to load before TensorRT's own plugins, built for the target's processor."""
    samples: File | None = None
    """Inputs to verify on: a folder of images, or an .npz. By default, shipped photos and made-up numbers."""
    calibration: File | None = None
    """Inputs to calibrate INT8 on: a folder of images, or an .npz."""
    preprocessing: Preprocessing | None = None
    """For folders of images and for DeepStream. For SSD and Mask R-CNN it is known."""

    @model_validator(mode="after")
    def _is_consistent(self) -> "Engine":
        if self.precision == "int8" and not self.calibration:
            raise ValueError("needs `calibration`, a folder of images or an .npz, for int8")
        if self.dla is not None and self.precision not in ("fp16", "int8"):
            raise ValueError("needs `precision: fp16` or `int8` for a DLA")
        return self


class TunedChoices(Choices):
    stated: list[Literal["tensors", "scores", "boxes", "matched"]] | None = None
    """The keys of `tolerance` that the recipe states. The others are defaults."""


class Tuned(Section):
    recipe: Sha256
    """A digest of the recipe's engine section and the graph's structure, as they were."""
    settings: TunedChoices
    speedup: float


class LockedEngine(Section):
    platform: dict[str, Any]
    engine: Sha256
    timing_cache: Sha256 | None = None
    tuned: Tuned | None = None
