"""Seeded random values for a model's inputs."""

import numpy as np

from enginesmith.contract.signature import Input, Signature
from enginesmith.sources.tensorflow.feeds import Array

RECTANGLES = 24


def draw(signature: Signature, count: int, seed: int) -> dict[str, Array]:
    """`count` different samples for each input. A seed gives the same ones everywhere."""
    random = np.random.RandomState(seed)
    drawn = {}
    for entry in signature["inputs"]:
        low, high = entry["sample_range"]
        values = random.uniform(low, high, (count, *entry["shape"]))
        if signature["family"] and entry["layout"]:
            _paint(values, entry, random)
        drawn[entry["name"]] = (values if is_real(entry) else np.floor(values)).astype(entry["dtype"])
    return drawn


def is_real(entry: Input) -> bool:
    """Whether the original takes fractions. A float that indexes a table has a range from 0 to its number of rows."""
    low, high = entry["sample_range"]
    is_index = low == 0 and high > 1 and not entry["layout"]
    return "float" in entry.get("original_dtype", entry["dtype"]) and not is_index


def _paint(images: Array, entry: Input, random: np.random.RandomState) -> None:
    """Lay coloured rectangles over the noise. To a detector, all plain noise looks alike."""
    low, high = entry["sample_range"]
    for image in images if entry["layout"] == "NHWC" else np.moveaxis(images, 1, -1):
        noise = image.copy()
        for _ in range(RECTANGLES):
            area = tuple(slice(*sorted(random.randint(0, side, 2))) for side in image.shape[:2])
            image[area] = 0.8 * random.uniform(low, high, image.shape[2]) + 0.2 * noise[area]
