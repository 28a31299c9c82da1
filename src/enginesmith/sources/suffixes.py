"""What a path holds, going by its name. A new kind of source starts with a line in KINDS."""

import re
from pathlib import Path, PurePath

from enginesmith.base.errors import UsageError

EXPORTED_GRAPH = "frozen_inference_graph.pb"
# The values are the keys under a recipe's `source`.
KINDS = {
    ".h5": "keras",
    ".hdf5": "keras",
    ".pb": "frozen",
    ".ckpt": "checkpoint",
    ".meta": "checkpoint",
    ".index": "checkpoint",
    ".prototxt": "caffe",
    ".caffemodel": "caffe",
    ".uff": "uff",
}
ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")
SAVED_MODEL_GRAPHS = ("saved_model.pb", "saved_model.pbtxt")
CHECKPOINT_PART = re.compile(r"\.(meta|index|data-\d+-of-\d+)$", re.IGNORECASE)


def kind_of(path: Path) -> str | None:
    """The kind of model at `path`, or None if its name does not tell."""
    if path.is_dir():
        return "saved_model" if any((path / name).is_file() for name in SAVED_MODEL_GRAPHS) else "checkpoint"
    if path.name in SAVED_MODEL_GRAPHS and not _is_plain_graph(path):
        return "saved_model"
    if path.is_file() and path.suffix.lower() in KINDS:
        return KINDS[path.suffix.lower()]
    is_prefix = any(Path(f"{path}{suffix}").is_file() for suffix in (".meta", ".index"))
    if is_prefix or (path.is_file() and (path.name == "checkpoint" or CHECKPOINT_PART.search(path.name))):
        return "checkpoint"
    if not path.is_file():
        raise UsageError(f"{path} is {'not a file' if path.exists() else 'missing'}. Check the path.")
    return None


def caffe_pair(path: Path, companion: Path | None) -> tuple[Path, Path | None]:
    """The prototxt and the caffemodel, whichever of them was named first."""
    if path.suffix.lower() != ".caffemodel":
        return path, companion
    if companion is None:
        raise UsageError(f"{path} holds only weights. Give its deploy prototxt, and `--with {path}`.")
    return companion, path


def _is_plain_graph(path: Path) -> bool:
    """A GraphDef starts with a node, and a SavedModel with its version."""
    with open(path, "rb") as file:
        return file.read(1) == b"\n"


def config_names(graph: PurePath) -> list[str]:
    """NAME.config goes with NAME.pb beside it, and so does the pipeline.config that the exporter leaves."""
    return [graph.with_suffix(".config").name, *(["pipeline.config"] if graph.name == EXPORTED_GRAPH else [])]
