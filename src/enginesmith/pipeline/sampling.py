"""The samples that converted models and engines are checked on, from the recipe's data or made up."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith.errors import ModelError

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build

Json = dict[str, Any]


class NothingDetected(ModelError):
    """A detector tells nothing apart in made-up images, which is no fault of the conversion."""


def samples(build: "Build", signature: Json) -> Path:
    """Inputs with the original model's outputs. They are refused if agreeing with them would prove nothing."""
    source = build.sample_data
    path = build.samples(source and own_data(build, "samples", source, signature), signature)

    def check(_: Path) -> Json:
        import numpy as np

        from enginesmith.workers.target.compare import useless

        with np.load(path) as data:
            expected = {entry["name"]: data[f"output/{entry['name']}"] for entry in signature["outputs"]}
        if problem := useless(signature, expected):
            is_sound = all(np.isfinite(values).all() for values in expected.values())
            rules = [entry["compare"] for entry in signature["outputs"]]
            detects = any(rule["kind"] == "detections" or "noise" in rule for rule in rules)
            raise (NothingDetected if is_sound and detects and not source else ModelError)(problem)
        return {}

    key = [build.store.digest(path), signature["outputs"]]
    build.store.stage("samples-check", key, check)
    return path


def own_data(build: "Build", kind: str, source: Path, signature: Json) -> Path:
    """The user's "samples" or "calibration" data, as the model takes it."""
    preprocessing = build.recipe["engine"].get("preprocessing") or signature["preprocessing"]

    def make(folder: Path) -> Json:
        from enginesmith.pipeline.engine_data import Data

        data = Data(f"engine.{kind}", source, signature, preprocessing)
        (data.write_samples if kind == "samples" else data.write_calibration)(folder / "data.npz")
        return {}

    shapes = [signature["inputs"], signature["outputs"]]
    key = [kind, build.store.digest(source), shapes, preprocessing]
    return build.store.stage("inputs", key, make).folder / "data.npz"
