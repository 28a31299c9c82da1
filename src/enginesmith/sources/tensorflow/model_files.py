"""Which files make up a TensorFlow model. Whatever else lies beside them is no input of the build."""

import re
from pathlib import Path, PurePath

from enginesmith.base import files
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.base.files import files_under


def is_saved_model(path: Path) -> bool:
    """Whether it is a SavedModel's folder or its graph. A GraphDef starts with a node, and a SavedModel does not."""
    if path.is_dir():
        return any((path / name).is_file() for name in SAVED_MODEL_GRAPHS)
    if path.name not in SAVED_MODEL_GRAPHS or not path.is_file():
        return False
    with open(path, "rb") as file:
        return file.read(1) != b"\n"


def of_saved_model(path: Path) -> dict[str, Path]:
    """By relative name. `path` is the folder or its saved_model.pb."""
    folder = path.parent if path.is_file() else path
    found = {name: folder / name for name in SAVED_MODEL_GRAPHS if (folder / name).is_file()}
    if not found:
        raise UsageError(f"{folder} holds no saved_model.pb. Name the folder that the SavedModel was exported to.")
    for inner in ("variables", "assets"):
        found |= {f"{inner}/{name}": file for name, file in files_under(folder / inner).items()}
    return found


def of_checkpoint(path: Path) -> dict[str, Path]:
    """Named model.ckpt.*, whatever their prefix. `path` is the prefix, one of the files, or the folder."""
    if path.is_dir() or (path.name == "checkpoint" and path.is_file()):
        prefix = _latest(path if path.is_dir() else path.parent)
    else:
        prefix = path.with_name(CHECKPOINT_PART.sub("", path.name))
    found = {
        f"model.ckpt{file.name[len(prefix.name) :].lower()}": file
        for file in sorted(prefix.parent.iterdir())
        if file.is_file() and CHECKPOINT_PART.sub("", file.name) == prefix.name
    }
    if not found:
        raise UsageError(f"There is no checkpoint at {path}. Check the path.")
    if "model.ckpt.meta" not in found:
        raise ModelError(f"{prefix}.meta is missing, so the checkpoint has weights but no graph. Copy it there too.")
    has_data = any(".data-" in name for name in found)
    if "model.ckpt" not in found and not (has_data and "model.ckpt.index" in found):
        raise ModelError(f"The checkpoint {prefix} lacks its .index or .data file. Copy all of its files there.")
    return found


def _latest(folder: Path) -> Path:
    """The one that the folder's `checkpoint` file names, or the only one."""
    if (folder / "checkpoint").is_file():
        named = re.search(r'^model_checkpoint_path: *"(.*)"', files.read_text(folder / "checkpoint"), re.MULTILINE)
        name = re.split(r"[/\\]", named[1])[-1] if named else ""  # the rest is a path on the machine that trained it
        if (folder / f"{name}.meta").is_file():
            return folder / name
    parts = (file.name for file in folder.iterdir() if CHECKPOINT_PART.search(file.name))
    prefixes = sorted({CHECKPOINT_PART.sub("", name) for name in parts})
    if not prefixes:
        raise UsageError(f"{folder} holds neither a SavedModel nor a checkpoint. Name the model's own file or folder.")
    if len(prefixes) > 1:
        raise UsageError(f"{folder} holds several checkpoints. Name one, such as {folder / prefixes[-1]}.")
    return folder / prefixes[0]


EXPORTED_GRAPH = "frozen_inference_graph.pb"
SAVED_MODEL_GRAPHS = ("saved_model.pb", "saved_model.pbtxt")
CHECKPOINT_PART = re.compile(r"\.(meta|index|data-\d+-of-\d+)$", re.IGNORECASE)


def config_names(graph: PurePath) -> list[str]:
    """NAME.config goes with NAME.pb beside it, and so does the pipeline.config that the exporter leaves."""
    return [graph.with_suffix(".config").name, *(["pipeline.config"] if graph.name == EXPORTED_GRAPH else [])]
