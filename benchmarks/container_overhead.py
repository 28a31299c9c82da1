"""What Docker adds to a stage: the digits recipe under each runner, on the engine that Docker's settings name."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import measuring
from measuring import Command

from enginesmith.base import paths

# Each task, and the store's folders to empty so that its own stage runs again and no other.
STAGES = {"freeze": ("trace", "freeze"), "uff": ("uff",)}


def command(cache: Path, task: str, runner: str) -> Command:
    def forget() -> None:
        for stage in STAGES[task]:
            shutil.rmtree(cache / "store" / stage, ignore_errors=True)

    words = [sys.executable, "-m", "enginesmith", task, "digits", "--runner", runner, "--out", cache / "out"]
    return Command(words, {"ENGINESMITH_CACHE": str(cache)}, forget)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    runs = parser.parse_args().runs
    print(f"{measuring.machine()}. Medians of {runs} runs, with the range.")
    measuring.header("Stage", "Local, s", "Docker, s", "Added, s")
    paths.environments_dir().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        Path(cache, "toolchains").symlink_to(paths.environments_dir())
        for task in STAGES:
            commands = [command(Path(cache), task, runner) for runner in ("local", "docker")]
            local, docker = measuring.side_by_side(commands, runs)
            measuring.row(task, local, docker, f"{docker.seconds - local.seconds:.2f}")


if __name__ == "__main__":
    main()
