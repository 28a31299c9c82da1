import json
import os
import shutil

import pytest

from enginesmith import runners, toolchains
from enginesmith.base import paths
from enginesmith.base.errors import HostError, ModelError, UsageError
from enginesmith.contract import versions
from enginesmith.runners import local
from enginesmith.workers import protocol


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a function's body as a worker."""
    workers = tmp_path / "package" / "workers"
    workers.mkdir(parents=True)
    workers.with_name("contract").symlink_to(paths.PACKAGE / "contract")
    shutil.copy(protocol.__file__, workers)
    monkeypatch.setattr(local, "WORKERS", workers)

    def run(body, **inputs):
        code = f"import os, sys, protocol\ndef work(request, inputs, out):\n    {body}\nprotocol.main(work)"
        (workers / "probe.py").write_text(code)
        return runners.choose("local").run(toolchains.load(toolchains.DEFAULT), "probe", {}, inputs, tmp_path / "out")

    return run


def test_nothing_of_the_host_reaches_a_worker(run, tmp_path, monkeypatch):
    body = "return [hash('a'), os.listdir(os.path.expanduser('~')), sys.getfilesystemencoding(), sorted(os.environ)]"
    plain = run(body)
    (tmp_path / ".keras").mkdir()
    hostile = {"HOME": tmp_path, "PYTHONHASHSEED": 7, "PYTHONHOME": tmp_path, "LC_ALL": "C", "KERAS_HOME": tmp_path}
    for name, value in hostile.items():
        monkeypatch.setenv(name, str(value))
    assert run(body) == plain
    assert plain[1:3] == [[], "utf-8"]
    assert run("return os.environ['CUDA_VISIBLE_DEVICES']") == ""


@pytest.mark.usefixtures("shown")
def test_files_go_in_and_out_and_the_log_is_shown(run, tmp_path, capsys):
    source = tmp_path / "mo dèl $x.h5"
    source.write_text("weights")
    run("print('é'); open(out + '/copy', 'w').write(open(inputs['model']).read())", model=source)
    assert (tmp_path / "out" / "copy").read_text() == "weights"
    assert "  é\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        ("raise protocol.Fault('Bad layer.')", ModelError, "^Bad layer.$"),
        ("raise protocol.Fault('Bad name.', 2)", UsageError, "^Bad name.$"),
        ("1 / 0", HostError, "probe step failed.*ZeroDivisionError"),
        ("bytearray(1 << 60)", HostError, "ran out of memory"),
        ("os.kill(os.getpid(), 9)", HostError, "lack of memory"),
        ("os.kill(os.getpid(), 4)", HostError, "needs AVX"),
        ("print('Check failed'); os.abort()", HostError, r"\(Aborted\). It last said:\nCheck failed"),
    ],
)
def test_each_end_of_a_worker_has_its_message(run, body, kind, message):
    with pytest.raises(kind, match=message):
        run(body)


def test_an_interrupt_stops_the_worker(run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run("open(out + '/pid', 'w').write(str(os.getpid())); os.kill(os.getppid(), 2); __import__('time').sleep(60)")
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "out" / "pid").read_text()), 0)


@pytest.mark.parametrize(
    ("pin", "version", "fits"),
    [("8.2", "8.2.1.8", True), ("1.14.0", "1.14.0+nv", True), ("3.1", "3.10.2", False), ("2.1.3", "2.1.3rc1", False)],
)
def test_pins_match_whole_numbers(pin, version, fits):
    assert (not versions.unmet_pins({"a": pin}, {"a": version})) == fits


def test_with_no_engine_the_local_runner_is_chosen_and_named(cli):
    done = cli("toolchain-versions", "--json")
    assert "Runner: local. No Docker engine is running at unix://" in done.stderr
    assert {"tensorflow": "1.14.0", "keras": "2.1.3"}.items() <= json.loads(done.stdout)["packages"].items()


def test_a_runner_that_was_asked_for_never_falls_back(cli):
    assert "Start Docker" in cli("toolchain-versions", "--runner", "docker", status=3).stderr
    assert "Start Docker" in cli("toolchain-versions", env={"ENGINESMITH_RUNNER": "docker"}, status=3).stderr
    assert "only as an image" in cli("toolchain-versions", "tensorrt8.5", "--runner", "local", status=2).stderr
    assert "Did you mean 'docker'" in cli("toolchain-versions", "--runner", "dokcer", status=2).stderr


def test_a_shell_has_the_toolchains_python(cli):
    words = "toolchain-shell", "--runner", "local", "--command", "python -V; exit 7"
    assert cli(*words, status=7).stdout.startswith("Python 3.7")
