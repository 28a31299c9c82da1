"""`--converter nvidia`. The real packages are NVIDIA's, so tests that run them need ENGINESMITH_NVIDIA_UFF."""

import gzip
import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from enginesmith import runners, toolchains
from enginesmith.backends.uff import conversion
from enginesmith.base import paths
from enginesmith.base.errors import UsageError
from enginesmith.formats.uff import reader
from enginesmith.sources.tensorflow import nvidia
from enginesmith.store.cache import Store

PACKAGES, SAMPLES = os.environ.get(nvidia.SETTING), os.environ.get("ENGINESMITH_NVIDIA_SAMPLES")
real = pytest.mark.skipif(not PACKAGES, reason=f"needs NVIDIA's uff and graphsurgeon in {nvidia.SETTING}")
with_samples = pytest.mark.skipif(not SAMPLES, reason="needs TensorRT's samples in ENGINESMITH_NVIDIA_SAMPLES")

# Enough of each package to be found and hashed, but not to run.
OUTLINES = {
    "uff": {"uff/__init__.py": "__version__ = '0.6.5'\n", "uff/converters/__init__.py": ""},
    "graphsurgeon": {"graphsurgeon/__init__.py": '__version__ = "0.4.1"\n', "graphsurgeon/DynamicGraph.py": ""},
}


def write_tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def write_wheel(folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-0.0-py2.py3-none-any.whl", "w") as wheel:
        for path, text in OUTLINES[name].items():
            wheel.writestr(path, text)
    return Path(wheel.filename)


def write_deb(folder, name):
    if not shutil.which("dpkg-deb"):
        pytest.skip("needs dpkg-deb")
    control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
    root = write_tree(folder / "roots" / name, {"DEBIAN/control": control})
    for python in ("2.7", "3.6"):
        write_tree(root / f"usr/lib/python{python}/dist-packages", OUTLINES[name])
    deb = folder / f"{name}-tf_6.0.1-1+cuda10.1_amd64.deb"
    subprocess.run(["dpkg-deb", "-Zxz", "--build", root, deb], check=True, capture_output=True)
    return deb


def gather(*sources):
    files = {str(index): path for index, path in enumerate(sources)}
    toolchain = toolchains.load(toolchains.DEFAULT)
    return nvidia.packages(Store(), runners.choose("local"), toolchain, {"packages": list(files)}, files).result


def test_wheels_debs_and_folders_give_the_same_record(tmp_path):
    installed = write_tree(
        tmp_path / "site", {**OUTLINES["uff"], **OUTLINES["graphsurgeon"], "uff/x.pyc": "", "o.py": ""}
    )
    record = gather(installed)
    assert record["packages"] == {"uff": "0.6.5", "graphsurgeon": "0.4.1"}
    assert gather(installed / "uff", installed / "graphsurgeon") == record
    assert gather(*(write_wheel(tmp_path / "TensorRT" / name, name) for name in OUTLINES)) == record
    assert gather(tmp_path / "TensorRT") == record
    assert gather(*(write_deb(tmp_path / "debs", name) for name in OUTLINES)) == record
    assert gather(tmp_path / "debs") == record
    (installed / "uff/converters/__init__.py").write_text("edited = True")
    assert gather(installed)["sha256"]["uff"] != record["sha256"]["uff"]


def test_missing_or_false_packages_are_named(tmp_path, monkeypatch):
    monkeypatch.delenv(nvidia.SETTING, raising=False)
    with pytest.raises(UsageError, match=f"come with TensorRT.*{nvidia.SETTING}"):
        gather()
    with pytest.raises(UsageError, match="no graphsurgeon in"):
        gather(write_wheel(tmp_path, "uff"))
    with pytest.raises(UsageError, match="PyPI's placeholder for uff"):
        gather(write_tree(tmp_path / "site", {"uff/__init__.py": "", **OUTLINES["graphsurgeon"]}))
    for archive in (write_wheel(tmp_path, "uff"), write_deb(tmp_path, "uff")):
        archive.write_bytes(archive.read_bytes()[:-150])
        with pytest.raises(UsageError, match="is truncated"):
            gather(archive)


def test_packages_are_taken_from_the_image(daemon, base_root, tmp_path, monkeypatch):
    """As in NVIDIA's images: one installed for the system's Python, the other waiting in /opt/tensorrt."""
    root = tmp_path / "root"
    write_tree(root / "usr/lib/python3.6/dist-packages", OUTLINES["uff"])
    write_deb(root / "opt/tensorrt/python", "graphsurgeon")
    daemon.add_image("with-uff:1", base_root, root)
    own = shutil.copytree(toolchains.load(toolchains.DEFAULT).folder, tmp_path / "Own Python")
    write_tree(own, {"toolchain.yaml": "format: 1\npins: {python: 3.7}\n", "requirements.txt": ""})
    write_tree(own, {"Dockerfile": "ARG BASE=with-uff:1\nFROM ${BASE}\nCOPY toolchain /opt/toolchain\n"})
    monkeypatch.setenv("DOCKER_HOST", daemon.host)
    monkeypatch.delenv(nvidia.SETTING, raising=False)
    taken = nvidia.packages(Store(), runners.choose("docker"), toolchains.Toolchain(own), {}, {})
    assert taken.result == gather(*(write_wheel(tmp_path, name) for name in OUTLINES))


@real
def test_digits_is_byte_stable_locked_and_equal_to_the_builtin_graph(cli, tmp_path, new_cache):
    recipe = tmp_path / "digits.yaml"
    source = {"keras": {"model": str(paths.shipped("models") / "digits.h5")}}
    recipe.write_text(json.dumps({"format": 1, "source": source, "converter": "nvidia"}))
    cli("lock", recipe)
    toolchain = json.loads(recipe.with_suffix(".lock").read_text())["toolchain"]
    assert {"uff", "graphsurgeon"} <= toolchain["packages"].keys() & toolchain["sha256"].keys()
    cli("reproduce", recipe)
    for converter in ("nvidia", "builtin"):
        cli("uff", recipe, "--converter", converter, "--out", tmp_path / converter)
    theirs, ours = (conversion.node_digests(tmp_path / name / "digits/model.uff") for name in ("nvidia", "builtin"))
    assert theirs == ours


@real
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def preprocess(graph):\r\n    graph.node_map['absent']\r\n", "my config.py:2: KeyError: 'absent'"),
        ("def preprocess(graph)\n", "my config.py:1: SyntaxError"),
    ],
)
def test_a_faulty_config_is_named_with_its_line(cli, tmp_path, code, message):
    config = tmp_path / "my config.py"
    config.write_bytes(code.encode("utf-8-sig"))
    model = paths.shipped("models") / "digits.h5"
    said = cli("convert", model, tmp_path / "x.uff", "--converter", "nvidia", "--with", config, status=2).stderr
    assert f"{tmp_path}/{message}" in said


