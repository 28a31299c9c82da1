"""The stage that runs the original graph in TensorFlow, to get what an engine must give."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith import progress
from enginesmith.pipeline.original import TensorFlowModel
from enginesmith.pipeline.store import Entry, Store
from enginesmith.runners import Runner
from enginesmith.signature import Signature
from enginesmith.toolchains import Toolchain

if TYPE_CHECKING:
    from enginesmith.pipeline.opencv import Original

COUNT = 4
DETECTOR_COUNT = 2  # each takes TensorFlow many seconds, and has many boxes to compare
SEED = 0


def reference(
    store: Store,
    runner: Runner,
    toolchain: Toolchain,
    model: TensorFlowModel,
    signature: Signature,
    inputs: Path | None = None,
    count: int | None = None,
    caffe: "Original | None" = None,
) -> Entry:
    """An entry that holds samples.npz, with "input/NAME" and "output/NAME", batch first.

    `inputs` is an .npz file with an array of samples for each input. Without it, `count` samples are made up.
    With `caffe`, that model is run, by OpenCV.
    """

    def make(folder: Path) -> dict[str, Any]:
        given = given_or_drawn(signature, inputs, count)
        with progress.activity(f"Running the original model with {toolchain.name}"):
            if caffe and not inputs:
                given, outputs = caffe.run_made_up(runner, toolchain, signature, given)
            else:
                outputs = (
                    caffe.run(runner, toolchain, given) if caffe else _run(runner, toolchain, model, signature, given)
                )
        return save(folder, given, outputs)

    key = [
        caffe.key(store) if caffe else model.key(store),
        [signature["family"], {key: value for key, value in signature["reference"].items() if value}],
        [{key: value for key, value in entry.items() if key != "register"} for entry in signature["inputs"]],
        [[entry["name"], entry["shape"], entry["compare"]] for entry in signature["outputs"]],
        store.digest(inputs) if inputs else count,
        toolchain.digest,
    ]
    return store.stage("reference", key, make)


def given_or_drawn(signature: Signature, inputs: Path | None, count: int | None = None) -> dict[str, Any]:
    import numpy as np

    from enginesmith import samples

    count = count or (DETECTOR_COUNT if signature["family"] else COUNT)
    return dict(np.load(inputs)) if inputs else samples.draw(signature, count, SEED)


def save(folder: Path, inputs: dict[str, Any], outputs: dict[str, Any]) -> dict[str, Any]:
    """Write samples.npz, and return the stage's result."""
    import numpy as np

    arrays: dict[str, Any] = {f"input/{name}": values for name, values in inputs.items()}
    arrays |= {f"output/{name}": values for name, values in outputs.items()}
    np.savez(folder / "samples.npz", **arrays)
    return {"count": len(next(iter(inputs.values())))}


def _run(
    runner: Runner, toolchain: Toolchain, model: TensorFlowModel, signature: Signature, given: dict[str, Any]
) -> dict[str, Any]:
    """Samples go in one by one, since some graphs take no larger batch."""
    import numpy as np

    from enginesmith import samples

    count = len(next(iter(given.values())))
    feeds = [samples.feeds(signature, {name: given[name][at : at + 1] for name in given}) for at in range(count)]
    results = [samples.expected(signature, fetched) for fetched in model.run(runner, toolchain, signature, feeds)]
    return {name: np.concatenate([np.atleast_1d(result[name]) for result in results]) for name in results[0]}
