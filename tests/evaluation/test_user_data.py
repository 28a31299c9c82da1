import tracemalloc

import numpy as np
import pytest
from PIL import Image

from enginesmith.base.errors import UsageError
from enginesmith.evaluation import user_data
from enginesmith.evaluation.user_data import Data

STEPS = {"mean": [10.0], "scale": 0.5, "channels": "RGB", "resize": "stretch"}


def signature(shape, layout="NHWC", names=("x",)):
    return {
        "inputs": [{"name": name, "shape": shape, "layout": layout, "dtype": "float32"} for name in names],
        "outputs": [],
    }


def samples(source, model, steps=STEPS):
    path = source.parent / "samples.npz"
    Data("engine.samples", source, model, steps).write_samples(path)
    return dict(np.load(path))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images" / "cats").mkdir(parents=True)
    return tmp_path / "images"


def test_images_are_found_as_users_keep_them(folder):
    Image.new("RGBA", (9, 7), (30, 50, 70, 255)).save(folder / "cats" / "a b.PNG")
    Image.fromarray(np.full((3, 3), 110 << 8, np.uint16)).save(folder / "deep.png")
    (folder / "._deep.png").write_text("a Mac's metadata")
    (folder / "labels.txt").write_text("cat")
    found = samples(folder, signature([3, 2, 4], "NCHW"))["x"]
    assert (found.shape, found.dtype) == ((2, 3, 2, 4), np.float32)
    assert found[:, :, 0, 0].tolist() == [[10, 20, 30], [50, 50, 50]]


def test_a_photo_is_turned_upright_and_padded(folder):
    exif = Image.Exif()
    exif[0x0112] = 6  # taken on its side
    Image.new("L", (8, 4), 210).save(folder / "photo.jpg", exif=exif)
    [found] = samples(folder, signature([4, 4, 1]), STEPS | {"resize": "pad"})["x"]
    assert found[0, :, 0].tolist() == [-5, 100, 100, -5]


def test_bad_folders(folder):
    model = signature([4, 4, 3])
    with pytest.raises(UsageError, match="holds no JPEG"):
        samples(folder, model)
    (folder / "page.jpg").write_text("<html>")
    with pytest.raises(UsageError, match=r"page\.jpg is not a readable image"):
        samples(folder, model)
    with pytest.raises(UsageError, match=r"Add engine\.preprocessing"):
        samples(folder, model, None)
    with pytest.raises(UsageError, match="does not take one grey or colour image"):
        samples(folder, signature([12], None))


@pytest.mark.usefixtures("shown")
def test_too_many_samples_are_thinned_evenly(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(user_data, "MOST_SAMPLES", 3)
    np.savez(tmp_path / "data.npz", anything=np.arange(9).reshape(9, 1))
    assert samples(tmp_path / "data.npz", signature([1, 1]))["x"].tolist() == [[[0]], [[3]], [[6]]]
    assert "has 9 samples; 3 are used" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arrays", "said"),
    [
        ({"x": np.ones((2, 2, 3))}, "no array named 'y'"),
        ({"x": np.ones((2, 2, 3)), "y": np.ones((1, 2, 3))}, "differ in length"),
        ({"x": np.ones((2, 3, 2))}, r"Give it the shape \[N, 2, 3\]"),
        ({"x": np.ones((0, 2, 3))}, r"has shape \[0, 2, 3\]"),
        ({"x": np.full((2, 2, 3), np.nan), "y": np.ones((2, 2, 3))}, "finite float32"),
        ({"x": np.full((2, 2, 3), "text")}, "finite float32"),
        ({"x": np.array([{}])}, r"not an \.npz of numbers"),
    ],
)
def test_bad_arrays(tmp_path, arrays, said):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(UsageError, match=said):
        samples(tmp_path / "data.npz", signature([2, 3], names="xy"))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("save", "name"), [(np.savez, "data.npz"), (np.savez_compressed, "data.npz"), (np.save, "data.npy")]
)
def test_a_large_file_is_not_loaded_whole(tmp_path, monkeypatch, save, name, order):
    monkeypatch.setattr(user_data, "MOST_SAMPLES", 4)
    monkeypatch.setattr(user_data, "MOST_CALIBRATION", 4)
    monkeypatch.setattr("zipfile.ZipExtFile.MAX_SEEK_READ", 1 << 20)
    monkeypatch.setattr("enginesmith.evaluation.arrays.BLOCK_BYTES", 1 << 20)
    values = np.zeros((400, 100, 200), np.float32, order)
    values[:, 1, 2] = np.arange(400)
    save(tmp_path / name, values)
    tracemalloc.start()
    found = samples(tmp_path / name, signature([100, 200]))["x"]
    Data("engine.calibration", tmp_path / name, signature([100, 200]), None).write_calibration(tmp_path / "c.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(found, values[::100])
    assert np.array_equal(np.load(tmp_path / "c.npz")["3/x"], values[300])
    assert peak < values.nbytes / 4
