"""Mask R-CNN from .h5 to UFF: `build` against the script of NVIDIA's sampleUffMaskRCNN. Prints Markdown.

Besides the settings of side_by_side.py, it needs ENGINESMITH_MATTERPORT: a checkout of Matterport's Mask_RCNN with the
sample's patch applied.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

import h5py
import measuring
import numpy as np
from measuring import Command
from side_by_side import ROOT, SCRIPTS, in_toolchain, sample_config, setting, unzipped

from enginesmith.base import paths

# The sample fails unless Keras sees a GPU, and it imports scikit-image without using it. Neither change slows it.
LAUNCHER = """
import runpy, sys, types
import keras
keras.backend.tensorflow_backend._has_nchw_support = lambda: True
for name in "skimage", "skimage.color", "skimage.io", "skimage.transform":
    sys.modules[name] = types.ModuleType(name)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def retrain(weights: Path) -> None:
    """Give the file other weights, so that nothing made from it before can be used again."""
    with h5py.File(weights, "r+") as file:
        file["conv1/conv1/bias:0"][...] = np.random.default_rng().normal(size=64)


def commands(weights: Path, scratch: Path) -> list[Command]:
    config, cache, out = sample_config("sampleUffMaskRCNN"), scratch / "cache", scratch / "out"
    packages = os.pathsep.join(str(setting(name)) for name in ("ENGINESMITH_NVIDIA_UFF", "ENGINESMITH_MATTERPORT"))
    script = [config.with_name("mrcnn_to_trt_single.py"), "-w", weights, "-o", out / "model.uff", "-p", config]
    theirs = in_toolchain("-c", LAUNCHER, *script, PYTHONPATH=packages)
    build = ["build", "mask-rcnn", "--weights", weights, "--until", "uff", "--runner", "local", "--out", out]
    ours = Command([SCRIPTS / "enginesmith", *build], {"ENGINESMITH_CACHE": str(cache)})
    cache.mkdir()
    (cache / "toolchains").symlink_to(paths.environments_dir())

    def start_with_new_weights() -> None:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        retrain(weights)
        os.sync()  # so that no run waits for the disk to take the last one's files

    def start_from_nothing() -> None:
        shutil.rmtree(cache / "store", ignore_errors=True)
        start_with_new_weights()

    return [
        theirs._replace(before=start_from_nothing),
        ours._replace(before=start_from_nothing),
        ours._replace(before=start_with_new_weights),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, default=ROOT.parent / "shared" / "models", help="the detectors' folder")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    packed = options.models.absolute() / "mask_rcnn" / "weights.h5.gz"
    print(f"{measuring.machine()}. Medians of {options.runs} runs, with the range.")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        to_run = commands(unzipped(packed, scratch / "weights.h5"), scratch)
        (scratch / "work").mkdir()
        os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{scratch}/bytecode"}  # as if installed
        os.chdir(scratch / "work")  # the sample writes to the folder above
        figures = measuring.side_by_side(to_run, options.runs)
    names = "NVIDIA's sample script", "`build`, empty stage cache", "`build`, new weights"
    measuring.header("Mask R-CNN, h5 to UFF", "Seconds", "Faster", "Peak MiB")
    for name, found in zip(names, figures, strict=True):
        measuring.row(name, found, f"{figures[0].seconds / found.seconds:.1f}x", round(found.mebibytes))


if __name__ == "__main__":
    main()
