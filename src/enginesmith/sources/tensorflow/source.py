"""What the kinds of model that become a frozen graph have in common."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from enginesmith.base.errors import ModelError
from enginesmith.graph.request import Request
from enginesmith.sources.base import Converted, OnnxOptions
from enginesmith.sources.graph_source import UFF, GraphSource

if TYPE_CHECKING:
    from enginesmith.backends.onnx import export
    from enginesmith.recipe.locks import ToolchainRecord
    from enginesmith.sources.base import Original
    from enginesmith.sources.model_file import ModelFile
    from enginesmith.sources.tensorflow.original import Frozen
    from enginesmith.store.fetch import InputRecord


class TensorFlowSource(GraphSource):
    is_tensorflow = True

    @abstractmethod
    def freeze(self) -> Frozen: ...

    @cached_property
    def frozen(self) -> Frozen:
        from enginesmith.sources.tensorflow import definitions

        frozen = self.freeze()
        definitions.require_locked(self.store, frozen.read, self.context.pinned)
        return frozen

    @property
    def is_edited(self) -> bool:
        """Whether the outputs may be names that only the graph after surgery has."""
        return bool(self.settings.get("surgery")) or "config" in self.context.converter.settings

    @property
    def shown(self) -> dict[str, str]:
        """What messages call each file."""
        return {key: str(at.member or at.path or at.shown) for key, at in self.context.recipe.inputs.items()}

    @property
    def graph_file(self) -> Path:
        return self.frozen.path

    def frozen_graph(self) -> tuple[Path, list[str]]:
        return self.frozen.path, self.frozen.outputs

    def complete(self, request: Request) -> Request:
        return request._replace(outputs=self.frozen.outputs)

    @property
    def notes(self) -> list[str]:
        return list(self.frozen.notes)

    def files_read(self) -> dict[str, InputRecord]:
        from enginesmith.sources.tensorflow import definitions

        return definitions.records(self.store, self.frozen.read)

    @property
    def original(self) -> Original:
        from enginesmith.sources.tensorflow.original import TensorFlowOriginal

        return TensorFlowOriginal(self.runner, self.toolchain, self.frozen.model)

    def model_file(self) -> ModelFile:
        from enginesmith.sources.tensorflow.graph_file import GraphFile

        return GraphFile(self.graph_file, self.request)

    def default_toolchain(self) -> str:
        from enginesmith import toolchains

        return toolchains.DEFAULT

    def toolchain_record(self) -> ToolchainRecord:
        record = super().toolchain_record()
        if self.context.converter.name == "nvidia":
            from enginesmith.sources.tensorflow import nvidia

            theirs = nvidia.packages(
                self.store, self.runner, self.toolchain, self.context.converter.settings, self.files
            )
            record["packages"] = record["packages"] | theirs.result["packages"]
            record["sha256"] = record["sha256"] | theirs.result["sha256"]
        return record

    @cached_property
    def has_uff(self) -> bool:
        if self.context.converter.name == "nvidia" or "expect" in self.settings:
            return True
        return not self._obstacle(look=False) and super().has_uff

    def write_uff(self, request: Request) -> Converted:
        if self.context.converter.name != "nvidia":
            return self._with_state(super().write_uff(request))
        from enginesmith.sources.tensorflow import nvidia

        model = self.graph_file, request, self.context.converter.settings, self.files
        return self._with_state(Converted.of(nvidia.convert(self.store, self.runner, self.toolchain, *model), UFF))

    def job_for(self, options: OnnxOptions) -> export.Job:
        return self.job_from_uff(options) if "config" in self.context.converter.settings else super().job_for(options)

    def write_onnx(self, options: OnnxOptions) -> Converted:
        """With the built-in converter or, for a graph that it cannot express, with tf2onnx."""
        if (reason := self._obstacle(look=False)) is None:
            try:
                return self._with_state(super().write_onnx(options))
            except ModelError:
                if (reason := self._obstacle()) is None:
                    raise
        from enginesmith.sources import onnx_passes
        from enginesmith.sources.tensorflow import tf2onnx

        written = tf2onnx.convert(self.store, self.runner, self.graph_file, self.request, reason)
        return self._with_state(onnx_passes.with_batch(self.store, written, options.batch))

    def _obstacle(self, look: bool = True) -> str | None:
        """Why the graph needs tf2onnx, if it does. Without `look`, only an earlier finding is returned."""
        from enginesmith.backends.onnx import export

        job = self.job_for(OnnxOptions())
        key = self.job_key(job)
        entry = (
            self.store.stage("route", key, lambda _: export.obstacle(job)) if look else self.store.find("route", key)
        )
        return entry.result if entry else None

    def _with_state(self, converted: Converted) -> Converted:
        state = self.frozen.state
        return converted._replace(signature=converted.signature | {"state": dict(state)}) if state else converted
