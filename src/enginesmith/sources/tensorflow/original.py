"""A TensorFlow or Keras model as the user gave it and as it was frozen, and running the former in its toolchain."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from enginesmith.contract.records import Arrays, JsonObject
from enginesmith.contract.signature import Signature
from enginesmith.runners import Runner
from enginesmith.sources.base import Original, Probes
from enginesmith.sources.tensorflow.definitions import Code
from enginesmith.store.cache import Entry, Store
from enginesmith.toolchains import Toolchain


class TensorFlowModel(NamedTuple):
    path: Path  # a frozen graph, the folder of a checkpoint or a SavedModel, or a Keras model's weights
    loading: Mapping[str, Any] = {"kind": "frozen"}  # what the worker needs to load it and to set its flags
    code: Code = Code()
    shown: Any = None  # what messages call its files


class Frozen(NamedTuple):
    path: Path
    outputs: list[str]  # the nodes to convert; if there are none, the converter finds them
    model: TensorFlowModel
    notes: Sequence[str] = ()
    state: Mapping[str, str] = {}  # for each input that holds state, the output that feeds it at the next call
    read: Mapping[str, Path] = {}  # the other files that the model's own Python used, by name

    @classmethod
    def of(cls, entry: Entry[JsonObject], outputs: Sequence[str], model: TensorFlowModel) -> "Frozen":
        """From the stage that froze it. `outputs` are those that the user chose."""
        state = {each["input"]: each["output"] for each in model.loading["state"]}
        ends = list(dict.fromkeys([*(outputs or entry.result["outputs"]), *state.values()]))
        return cls(entry.folder / "model.pb", ends, model, entry.result["notes"], state)


class TensorFlowOriginal(Original):
    def __init__(self, runner: Runner, toolchain: Toolchain, model: TensorFlowModel) -> None:
        self.runner, self.toolchain, self.model, self.runs_in = runner, toolchain, model, toolchain.name

    def key(self, store: Store) -> Any:
        return [store.digest(self.model.path), self.model.loading, self.model.code.key(store), self.toolchain.digest]

    def run(self, signature: Signature, inputs: Arrays) -> Arrays:
        """Samples go in one by one, since some graphs take no larger batch."""
        from enginesmith.contract.sample_file import stack_results
        from enginesmith.sources.tensorflow import feeds

        count, fetches = len(next(iter(inputs.values()))), feeds.fetches(signature)
        fed = [feeds.feeds(signature, {name: inputs[name][at : at + 1] for name in inputs}) for at in range(count)]
        _, fetched = _ask(self.runner, self.toolchain, self.model, signature, fed)
        found = [{name: fetched[f"{at}/{n}"] for n, name in enumerate(fetches)} for at in range(count)]
        return stack_results(signature, [feeds.expected(signature, each) for each in found])

    def probe(self, signature: Signature, sample: Arrays, places: Probes) -> dict[str, tuple[Sequence[int], Any]]:
        from enginesmith.sources.tensorflow import feeds

        fed = [feeds.feeds(signature, sample)]
        found, fetched = _ask(
            self.runner,
            self.toolchain,
            self.model,
            signature,
            fed,
            probes={"sizes": places.sizes, "count": places.most, "step": places.step},
        )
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
    samples: list[Arrays],
    **more: Any,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The worker's result, and the arrays that it fetched."""
    import numpy as np

    from enginesmith.sources.tensorflow import feeds

    names, reference = list(samples[0]), signature["reference"]
    request = {"state": [], "settings": {}, **model.loading, "shown": model.shown} | more
    request |= {"count": len(samples), "feeds": names, "fetches": feeds.fetches(signature)}
    request |= {
        "constants": reference.get("constants", {}),
        "masks": [*request.get("masks", ()), *reference.get("masks", ())],
    }
    with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
        sent, out = Path(scratch, "feeds.npz"), Path(scratch, "out")
        np.savez(sent, **{f"{at}/{n}": fed[name] for at, fed in enumerate(samples) for n, name in enumerate(names)})
        result = model.code.run(runner, toolchain, "reference", request, {"path": model.path, "feeds": sent}, out)
        with np.load(out / "fetched.npz") as fetched:
            return result, dict(fetched)
