import hashlib
import io
import json
import random
import tarfile
import zipfile
from pathlib import Path

import pytest

from enginesmith import sources
from enginesmith.base.errors import HostError, ModelError, UsageError
from enginesmith.sources import recipes
from enginesmith.store import archives, download
from enginesmith.store.cache import Store
from enginesmith.store.fetch import Fetcher

MODEL = random.Random(0).randbytes(5000)
SHA256 = hashlib.sha256(MODEL).hexdigest()


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """Fetch the one file of a recipe."""
    monkeypatch.setattr(download, "PAUSES", (0.001, 0.001))

    def run(kind="frozen", **file):
        source = {kind: {"graph" if kind == "frozen" else "path": file}}
        (tmp_path / "r.yaml").write_text(json.dumps({"format": 1, "source": source}))
        store = Store(tmp_path / "store")
        recipe = recipes.load(store, str(tmp_path / "r.yaml"))
        (fetched,) = sources.of_kind(recipe.kind).fetch(Fetcher(store, {}), recipe).values()
        return fetched.path

    return run


def tar_of(path, members):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, Path):
                info.type, info.linkname, content = tarfile.SYMTYPE, str(content), b""
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return str(path)


def test_a_download_is_made_once(fetch, site):
    site.files["my%20model.pb"] = MODEL
    for _ in range(2):
        assert fetch(url=site.url("my model.pb"), sha256=SHA256.upper()).read_bytes() == MODEL
    assert len(site.requests) == 1


def test_a_broken_download_goes_on_where_it_stopped(fetch, site):
    site.files["m.pb"], site.cuts = MODEL, [1000, 1500]
    assert fetch(url=site.url("m.pb")).read_bytes() == MODEL
    assert [request.get("Range") for request in site.requests] == [None, "bytes=1000-", "bytes=2500-"]


def test_the_next_run_resumes(fetch, site):
    site.files["m.pb"], site.cuts = MODEL, [1000, 0, 0, 0]
    with pytest.raises(HostError, match="Run the command again"):
        fetch(url=site.url("m.pb"), sha256=SHA256)
    assert fetch(url=site.url("m.pb"), sha256=SHA256).read_bytes() == MODEL
    assert site.requests[-1]["Range"] == "bytes=1000-"


def test_a_server_without_ranges_starts_again(fetch, site):
    site.files["m.pb"], site.cuts, site.ranges = MODEL, [1000], False
    assert fetch(url=site.url("m.pb"), sha256=SHA256).read_bytes() == MODEL


@pytest.mark.parametrize("checksum", [{}, {"sha256": SHA256}])
@pytest.mark.parametrize("etags", [True, False])
def test_pieces_of_two_versions_are_never_joined(fetch, site, etags, checksum):
    site.files["m.pb"], site.cuts, site.etags = MODEL[::-1], [1000, 0, 0, 0], etags
    with pytest.raises(HostError):
        fetch(url=site.url("m.pb"), **checksum)
    site.files["m.pb"] = MODEL
    assert fetch(url=site.url("m.pb"), **checksum).read_bytes() == MODEL


def test_a_wrong_download_is_not_kept(fetch, site):
    site.files["m.pb"] = MODEL[::-1]
    with pytest.raises(ModelError, match=f"wrong checksum.*{SHA256}"):
        fetch(url=site.url("m.pb"), sha256=SHA256)
    site.files["m.pb"] = MODEL
    assert fetch(url=site.url("m.pb"), sha256=SHA256).read_bytes() == MODEL


def test_a_password_does_not_follow_a_redirect(fetch, site):
    site.files["m.pb"], site.redirects["old.pb"] = MODEL, site.url("m.pb")
    fetch(url=site.url("old.pb", "me:p%40ss@"))
    assert [request.get("Authorization") for request in site.requests] == ["Basic bWU6cEBzcw==", None]


