"""Puts a build's manifest together."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from enginesmith.base.version import __version__
from enginesmith.contract.records import Binding, Verification
from enginesmith.contract.signature import Signature
from enginesmith.recipe.settings import Recipe
from enginesmith.results.folder import FORMAT
from enginesmith.results.manifest import Manifest
from enginesmith.sources.base import Source
from enginesmith.store.cache import Store, fingerprint
from enginesmith.store.fetch import Fetched


def files(source: Source, until: str) -> dict[str, Path]:
    """What the stages from `freeze` up to this one give, by their published names."""
    found = {"model.pb": source.frozen_graph()[0]} if until == "freeze" or source.is_tensorflow else {}
    if until == "uff" or (until != "freeze" and source.has_uff):
        found["model.uff"] = source.uff().path
    return found if until in ("freeze", "uff") else found | {"model.onnx": source.onnx().path}


def of_inputs(recipe: Recipe, fetched: Mapping[str, Fetched]) -> Manifest:
    return Manifest(
        format=FORMAT,
        enginesmith=__version__,
        name=recipe.name,
        recipe=fingerprint({**recipe.settings, "name": None, "description": None}),
        inputs={key: each.record for key, each in fetched.items()},
    )


def with_model(start: Manifest, source: Source, fetched: Mapping[str, Fetched], until: str) -> Manifest:
    """With the files that the stages up to this one give, and what is known of them."""
    results = files(source, until)
    known = {each.path: each.record["sha256"] for each in fetched.values()}  # as they were then
    manifest = start | {
        "inputs": start["inputs"] | source.files_read(),
        "converter": source.context.converter.name,
        "artifacts": {name: known.get(path) or source.store.digest(path) for name, path in results.items()},
        "notes": source.notes,
    }
    if until != "freeze":
        signature = source.uff().signature if until == "uff" else source.signature()
        manifest |= _of_signature(signature) | {"notes": [*manifest["notes"], *signature["notes"]]}
    if "model.onnx" in results:
        onnx = source.onnx().signature
        manifest["onnx"] = _picked(onnx, "converter", "opset", "nodes", "plugins")
        manifest["notes"] += [note for note in onnx["notes"] if note not in manifest["notes"]]
    return manifest | {"reference": source.reference_name} if source.reference_name else manifest


def reports(store: Store, verification: dict[str, Verification], data: Path | None) -> dict[str, Verification]:
    """The reports, each naming the user's samples if it is about those."""
    if not data:
        return verification
    samples = {"name": data.absolute().name, "sha256": store.digest(data)}
    return {name: report | {"own_samples": samples} for name, report in verification.items()}


def _of_signature(signature: Signature) -> Manifest:
    """Its bindings are the model's tensors. Each engine's record has its own, which a recipe may ask to be planar."""
    tensors = [*(("input", each) for each in signature["inputs"]), *(("output", each) for each in signature["outputs"])]
    keys = "dtype", "shape", "layout", "register", "columns"
    bindings = [cast(Binding, {"name": each["name"], "role": role} | _picked(each, *keys)) for role, each in tensors]
    facts = cast(Manifest, _picked(signature, "nodes", "structure", "family", "plugins", "preprocessing", "state"))
    return facts | {"bindings": bindings}


def _picked(record: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: record[key] for key in keys if key in record}
