import json
import shutil

import pytest

from enginesmith import toolchains
from enginesmith.base import paths
from enginesmith.base.errors import UsageError
from enginesmith.toolchains.references import Reference

DIGEST = "sha256:" + "ab" * 32


@pytest.fixture
def mine(tmp_path):
    return shutil.copytree(paths.shipped("containers") / toolchains.DEFAULT, tmp_path / "mine")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("name", "base", "versions"),
    [
        ("tf1.14-keras2.1.3", "tensorflow:19.10-py3", {"tensorflow": "1.14.0", "keras": "2.1.3"}),
        ("tf1.12-keras2.1.3", "tensorflow:18.12-py3", {"tensorflow": "1.12.0", "keras": "2.1.3"}),
        ("tf1.15", "tensorflow:20.03-tf1-py3", {"tensorflow": "1.15.5", "keras": "2.3.1"}),
        ("tensorrt7.0", "tensorrt:20.03-py3", {"tensorrt": "7.0"}),
        ("tensorrt8.2", "tensorrt:22.01-py3", {"tensorrt": "8.2"}),
        ("tensorrt8.5", "tensorrt:23.03-py3", {"tensorrt": "8.5"}),
        ("tf2onnx", "tensorflow:20.03-tf1-py3", {"tensorflow": "1.15.5", "tf2onnx": "1.16.1"}),
        ("opencv", "debian:12-slim", {"opencv-python-headless": "4.12.0.88"}),
        ("slim", "debian:12-slim", {}),
    ],
)
def test_shipped_toolchains_are_locked_by_hash_and_hold_no_address(name, base, versions):
    toolchain = toolchains.load(name)
    described = toolchain.describe()
    assert str(toolchain.source).endswith(f"/{base}")
    assert versions.items() <= described["packages"].items()
    assert all(hashes and {len(digest) for digest in hashes} == {64} for hashes in described["sha256"].values())
    assert not [path for path in toolchain.folder.iterdir() if "://" in path.read_text()]


@pytest.mark.parametrize(
    ("version", "name"),
    [(None, "tf1.14-keras2.1.3"), ("2.0.5", "tf1.14-keras2.1.3"), ("2.1.3", "tf1.14-keras2.1.3")]
    + [(version, "tf1.15") for version in ("2.2.4", "2.1.2-tf", "2.10.0")],
)
def test_the_toolchain_follows_the_files_keras(version, name):
    assert toolchains.for_keras(version) == name


def test_users_toolchains_are_found_by_name_or_path(mine, tmp_path, monkeypatch):
    assert toolchains.load("./mine", [tmp_path]).folder == mine
    assert toolchains.load("mine", [tmp_path]).folder == mine
    with pytest.raises(UsageError, match="no toolchain 'mine'"):
        toolchains.load("mine")
    monkeypatch.setenv("ENGINESMITH_TOOLCHAINS", str(tmp_path))
    assert toolchains.load("mine").folder == mine


def test_a_checkout_with_crlf_and_a_bom_is_the_same_toolchain(mine):
    for path in mine.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert toolchains.Toolchain(mine).digest == toolchains.load(toolchains.DEFAULT).digest


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("Dockerfile", "19.10", "19.11"), ("requirements.txt", "sha256:", "sha256:0"), ("conda.lock", "3.7.12", "3.7.11")],
)
def test_the_digest_covers_every_file_that_decides_a_result(mine, file, old, new):
    edit(mine / file, old, new)
    assert toolchains.Toolchain(mine).digest != toolchains.load(toolchains.DEFAULT).digest


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("toolchain.yaml", "format: 1", "format: 2", "Upgrade enginesmith"),
        ("conda.lock", '"format": 1', '"format": 2', "Upgrade enginesmith"),
        ("conda.lock", "]}", "", "conda.lock is damaged"),
        ("conda.lock", '"file"', '"flie"', "conda.lock is damaged"),
        ("toolchain.yaml", "pins:", "pns:", "Did you mean 'pins'"),
        ("toolchain.yaml", "  python: 3.7\n", "", "pins no Python"),
        ("toolchain.yaml", "keras: 2.1.3", "keras: [2]", "`pins` has the wrong form"),
        ("toolchain.yaml", "keras: 2.1.3", "keras: 2.1.6", "pins keras 2.1.6, but its lock has 2.1.3.*toolchain-lock"),
        ("toolchain.yaml", "python: 3.7", "python: 3.10", "pins python 3.10, but"),
        ("toolchain.yaml", "pins:", "preinstalled: [keras]\npins:", "must name python"),
    ],
)
def test_a_faulty_definition_is_named(mine, file, old, new, message):
    edit(mine / file, old, new)
    with pytest.raises(UsageError, match=message):
        toolchains.Toolchain(mine).describe()


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("base", ("base", "latest", None)),
        ("localhost:5000/a/b", ("localhost:5000/a/b", "latest", None)),
        (f"localhost:5000/a/b:1.0-x@{DIGEST}", ("localhost:5000/a/b", "1.0-x", DIGEST)),
        (f"a/b@{DIGEST}", ("a/b", None, DIGEST)),
    ],
)
def test_image_names(text, parts):
    assert Reference.parse(text) == parts


@pytest.mark.parametrize("text", ["a b", "https://user:secret@host/a", "a@sha256:12", "-a"])
def test_malformed_image_names(text):
    with pytest.raises(UsageError, match="malformed") as caught:
        Reference.parse(text)
    assert "secret" not in str(caught.value)


def test_settings_replace_the_registry_the_base_or_the_whole_image(monkeypatch):
    def sources():
        return [str(toolchains.load(name).source) for name in ("tf1.15", "slim")]

    monkeypatch.setenv("ENGINESMITH_REGISTRY", "mirror.test:5000/ngc/")
    assert sources() == [
        "mirror.test:5000/ngc/nvidia/tensorflow:20.03-tf1-py3",
        "mirror.test:5000/ngc/library/debian:12-slim",
    ]
    monkeypatch.setenv("ENGINESMITH_BASE_IMAGE", "slim=small:1, any:2")
    assert sources() == ["any:2", "small:1"]
    monkeypatch.setenv("ENGINESMITH_IMAGE", "tf1.15=ready:3")
    assert sources() == ["ready:3", "small:1"]


def test_listing_needs_no_engine(cli):
    rows = {row["name"]: row for row in json.loads(cli("toolchains", "--json").stdout)}
    assert rows[toolchains.DEFAULT]["pins"] == {"python": "3.7", "tensorflow": "1.14.0", "keras": "2.1.3"}
    assert "Did you mean 'tf1.15'" in cli("toolchain-versions", "tf1.5", status=2).stderr
