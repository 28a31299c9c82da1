"""A UFF file from any converter. With no original model, the file is its own reference."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith.backends.onnx import export
from enginesmith.base.errors import UsageError
from enginesmith.sources.base import Converted, OnnxOptions, Original
from enginesmith.sources.graph_source import UFF, GraphSource

if TYPE_CHECKING:
    from enginesmith.contract.records import Arrays
    from enginesmith.contract.signature import Signature
    from enginesmith.graph.request import Request
    from enginesmith.recipe.fields import Section
    from enginesmith.sources.drafting import Drafter
    from enginesmith.sources.model_file import ModelFile
    from enginesmith.store.cache import Store


class UffSource(GraphSource):
    kind, title, main_key = "uff", "a UFF file", "graph"
    suffixes = (".uff",)
    ranks = {suffixes: 90}
    reference_name = "the source UFF file's own meaning"

    @staticmethod
    def schema() -> type[Section]:
        from enginesmith.recipe.fields import File, Section

        class Uff(Section):
            """A UFF file from any converter. With no original model, it is compared with its own meaning."""

            graph: File
            """The .uff file."""

        return Uff

    @classmethod
    def draft(cls, drafter: Drafter) -> None:
        import tempfile

        from enginesmith.sources.uff import repair

        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            signature = repair.convert(drafter.take("graph", drafter.location), Path(scratch, UFF), drafter.request)
        drafter.draft.family = signature["family"]
        drafter.adopt(signature)

    @classmethod
    def open(cls, path: Path, request: Request) -> ModelFile:
        from enginesmith.sources.uff.uff_file import UffFile

        return UffFile(path, request)

    @classmethod
    def convert(cls, path: Path, destination: Path, request: Request, runner: str | None) -> Mapping[str, Any]:
        from enginesmith.sources.uff import repair

        if destination.suffix.lower() != ".onnx":
            raise UsageError(f"A UFF file can only become ONNX. End the name {destination} in .onnx.")
        job = export.Job(path, request, is_uff=True, screen=repair.screen)
        if runner in (None, "local"):
            return export.convert(job, destination)
        from enginesmith import runners

        return runners.choose(runner).call(export.convert, job, destination, writes=destination)

    @property
    def graph_file(self) -> Path:
        return self.files[self.section["graph"]]

    @property
    def has_uff(self) -> bool:
        return True

    def write_uff(self, request: Request) -> Converted:
        from enginesmith.base import progress

        def make(folder: Path) -> Signature:
            from enginesmith.sources.uff import repair

            with progress.activity("Checking the UFF file"):
                return self.runner.call(repair.convert, self.graph_file, folder / UFF, request, writes=folder / UFF)

        return Converted.of(self.store.stage("uff", ["repaired", self.key(request)], make), UFF)

    def job_for(self, options: OnnxOptions) -> export.Job:
        return self.job_from_uff(options)

    @property
    def original(self) -> Original:
        return OwnMeaning(export.Job(self.graph_file, self.request, is_uff=True))

    def model_file(self) -> ModelFile:
        return self.open(self.graph_file, self.request)


class OwnMeaning(Original):
    runs_in = "onnxruntime"

    def __init__(self, job: export.Job) -> None:
        self.job = job

    def key(self, store: Store) -> Any:
        return [store.digest(self.job.source), self.job.request._asdict()]

    def run(self, signature: Signature, inputs: Arrays) -> Arrays:
        import tempfile

        from enginesmith.backends.onnx import runtime

        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            export.convert(self.job, onnx := Path(scratch, "model.onnx"))
            return runtime.shaped(signature, runtime.run(onnx, inputs))
