"""The stage that runs the original model, to get what a converted model or an engine must give."""

import contextlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith.base import progress
from enginesmith.base.errors import ModelError
from enginesmith.contract.records import Arrays
from enginesmith.contract.signature import Signature
from enginesmith.sources.base import Original
from enginesmith.store.cache import Store

if TYPE_CHECKING:
    from enginesmith.contract.sample_file import Samples

FILE = "samples.npz"
GAINS = 1, 4, 16, 64, 128
ENOUGH_DETECTIONS = 3


def reference(
    store: Store, original: Original, signature: Signature, inputs: Path | None = None, count: int | None = None
) -> Path:
    """The file that `sample_file` describes.

    `inputs` is an .npz file with an array of samples for each input. Without it, `count` samples are made up.
    """

    def make(folder: Path) -> dict[str, int]:
        from enginesmith.contract import sample_file

        run = partial(original.run, signature)
        is_unscaled = original.pixel_scale_is_unknown and signature["family"] and not signature["preprocessing"]
        with progress.activity(f"Running the original model with {original.runs_in}"):
            found = (
                _detections(signature, run, count)
                if is_unscaled and not inputs
                else results(signature, inputs, run, count)
            )
            sample_file.write(str(folder / FILE), found)
        return {"count": len(found.tiers)}

    key = [
        original.key(store),
        None if inputs else signature["preprocessing"],
        [signature["family"], {key: value for key, value in signature["reference"].items() if value}],
        [{key: value for key, value in entry.items() if key != "register"} for entry in signature["inputs"]],
        [[entry["name"], entry["shape"], entry["compare"]] for entry in signature["outputs"]],
        store.digest(inputs) if inputs else count,
    ]
    # Only results for made-up inputs go to a shared cache.
    return store.stage("reference" if inputs else "made-up-reference", key, make).folder / FILE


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


def _detections(signature: Signature, run: Callable[[Arrays], Arrays], count: int | None) -> "Samples":
    """Results for photos from -1 to 1, whose values are made larger until the detector is confident of enough."""
    from enginesmith.contract.jobs.box_matching import CONFIDENT
    from enginesmith.evaluation import made_up

    rules = {entry["name"]: entry["compare"] for entry in signature["outputs"]}
    scores = {name: rule["score"] for name, rule in rules.items() if rule["kind"] == "detections"}
    drawn, tried = made_up.draw(signature, count), []
    for gain in GAINS:
        given = {name: values * gain for name, values in drawn.inputs.items()}
        outputs = run(given)
        confident = sum((outputs[name][..., column] >= CONFIDENT).sum() for name, column in scores.items())
        tried.append((confident, drawn._replace(inputs=given, outputs=outputs)))
        if confident >= ENOUGH_DETECTIONS:
            break
    return max(tried, key=lambda trial: trial[0])[1]
