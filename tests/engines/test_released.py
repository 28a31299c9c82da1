"""What each release stored must open in this one.

released/VERSION.zip is a user's folder as that release left it, after `tune` and `publish` on the stand-in board.
"""

import json
import shutil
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
