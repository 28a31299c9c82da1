"""The samples that converted models and engines are checked on, from the user's data or made up."""

from pathlib import Path
from typing import Literal

from enginesmith.base.errors import ModelError
from enginesmith.catalogue import plugin_limits
from enginesmith.contract.records import EngineSettings
from enginesmith.contract.settings import Limits, complete
from enginesmith.contract.signature import Preprocessing, Signature
from enginesmith.evaluation import output_hints, reference, state
from enginesmith.sources.base import Source


class Sampler:
    def __init__(self, source: Source, settings: EngineSettings, data: Path | None) -> None:
        """`data` holds the user's inputs, if there are any."""
        self.source, self.store, self.settings, self.data = source, source.store, settings, data

    @property
    def limits(self) -> Limits:
        """Those for comparing two results in FP32."""
        settings = complete(self.settings | {"precision": "fp32"})
        return Limits(settings["tolerance"], settings["stated"])

    def preprocessing(self, signature: Signature) -> Preprocessing | None:
        return self.settings.get("preprocessing") or signature["preprocessing"]

    def judged(self, signature: Signature) -> Signature:
        """The signature, with all that is known of what its outputs are for."""
        return output_hints.added(self.source, signature)

    def with_results(self, signature: Signature, limited: bool = False) -> Path:
        """Inputs with the original model's outputs. If `limited`, it runs under the signature's plugins' limits."""
        wanted = plugin_limits.applied(signature) if limited else plugin_limits.ignored(signature)
        inputs = self.data and self.prepared("samples", self.data, signature)
        return reference.reference(
            self.store, self.source.original, wanted | {"preprocessing": self.preprocessing(signature)}, inputs
        )

    def loss_to_limits(self, signature: Signature) -> str | None:
        """How the original model's results on the samples change under the limits of the signature's plugins."""
        if not plugin_limits.of(signature):
            return None
        paths = self.with_results(signature), self.with_results(signature, limited=True)

        def measure(_: Path) -> str | None:
            from enginesmith.contract import compare, sample_file

            whole, limited = (sample_file.read(str(path)).outputs for path in paths)
            report = compare.compare(signature, whole, limited, *self.limits)
            return report["problem"] if report["passed"] is False else None

        key = [list(map(self.store.digest, paths)), signature["outputs"], self.limits]
        return self.store.stage("limits", key, measure).result

    def for_engine(self, signature: Signature) -> Path:
        """Like `with_results`. An engine takes long to build, so samples that none could pass on are refused."""
        path, judged = self.with_results(signature, self.source.accepts_limits), self.judged(signature)

        def check(_: Path) -> None:
            from enginesmith.contract import compare, sample_file

            expected = sample_file.read(str(path)).outputs
            if problem := compare.unusable(expected) or compare.inconclusive(judged, expected):
                raise ModelError(f"The model is not verified, so no engine is built. {problem}")

        self.store.stage("samples-check", [self.store.digest(path), judged["outputs"]], check)
        if not self.source.accepts_limits and (loss := self.loss_to_limits(signature)):
            raise ModelError(plugin_limits.refusal(signature, loss))
        return path

    def prepared(self, use: Literal["samples", "calibration"], data: Path, signature: Signature) -> Path:
        """The user's data, as the model takes it."""
        preprocessing = self.preprocessing(signature)

        def write(stateless: Signature, path: Path) -> None:
            from enginesmith.evaluation.user_data import Data

            found = Data(f"engine.{use}", data, stateless, preprocessing)
            (found.write_samples if use == "samples" else found.write_calibration)(path)

        key = [
            use,
            self.store.digest(data),
            signature["inputs"],
            signature["outputs"],
            signature.get("state"),
            preprocessing,
        ]
        return (
            self.store.stage(
                "inputs", key, lambda folder: state.write_with_state(signature, write, folder / "data.npz")
            ).folder
            / "data.npz"
        )
