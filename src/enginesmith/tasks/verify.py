"""The task that checks converted files on the CPU."""

from functools import partial

import enginesmith
from enginesmith.tasks.command import show, task


@task(
    samples="inputs to compare on: a photo, a folder of them, an .npz or an .npy (default: engine.samples, or made up)",
    file="a .uff or .onnx file from anywhere to check, in place of the recipe's own",
)
def verify(
    recipe: str,
    *,
    samples: str | None = None,
    file: str | None = None,
    weights: str | None = None,
    runner: str | None = None,
    converter: str | None = None,
    out: str | None = None,
    json: bool = False,
) -> None:
    """Check a recipe's UFF and ONNX against the original model, with no GPU.

    The original runs in its toolchain, and the converted graphs in onnxruntime.
    """
    from enginesmith.evaluation.verify import describe

    call = partial(
        enginesmith.verify,
        recipe,
        samples=samples,
        file=file,
        weights=weights,
        runner=runner,
        converter=converter,
        out=out,
    )
    show(call, lambda result: [*describe(result["verification"]), *result["notes"]] if result["passed"] else [], json)
