import numpy as np

from enginesmith.base.errors import ModelError
from enginesmith.contract import sample_file
from enginesmith.contract.sample_file import for_precision
from enginesmith.evaluation import made_up, noise, reference
from enginesmith.sources.tensorflow import feeds


def signature(family=None, dtype="float32", sample_range=(-1, 1), **reference):
    image = {"name": "x", "shape": [16, 12, 3], "dtype": dtype, "layout": "NHWC", "sample_range": sample_range}
    rows = {"name": "y", "shape": [1, 2, 7], "compare": {"kind": "detections" if family else "tensor"}}
    return {"family": family, "inputs": [image], "outputs": [rows], "reference": reference}


def test_samples_are_repeatable_different_and_in_range():
    for family in (None, "ssd"):
        first, again, other = (noise.draw(signature(family), 2, seed)["x"] for seed in (0, 0, 1))
        assert first.shape == (2, 16, 12, 3) and first.dtype == np.float32 and abs(first).max() <= 1
        assert (first == again).all() and (first != other).any() and (first[0] != first[1]).any()


def test_indices_stay_below_the_end_of_their_range():
    assert set(noise.draw(signature(dtype="int32", sample_range=(0, 3)), 1, 0)["x"].flat) == {0, 1, 2}


def test_new_names_stand_for_the_originals_tensors():
    renamed = signature(tensors={"x": "image", "y": "split:1"})
    assert list(feeds.feeds(renamed, {"x": np.zeros(1)})) == ["image:0"]
    assert feeds.fetches(renamed) == ["split:1"]
    assert feeds.expected(renamed, {"split:1": 5}) == {"y": 5}


def test_an_ssds_results_become_the_plugins_rows_whatever_batch_it_was_exported_for():
    ssd = signature("ssd", first_label=1, batch=2, zeros={"Cast": [4, 4, 3]})
    fed = feeds.feeds(ssd, noise.draw(ssd, 1, 0))
    assert {name: values.shape for name, values in fed.items()} == {"x:0": (2, 16, 12, 3), "Cast:0": (2, 4, 4, 3)}
    results = [[[0.1, 0.2, 0.3, 0.4], [0] * 4], [0.9, 0], [17, 1], 1]
    fetched = {name: np.array([result] * 2) for name, result in zip(feeds.fetches(ssd), results, strict=True)}
    wanted = [[[[0, 17, 0.9, 0.2, 0.1, 0.4, 0.3], [0, -1, 0, 0, 0, 0, 0]]]]
    np.testing.assert_allclose(feeds.expected(ssd, fetched)["y"], wanted, rtol=1e-6)


def plain(shape=(40,), dtype="float32", sample_range=(0, 1), preprocessing=None):
    entry = {"name": "x", "shape": list(shape), "dtype": dtype, "layout": None, "sample_range": sample_range}
    return {"family": None, "inputs": [entry], "outputs": [], "preprocessing": preprocessing}


def results(compute, **described):
    with np.errstate(all="ignore"):
        return reference.results(plain(**described), None, lambda given: {"y": compute(given["x"])})


def test_made_up_numbers_hold_negatives_zeros_and_pixels_but_only_fp32_gets_them_all():
    made, outputs = results(np.sin), {"outputs": [{"name": "y", "compare": {"kind": "tensor"}}]}
    full, half, narrow = (for_precision(made, outputs, name).inputs["x"] for name in ("fp32", "fp16", "int8"))
    assert full.min() < -4 and full.max() > 200 and (full[-1] % 1 == 0).all()
    assert -1 <= half.min() < 0 and half.max() <= 1 and (half == 0).any()
    assert narrow.min() > 0


def test_samples_outside_the_originals_domain_are_dropped():
    kept = results(np.log).inputs["x"]
    assert kept.min() > 0 and kept.max() > 200

    def refuse_negatives(values):
        if values.min() < 0:
            raise ModelError("out of range")
        return values

    kept = results(refuse_negatives, dtype="int32", sample_range=(0, 2)).inputs["x"]
    assert kept.min() == 0 and kept.max() > 200


def test_indices_and_narrow_integers_keep_to_their_range():
    assert set(made_up.draw(plain(sample_range=(0, 5))).inputs["x"].flat) == {0, 1, 2, 3, 4}
    pixels = made_up.draw(plain((32, 32, 3), "uint8", (0, 256))).inputs["x"]
    assert pixels.dtype == np.uint8 and np.ptp(pixels) == 255


def test_an_image_input_gets_photos_prepared_as_the_recipe_says():
    steps = {"mean": [127.5], "scale": 1 / 127.5, "channels": "RGB", "resize": "stretch"}
    unit, signed = (made_up.draw(plain((64, 64, 3), preprocessing=each)).inputs["x"][:4] for each in (None, steps))
    assert np.abs(np.diff(unit, axis=2)).mean() < 0.1  # between neighbours in noise, it is a third
    np.testing.assert_allclose(signed, 2 * unit - 1, atol=0.01)


def test_results_of_different_sizes_are_stored_whole(tmp_path):
    boxes = [np.ones((2, 4)), np.ones((0, 4)), np.full((3, 4), 2.0)]
    sample_file.write(tmp_path / "s.npz", sample_file.Samples({"x": np.zeros((3, 1))}, {"y": boxes}, np.zeros(3)))
    assert [each.tolist() for each in sample_file.read(tmp_path / "s.npz").outputs["y"]] == [b.tolist() for b in boxes]
