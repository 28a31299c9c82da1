"""What each TensorRT release can do."""

from typing import Optional

from .versions import numbers

# The first and last major release that reads each format.
FORMATS = {"uff": (5, 8), "onnx": (7, 11)}
TOO_OLD = "Move to JetPack 4.6 (Nano, TX1, TX2), 5.1 (Xavier) or 6.0 (Orin)."


def refuse_format(version: str, model_format: str) -> Optional[str]:
    """Why this release cannot build such a model."""
    major, (first, last) = numbers(version)[0], FORMATS[model_format]
    if major < 5:
        return f"TensorRT {version} is too old: 5 is the first that can be used. {TOO_OLD}"
    if major < first:
        return f"TensorRT {version} is too old for ONNX models, which need 7. {TOO_OLD}"
    if major > last and model_format != "onnx":
        return (
            f"TensorRT {version} has no {model_format.upper()} parser; 8.6 was the last with one. "
            f"Build from ONNX: leave engine.format unset, and make a bundle with `--tensorrt {version}`."
        )
    return None


def has_timing_cache(version: str) -> bool:
    return numbers(version)[0] >= 8


def has_score_bits(version: str) -> bool:
    """Whether NMS_TRT can be told to sort by fewer bits."""
    return numbers(version)[0] >= 8


def has_precision_flags(version: str) -> bool:
    """From 11 on, types come from the model alone."""
    return numbers(version)[0] < 11
