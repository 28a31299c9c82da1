"""Secrets in URLs, and this machine's paths, are neither printed nor stored."""

import inspect
import json
from pathlib import Path

import pytest

from enginesmith.base import portable
from enginesmith.tasks import all_tasks, main
from enginesmith.tasks.command import dashed
from tests.services.docker import free_port
from tests.sharing.test_releases import tree

pytestmark = pytest.mark.usefixtures("local")
SECRET = "hunter2"


def calls(url):
    """Every task, with the URL in each of its arguments and options in turn."""
    for task in all_tasks().values():
        parameters = inspect.signature(task.function).parameters.values()
        arguments = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        usual = dict.fromkeys(arguments, "net.yaml") | ({"url": "repo"} if "url" in arguments else {})
        for each in parameters:
            if each.name in arguments:
                yield [task.name, *(usual | {each.name: url}).values()]
            elif each.name not in ("words", "command"):
                yield [task.name, *usual.values(), f"--{dashed(each.name)}={url}"]


@pytest.mark.parametrize("form", ["ftp://me:{}@HOST/a.pb", " ftp://{}@HOST/a", "file://me:a {}@HOST/a?key={}"])
def test_no_task_prints_or_stores_a_secret(form, run, write_recipe, capsys):
    url = form.replace("{}", SECRET).replace("HOST", f"127.0.0.1:{free_port()}")
    for words in [[url], *calls(url)]:
        if any(word.startswith("--target") for word in words) and words[0] != "doctor":
            continue  # one function reads all targets
        assert main(words) == 2, words
        assert SECRET not in "".join(capsys.readouterr()), words
    assert SECRET not in str(list(Path().rglob("*")))


@pytest.mark.parametrize("form", ["ssh://me@HOST/a?key={}", "docker://me:{}@HOST/image", "ssh://me:a/{}@HOST"])
def test_a_target_with_a_secret_is_refused(form, run):
    url = form.format(SECRET).replace("HOST", f"127.0.0.1:{free_port()}")
    assert SECRET not in run("doctor", "--target", url, status=2).stderr


def test_a_url_under_path_is_refused(run, write_recipe):
    write_recipe(source=f"{{frozen: {{graph: {{path: 'http://me:{SECRET}@127.0.0.1:{free_port()}/a.pb'}}}}}}")
    message = run("uff", "net.yaml", status=2).stderr
    assert "Put it under `url`" in message and SECRET not in message


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_no_absolute_path_is_recorded_and_an_older_lock_with_one_reproduces(prefix, run, write_recipe, tmp_path):
    write_recipe(source=f"{{frozen: {{graph: '{prefix}{tmp_path}/net.pb'}}}}")
    run("lock", "net.yaml")
    run("onnx", "net.yaml")
    run("publish", "artifacts/net", "repo", "--unverified")
    assert [name for name, content in tree(".").items() if bytes(tmp_path) in content] == [Path("net.yaml")]
    lock = json.loads(Path("net.lock").read_text())
    lock["inputs"]["source.frozen.graph"]["source"] = f"{prefix}{tmp_path}/net.pb"
    Path("net.lock").write_text(json.dumps(lock))
    assert run("reproduce", "net.yaml", "--json").json["reproduced"]


def test_paths_leave_messages_and_engine_records_and_node_names_stay(tmp_path):
    (tmp_path / "my models").mkdir()
    library = f"{tmp_path}/my models/nms.so"
    record = {
        "error": f"Could not load '{library}' (see {tmp_path}/gone/since/a.log) at /model/conv or scope/tmp/x",
        "notes": [f"file://{tmp_path}/net.pb is 1/2"],
        "libraries": [library, "./plugins/00/a.so"],
        "trtexec": f"/usr/src/tensorrt/bin/trtexec '--plugins={library}'",
        "name": "/tmp/output",
    }
    assert portable.document(record) == {
        "error": "Could not load 'nms.so' (see a.log) at /model/conv or scope/tmp/x",
        "notes": ["net.pb is 1/2"],
        "libraries": ["nms.so", "./plugins/00/a.so"],
        "trtexec": "/usr/src/tensorrt/bin/trtexec --plugins=nms.so",
        "name": "/tmp/output",
    }
