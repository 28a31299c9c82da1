"""Every task, through both programs, on a small and a large model. Prints Markdown.

The small model is `digits`, and the large one Mask R-CNN with seeded weights. Each task stands beside its floor: a
Python process that reads and hashes the files that the task must read, and copies those that it must write.
With --gpu, the tasks that need TensorRT are timed instead, and their floor is bare_tensorrt.py.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import measuring
from measuring import Command

from enginesmith.base import paths
from enginesmith.targets.local import Local

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = Path(sys.executable).parent
QUICK_TUNING = "--seconds", "0", "--fallback-builds", "0"
FLOOR = """
import hashlib, shutil, sys
at = sys.argv.index("--")
for name in sys.argv[1:at]:
    with open(name, "rb") as file:
        digest = hashlib.sha256()
        while block := file.read(1 << 20):
            digest.update(block)
for index, name in enumerate(sys.argv[at + 1 :]):
    shutil.copyfile(name, f"fresh/{index}")
"""


class Case(NamedTuple):
    title: str
    words: list[str | Path]
    reads: list[Path] = []  # noqa: RUF012
    writes: list[Path] = []  # noqa: RUF012
    forgets: tuple[str, ...] = ()  # the stages that are removed from the store before each run
    bare: list[str] | None = None  # the arguments of bare_tensorrt.py, if that is the floor

    def floor(self) -> list[str | Path]:
        if self.bare is None:
            return [sys.executable, "-c", FLOOR, *self.reads, "--", *self.writes]
        return [Local("local", (), None).python, ROOT / "benchmarks" / "bare_tensorrt.py", *self.bare]


def cases(recipe: Path, h5: Path) -> Iterator[Case]:
    pb, uff, onnx = (Path("built", "model", f"model.{suffix}") for suffix in ("pb", "uff", "onnx"))
    stage: list[str | Path] = [recipe, "--out", "built"]
    yield Case("init", ["init", h5, "--out", "fresh/model.yaml"], [h5])
    yield Case("fetch", ["fetch", *stage], [h5], forgets=("digests",))
    yield Case("freeze, traced before", ["freeze", recipe, "--out", "fresh"], [h5], [pb], ("freeze",))
    yield Case("uff", ["uff", recipe, "--out", "fresh"], [pb], [pb, uff], ("uff",))
    yield Case("onnx", ["onnx", recipe, "--out", "fresh"], [pb], [pb, uff, onnx], ("onnx",))
    yield Case("convert to UFF", ["convert", pb, "fresh/model.uff"], [], [uff])
    yield Case("convert to ONNX", ["convert", uff, "fresh/model.onnx"], [], [onnx])
    yield Case("check", ["check", uff], [uff])
    yield Case("inspect", ["inspect", uff])
    yield Case("diff", ["diff", uff, uff], [uff, uff])
    yield Case("explain", ["explain", "log.txt"])
    yield Case("build, cached", ["build", *stage])
    yield Case("verify, cached", ["verify", *stage])
    yield Case("lock, cached", ["lock", *stage])
    yield Case("reproduce", ["reproduce", recipe], [h5, pb, uff, onnx], [pb, uff, onnx])
    yield Case("bundle", ["bundle", recipe, "--tensorrt", "8.5", "--out", "fresh"], [uff], [uff])
    yield Case("publish", ["publish", recipe, "fresh/shelf", "--out", "built"], [pb, uff, onnx], [pb, uff, onnx])
    yield Case("download", ["download", "shelf", "--out", "fresh"], [pb, uff, onnx], [pb, uff, onnx])
    yield Case("store", ["store"])
    yield Case("toolchains", ["toolchains"])


def gpu_cases(recipe: Path) -> Iterator[Case]:
    stage: list[str | Path] = [recipe, "--out", "fresh"]
    load, build = ["load", "built/model"], ["build", "built/model", "fresh/model.engine"]
    yield Case("doctor", ["doctor"], bare=[])
    yield Case("bench, engine built", ["bench", *stage, "--batch", "1", "--seconds", "0"], bare=load)
    yield Case("tune, engines built", ["tune", *stage, *QUICK_TUNING], bare=load)
    yield Case("engine, from its timing cache", ["engine", *stage], forgets=("engine", "verification"), bare=build)


def measure(h5: Path, runs: int, gpu: bool) -> dict[str, list[float]]:
    """For each task: the seconds through enginesmith, through invoke, and of the floor."""
    recipe, store = Path("model.yaml"), Path(os.environ["ENGINESMITH_CACHE"], "store")
    Path("log.txt").write_text("[I] Parsing\n" * 10000 + "Killed\n")
    steps: list[list[str | Path]] = [["init", h5, "--out", recipe]]
    if gpu:
        steps.append(["tune", recipe, *QUICK_TUNING, "--out", "built"])
    else:
        steps.append(["build", recipe, "--until", "verify", "--out", "built"])
        steps.append(["publish", recipe, "shelf", "--out", "built"])
    for words in steps:
        measuring.run(Command([SCRIPTS / "enginesmith", *words]))
    seconds = {}
    for case in gpu_cases(recipe) if gpu else cases(recipe, h5):

        def reset(case: Case = case) -> None:
            for folder in (Path("fresh"), *(store / name for name in case.forgets)):
                shutil.rmtree(folder, ignore_errors=True)
            os.mkdir("fresh")

        programs = [SCRIPTS / "enginesmith"], [SCRIPTS / "invoke", "--search-root", ROOT]
        commands = [Command([*program, *case.words], before=reset) for program in programs]
        commands.append(Command(case.floor(), before=reset))
        figures = measuring.side_by_side(commands, runs, warming=not gpu)  # tuning has warmed everything
        seconds[case.title] = [each.seconds for each in figures]
        print(h5, case.title, *(f"{each:.2f}" for each in seconds[case.title]), file=sys.stderr)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="holds models/ and tools/")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--store", type=lambda text: Path(text).resolve(), help="start from a copy of its entries")
    options = parser.parse_args()
    shared, installed, columns = options.shared.resolve(), paths.environments_dir(), []
    for large in (False, True):
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            os.mkdir("cache")
            os.symlink(installed, "cache/toolchains")
            if options.store:
                shutil.copytree(options.store, "cache/store", copy_function=os.link)
            os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{scratch}/bytecode"}
            os.environ |= {"ENGINESMITH_CACHE": f"{scratch}/cache", "ENGINESMITH_RUNNER": "local"}
            if large:
                seeding = [shared / "tools" / "seed_weights.py", shared / "models" / "mask_rcnn" / "weights.h5.gz"]
                subprocess.run([sys.executable, *seeding, "model.h5"], check=True)
            else:
                shutil.copy(paths.shipped("models") / "digits.h5", "model.h5")
            columns.append(measure(Path("model.h5"), options.runs, options.gpu))
    print(f"{measuring.machine()}. Seconds, as medians of {options.runs} runs.")
    measuring.header(
        "Task", *(f"{model}: {way}" for model in ("Small", "Large") for way in ("enginesmith", "invoke", "floor"))
    )
    for title in columns[0]:
        measuring.row(title, *(f"{seconds:.2f}" for column in columns for seconds in column[title]))


if __name__ == "__main__":
    main()
