"""A model's file as `check`, `inspect` and `diff` see it. Nothing is run."""

from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from enginesmith.backends import loading
from enginesmith.backends.uff import translation
from enginesmith.base.errors import EnginesmithError, UsageError
from enginesmith.checks import coverage, frozen
from enginesmith.checks.platform import Platform
from enginesmith.checks.uff import Checked
from enginesmith.graph.core import Graph
from enginesmith.graph.request import Request
from enginesmith.graph.shape_inference import ANY_BATCH, ShapeInference

type Shape = list[int | None]  # None is a size that is not fixed


class Shapes(NamedTuple):
    """Tensors' shapes, as many as a faulty model allows."""

    in_model: dict[str, Shape]
    in_tensorrt: dict[str, list[int]] = {}

    @classmethod
    def of(cls, inferred: ShapeInference) -> "Shapes":
        is_open = inferred.batch == ANY_BATCH
        varying = {name: value.shape for name, value in inferred.values.items() if not value.constant}
        return cls({name: [None, *shape[1:]] if is_open else list(shape) for name, shape in varying.items()})


class ModelFile(ABC):
    format: ClassVar[str]
    counts_outputs: ClassVar[bool] = False  # each output is a node of the file

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request = path, request
        self.route: str | None = None  # how a recipe's engine is built, if not as `check` assumes

    @abstractmethod
    def graph(self) -> Graph:
        """The file's own nodes."""

    @abstractmethod
    def findings(self, target: Platform) -> Checked:
        """The findings, and what they do and do not cover."""

    def check(self, target: Platform) -> Checked:
        return coverage.complete(self.findings(target), target, self.route)

    def repair(self, checked: Checked, target: Platform, destination: Path) -> Checked:
        """Write the file with its faults repaired, unless one remains. Returns the findings after the repairs."""
        raise UsageError("--fix repairs a .uff file. For other models, `convert` writes a right one.")

    @property
    def lacks_weights(self) -> bool:
        return False

    def as_uff(self) -> Graph:
        """What the built-in converter makes of it, for comparing it with a model in another format."""
        raise UsageError(f"{self.path} compares only with another {self.path.suffix} file. Convert one of them first.")

    def outputs(self, graph: Graph) -> list[str]:
        return [graph.find(name, "output").name for name in self.request.outputs] or graph.outputs

    def input_shapes(self, graph: Graph) -> dict[str, Shape | None]:
        """As stored, by input."""
        stored = {node.name: node.attrs.get("shape") or () for node in graph if node.op in ("Input", "Placeholder")}
        return {name: [size if size >= 0 else None for size in shape] or None for name, shape in stored.items()}

    def shapes(self, graph: Graph) -> Shapes:
        with suppress(EnginesmithError):
            return self.infer_shapes(graph)
        return Shapes({})

    def infer_shapes(self, graph: Graph) -> Shapes:
        return Shapes({})


class ConvertibleFile(ModelFile):
    """One that the built-in converter reads."""

    def as_uff(self) -> Graph:
        return translation.translate(loading.load(self.path, self.request))[0]

    def findings(self, target: Platform) -> Checked:
        checked = frozen.check(self.path, self.request, target)
        return coverage.of_graph(checked, target, is_converted=True, lacks_weights=self.lacks_weights)


class OnnxFile(ModelFile):
    """An ONNX file, whichever source or converter it comes from."""

    format = "onnx"

    @cached_property
    def model(self) -> Any:
        from enginesmith.formats.onnx import reader

        model = reader.whole(self.path)
        if self.request.inputs or self.request.outputs:
            from enginesmith import passes
            from enginesmith.passes.boundary import SetBoundary

            return passes.apply(model, [SetBoundary(self.request.inputs, self.request.outputs)])
        return model

    def graph(self) -> Graph:
        from enginesmith.formats.onnx import reader

        return reader.graph(self.model)

    def outputs(self, graph: Graph) -> list[str]:
        return graph.outputs

    def infer_shapes(self, graph: Graph) -> Shapes:
        from enginesmith.formats.onnx import reader

        return Shapes(
            {name: [None if size < 0 else size for size in dims] for name, dims in reader.shapes(self.model).items()}
        )

    def findings(self, target: Platform) -> Checked:
        from enginesmith.checks import onnx

        return onnx.check(self.graph(), target)
