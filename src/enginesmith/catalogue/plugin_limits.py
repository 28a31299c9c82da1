"""Limits of TensorRT's plugins that can cost a confident detection.

A signature lists them under `reference.plugin_limits`. The rest of `reference` describes the original model as it is.
"""

from typing import Any, TypedDict

from enginesmith.contract.signature import Signature

NATIVE_SUPPRESSION = (8, 5)  # the first TensorRT that reads NonMaxSuppression as the standard defines it
ONNX_PLUGINS = (7, 1)  # the first whose ONNX parser takes plugins


class PluginLimit(TypedDict):
    text: str
    lifted_from: list[int]  # the first TensorRT release whose engine from ONNX is free of it
    reference: dict[str, Any]  # entries of `reference` that put the original model under the same limit


def of(signature: Signature) -> list[PluginLimit]:
    return list(signature["reference"].get("plugin_limits", ()))


def are_lifted(limits: list[PluginLimit], release: tuple[int, ...]) -> bool:
    """Whether this release builds the model from ONNX with none of these limits."""
    return all(release >= tuple(limit["lifted_from"]) for limit in limits)


def ignored(signature: Signature) -> Signature:
    """The signature whose reference results are those of the original model as it is."""
    reference = {key: value for key, value in signature["reference"].items() if key != "plugin_limits"}
    return signature | {"reference": reference}


def applied(signature: Signature) -> Signature:
    """The signature whose reference results are those of the original model under the plugins' limits."""
    limited = ignored(signature)
    for limit in of(signature):
        limited["reference"] |= limit["reference"]
    return limited


def refusal(signature: Signature, loss: str) -> str:
    """Why no engine is built with these plugins. `loss` says what their limits cost on the samples."""
    limits = of(signature)
    release = ".".join(map(str, max(limit["lifted_from"] for limit in limits)))
    return (
        f"{' '.join(limit['text'] for limit in limits)} On the samples, {loss}. "
        f"Build from ONNX with TensorRT {release} or newer (for a bundle, give --tensorrt), "
        "or accept the loss with `onnx: {plugin_limits: true}` in the recipe."
    )
