import json
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from enginesmith.base import paths
from enginesmith.base.files import hash_file
from enginesmith.results import ownership
from enginesmith.targets import local

HEAVY = {"docker", "filelock", "h5py", "numpy", "pydantic", "rich"}


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != "report.html")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "artifacts" / "net"


@pytest.mark.skipif(not local.obstacle(), reason="this machine can build engines")
def test_digits_builds_as_far_as_a_machine_with_no_gpu_can(cli, tmp_path):
    done = cli("build", "digits", "--runner", "local", program="invoke", cwd=tmp_path)
    assert re.search(r"No engine was built.*--target", done.stdout)
    folder = tmp_path / "artifacts" / "digits"
    assert names(folder) == ["manifest.json", "model.onnx", "model.pb", "model.uff"]
    text = (folder / "manifest.json").read_text()
    manifest = json.loads(text)
    assert manifest["artifacts"] == {name: hash_file(folder / name) for name in names(folder)[1:]}
    assert [report["passed"] for report in manifest["verification"].values()] == [True, True]
    assert manifest["inputs"]["source.keras.model"]["sha256"] == hash_file(paths.shipped("models") / "digits.h5")
    assert manifest["toolchain"]["packages"].items() >= {"tensorflow": "1.14.0", "keras": "2.1.3"}.items()
    assert [(b["role"], b["shape"]) for b in manifest["bindings"]] == [("input", [8, 8, 1]), ("output", [10])]
    assert manifest["engines"] == []
    assert '"/' not in text
    assert "--target" in cli("engine", "digits", "--runner", "local", cwd=tmp_path, status=3).stderr

    # Cached: nothing heavy is loaded, and the Docker engine, which is not there, is not missed.
    again = cli("build", "digits", "--runner", "docker", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": 1})
    assert again.stdout == done.stdout
    assert not HEAVY & set(re.findall(r"\| +(\w+)", again.stderr))
    assert all(line.startswith("import time:") for line in again.stderr.splitlines())


def test_each_stage_stops_where_it_should(run, write_recipe, out):
    assert run("fetch", "net.yaml", "--json").json["paths"] == {"source.frozen.graph": "net.pb"}
    assert not out.exists()
    run("freeze", "net.yaml")
    assert names(out) == ["manifest.json", "model.pb"]
    result = run("build", "net.yaml", "--until", "uff", "--json").json
    assert (result["nodes"], result["notes"], result["folder"]) == (5, [], "artifacts/net")
    run("freeze", "net.yaml")  # the UFF still belongs to this graph
    assert json.loads((out / "manifest.json").read_text())["artifacts"] == result["artifacts"]


def test_stale_results_go_and_the_users_files_stay(run, write_recipe, write_graph, out):
    first = run("uff", "net.yaml", "--json").json
    (out / "notes.txt").write_text("mine")
    write_graph(weight=2.0)
    assert "nodes" not in run("freeze", "net.yaml", "--json").json
    assert names(out) == ["manifest.json", "model.pb", "notes.txt"]
    second = run("uff", "net.yaml", "--json").json
    assert second["structure"] == first["structure"]
    assert second["artifacts"]["model.uff"] != first["artifacts"]["model.uff"]

    (out / "model.uff").write_text("edited")
    write_graph(weight=3.0)
    run("freeze", "net.yaml")
    assert (out / "model.uff").read_text() == "edited"


def test_an_engine_stays_only_while_it_fits(run, write_recipe, out, tmp_path):
    run("uff", "net.yaml")
    (out / "board").mkdir()
    (out / "board" / "model.engine").write_text("engine")
    manifest = json.loads((out / "manifest.json").read_text())
    made = {"board/model.engine": hash_file(out / "board" / "model.engine")}
    manifest["engines"] = [{"target": "board", "files": made | {"../../net.yaml": hash_file(tmp_path / "net.yaml")}}]
    ownership.write_json(out / "manifest.json", manifest)
    assert run("uff", "net.yaml", "--json").json["engines"] == manifest["engines"]

    (tmp_path / "half.yaml").write_text((tmp_path / "net.yaml").read_text() + "name: net\nengine: {precision: fp16}")
    assert run("uff", "half.yaml", "--json").json["engines"] == []
    assert names(out) == ["manifest.json", "model.pb", "model.uff"]
    assert (tmp_path / "net.yaml").exists()


@pytest.mark.parametrize("name", ["model.uff", "manifest.json"])
def test_an_emptied_result_is_restored(run, write_recipe, out, name):
    run("uff", "net.yaml")
    whole = (out / name).read_bytes()
    (out / name).write_text("")
    run("uff", "net.yaml")
    assert (out / name).read_bytes() == whole


def test_a_failed_build_leaves_the_last_good_one_whole(run, write_recipe, write_graph, out):
    run("uff", "net.yaml")
    before = {path: path.read_bytes() for path in out.iterdir()}
    write_graph(activation="NoSuchOp")
    run("uff", "net.yaml", status=1)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_an_input_is_never_taken_for_a_result(run, write_recipe, write_graph):
    write_graph("net/model.pb")
    write_recipe(source="{frozen: {graph: net/model.pb}}")
    assert "is an input of this build" in run("uff", "net.yaml", "--out", ".", status=2).stderr


def test_a_newer_manifest_is_left_alone(run, write_recipe, out):
    out.mkdir(parents=True)
    (out / "manifest.json").write_text('{"format": 2}')
    assert "Upgrade enginesmith" in run("uff", "net.yaml", status=2).stderr


def test_builds_at_once_share_a_store_and_a_folder(cli, write_recipe, fresh_cache, out, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: cli("uff", "net.yaml", cwd=tmp_path), range(3)))
    assert sum("Converting" in done.stderr for done in runs) == 1
    assert names(out) == ["manifest.json", "model.pb", "model.uff"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_leaves_nothing_behind(fresh_cache, tmp_path, number):
    words = [sys.executable, "-m", "enginesmith", "build", "digits", "--runner", "local"]
    with subprocess.Popen(
        words,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # a shell ignores SIGINT in its background jobs
    ) as build:
        assert build.stderr.readline().startswith("Tracing")
        build.send_signal(number)
        assert "Traceback" not in build.stderr.read()
    assert build.returncode == 130
    assert not [*tmp_path.iterdir(), *(fresh_cache / "store").rglob("*.partial")]


def test_a_name_that_is_not_text_is_no_failure(cli, write_recipe, tmp_path):
    done = cli("uff", "net.yaml", "--out", "caf\udce9", cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert "caf\\udce9/net/model.uff" in done.stdout


def test_credentials_are_used_but_never_recorded(run, write_recipe, site, fresh_cache, tmp_path):
    site.files["net.pb"] = (tmp_path / "net.pb").read_bytes()
    write_recipe(source=f"{{frozen: {{graph: '{site.url('net.pb?token=SECRET', 'me:SECRET@')}'}}}}")
    runs = [run("uff", "net.yaml"), run("lock", "net.yaml", "--json")]
    assert site.requests[0]["path"] == "/net.pb?token=SECRET"
    site.files.clear()
    runs.append(run("lock", "net.yaml", status=3))
    assert not any("SECRET" in done.stdout + done.stderr for done in runs)
    written = [path for path in (*tmp_path.rglob("*"), *(fresh_cache / "store").rglob("*")) if path.is_file()]
    assert [path.name for path in written if b"SECRET" in path.read_bytes()] == ["net.yaml"]


def test_weights_replace_the_recipes_model_and_its_checksum(run, write_recipe, write_graph):
    other = write_graph("Other Net.PB", extra=True)
    for source in (f"{{frozen: {{graph: {{path: absent.pb, md5: {'a' * 32}}}}}}}", "{keras: {model: absent.h5}}"):
        write_recipe("expect: {nodes: 5, variants: [6]}", source)
        inputs = run("uff", "net.yaml", "--weights", other, "--json").json["inputs"]
        assert inputs == {"source.frozen.graph": {"source": "Other Net.PB", "sha256": hash_file(other)}}


def test_weights_alone_keep_the_recipes_architecture(run, digits_weights):
    own = run("uff", "digits", "--runner", "local", "--json").json
    other = run("uff", "digits", "--runner", "local", "--weights", digits_weights, "--json").json
    assert list(other["inputs"]) == ["source.keras.model", "source.keras.weights"]
    assert other["artifacts"] == own["artifacts"]


def test_a_zoo_recipe_takes_its_archive_or_its_graph(run, write_graph, tmp_path):
    graph = write_graph("zoo/frozen_inference_graph.pb")
    graph.with_name("pipeline.config").write_text("model {}")
    with tarfile.open(tmp_path / "zoo.tar.gz", "w:gz") as tar:
        tar.add(graph.parent, "retrained")
    expected = [hash_file(graph), hash_file(graph.with_name("pipeline.config"))]
    for weights, count in ((tmp_path / "zoo.tar.gz", 2), (graph, 2), (shutil.copy(graph, graph.with_stem("x")), 1)):
        inputs = run("fetch", "ssd_mobilenet_v1_coco", "--weights", weights, "--json").json["inputs"]
        assert [record["sha256"] for record in inputs.values()] == expected[:count]
