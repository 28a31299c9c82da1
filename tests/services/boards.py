"""Boards for the tests: real Python 3.6 and numpy, with the stand-in TensorRT and CUDA driver in `board/`."""

import json
import shlex
import shutil
import socketserver
import subprocess
import tempfile
import threading
import uuid
from pathlib import Path

import pytest
import yaml

from enginesmith.backends.onnx import export
from enginesmith.base import paths
from enginesmith.formats.uff import reader
from enginesmith.graph.request import Request
from enginesmith.tasks import main
from tests.services import ssh

HERE = Path(__file__).parent
GOLDEN = HERE.parent / "golden"


@pytest.fixture(scope="session")
def python_prefix(tensorrt_python):
    return Path(subprocess.check_output([tensorrt_python, "-c", "import sys; print(sys.prefix)"], text=True).strip())


class UffConverter(socketserver.StreamRequestHandler):
    """Gives the stand-in's UFF parser a file's meaning as ONNX, with its inputs laid out as they were registered."""

    def handle(self):
        registered, outputs = json.loads(self.rfile.readline())
        with tempfile.TemporaryDirectory() as folder:
            uff, onnx = Path(folder, "model.uff"), Path(folder, "model.onnx")
            uff.write_bytes(self.rfile.read())
            stored = {node.name: node.attrs["shape"][1:] for node in reader.read(uff) if node.op == "Input"}
            sizes = {name: shape for name, shape in registered.items() if squeezed(shape) != squeezed(stored[name])}
            export.convert(export.Job(uff, Request(outputs, sizes), is_uff=True), onnx)
            self.wfile.write(onnx.read_bytes())


def squeezed(shape):
    return [size for size in shape if size != 1]


@pytest.fixture(scope="session")
def stand_ins(python_prefix):
    """A folder that every user can read, with the stand-ins and a plugin library."""
    with tempfile.TemporaryDirectory(prefix="board") as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copy(HERE / "board" / "tensorrt.py", folder)
        compiler = ["gcc", "-shared", "-fPIC", "-x", "c", "-o"]
        subprocess.run([*compiler, folder / "libcuda.so.1", HERE / "board" / "libcuda.c"], check=True)
        subprocess.run([*compiler, folder / "my_plugin.so", "-"], input=b"int provides_my_plugin;", check=True)
        code = [folder, paths.PACKAGE / "contract", paths.PACKAGE / "workers" / "target"]
        subprocess.run([python_prefix / "bin" / "python", "-m", "compileall", "-qq", *code], check=False)  # for speed
        with socketserver.UnixStreamServer(str(folder / "converter"), UffConverter) as server:
            (folder / "converter").chmod(0o777)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield folder
            server.shutdown()


@pytest.fixture
def board(stand_ins, python_prefix):
    """Make a board's Python. Keywords are the stand-ins' settings. Each test has its own GPU, so shares no engine."""
    gpu = f"Xavier {uuid.uuid4().hex[:8]}"

    def make(prefix=python_prefix, **settings):
        values = {f"BOARD_{name.upper()}": value for name, value in ({"gpu": gpu} | settings).items()}
        values |= {"PYTHONPATH": stand_ins, "LD_LIBRARY_PATH": stand_ins, "OPENBLAS_NUM_THREADS": 1}
        words = ["exec", "env", *(f"{name}={value}" for name, value in values.items()), f"{prefix}/bin/python"]
        path = stand_ins / f"it's python {uuid.uuid4().hex[:8]}"
        path.write_text(f'#!/bin/sh\n{shlex.join(words)} "$@"\n')
        path.chmod(0o755)
        return str(path)

    return make


@pytest.fixture(scope="session")
def sshd(python_prefix):
    with ssh.start_server(python_prefix) as server:
        yield server


@pytest.fixture
def relay(sshd):
    relay = ssh.Relay(sshd.port)
    yield relay
    relay.close()


class Project:
    """A user's folder, with a recipe for a model that is one ReLU. Tasks run in this process."""

    def __init__(self, folder, capfd):
        self.folder, self.capfd, self.results = folder, capfd, folder / "artifacts" / "relu"
        self.recipe()

    def recipe(self, model="act_relu", **engine):
        shutil.copy(GOLDEN / model / "model.pb", self.folder)
        self.write("relu.yaml", source={"frozen": {"graph": "model.pb"}}, engine=engine)

    def targets(self, **entries):
        """A plain string is the Python of a board that stands in for this machine."""
        local = {
            name: {"address": "local", "python": entry} for name, entry in entries.items() if isinstance(entry, str)
        }
        self.write("targets.yaml", targets=entries | local)

    def write(self, name, **content):
        (self.folder / name).write_text(yaml.safe_dump({"format": 1, **content}))

    def run(self, *words, status=0):
        found = main(list(map(str, words)))
        self.out, self.err = self.capfd.readouterr()
        assert found == status, self.err
        return json.loads(self.out) if "--json" in words else self.out

    def build(self, target="board", *more, status=0):
        """The engine's record, or the message."""
        result = self.run("build", "relu.yaml", "--target", target, "--json", *more, status=status)
        if status:
            return self.err.rpartition("error: ")[2]
        return next(record for record in result["engines"] if record["target"] == target)

    def plan_facts(self, record):
        """How the stand-in TensorRT was told to build."""
        return json.loads((self.results / record["folder"] / "model.engine").read_bytes().partition(b"\n")[0])


@pytest.fixture
def project(tmp_path, monkeypatch, capfd):
    folder = tmp_path / "my \"models\" and 'things'"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("ENGINESMITH_RUNNER", "local")
    for name in ("ENGINESMITH_TARGETS", "ENGINESMITH_TENSORRT_PYTHON"):
        monkeypatch.delenv(name, raising=False)
    return Project(folder, capfd)
