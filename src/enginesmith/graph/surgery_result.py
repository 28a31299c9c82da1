"""What surgery tells the rest of a conversion."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from enginesmith.contract.signature import Preprocessing
from enginesmith.graph.surgery import Surgeon


class SurgeryResult(NamedTuple):
    """The fields of the model's signature that only surgery knows."""

    family: str | None = None
    preprocessing: Preprocessing | None = None
    notes: Sequence[str] = ()
    reference: Mapping[str, Any] = {}  # see `sources.tensorflow.feeds`
    inputs: Mapping[str, dict[str, Any]] = {}  # by name, entries that override those of `signature.Input`
    outputs: Mapping[str, dict[str, Any]] = {}  # and of `signature.Output`
    limits: Sequence[str] = ()  # the notes that only hold where plugins do the work

    def without_limits(self) -> "SurgeryResult":
        reference = {key: value for key, value in self.reference.items() if key != "plugin_limits"}
        notes = [note for note in self.notes if note not in self.limits]
        return self._replace(notes=notes, reference=reference)

    def after(self, surgeon: Surgeon) -> "SurgeryResult":
        """The same under the names that the last edit left, with each new name traced to the original graph."""
        graph = surgeon.graph

        def current(entries: Mapping[str, Any]) -> dict[str, Any]:
            return {surgeon.follow(name): entry for name, entry in entries.items() if surgeon.follow(name) in graph}

        outputs = {name: entry for name, entry in current(self.outputs).items() if name in graph.outputs}
        for name, entry in outputs.items():
            if "of" in entry["compare"]:
                rows = surgeon.follow(entry["compare"]["of"])
                compare = {**entry["compare"], "of": rows} if rows in outputs else {"kind": "tensor"}
                outputs[name] = {**entry, "compare": compare}
        ends = {*(graph.outputs or graph.nodes), *(node.name for node in graph if node.op == "Placeholder")}
        tensors = {new: old for new, old in surgeon.originals.items() if new != old and new in ends}
        reference = {**self.reference, "tensors": tensors}
        return self._replace(reference=reference, inputs=current(self.inputs), outputs=outputs)
