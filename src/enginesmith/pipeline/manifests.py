"""What a manifest says of a build."""

from typing import TYPE_CHECKING, Any

from enginesmith import __version__
from enginesmith.results import evidence, folder
from enginesmith.results.manifest import Manifest
from enginesmith.store.cache import fingerprint

if TYPE_CHECKING:
    from enginesmith.pipeline.build import Build


def describe(build: "Build", until: str) -> Manifest:
    """The manifest of the stages up to this one. It holds no time, credential or path of this machine."""
    manifest: Manifest = {
        "format": folder.FORMAT,
        "enginesmith": __version__,
        "name": build.name,
        "recipe": fingerprint(build.recipe | {"name": None, "description": None}),
        "inputs": {key: fetched.record for key, fetched in build.fetched.items()},
    }
    if until == "fetch":
        return manifest
    results = build.results(until)
    known = {fetched.path: fetched.record["sha256"] for fetched in build.fetched.values()}  # as they were then
    manifest |= {
        "converter": build.converter[0],
        "artifacts": {name: known.get(path) or build.store.digest(path) for name, path in results.items()},
        "notes": build.freezing_notes,
    }
    if until != "freeze":
        signature = build.uff().result if until == "uff" else build.signature()
        manifest |= {key: signature[key] for key in ("nodes", "structure", "family", "plugins", "preprocessing")}
        manifest |= {"state": signature["state"]} if "state" in signature else {}
        manifest["bindings"] = _bindings(signature)
        manifest["notes"] = [*manifest["notes"], *signature["notes"]]
    if "model.onnx" in results:
        exported = build.onnx().result
        manifest["onnx"] = {key: exported[key] for key in ("converter", "opset", "nodes", "plugins")}
        manifest["notes"] += [note for note in exported["notes"] if note not in manifest["notes"]]
    manifest |= {key: vars(build)[key] for key in ("findings", "verification") if key in vars(build)}
    if "verification" in manifest and (data := build.sample_data):
        own = {evidence.OWN_SAMPLES: {"name": data.absolute().name, "sha256": build.store.digest(data)}}
        manifest["verification"] = {name: report | own for name, report in manifest["verification"].items()}
    toolchain = build.toolchain.describe()
    if build.converter[0] == "nvidia":
        from enginesmith.sources.tensorflow import nvidia

        theirs = nvidia.packages(build.store, build.runner, build.toolchain, build.converter[1], build.files).result
        toolchain |= {key: toolchain[key] | theirs[key] for key in ("packages", "sha256")}
    return manifest | {"engines": [], "images": dict(build.runner.used), "toolchain": toolchain}


def _bindings(signature: dict[str, Any]) -> list[dict[str, Any]]:
    """The model's tensors. Each engine's record has its own, which a recipe may ask to be planar."""
    return [
        {"name": tensor["name"], "role": role}
        | {key: tensor.get(key) for key in ("dtype", "shape", "layout", "register", "columns") if key in tensor}
        for role in ("input", "output")
        for tensor in signature[f"{role}s"]
    ]
