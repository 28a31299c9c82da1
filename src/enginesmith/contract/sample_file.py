"""The file of samples: inputs, and the original model's outputs for them.

It is an .npz with "input/NAME" and "output/NAME", batch first. An output whose size differs between samples is stored
flat, with "shapes/NAME". For made-up samples, "tiers" says how far each lies from the model's likely inputs.
"""

from typing import Any, List, NamedTuple, Optional, Sequence

import numpy as np

from . import compare
from .records import Arrays
from .signature import Signature

# TYPICAL samples lie in the range that the model most likely takes. SIGNED ones add negatives and exact zeros. WIDE
# ones may be far outside it, where a good engine in a lower precision overflows or clips.
TYPICAL, SIGNED, WIDE = 0, 1, 2
FARTHEST = {"fp32": WIDE, "tf32": SIGNED, "fp16": SIGNED, "int8": TYPICAL}


class Samples(NamedTuple):
    inputs: Arrays
    outputs: Arrays  # one whose size differs between samples is a list
    tiers: Any

    def take(self, places: Sequence[int]) -> "Samples":
        inputs, outputs = (
            {name: compare.take(values, places) for name, values in arrays.items()}
            for arrays in (self.inputs, self.outputs)
        )
        return Samples(inputs, outputs, compare.take(self.tiers, places))


def stack(results: Sequence[Any]) -> Any:
    """One output's results for several samples: an array, or a list if their shapes differ."""
    return np.stack(results) if len({np.shape(result) for result in results}) == 1 else list(results)


def stack_results(signature: Signature, results: Sequence[Arrays]) -> Arrays:
    """The outputs for several samples that each went through a model alone."""

    def without_batch(values: Any, shape: Optional[List[int]]) -> Any:
        has_batch = values.shape[:1] == (1,) and (shape is None or values.ndim > len(shape))
        return values[0] if has_batch else values

    return {
        entry["name"]: stack([without_batch(result[entry["name"]], entry["shape"]) for result in results])
        for entry in signature["outputs"]
    }


def write(path: str, samples: Samples) -> None:
    arrays = {f"input/{name}": values for name, values in samples.inputs.items()}
    for name, values in samples.outputs.items():
        if isinstance(values, list):
            arrays[f"shapes/{name}"] = np.array([result.shape for result in values])
            values = np.concatenate([result.ravel() for result in values])
        arrays[f"output/{name}"] = values
    np.savez(path, tiers=samples.tiers, **arrays)


def read(path: str) -> Samples:
    with np.load(path) as data:
        inputs, outputs, shapes = (
            {name[len(prefix) :]: data[name] for name in data.files if name.startswith(prefix)}
            for prefix in ("input/", "output/", "shapes/")
        )
        tiers = data["tiers"] if "tiers" in data.files else np.full(len(next(iter(inputs.values()))), TYPICAL)
    for name, sizes in shapes.items():
        parts = np.split(outputs[name], np.cumsum(sizes.prod(axis=1))[:-1])
        outputs[name] = [part.reshape(shape) for part, shape in zip(parts, sizes)]
    return Samples(inputs, outputs, tiers)


def for_precision(samples: Samples, signature: Signature, precision: str) -> Samples:
    """The samples that are fair to this precision. Farther ones are added only if the nearer ones prove nothing.

    Wide samples saturate a detector's scores, and then ties decide what suppression keeps.
    """
    is_detector = any(output["compare"].get("suppressed") for output in signature["outputs"])
    for farthest in range(min(FARTHEST[precision], SIGNED if is_detector else WIDE), int(samples.tiers.max())):
        places = np.flatnonzero(samples.tiers <= farthest).tolist()
        if places and not compare.inconclusive(signature, samples.take(places).outputs):
            return samples.take(places)
    return samples
