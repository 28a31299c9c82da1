"""The file that `check`, `inspect` or `diff` was given."""

from pathlib import Path
from typing import NamedTuple

from enginesmith.base import files
from enginesmith.base.errors import UsageError
from enginesmith.checks.platform import Platform
from enginesmith.checks.uff import Checked
from enginesmith.formats.tensorflow import reader as tensorflow_reader
from enginesmith.formats.uff import reader as uff_reader
from enginesmith.graph.core import Graph
from enginesmith.graph.request import Request
from enginesmith.sources import suffixes


class ModelFile(NamedTuple):
    path: Path
    kind: str  # "uff", "frozen", "caffe" or "keras"
    request: Request
    route: str | None = None  # how a recipe's engine is built, if not from the built-in converter's UFF

    @classmethod
    def of(cls, path: Path, request: Request) -> "ModelFile":
        kind = suffixes.kind_of(path)
        if kind in ("checkpoint", "saved_model"):
            raise UsageError(f"Only TensorFlow reads {path}. Freeze it first: `enginesmith convert {path} model.pb`.")
        files.refuse_placeholder(path)
        if kind is None:
            raise UsageError(f"The name of {path} tells no format. Give a .uff, .pb, .h5 or .prototxt file.")
        if kind == "caffe":
            path, weights = suffixes.caffe_pair(path, request.companion)
            request = request._replace(companion=weights, caffe={}, shapes_only=True)
        return cls(path, kind, request)

    def graph(self) -> Graph:
        """The file's own nodes. A Caffe model's are UFF operations."""
        if self.kind == "uff":
            return uff_reader.read(self.path)
        if self.kind == "frozen":
            return tensorflow_reader.read(self.path)
        if self.kind == "keras":
            from enginesmith.formats.keras import layers

            return layers.read(self.path, self.request.companion)
        from enginesmith.backends import loading

        return loading.load(self.path, self.request).graph

    @property
    def lacks_weights(self) -> bool:
        """Zeros stand in for those of a prototxt that has no caffemodel."""
        return self.kind == "caffe" and not self.request.companion and (self.request.caffe or {}).get("seed") is None

    def as_uff(self) -> Graph:
        """What the built-in converter makes of it."""
        from enginesmith.backends import loading
        from enginesmith.backends.uff import translation

        if self.kind == "uff":
            return self.graph()
        if self.kind == "keras":
            raise UsageError(f"{self.path} compares only with another .h5 file. Convert it to .pb or .uff first.")
        return translation.translate(loading.load(self.path, self.request))[0]

    def check(self, target: Platform) -> Checked:
        """The findings, and what they do and do not cover."""
        from enginesmith.checks import coverage

        return coverage.complete(self._findings(target), self, target)

    def _findings(self, target: Platform) -> Checked:
        if self.kind == "uff":
            from enginesmith.checks import uff

            return uff.check(self.graph(), self.request, target)
        if self.kind == "keras":
            from enginesmith.checks import keras

            return Checked(keras.check(self.path, self.request))
        from enginesmith.checks import frozen

        return frozen.check(self.path, self.request, target)
