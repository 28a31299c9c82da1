import gzip
import json
import shutil
from types import SimpleNamespace

import pytest

from enginesmith import tasks
from tests.backends.uff.support import Sketch


@pytest.fixture
def task(capsys):
    """Run a task in this process. Returns its status, its text and, with --json, its result."""

    def run(*words):
        status = tasks.main(list(map(str, words)))
        out, err = capsys.readouterr()
        assert "itself failed" not in err, err
        return SimpleNamespace(status=status, text=out + err, result=json.loads(out) if "--json" in words else None)

    return run


@pytest.fixture
def check(task, tmp_path):
    """The findings for a file or a sketch, by code. The status must follow from them."""

    def check(model, *words, suffix=".uff"):
        path = model.save(tmp_path / f"sketch{suffix}") if isinstance(model, Sketch) else model
        done = task("check", path, "--json", *words)
        found = {}
        for finding in done.result["findings"]:
            found.setdefault(finding["code"], []).append(finding)
            assert all(finding[key] for key in ("cause", "tensorrt_message", "fix")), finding
        errors = {code for code, group in found.items() if group[0]["severity"] == "error"}
        assert "--fix" in words or done.status == bool(errors)
        return SimpleNamespace(**vars(done), found=found, errors=errors)

    return check


@pytest.fixture
def unpack(shared, tmp_path):
    """A full-size model. They are large, so each is removed after its test."""
    made = []

    def unpack(name):
        made.append(tmp_path / name.rpartition("/")[2])
        with gzip.open(shared / "models" / f"{name}.gz") as packed, open(made[-1], "wb") as plain:
            shutil.copyfileobj(packed, plain, 1 << 22)
        return made[-1]

    yield unpack
    for path in [*made, *tmp_path.glob("*.uff")]:
        path.unlink(missing_ok=True)
