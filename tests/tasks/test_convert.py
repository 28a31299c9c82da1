import json
import re
import shutil

import pytest

from enginesmith.base import paths
from enginesmith.base.files import hash_file
from enginesmith.formats.tensorflow import reader


def test_a_graph_converts_with_nothing_heavy_loaded(cli, write_graph, tmp_path):
    write_graph("My Net.PB")
    done = cli("convert", "My Net.PB", "a b/NET.Uff", "--json", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": 1})
    result = json.loads(done.stdout)
    assert (result["nodes"], [tensor["name"] for tensor in result["outputs"]]) == (5, ["scores"])
    assert (tmp_path / result["path"]).is_file()
    loaded = set(re.findall(r"\| +(\w+)", done.stderr))
    assert not loaded & {"docker", "h5py", "invoke", "numpy", "pydantic", "rich", "yaml"}


def test_keras_gives_the_recipes_bytes_in_one_step_or_two(run, tmp_path):
    shutil.copy(paths.shipped("models") / "digits.h5", tmp_path / "DIGITS.HDF5")
    run("convert", "DIGITS.HDF5", "model.uff", "--runner", "local")
    run("convert", "DIGITS.HDF5", "model.pb", "--runner", "local")
    run("convert", "model.pb", "second.uff")
    built = run("uff", "digits", "--runner", "local", "--json").json["artifacts"]
    assert {name: hash_file(tmp_path / name) for name in built} == built
    assert hash_file(tmp_path / "second.uff") == built["model.uff"]
    run("convert", "DIGITS.HDF5", "logits.pb", "--output", "digit/BiasAdd", "--runner", "local")
    assert list(reader.read(tmp_path / "logits.pb").nodes)[-1] == "digit/BiasAdd"


@pytest.mark.parametrize("sizes", ["image=6x7x1", "image:0=6X7X1", "image = 6, 7, 1"])
def test_inputs_and_outputs_can_be_chosen(run, write_graph, tmp_path, sizes):
    write_graph(size=-1)
    for destination in ("out.uff", "out.pb"):
        result = run("convert", "net.pb", destination, "--input", sizes, "--output", "conv", "--json").json
        assert (result["inputs"][0]["shape"], result["outputs"][0]["name"]) == ([6, 7, 1], "conv")
    assert list(reader.read(tmp_path / "out.pb").nodes) == ["image", "kernel", "conv"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["net.pb", "net.pb"], "would overwrite"),
        (["net.pb", "link.uff"], "would overwrite"),
        (["net.pb", "out.trt"], "End it in .pb or .uff"),
        (["net.yaml", "out.uff"], "tells no format"),
        (["absent.pb", "out.uff"], "absent.pb is missing"),
        ([".", "out.uff"], "neither a SavedModel nor a checkpoint"),
        (["net.pb", "out.uff", "--with", "net.yaml"], "no companion"),
        (["net.pb", "out.uff", "--with", "absent.config"], "absent.config is missing"),
        (["net.pb", "out.uff", "--input", "4x4x1"], "names no input"),
        (["net.pb", "out.uff", "--input", "image=4x0x1"], "must be positive sizes"),
        (["net.pb", "out.pb", "--input", "image=1x4x4x1"], "Leave out the batch"),
    ],
)
def test_a_bad_call_writes_nothing(run, write_recipe, tmp_path, words, message):
    (tmp_path / "link.uff").symlink_to("net.pb")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in run("convert", *words, status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
