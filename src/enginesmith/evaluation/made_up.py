"""What a model is checked on when its recipe has no samples: shipped photos, and numbers of several kinds."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from enginesmith.contract.sample_file import SIGNED, TYPICAL, WIDE, Samples
from enginesmith.contract.signature import Input, Signature
from enginesmith.evaluation import noise, photos

type Array = Any
type Draw = Callable[[np.random.RandomState, list[int]], Array]

SEED = 0
PHOTOS = Path(__file__).with_name("sample_photos")
LEAST_SIDE = 24  # a smaller image shows nothing of a photo
PLAIN = {"mean": [0], "scale": 1, "channels": "RGB", "resize": "stretch"}
TYPICAL_COUNT = 4
FAMILY_COUNTS = {"ssd": 6, "mask_rcnn": 2}  # Mask R-CNN takes TensorFlow many seconds a sample


def _with_zeros(random: np.random.RandomState, values: Array) -> Array:
    values = np.where(random.uniform(size=values.shape) < 0.25, 0, values)
    values.flat[random.randint(values.size)] = 0
    return values


# One sample of each kind follows the typical ones. A kind that the original cannot take is dropped later.
KINDS: list[tuple[int, Draw]] = [
    (SIGNED, lambda random, shape: -random.uniform(0, 1, shape) * random.choice([1, 1, -1], shape)),
    (SIGNED, lambda random, shape: _with_zeros(random, random.uniform(0, 1, shape))),
    (WIDE, lambda random, shape: _with_zeros(random, random.uniform(-4, 4, shape))),
    (WIDE, lambda random, shape: random.randint(-8, 9, shape)),
    (WIDE, lambda random, shape: random.randint(1, 256, shape)),
]


def draw(signature: Signature, count: int | None = None) -> Samples:
    """Samples with no outputs yet. `count` asks for that many typical ones alone."""
    typical = count or FAMILY_COUNTS.get(signature["family"] or "", TYPICAL_COUNT)
    kinds = [] if count or signature["family"] else KINDS
    inputs = noise.draw(signature, typical + len(kinds), SEED)
    random = np.random.RandomState(SEED)
    for entry in signature["inputs"]:
        values = inputs[entry["name"]]
        if entry["name"] in signature.get("state", {}):
            continue
        if _is_image(entry):
            shipped = [_photo(path, entry, signature["preprocessing"]) for path in sorted(PHOTOS.glob("*.jpg"))]
            mirrored = [np.flip(photo, 2 if entry["layout"] == "NCHW" else 1) for photo in shipped]
            values[:typical][: 2 * len(shipped)] = [*shipped, *mirrored][:typical]
        if _takes_any_value(entry):
            for at, (_, kind) in enumerate(kinds, typical):
                drawn = np.asarray(kind(random, entry["shape"]))
                values[at] = drawn if noise.is_real(entry) else np.round(drawn)
    has_kinds = any(map(_takes_any_value, signature["inputs"]))
    # Where the recipe says what an image's values are, no others are a fair test of a lower precision.
    least = WIDE if signature["preprocessing"] else TYPICAL
    tiers = [TYPICAL] * typical + [max(tier, least) if has_kinds else TYPICAL for tier, _ in kinds]
    return Samples(inputs, {}, np.array(tiers))


def in_domain(made: Samples) -> Samples:
    """Without the samples for which the original gives NaN or infinity, unless that leaves none.

    Farther samples also go if an output all but vanishes, since what is left of it is rounding. Those with results that
    FP16 cannot hold count as wide.
    """
    peaks = np.array(
        [[np.abs(result, dtype=float).max(initial=0) for result in each] for each in made.outputs.values()]
    )
    is_kept, is_typical = np.isfinite(peaks).all(axis=0), made.tiers == TYPICAL
    usual = peaks[:, is_kept & is_typical].max(axis=1, initial=0)[:, None]
    is_kept &= is_typical | ~((peaks > 0) & (peaks < 1e-3 * usual)).any(axis=0)
    tiers = np.where(~is_typical & (peaks > np.finfo("float16").max).any(axis=0), WIDE, made.tiers)
    return made._replace(tiers=tiers).take(np.flatnonzero(is_kept).tolist()) if is_kept.any() else made


def _is_image(entry: Input) -> bool:
    is_index = not noise.is_real(entry) and entry["sample_range"][1] - entry["sample_range"][0] != 256
    return photos.Preparation.fits(entry) and sorted(entry["shape"])[1] >= LEAST_SIDE and not is_index


def _takes_any_value(entry: Input) -> bool:
    """Indices stay within their table, and narrow integers are drawn from all of their type already."""
    dtype, high = entry.get("original_dtype", entry["dtype"]), entry["sample_range"][1]
    return (dtype.startswith("float") and high <= 1) or (dtype in ("int32", "int64") and high <= 2)


def _photo(path: Path, entry: Input, steps: Mapping[str, Any] | None) -> Array:
    """Prepared as the model wants it if that is known, and otherwise spread over the input's range."""
    preparation = photos.Preparation.of(entry, steps or PLAIN)
    pixels, (low, high) = photos.prepare(path, preparation), entry["sample_range"]
    values = preparation.normalise(pixels) if steps else low + pixels * ((high - low) / 256)
    return values if noise.is_real(entry) else np.round(values)
