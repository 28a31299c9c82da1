"""The task that checks converted files on the CPU."""

import os
from pathlib import Path

from enginesmith.base.errors import ModelError, UsageError
from enginesmith.tasks.command import report, task


@task(
    samples="inputs to compare on: a folder of images, or an .npz (default: engine.samples, or made up)",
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
    from enginesmith.evaluation import verify as stage
    from enginesmith.pipeline.build import Build
    from enginesmith.results import evidence

    build = Build(recipe, weights, runner, converter, out)
    if samples:
        build.sample_data = Path(os.path.expanduser(samples))
        if not build.sample_data.exists():
            raise UsageError(f"{samples} is missing. Check the path.")
        build.store.watch(build.sample_data)
    notes = []
    if file:
        reports = stage.other_file(build, Path(os.path.expanduser(file)))
    else:
        notes = [note for note in build.run("verify")["notes"] if note.startswith(evidence.NOTE)]
        reports = build.verification
    passed = stage.verdict(reports)
    if json or passed:
        report({"passed": passed, "verification": reports}, "\n".join([*stage.describe(reports), *notes]), json)
    stage.raise_failures(reports)
    if not passed:
        raise ModelError(stage.describe(reports)[-1])
