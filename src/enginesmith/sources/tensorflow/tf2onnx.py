"""The stage that writes ONNX with tf2onnx, for a graph that the built-in converter cannot express."""

from pathlib import Path

from enginesmith import toolchains
from enginesmith.base import progress
from enginesmith.base.errors import ModelError
from enginesmith.contract.signature import Signature
from enginesmith.graph.request import Request
from enginesmith.runners import Runner
from enginesmith.sources.base import Converted
from enginesmith.store.cache import Store, fingerprint

TOOLCHAIN = "tf2onnx"


def convert(store: Store, runner: Runner, pb: Path, request: Request, reason: str) -> Converted:
    """`reason` says what the built-in converter lacks."""
    toolchain = toolchains.load(TOOLCHAIN)
    job = {"outputs": request.outputs, "inputs": request.inputs, "flags": dict(request.flags)}

    def make(folder: Path) -> Signature:
        try:
            with progress.activity("Converting to ONNX with tf2onnx"):
                found = runner.run(toolchain, "tf_onnx", job, {"graph": pb}, folder)
        except ModelError as error:
            raise ModelError(f"{reason}. {error}") from None
        return Signature(
            nodes=found["nodes"],
            structure=fingerprint([found["nodes"], found["inputs"], found["outputs"]]),
            family=None,
            inputs=found["inputs"],
            outputs=[entry | {"compare": {"kind": "tensor"}, "columns": None} for entry in found["outputs"]],
            plugins=[],
            preprocessing=None,
            notes=[*found["notes"], f"{reason}. The model went through tf2onnx, and has no UFF."],
            reference=found["reference"] | ({"batch": found["batch"]} if found["batch"] > 1 else {}),
            opset=found["opset"],
            converter=TOOLCHAIN,
        )

    return Converted.of(store.stage("tf2onnx", [store.digest(pb), job, reason, toolchain.digest], make), "model.onnx")
