"""The tutorial and the examples' READMEs. A `text` block is part of what the `sh` block before it prints."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from enginesmith.base import paths

EXAMPLES = paths.shipped("examples")
PAGES = [paths.shipped("docs") / "tutorial.md", *sorted(EXAMPLES.glob("*/README.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.parent.name)
def test_its_commands_work(page, board, tmp_path):
    folder = shutil.copytree(page.parent, tmp_path / page.parent.relative_to(EXAMPLES.parent))
    (tmp_path / "models").symlink_to(paths.shipped("models"))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "python3").symlink_to(python := board(tensorrt="8.5.2.2"))
    search = os.pathsep.join([str(tmp_path / "bin"), str(Path(sys.executable).parent), os.defpath])
    settings = os.environ | {"PATH": search, "ENGINESMITH_TENSORRT_PYTHON": python}
    blocks, printed = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL), ""
    assert {kind for kind, _ in blocks} == {"sh", "text"}
    for kind, content in blocks:
        if kind == "sh":
            done = subprocess.run(["sh", "-ec", content], cwd=folder, env=settings, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            printed = done.stdout
        else:
            assert [line for line in content.splitlines() if line not in printed] == [], printed
