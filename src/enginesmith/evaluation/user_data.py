"""A user's own inputs, for verification and calibration: a folder of images, or an .npz."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enginesmith.base import progress
from enginesmith.base.errors import UsageError, suggest
from enginesmith.contract.signature import Input, Preprocessing, Signature
from enginesmith.evaluation import arrays, photos
from enginesmith.evaluation.arrays import StoredArray

MOST_CALIBRATION = 1000
MOST_SAMPLES = 256
MOST_SAMPLE_BYTES = 256 << 20  # inputs and outputs together; the board holds them in memory


class Data:
    def __init__(self, key: str, path: Path, signature: Signature, preprocessing: Preprocessing | None) -> None:
        """`key` is the recipe's, for messages."""
        self.key, self.path, self.inputs = key, path, signature["inputs"]
        shapes = [entry["shape"] or () for entry in (*self.inputs, *signature["outputs"])]
        self.sample_bytes = 4 * sum(math.prod(max(size or 1, 1) for size in shape) for shape in shapes)
        self.images: list[Path] = []
        if path.is_dir() or photos.is_photo(path):
            self.images = photos.find(path)
            self.preparation = self._preparation(preprocessing)
            self.count = len(self.images)
        else:
            self.arrays = self._find_arrays()
            self.count = next(iter(self.arrays.values())).shape[0]

    def write_samples(self, path: Path) -> None:
        """An array for each input, batch first."""
        chosen = self._spread(max(2, min(MOST_SAMPLES, MOST_SAMPLE_BYTES // self.sample_bytes)))
        batches = ((entry["name"], np.stack(list(self._samples(entry, chosen)))) for entry in self.inputs)
        if self.images:
            batches = ((name, self.preparation.normalise(pixels)) for name, pixels in batches)
        arrays.save(path, batches)

    def write_calibration(self, path: Path) -> None:
        """In the form that the worker's `calibration` describes."""

        def members() -> Iterator[tuple[str, Any]]:
            chosen = self._spread(MOST_CALIBRATION)
            for place, sample in enumerate(zip(*(self._samples(entry, chosen) for entry in self.inputs), strict=True)):
                for entry, values in zip(self.inputs, sample, strict=True):
                    yield f"{place}/{entry['name']}", values
            if self.images:
                yield from (("mean", self.preparation.mean), ("scale", self.preparation.scale))

        arrays.save(path, members())

    def _spread(self, most: int) -> list[int]:
        """Evenly over the whole, since data is often sorted by class."""
        if self.count > most:
            progress.say(f"{self.key} has {self.count} samples; {most} are used, evenly spread.")
        taken = min(most, self.count)
        return [index * self.count // taken for index in range(taken)]

    def _samples(self, entry: Input, chosen: Sequence[int]) -> Iterator[NDArray[Any]]:
        """One input's chosen samples. Images are not normalised yet."""
        if self.images:
            yield from (photos.prepare(self.images[index], self.preparation) for index in chosen)
            return
        for row in self.arrays[entry["name"]].rows(chosen):
            with np.errstate(over="ignore", invalid="ignore"):
                values = row.astype(entry["dtype"], order="C")
            if not (np.isfinite(values) if values.dtype.kind == "f" else values == row).all():
                raise self._wrong_values(entry)
            yield values.reshape(entry["shape"])

    def _preparation(self, steps: Preprocessing | None) -> photos.Preparation:
        if len(self.inputs) > 1 or not photos.Preparation.fits(self.inputs[0]):
            raise UsageError(f"{self.key}: the model does not take one grey or colour image. Give an .npz instead.")
        if steps is None:
            raise UsageError(
                f"{self.key} names images, and nothing says how the model wants their pixels. "
                "Add engine.preprocessing, such as `{mean: 127.5, scale: 0.007843}` for -1 to 1, or give an .npz."
            )
        return photos.Preparation.of(self.inputs[0], steps)

    def _find_arrays(self) -> dict[str, StoredArray]:
        stored, found = arrays.index(self.path), {}
        for entry in self.inputs:
            name = entry["name"]
            aliases = [name, f"input/{name}", f"{name}:0", *(stored if len(stored) == len(self.inputs) == 1 else ())]
            array = next((stored[alias] for alias in aliases if alias in stored), None)
            if array is None:
                hint = suggest(name, stored).replace("Did you mean", "Is it")
                raise UsageError(
                    f"{self.key}: {self.path} has no array named {name!r}."
                    f"{hint or f' It has {", ".join(stored) or "none"}.'} Name each after its input."
                )
            found[name] = self._checked(entry, array)
        if len({array.shape[0] for array in found.values()}) > 1:
            raise UsageError(
                f"{self.key}: the arrays in {self.path} differ in length. Give each input as many samples."
            )
        return found

    def _checked(self, entry: Input, array: StoredArray) -> StoredArray:
        """The array with a batch axis, if its shape and type suit the input."""
        name, shape = entry["name"], entry["shape"]
        if list(array.shape) == shape:
            array = array._replace(shape=(1, *shape))
        fits = [size for size in array.shape[1:] if size != 1] == [size for size in shape if size != 1]
        if not (fits and array.shape and array.shape[0]):
            raise UsageError(
                f"{self.key}: {name} in {self.path} has shape {list(array.shape)}. "
                f"Give it the shape [{', '.join(map(str, ['N', *shape]))}]."
            )
        if array.dtype.kind not in "biuf":
            raise self._wrong_values(entry)
        return array

    def _wrong_values(self, entry: Input) -> UsageError:
        return UsageError(
            f"{self.key}: {entry['name']} in {self.path} does not hold finite {entry['dtype']} values. Correct it."
        )
