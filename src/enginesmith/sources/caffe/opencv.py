"""Runs a Caffe model with OpenCV, to get what an engine must give."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from enginesmith.contract.records import Arrays
from enginesmith.contract.signature import Signature
from enginesmith.graph.request import Request
from enginesmith.runners import Runner
from enginesmith.sources.base import Original, Probes
from enginesmith.store.cache import Store
from enginesmith.toolchains import Toolchain

SCORE = 2  # the column


class OpenCvOriginal(Original):
    pixel_scale_is_unknown = True

    def __init__(
        self, runner: Runner, toolchain: Toolchain, prototxt: Path, request: Request, files: Mapping[str, Path]
    ) -> None:
        """`files` are those of the recipe's `source`, by key."""
        self.runner, self.toolchain, self.runs_in = runner, toolchain, toolchain.name
        self.prototxt, self.request, self.files = prototxt, request, files

    def key(self, store: Store) -> list[Any]:
        digests = {name: store.digest(path) for name, path in self.files.items()}
        return [digests, self.request._asdict() | {"companion": None}, self.toolchain.digest]

    def run(self, signature: Signature, inputs: Arrays) -> Arrays:
        return self.fetch(inputs)

    def probe(self, signature: Signature, sample: Arrays, places: Probes) -> dict[str, tuple[Sequence[int], Any]]:
        blobs = self.fetch(sample, list(places.sizes))
        return {name: (blob.shape, blob.ravel()[places.places(blob.size)]) for name, blob in blobs.items()}

    def fetch(self, given: Arrays, nodes: Sequence[str] | None = None) -> Arrays:
        """The values of these nodes, or of the outputs, for a batch of inputs.

        Each has a first axis for the samples. Nodes that hold none of Caffe's blobs are left out.
        """
        import numpy as np

        from enginesmith.formats.caffe import weights
        from enginesmith.lowering.caffe import for_opencv, reader

        model = reader.load(self.prototxt, self.request)
        inferred, held = model.builder.inferred, for_opencv.fetchable(model)
        wanted = [node for node in (model.graph.outputs if nodes is None else nodes) if node in held]
        job, count = for_opencv.describe(model, wanted), len(next(iter(given.values())))
        with tempfile.TemporaryDirectory(prefix="enginesmith-") as scratch:
            inputs = {"feeds": Path(scratch, "feeds.npz"), "weights": Path(scratch, "weights.caffemodel")}
            inputs |= {
                entry["file"]: self.files[entry["file"]] for entry in job["stand_ins"].values() if "file" in entry
            }
            shapes = {name: (count, *shape) for name, (_, shape) in job["feeds"].items()}  # some only lend their size
            np.savez(inputs["feeds"], *(given.get(name, np.zeros(shape, "float32")) for name, shape in shapes.items()))
            weights.write(for_opencv.weights(model), inputs["weights"])
            self.runner.run(self.toolchain, "opencv_reference", job, inputs, Path(scratch, "out"))
            with np.load(Path(scratch, "out", "fetched.npz")) as file:
                fetched = {node: [file[f"{at}/{n}"] for at in range(count)] for n, node in enumerate(wanted)}
        results = {}
        for node, values in fetched.items():
            item = inferred.item(node)
            if model.builder.is_detections(node):
                values = [_as_rows(found, at, item[-2]) for at, found in enumerate(values)]
            results[node] = np.reshape(values, (count, *(item[1:] if item[0] == 1 else item)))
        return results


def _as_rows(found: Any, image: int, keep: int) -> Any:
    """DetectionOutput's rows as NMS_TRT gives them: the best first, inside the image, and then unused ones."""
    import numpy as np

    found = found.reshape(-1, found.shape[-1])
    found = found[found[:, SCORE] > 0]
    rows = np.zeros((keep, found.shape[1]), "float32")
    rows[:, 1] = -1
    rows[: len(found)] = found[np.argsort(-found[:, SCORE], kind="stable")]
    rows[:, 0], rows[:, 3:] = image, rows[:, 3:].clip(0, 1)
    return rows
