"""The Python API, as docs/api.md describes it."""

import inspect
import json
import logging
import subprocess
import sys

import pytest

import enginesmith
from enginesmith.tasks import all_tasks
from tests.conftest import ROOT

pytestmark = pytest.mark.usefixtures("local")
RENAMED = {"store": "list_store", "toolchains": "list_toolchains"}
INTERACTIVE = {"test", "toolchain-shell"}


def test_importing_it_loads_nothing_else():
    code = "import sys; before = set(sys.modules); import enginesmith; print(*sorted(set(sys.modules) - before))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.partition(".")[0] for name in loaded} <= {"enginesmith", "importlib", "warnings"}
    assert len(loaded) < 10


@pytest.mark.parametrize("task", sorted(all_tasks().keys() - INTERACTIVE))
def test_each_task_is_a_documented_function_with_the_same_options(task):
    name = RENAMED.get(task, task.replace("-", "_"))
    function, options = getattr(enginesmith, name), inspect.signature(all_tasks()[task].function).parameters
    assert name in enginesmith.__all__ and function.__doc__ and f"`{name}" in (ROOT / "docs/api.md").read_text()
    assert inspect.signature(function).parameters.keys() == options.keys() - {"json", "shapes"}


def test_it_prints_nothing_and_returns_what_json_prints(run, write_recipe, tmp_path, capsys, caplog, fresh_cache):
    with caplog.at_level(logging.INFO, "enginesmith"):
        built = enginesmith.build(tmp_path / "net.yaml")
        converted = enginesmith.convert(tmp_path / "net.pb", "net.uff", output="conv", input={"image": (4, 4, 1)})
        checked = enginesmith.check("net.uff", jetpack="4.6")
    assert capsys.readouterr() == ("", "") and "Converting to UFF" in caplog.messages
    assert built["verification"]["model.onnx"]["passed"] and (built["folder"] / "model.uff").is_file()
    assert [each["name"] for each in converted["outputs"]] == ["conv"]
    assert json.loads(json.dumps(built, default=str)) == run("build", "net.yaml", "--json").json
    assert checked == run("check", "net.uff", "--jetpack", "4.6", "--json").json


def test_an_error_carries_the_record(run, write_recipe, write_graph):
    enginesmith.convert(write_graph("other.pb", weight=0.6), "other.onnx")
    with pytest.raises(enginesmith.ModelError, match="disagrees") as caught:
        enginesmith.verify("net.yaml", file="other.onnx")
    assert (caught.value.status, caught.value.result["passed"]) == (1, False)


@pytest.mark.parametrize(
    ("call", "kind", "said"),
    [
        (lambda: enginesmith.build("absent.yaml"), "UsageError", "no recipe"),
        (lambda: enginesmith.convert("net.pb", "net.pb/x.uff"), "UsageError", "Check the path"),
        (lambda: enginesmith.convert("net.pb", "x.uff", input={"image": [0]}), "UsageError", "positive sizes"),
        (lambda: enginesmith.check("https://me:secret@127.0.0.1/m.uff"), "UsageError", "is a URL"),
        (lambda: enginesmith.doctor(target="ssh://me:secret@127.0.0.1"), "UsageError", "no password"),
    ],
)
def test_it_raises_the_documented_errors(run, write_recipe, call, kind, said):
    with pytest.raises(getattr(enginesmith, kind), match=said) as caught:
        call()
    assert "secret" not in str(caught.value)
