"""The UFF stage with NVIDIA's own uff and graphsurgeon. Their file gets the checks and the stable bytes of ours."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from enginesmith.backends.uff import conversion
from enginesmith.base import progress
from enginesmith.base.errors import UsageError
from enginesmith.contract.signature import Signature
from enginesmith.graph.request import Request
from enginesmith.runners import Runner
from enginesmith.sources.tensorflow import nvidia_packages
from enginesmith.store.cache import Entry, Store
from enginesmith.toolchains import Toolchain

SETTING = "ENGINESMITH_NVIDIA_UFF"
WORKER = "nvidia_uff"
HOW_TO_NAME = f"Name their wheels, debs or folder in {SETTING}, or in the recipe's `converter.nvidia.packages`."


def convert(
    store: Store,
    runner: Runner,
    toolchain: Toolchain,
    pb: Path,
    request: Request,
    settings: Mapping[str, Any],
    files: Mapping[str, Path],
) -> Entry[Signature]:
    """An entry that holds model.uff, and whose result is the model's signature."""
    config = files[settings["config"]] if "config" in settings else None
    if config and request.surgery:
        raise UsageError("The recipe has both `surgery` and a config.py, and each edits the graph. Keep one.")
    found = packages(store, runner, toolchain, settings, files)

    def make(folder: Path) -> Signature:
        with (
            progress.activity(f"Converting with NVIDIA's uff {found.result['packages']['uff']}"),
            tempfile.TemporaryDirectory(dir=folder.parent) as scratch,
        ):
            graph, theirs, ours = Path(scratch, "operated.pb"), Path(scratch, "nvidia/model.uff"), folder / "model.uff"
            if config:
                inputs, outputs = {"graph": pb, "config": config}, [name.removesuffix(":0") for name in request.outputs]
            else:
                inputs, outputs = {"graph": graph}, runner.call(conversion.operate, pb, graph, request, writes=graph)
            runner.run(toolchain, WORKER, {"outputs": outputs}, {**inputs, "packages": found.folder}, theirs.parent)
            return runner.call(conversion.adopt, pb, theirs, ours, request, writes=ours)

    digests = [path and store.digest(path) for path in (pb, config, request.companion)]
    asked = request._replace(companion=None)._asdict()
    return store.stage("uff", [digests, asked, found.result, toolchain.digest], make)


def packages(
    store: Store, runner: Runner, toolchain: Toolchain, settings: Mapping[str, Any], files: Mapping[str, Path]
) -> Entry[dict[str, Any]]:
    """An entry that holds the two packages. Its result has their `packages` and `sha256`, as a toolchain's has."""
    sources = [files[key] for key in settings.get("packages", ())]
    sources = sources or [Path(name).expanduser() for name in os.environ.get(SETTING, "").split(os.pathsep) if name]
    if sources:
        parts = nvidia_packages.find(sources)
        key = [[part.name, nvidia_packages.digest(store, part)] for part in parts]
        where = ", ".join(map(str, sources))
        return store.stage("nvidia", [key], lambda folder: _gather(store, parts, folder, where))

    def take(folder: Path) -> dict[str, Any]:
        if runner.name != "docker":
            raise UsageError(f"NVIDIA's uff and graphsurgeon come with TensorRT, not with enginesmith. {HOW_TO_NAME}")
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            runner.run(toolchain, WORKER, {}, {}, Path(scratch))
            return _gather(store, nvidia_packages.find([Path(scratch)]), folder, f"the image of {toolchain.name}")

    image = str(toolchain.source) if toolchain.has_image else None
    return store.stage("nvidia", [toolchain.digest, image], take)


def _gather(store: Store, parts: list[Path], folder: Path, where: str) -> dict[str, Any]:
    for part in parts:
        nvidia_packages.unpack(part, folder)
    for name, sign in nvidia_packages.SIGNS.items():
        if not (folder / name / sign).exists():
            what = "only PyPI's placeholder for" if (folder / name).is_dir() else "no"
            raise UsageError(f"There is {what} {name} in {where}. The real packages come with TensorRT. {HOW_TO_NAME}")
    return {
        "packages": {name: nvidia_packages.version(folder / name) for name in nvidia_packages.SIGNS},
        "sha256": {name: [nvidia_packages.digest(store, folder / name)] for name in nvidia_packages.SIGNS},
    }
