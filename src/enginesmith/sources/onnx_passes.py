"""The stage that runs passes on a source's ONNX file."""

from contextlib import suppress
from pathlib import Path

from enginesmith.base import progress
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.sources.base import Converted
from enginesmith.store.cache import Store

FILE = "model.onnx"
LIMIT = 0.01  # as a share of the largest value: more than rounding, and less than mixed-up samples


def with_batch(store: Store, onnx: Converted, batch: int | None) -> Converted:
    """The file for an engine of this batch size, where the converter did not write it for one."""
    signature = onnx.signature
    if batch is None or any(entry.get("unbatched") for entry in (*signature["inputs"], *signature["outputs"])):
        return onnx

    def make(folder: Path) -> None:
        from enginesmith import passes
        from enginesmith.formats.onnx import reader
        from enginesmith.passes.batch_size import SetBatchSize

        with progress.activity(f"Setting the batch size to {batch}"):
            model = reader.load(onnx.path)
            stored = (reader.dims(reader.inputs(model)[0]) or [-1])[0]
            traced = signature["reference"].get("batch", stored if stored > 0 else None)
            passes.run(model, folder / FILE, [SetBatchSize(batch, traced)])
            if traced not in (None, batch):
                _require_same_results(onnx, folder / FILE, traced, batch)

    entry = store.stage("batch", [onnx.sha256, batch], make)
    return Converted(entry.folder / FILE, entry.digests[FILE], signature)


def _require_same_results(before: Converted, after: Path, traced: int, batch: int) -> None:
    """Not every size that comes from the batch can be told from the others, so the new file is tried."""
    import numpy as np

    from enginesmith.backends.onnx import runtime
    from enginesmith.contract.jobs.tensors import relative_errors

    random = np.random.RandomState(0)
    inputs = {
        entry["name"]: random.uniform(entry["sample_range"][0], entry["sample_range"][1], (2, *entry["shape"])).astype(
            entry["dtype"]
        )
        for entry in before.signature["inputs"]
    }
    wanted = runtime.run(before.path, inputs)
    with suppress(ModelError, ValueError), np.errstate(all="ignore"):
        found = runtime.run(after, inputs, mixed=True)
        if not any((relative_errors(values, found[name][:2]) > LIMIT).any() for name, values in wanted.items()):
            return
    raise UsageError(
        f"The model is fixed at batch {traced}, and does not give the same results at engine.batch {batch}. "
        "Make them equal, or export the model with an open batch axis."
    )
