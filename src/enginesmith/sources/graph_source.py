"""What the kinds of model that are read into the graph have in common: the stages that write UFF and ONNX."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith.backends.onnx import export
from enginesmith.backends.uff import conversion
from enginesmith.base.errors import ModelError, UnsupportedByUff
from enginesmith.graph.request import Request
from enginesmith.sources.base import Converted, OnnxOptions, Source

if TYPE_CHECKING:
    from enginesmith.contract.signature import Signature

UFF, ONNX = "model.uff", "model.onnx"


class GraphSource(Source):
    @classmethod
    def convert_graph(cls, path: Path, destination: Path, request: Request) -> Signature | None:
        """`convert` for a file that the built-in converter reads as it is."""
        if destination.suffix.lower() == ".uff":
            return conversion.convert(path, destination, request)
        try:
            return export.convert(export.Job(path, request), destination)
        except UnsupportedByUff:  # tf2onnx may take it
            return None

    @property
    @abstractmethod
    def graph_file(self) -> Path:
        """What the converter reads."""

    @cached_property
    def request(self) -> Request:
        settings = self.settings
        return self.complete(
            Request(
                outputs=settings.get("outputs", []),
                inputs=settings.get("inputs", {}),
                surgery=settings.get("surgery", []),
                plugins=settings.get("plugins", []),
            )
        )

    def complete(self, request: Request) -> Request:
        """The recipe's request, with what this kind adds to it."""
        return request

    def key(self, request: Request) -> list[Any]:
        companion = request.companion and self.store.digest(request.companion)
        return [self.store.digest(self.graph_file), request._asdict() | {"companion": companion}]

    @cached_property
    def has_uff(self) -> bool:
        """If not, the model goes on as ONNX alone."""
        if "expect" in self.settings:
            return True
        try:
            self.uff()
        except ModelError:
            self.onnx()  # it fails in the same way, unless the fault is UFF's alone
            return False
        return True

    def uff(self, tensorrt: str | None = None) -> Converted:
        return self._uff

    @cached_property
    def _uff(self) -> Converted:
        return self.write_uff(self.request)

    def write_uff(self, request: Request) -> Converted:
        from enginesmith.base import progress

        def make(folder: Path) -> Signature:
            with progress.activity("Converting to UFF"):
                return self.runner.call(conversion.convert, self.graph_file, folder / UFF, request, writes=folder / UFF)

        return Converted.of(self.store.stage("uff", self.key(request), make), UFF)

    def export_job(self) -> export.Job | None:
        return self.job_for(OnnxOptions()) if self.onnx().signature["converter"] == "builtin" else None

    def job_for(self, options: OnnxOptions) -> export.Job:
        limits = options.plugin_limits or self.accepts_limits
        return export.Job(self.graph_file, self.request, **options._replace(plugin_limits=limits)._asdict())

    def job_from_uff(self, options: OnnxOptions) -> export.Job:
        """For a model whose edits only its UFF holds."""
        return export.uff_job(self.uff().path, self.uff().signature, self.request.plugins)._replace(**options._asdict())

    def write_onnx(self, options: OnnxOptions) -> Converted:
        from enginesmith.base import progress

        job = self.job_for(options)

        def make(folder: Path) -> Signature:
            with progress.activity("Converting to ONNX"):
                return self.runner.call(export.convert, job, folder / ONNX, writes=folder / ONNX)

        written = Converted.of(self.store.stage("onnx", self.job_key(job), make), ONNX)
        return (
            written._replace(signature=_with_meaning(written.signature, self.uff().signature))
            if job.is_uff
            else written
        )

    def job_key(self, job: export.Job) -> Mapping[str, Any]:
        return job._asdict() | {"source": self.store.digest(job.source), "request": self.key(job.request)}


def _with_meaning(onnx: Signature, uff: Signature) -> Signature:
    """The signature of ONNX that was made from a UFF file, with what that file does not tell."""
    result = onnx.copy()
    result["family"], result["outputs"] = uff["family"], uff["outputs"]
    result["preprocessing"], result["reference"] = uff["preprocessing"], uff["reference"]
    for ours, theirs in zip(result["inputs"], uff["inputs"], strict=True):
        ours["sample_range"] = theirs["sample_range"]
    return result
