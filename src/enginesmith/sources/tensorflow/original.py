"""Runs the user's own model in its toolchain."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from enginesmith.contract.records import Arrays
from enginesmith.contract.signature import Signature
from enginesmith.runners import Runner
from enginesmith.sources.tensorflow.definitions import Code
from enginesmith.store.cache import Store
from enginesmith.toolchains import Toolchain

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build


class TensorFlowModel(NamedTuple):
    path: Path  # a frozen graph, the folder of a checkpoint or a SavedModel, or a Keras model's weights
    loading: Mapping[str, Any] = {"kind": "frozen"}  # what the worker needs to load it and to set its flags
    code: Code = Code()
    shown: Any = None  # what messages call its files

    def key(self, store: Store) -> Any:
        """What its results depend on, for a stage's key."""
        return [store.digest(self.path), self.loading, self.code.key(store)]

    def run(self, runner: Runner, toolchain: Toolchain, signature: Signature, feeds: list[Arrays]) -> list[Arrays]:
        """For each sample's feeds, the tensors that `samples.fetches` names."""
        from enginesmith.sources.tensorflow import feeds as samples

        _, fetched = _ask(runner, toolchain, self, signature, feeds)
        fetches = samples.fetches(signature)
        return [{name: fetched[f"{at}/{n}"] for n, name in enumerate(fetches)} for at in range(len(feeds))]


def probe(
    build: "Build", signature: Any, sample: dict[str, Any], sizes: dict[str, int], count: int, step: int
) -> dict[str, tuple[list[int], Any]]:
    """For each of the nodes in `sizes` that the original has: one sample's shape, and `count` of its elements."""
    from enginesmith.sources.tensorflow import feeds as samples

    feeds, wanted = [samples.feeds(signature, sample)], {"sizes": sizes, "count": count, "step": step}
    found, fetched = _ask(build.runner, build.toolchain, build.original, signature, feeds, probes=wanted)
    copies = signature["reference"].get("batch", 1)
    return {
        name: ([*(size // copies for size in shape[:1]), *shape[1:]], fetched[f"arr_{at}"])
        for at, (name, shape) in enumerate(found["nodes"])
    }


def _ask(
    runner: Runner,
    toolchain: Toolchain,
    model: TensorFlowModel,
    signature: Signature,
    feeds: list[dict[str, Any]],
    **more: Any,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The worker's result, and the arrays that it fetched."""
    import numpy as np

    from enginesmith.sources.tensorflow import feeds as samples

    names, reference = list(feeds[0]), signature["reference"]
    request = {"state": [], "settings": {}, **model.loading, "shown": model.shown} | more
    request |= {"count": len(feeds), "feeds": names, "fetches": samples.fetches(signature)}
    request |= {
        "constants": reference.get("constants", {}),
        "masks": [*request.get("masks", ()), *reference.get("masks", ())],
    }
    with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
        sent, out = Path(scratch, "feeds.npz"), Path(scratch, "out")
        np.savez(sent, **{f"{at}/{n}": fed[name] for at, fed in enumerate(feeds) for n, name in enumerate(names)})
        result = model.code.run(runner, toolchain, "reference", request, {"path": model.path, "feeds": sent}, out)
        with np.load(out / "fetched.npz") as fetched:
            return result, dict(fetched)