@real
@with_samples
def test_the_mask_rcnn_samples_config_needs_no_edit_to_the_converter(cli, shared, tmp_path):
    for name in ("frozen.pb", "good_3049.uff"):
        (tmp_path / name).write_bytes(gzip.decompress((shared / "models/mask_rcnn" / f"{name}.gz").read_bytes()))
    config = next(Path(SAMPLES).glob("**/sampleUffMaskRCNN/converted/config.py"))
    cli("convert", "frozen.pb", "model.uff", "--converter", "nvidia", "--with", config, cwd=tmp_path)
    made, good = (reader.read(tmp_path / name) for name in ("model.uff", "good_3049.uff"))
    assert sorted(made.outputs) == ["mrcnn_detection", "mrcnn_mask/Sigmoid"]
    assert {node.name: (node.op, node.inputs) for node in made} == {node.name: (node.op, node.inputs) for node in good}


@real
@with_samples
def test_an_ssd_config_ends_at_its_plugin_and_its_faults_are_caught(cli, shared, tmp_path):
    (tmp_path / "ssd.pb").write_bytes(gzip.decompress((shared / "models/ssd/mobilenet_v1.pb.gz").read_bytes()))
    config = Path(shutil.copy(next(Path(SAMPLES).glob("**/sampleUffSSD/config.py")), tmp_path))
    words = "convert", "ssd.pb", "ssd.uff", "--converter", "nvidia", "--with", config
    assert "'NMS' has 4 inputs, but takes 3" in cli(*words, cwd=tmp_path, status=1).stderr
    config.write_text(config.read_text() + "\n    dynamic_graph.find_nodes_by_op('NMS_TRT')[0].input.remove('Input')\n")
    cli(*words, cwd=tmp_path)
    assert reader.read(tmp_path / "ssd.uff").outputs == ["NMS"]
