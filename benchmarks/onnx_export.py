"""`convert` to ONNX against tf2onnx, the two results in onnxruntime, and Mask R-CNN's UFF to ONNX. Prints Markdown."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import measuring
import numpy as np
import onnxruntime
from measuring import Command
from side_by_side import ROOT, SCRIPTS, cases, unzipped

from enginesmith import toolchains
from enginesmith.backends.onnx import export
from enginesmith.formats.onnx.schema import OPSET
from enginesmith.runners.local import search_paths
from enginesmith.toolchains import environment

CLASSIFIERS = ["mobilenet", "resnet50"]
INFERENCES = 40  # for each run


def latencies(files: list[Path], shape: list[int], count: int) -> list[float]:
    """Median milliseconds on one thread. The files take turns, and must agree."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(file, options) for file in files]
    image = np.random.RandomState(0).rand(1, *shape).astype("float32")

    def infer(session: onnxruntime.InferenceSession) -> tuple[float, np.ndarray]:
        started = time.perf_counter()
        (result,) = session.run(None, {session.get_inputs()[0].name: image})
        return 1000 * (time.perf_counter() - started), result

    np.testing.assert_allclose(*(infer(session)[1] for session in sessions), atol=1e-4)
    rounds = [[infer(session)[0] for session in sessions] for _ in range(count)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def classifiers(scratch: Path, runs: int) -> None:
    prefix, files = environment.ensure(toolchains.load("tf2onnx")), [scratch / "theirs.onnx", scratch / "ours.onnx"]
    measuring.header("pb to ONNX", "tf2onnx, s", "enginesmith, s", "Faster", "tf2onnx's file, ms", "Ours, ms")
    for case in cases(CLASSIFIERS, scratch, scratch):
        signature = export.convert(export.Job(case.pb), files[1])
        (given,), (result,) = signature["inputs"], signature["outputs"]
        words = ["--graphdef", case.pb, "--output", files[0], "--opset", str(OPSET)]
        words += ["--inputs", f"{given['name']}:0", "--outputs", f"{result['name']}:0"]
        commands = [
            Command(
                [prefix / "bin" / "python", "-m", "tf2onnx.convert", *words], search_paths(prefix), files[0].unlink
            ),
            Command([SCRIPTS / "enginesmith", "convert", case.pb, files[1]], before=files[1].unlink),
        ]
        files[0].touch()
        theirs, ours = measuring.side_by_side(commands, runs)
        times = (f"{value:.2f}" for value in latencies(files, given["shape"], runs * INFERENCES))
        measuring.row(case.name, theirs, ours, f"{theirs.seconds / ours.seconds:.1f}x", *times)


def mask_rcnn(models: Path, scratch: Path, runs: int) -> None:
    uff, onnx = unzipped(models / "mask_rcnn" / "good_3049.uff.gz", scratch / "model.uff"), scratch / "mask_rcnn.onnx"
    command = Command([SCRIPTS / "enginesmith", "convert", uff, onnx], before=lambda: onnx.unlink(missing_ok=True))
    (figures,) = measuring.side_by_side([command], runs)
    measuring.header("UFF to ONNX", "MB", "enginesmith, s", "MiB")
    measuring.row("mask_rcnn", f"{uff.stat().st_size / 1e6:.0f}", figures, round(figures.mebibytes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, default=ROOT.parent / "shared" / "models", help="the detectors' folder")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    print(f"{measuring.machine()}, onnxruntime {onnxruntime.__version__}. Medians of {options.runs} runs.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{scratch}/bytecode"}
        classifiers(Path(scratch), options.runs)
        mask_rcnn(options.models, Path(scratch), options.runs)


if __name__ == "__main__":
    main()
