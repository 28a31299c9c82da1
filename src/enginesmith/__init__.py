"""A reproducible pipeline from trained models to verified TensorRT engines.

Each task is a function here, which prints nothing and returns the record that `--json` gives. See docs/api.md.
"""

import importlib

from enginesmith.base.version import __version__

TYPE_CHECKING = False  # `typing` takes longer to import than all of this
if TYPE_CHECKING:
    from enginesmith.api.boards import bench, bundle, doctor, tune
    from enginesmith.api.building import build, engine, fetch, freeze, lock, onnx, reproduce, uff, verify
    from enginesmith.api.converting import convert, init
    from enginesmith.api.environments import (
        list_toolchains,
        toolchain_build,
        toolchain_lock,
        toolchain_pull,
        toolchain_versions,
    )
    from enginesmith.api.inspecting import check, diff, explain, inspect
    from enginesmith.api.repositories import download, publish
    from enginesmith.api.upkeep import list_store, store_prune, store_share, store_verify
    from enginesmith.base.errors import EnginesmithError, HostError, ModelError, UsageError

__all__ = [
    "EnginesmithError", "HostError", "ModelError", "UsageError", "__version__",
    "bench", "build", "bundle", "check", "convert", "diff",
    "doctor", "download", "engine", "explain", "fetch", "freeze",
    "init", "inspect", "list_store", "list_toolchains", "lock", "onnx",
    "publish", "reproduce", "store_prune", "store_share", "store_verify", "toolchain_build",
    "toolchain_lock", "toolchain_pull", "toolchain_versions", "tune", "uff", "verify",
]  # fmt: skip

# Each module is imported when one of its names is first used.
_NAMES = {
    "base.errors": "EnginesmithError HostError ModelError UsageError",
    "api.converting": "convert init",
    "api.building": "build fetch freeze uff onnx engine verify lock reproduce",
    "api.inspecting": "check inspect diff explain",
    "api.boards": "doctor bundle bench tune",
    "api.repositories": "publish download",
    "api.upkeep": "list_store store_verify store_prune store_share",
    "api.environments": "list_toolchains toolchain_versions toolchain_build toolchain_pull toolchain_lock",
}


def __getattr__(name: str) -> object:
    for module, names in _NAMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
