"""The stage that runs the original graph in TensorFlow, to get what an engine must give."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith import progress
from enginesmith.pipeline.store import Entry, Store, code_version
from enginesmith.runners import Runner
from enginesmith.signature import Signature
from enginesmith.toolchains import Toolchain

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build
    from enginesmith.pipeline.opencv import Original

CODE = "pipeline/reference.py", "samples.py", "plugins/**/*.py", "workers/reference.py", "workers/tf_*.py"
COUNT = 4
DETECTOR_COUNT = 2  # each takes TensorFlow many seconds, and has many boxes to compare
SEED = 0


def reference(
    store: Store,
    runner: Runner,
    toolchain: Toolchain,
    pb: Path,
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
                    caffe.run(runner, toolchain, given) if caffe else _run(runner, toolchain, pb, signature, given)
                )
        return save(folder, given, outputs)

    key = [
        caffe.key(store) if caffe else store.digest(pb),
        [signature["family"], {key: value for key, value in signature["reference"].items() if value}],
        [{key: value for key, value in entry.items() if key != "register"} for entry in signature["inputs"]],
        [[entry["name"], entry["shape"], entry["compare"]] for entry in signature["outputs"]],
        store.digest(inputs) if inputs else count,
        toolchain.digest,
        code_version(*CODE),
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


def _run(runner: Runner, toolchain: Toolchain, pb: Path, signature: Signature, given: dict[str, Any]) -> dict[str, Any]:
    """Samples go in one by one, since some graphs take no larger batch."""
    import numpy as np

    from enginesmith import samples

    count, fetches = len(next(iter(given.values()))), samples.fetches(signature)
    feeds = [samples.feeds(signature, {name: given[name][at : at + 1] for name in given}) for at in range(count)]
    _, fetched = _ask(runner, toolchain, pb, signature, feeds)
    results = [
        samples.expected(signature, {name: fetched[f"{at}/{n}"] for n, name in enumerate(fetches)})
        for at in range(count)
    ]
    return {name: np.concatenate([np.atleast_1d(result[name]) for result in results]) for name in results[0]}


def probe(
    build: "Build", signature: Any, sample: dict[str, Any], sizes: dict[str, int], count: int, step: int
) -> dict[str, tuple[list[int], Any]]:
    """For each of the nodes in `sizes` that the original has: one sample's shape, and `count` of its elements."""
    from enginesmith import samples

    feeds, wanted = [samples.feeds(signature, sample)], {"sizes": sizes, "count": count, "step": step}
    found, fetched = _ask(build.runner, build.toolchain, build.pb(), signature, feeds, probes=wanted)
    copies = signature["reference"].get("batch", 1)
    return {
        name: ([*(size // copies for size in shape[:1]), *shape[1:]], fetched[f"arr_{at}"])
        for at, (name, shape) in enumerate(found["nodes"])
    }


def _ask(
    runner: Runner, toolchain: Toolchain, pb: Path, signature: Signature, feeds: list[dict[str, Any]], **more: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The worker's result, and the arrays that it fetched."""
    import numpy as np

    from enginesmith import samples

    names, constants = list(feeds[0]), signature["reference"].get("constants", {})
    request = {"count": len(feeds), "feeds": names, "fetches": samples.fetches(signature), "constants": constants}
    with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
        sent, out = Path(scratch, "feeds.npz"), Path(scratch, "out")
        np.savez(sent, **{f"{at}/{n}": fed[name] for at, fed in enumerate(feeds) for n, name in enumerate(names)})
        result = runner.run(toolchain, "reference", request | more, {"graph": pb, "feeds": sent}, out)
        with np.load(out / "fetched.npz") as fetched:
            return result, dict(fetched)
