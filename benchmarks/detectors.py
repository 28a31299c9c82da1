"""Builds each detector with seeded weights, and prints how many of TensorFlow's detections its engine gives.

It needs a GPU with TensorRT, here or on a target. Each engine takes one to three minutes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import measuring

ROOT = Path(__file__).resolve().parents[1]
SHARED, EXPORTS = ROOT.parent / "shared", ROOT / "tests" / "plugins" / "exports"
ZOO = ("mobilenet_v1", "mobilenet_v2", "inception_v2", "mobilenet_v1_512")
MODELS = {
    "mask_rcnn": SHARED / "models" / "mask_rcnn" / "frozen.pb.gz",
    **{name: SHARED / "models" / "ssd" / f"{name}.pb.gz" for name in ZOO},
    **{name: EXPORTS / f"{name}.pb.gz" for name in ("ssdlite", "oblong", "softmax", "fpn")},
}


def check(name: str, batch: int, folder: Path, options: list[str]) -> None:
    """A build compares its engine with TensorFlow on two different images: `batch` at a time, and singly."""
    recipe = folder / "detector.yaml"
    recipe.write_text(
        json.dumps({"format": 1, "source": {"frozen": {"graph": "model.pb"}}, "engine": {"batch": batch}})
    )
    command = [sys.executable, "-m", "enginesmith", "build", recipe, "--out", folder, "--json", *options]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    engines = [] if done.returncode else json.loads(done.stdout).get("engines", [])
    if not engines:
        sys.exit(f"{name} gave no verified engine. If this machine has no GPU, name a --target.")
    verification = engines[0]["verification"]
    for size, reports in {1: verification.get("singly"), batch: verification["outputs"]}.items():
        rows = next(report for report in reports.values() if "matched" in report)
        measuring.row(name, size, rows["expected"], rows["found"], rows["matched"], f"{rows['error']:.1g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `enginesmith build`.")
    parser.add_argument("--only", action="append", choices=MODELS)
    arguments, options = parser.parse_known_args()
    measuring.header("Model", "Batch", "TensorFlow finds", "Engine finds", "The same", "Largest score error")
    for name in arguments.only or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            seed = [sys.executable, SHARED / "tools" / "seed_weights.py", MODELS[name], Path(folder, "model.pb")]
            subprocess.run(seed, check=True)
            check(name, 1 if name == "mask_rcnn" else 2, Path(folder), options)


if __name__ == "__main__":
    main()
