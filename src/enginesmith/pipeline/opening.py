"""Opens the file or the recipe that `check`, `inspect` or `diff` was given."""

from pathlib import Path

from enginesmith import sources
from enginesmith.base import files
from enginesmith.base.errors import UsageError
from enginesmith.graph.request import Request
from enginesmith.sources.model_file import ModelFile


def model_file(path: Path, request: Request, weights: Path | None = None) -> ModelFile:
    if path.suffix.lower() in (".yaml", ".yml") or not (path.suffix or path.exists()):
        return _of_recipe(str(path), weights, request)
    if weights:
        raise UsageError("--weights goes with a recipe. For a model's companion file, use --with.")
    kind = sources.require(path)
    if path.is_file():
        files.refuse_placeholder(path)
    return kind.open(path, request)


def _of_recipe(recipe: str, weights: Path | None, extra: Request) -> ModelFile:
    """No toolchain is started."""
    from enginesmith.pipeline.build import Build
    from enginesmith.runners.local import CachedOnlyRunner, ToolchainNeeded

    source = Build(recipe, weights, CachedOnlyRunner()).source
    try:
        model = source.model_file()
    except ToolchainNeeded:
        raise UsageError(f"The graph is not frozen yet. Run `enginesmith freeze {recipe}` first.") from None
    inputs, outputs = {**model.request.inputs, **extra.inputs}, extra.outputs or model.request.outputs
    model.request = model.request._replace(inputs=inputs, outputs=outputs)
    if source.settings["engine"].get("format") == "onnx":
        model.route = "from ONNX"
    elif source.context.converter.name == "nvidia":
        model.route = "from the file that NVIDIA's converter writes"
    return model
