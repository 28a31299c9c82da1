"""The stage that runs the original graph in TensorFlow, to get what an engine must give."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith.base import progress
from enginesmith.base.errors import ModelError
from enginesmith.contract.records import Arrays
from enginesmith.contract.signature import Signature
from enginesmith.runners import Runner
from enginesmith.sources.tensorflow.original import TensorFlowModel
from enginesmith.store.cache import Entry, Store
from enginesmith.toolchains import Toolchain

if TYPE_CHECKING:
    from enginesmith.contract.sample_file import Samples
    from enginesmith.sources.caffe import Original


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
    """An entry that holds samples.npz, as the target worker's `sample_file` describes it.

    `inputs` is an .npz file with an array of samples for each input. Without it, `count` samples are made up.
    With `caffe`, that model is run, by OpenCV.
    """

    def run(given: Arrays) -> Arrays:
        return caffe.run(runner, toolchain, given) if caffe else _run(runner, toolchain, model, signature, given)

    def make(folder: Path) -> dict[str, Any]:
        with progress.activity(f"Running the original model with {toolchain.name}"):
            if caffe and not inputs and signature["family"] and not signature.get("preprocessing"):
                return save(folder, caffe.detect_in_made_up(runner, toolchain, signature, count))
            return save(folder, results(signature, inputs, run, count))

    key = [
        caffe.key(store) if caffe else model.key(store),
        None if inputs else signature.get("preprocessing"),
        [signature["family"], {key: value for key, value in signature["reference"].items() if value}],
        [{key: value for key, value in entry.items() if key != "register"} for entry in signature["inputs"]],
        [[entry["name"], entry["shape"], entry["compare"]] for entry in signature["outputs"]],
        store.digest(inputs) if inputs else count,
        toolchain.digest,
    ]
    return store.stage(stage_name(inputs), key, make)


def stage_name(inputs: Path | None) -> str:
    """Only results for made-up inputs go to a shared cache."""
    return "reference" if inputs else "made-up-reference"


def results(
    signature: Signature, inputs: Path | None, run: Callable[[Arrays], Arrays], count: int | None = None
) -> "Samples":
    """The given inputs, or made-up ones within the original's domain, with what `run` gives for them."""
    import numpy as np

    from enginesmith.contract.sample_file import TYPICAL, Samples
    from enginesmith.evaluation import made_up

    if inputs:
        given = dict(np.load(inputs))
        return Samples(given, run(given), np.full(len(next(iter(given.values()))), TYPICAL))
    drawn = made_up.draw(signature, count)
    try:
        return made_up.in_domain(drawn._replace(outputs=run(drawn.inputs)))
    except ModelError:  # the original refuses some values, such as an index outside its table
        if (drawn.tiers == TYPICAL).all():
            raise
    typical = drawn.take(np.flatnonzero(drawn.tiers == TYPICAL).tolist())
    parts = [typical._replace(outputs=run(typical.inputs))]
    for at in np.flatnonzero(drawn.tiers != TYPICAL).tolist():
        with contextlib.suppress(ModelError):
            parts.append((one := drawn.take([at]))._replace(outputs=run(one.inputs)))
    return made_up.in_domain(_joined(parts))


def _joined(parts: list["Samples"]) -> "Samples":
    import numpy as np

    from enginesmith.contract.sample_file import Samples, stack

    inputs = {name: np.concatenate([part.inputs[name] for part in parts]) for name in parts[0].inputs}
    outputs = {name: stack([one for part in parts for one in part.outputs[name]]) for name in parts[0].outputs}
    return Samples(inputs, outputs, np.concatenate([part.tiers for part in parts]))


def save(folder: Path, samples: "Samples") -> dict[str, Any]:
    """Write samples.npz, and return the stage's result."""
    from enginesmith.contract import sample_file

    sample_file.write(str(folder / "samples.npz"), samples)
    return {"count": len(samples.tiers)}


def _run(
    runner: Runner, toolchain: Toolchain, model: TensorFlowModel, signature: Signature, given: dict[str, Any]
) -> dict[str, Any]:
    """Samples go in one by one, since some graphs take no larger batch."""
    from enginesmith.contract.sample_file import stack
    from enginesmith.sources.tensorflow import feeds as samples

    count = len(next(iter(given.values())))
    feeds = [samples.feeds(signature, {name: given[name][at : at + 1] for name in given}) for at in range(count)]
    found = [samples.expected(signature, fetched) for fetched in model.run(runner, toolchain, signature, feeds)]
    return {
        entry["name"]: stack([_without_batch(result[entry["name"]], entry["shape"]) for result in found])
        for entry in signature["outputs"]
    }


def _without_batch(values: Any, shape: list[int] | None) -> Any:
    """One sample's result. An output may have no batch axis, or one that is merged with another."""
    has_batch = values.shape[:1] == (1,) and (shape is None or values.ndim > len(shape))
    return values[0] if has_batch else values