def test_a_download_past_the_limit_is_refused(fetch, site, monkeypatch):
    monkeypatch.setattr(download, "MAX_BYTES", 4999)
    site.files["m.pb"] = MODEL
    with pytest.raises(UsageError, match="larger than a download may be"):
        fetch(url=site.url("m.pb"))


def test_a_file_url_is_a_path(fetch, tmp_path):
    (tmp_path / "a b.pb").write_bytes(MODEL)
    assert fetch(url=(tmp_path / "a b.pb").as_uri(), md5=hashlib.md5(MODEL).hexdigest()) == tmp_path / "a b.pb"


@pytest.mark.parametrize("member", ["zoo/graph.pb", "graph.pb", "./zoo/graph.pb"])
def test_a_member_comes_out_of_a_tar(fetch, tmp_path, member):
    archive = tar_of(tmp_path / "a.tar.gz", {"./zoo/graph.pb": MODEL, "zoo/other_graph.pb": b"x", "../up": b"x"})
    assert fetch(path=archive, member=member).read_bytes() == MODEL
    assert not list(tmp_path.rglob("up"))


def test_a_folder_comes_out_of_a_zip(fetch, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("saved_model.pb", "variables/variables.index", "notes.txt"):
            archive.writestr(f"top/export/{name}", name)
    folder = fetch("saved_model", path="a.zip", member="export")
    assert sorted(path.name for path in folder.rglob("*.*")) == ["saved_model.pb", "variables.index"]


@pytest.mark.parametrize(
    ("members", "error", "message"),
    [
        ({"m/../../../../../escaped": b"x"}, ModelError, "outside"),
        ({"m/graph.pb": Path("elsewhere")}, ModelError, "a link"),
        ({"a/m": b"x", "b/m": b"y"}, UsageError, "holds both a/m and b/m"),
        ({"n": b"x"}, UsageError, "holds no 'm'"),
        ({"m": MODEL * 2}, UsageError, "more than an archive may"),
    ],
)
def test_a_bad_archive_is_refused(fetch, tmp_path, monkeypatch, members, error, message):
    monkeypatch.setattr(archives, "MAX_BYTES", len(MODEL))
    with pytest.raises(error, match=message):
        fetch(path=tar_of(tmp_path / "a.tar.gz", members), member="m")
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize(
    "damage", [lambda data: data[:3000], lambda data: data[:20], lambda data: data[:999] + b"!!" + data[1001:]]
)
def test_a_damaged_archive_is_named(fetch, tmp_path, damage):
    archive = Path(tar_of(tmp_path / "a.tar.gz", {"m": MODEL}))
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(ModelError, match="is truncated"):
        fetch(path="a.tar.gz", member="m")


@pytest.fixture
def checkpoints(tmp_path):
    (tmp_path / "run").mkdir()
    for step in (1, 10):
        for part in ("meta", "index", "data-00000-of-00001"):
            (tmp_path / "run" / f"net-{step}.{part}").write_text(f"{step} {part}")
    return tmp_path / "run"


@pytest.mark.parametrize("name", ["", "checkpoint", "net-1", "net-1.meta", "net-1.data-00000-of-00001"])
def test_a_checkpoint_is_found_by_any_of_its_names(fetch, checkpoints, name):
    (checkpoints / "checkpoint").write_bytes(b'model_checkpoint_path: "C:\\\\train\\\\net-1"\r\n')
    folder = fetch("checkpoint", path=f"run/{name}")
    assert sorted(path.read_text() for path in folder.iterdir()) == ["1 data-00000-of-00001", "1 index", "1 meta"]


def test_a_checkpoint_is_not_guessed_at(fetch, checkpoints):
    with pytest.raises(UsageError, match="several checkpoints"):
        fetch("checkpoint", path="run")
    (checkpoints / "net-1.meta").unlink()
    with pytest.raises(ModelError, match="weights but no graph"):
        fetch("checkpoint", path="run/net-1")
