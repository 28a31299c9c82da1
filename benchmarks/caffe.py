"""SSD512 from Caffe to ONNX, against the floor of reading, hashing and writing its weights. Prints Markdown.

With --engines, it builds and checks an engine for each network instead, and then times SSD512. That needs a GPU.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import measuring
from measuring import Command

from enginesmith.base import paths
from enginesmith.formats.caffe import weights
from enginesmith.graph.request import Request
from enginesmith.lowering.caffe import reader

ENGINESMITH = Path(sys.executable).with_name("enginesmith")
PROTOTXT = paths.shipped("models") / "ssd512.prototxt"
FLOOR = """
import hashlib, sys
content = open(sys.argv[1], "rb").read()
hashlib.sha256(content).digest()
open(sys.argv[2], "wb").write(content)
"""


def conversions(scratch: Path, runs: int) -> None:
    caffemodel, out = scratch / "ssd512.caffemodel", scratch / "out"
    seeding = [sys.executable, __file__, "--seed", caffemodel]  # apart, or its memory would count as its children's
    subprocess.run(seeding, check=True)

    def clear() -> None:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()

    stage = [ENGINESMITH, "onnx", "ssd512", "--weights", caffemodel, "--runner", "local", "--out", out]
    commands = {
        "Floor": [sys.executable, "-c", FLOOR, caffemodel, out / "copy"],
        "`convert` to ONNX": [ENGINESMITH, "convert", PROTOTXT, out / "model.onnx", "--with", caffemodel],
        "`convert` to UFF": [ENGINESMITH, "convert", PROTOTXT, out / "model.uff", "--with", caffemodel],
        "`onnx ssd512` with an empty cache: both files, stored and hashed": stage,
    }
    env = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{scratch}/pyc", "ENGINESMITH_CACHE": f"{out}/cache"}
    figures = measuring.side_by_side([Command(words, env, clear) for words in commands.values()], runs)
    print(f"{measuring.machine()}. Medians of {runs} runs, with the range.")
    measuring.header(f"SSD512, {caffemodel.stat().st_size / 1e6:.0f} MB", "Seconds", "Times the floor", "Peak MiB")
    for name, found in zip(commands, figures, strict=True):
        measuring.row(name, found, f"{found.seconds / figures[0].seconds:.1f}", round(found.mebibytes))


def engines(models: Path, scratch: Path, more: list[str]) -> int:
    """Each prototxt under `models` takes the caffemodel beside it, or else seeded weights."""
    recipes = ["slice-normalize"]
    for prototxt in sorted(models.resolve().glob("**/*.prototxt")):
        if "train" not in prototxt.name:
            caffemodel = next(prototxt.parent.glob("*.caffemodel"), None)
            source = {"prototxt": str(prototxt)} | ({"weights": str(caffemodel)} if caffemodel else {"seed": 0})
            recipe = {"format": 1, "source": {"caffe": source}, "engine": {"batch": 2, "library_tactics": False}}
            recipes.append(os.fspath(scratch / f"{prototxt.stem}.yaml"))
            Path(recipes[-1]).write_text(json.dumps(recipe))
    calls = [*(["engine", recipe] for recipe in recipes), ["bench", "ssd512"]]
    return max(subprocess.call([ENGINESMITH, *call, "--out", scratch, *more]) for call in calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options, such as --target, go to enginesmith.")
    parser.add_argument("--engines", type=Path, metavar="FOLDER", help="holds prototxts and their caffemodels")
    parser.add_argument("--seed", type=Path, metavar="FILE", help="only write SSD512's seeded caffemodel")
    parser.add_argument("--runs", type=int, default=9)
    options, more = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.seed:
            weights.write(reader.load(PROTOTXT, Request(caffe={"seed": 0})).builder.blob_lookup.used, options.seed)
        elif options.engines:
            sys.exit(engines(options.engines, Path(scratch), more))
        else:
            conversions(Path(scratch), options.runs)


if __name__ == "__main__":
    main()
