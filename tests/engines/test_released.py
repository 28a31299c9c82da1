"""What each release stored must open in this one.

released/VERSION.zip is a user's folder as that release left it, after `tune` and `publish` on the stand-in board.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(params=sorted(Path(__file__).with_name("released").glob("*.zip")), ids=lambda path: path.stem)
def old(request, project, board):
    shutil.unpack_archive(request.param, project.folder)
    project.targets(board=board(gpu="Xavier"))
    return project


def test_its_lock_still_reproduces_and_tunes(old):
    assert old.run("reproduce", "relu.yaml", "--json")["reproduced"]
    (pinned,) = json.loads((old.folder / "relu.lock").read_text())["engines"].values()
    record = old.build()
    assert pinned["tuned"]["settings"].items() <= record["settings"].items()
    assert old.plan_facts(record)["timings"] == next((old.folder / "relu.timing").iterdir()).read_text()


def test_its_published_build_downloads_and_can_be_published_again(old):
    manifest = old.run("download", "repository", "relu", "--version", "1.0", "--target", "board", "--json")
    assert manifest["engines"][0]["settings"]["precision"] == "fp16"
    assert (old.results / "engines" / "local" / "model.engine").is_file()
    old.run("publish", old.results, "repository", "--version", "1.1")
    assert old.run("download", "repository", "relu", "--json")["artifacts"] == manifest["artifacts"]


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_its_bundle_runs_and_its_results_are_built_over(release, project, board, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("released") / f"{release}.zip", project.folder)
    python = board(gpu="Xavier")
    record = json.loads(
        subprocess.check_output([python, project.results / "relu.bundle.zip", tmp_path / "out", "--json"])
    )
    assert (record["verification"]["passed"], record["settings"]["precision"]) == (True, "fp16")
    assert project.run("publish", project.results, "repository", "--version", "1.1", "--json")["verified"]
    project.targets(local=python)
    files = {project.results / name for name in project.build("local")["files"]}
    assert files == {path for path in (project.results / "engines").rglob("*") if path.is_file()}
    project.run("bundle", "relu.yaml")
