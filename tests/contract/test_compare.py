import numpy as np
import pytest

from enginesmith.contract.compare import compare
from enginesmith.contract.settings import TOLERANCES

TENSOR = {"outputs": [{"name": "y", "compare": {"kind": "tensor"}}]}
DETECTOR = {
    "outputs": [
        {"name": "masks", "compare": {"kind": "per_detection", "of": "rows"}},
        {"name": "rows", "compare": {"kind": "detections", "label": 4, "score": 5, "box": [0, 1, 2, 3]}},
    ]
}
VALUES = np.array([[1.0, 2, 4], [100, 200, 400]])


def problem(signature, expected, actual):
    report = compare(signature, expected, actual, TOLERANCES["fp32"])
    assert bool(report["passed"]) == (report["problem"] is None)
    return report["problem"] or ""


@pytest.mark.parametrize(
    ("expected", "actual", "said"),
    [
        (VALUES, VALUES + [[0.01], [0]], "off by 0.0025"),  # noqa: RUF005  # a large sample hides no small one's error
        (VALUES, VALUES * [1, np.nan, 1], "holds NaN"),
        (VALUES, VALUES * 0, "is all zeros"),
        (VALUES, VALUES[:, :2], "has shape [2], not [3]"),
        (VALUES * 0, VALUES * 0, "gives only zeros"),
        (VALUES * np.nan, VALUES * np.nan, "gives NaN"),
        (np.array([[5000, 1]]), np.array([[5001, 1]]), "differs in 50.00%"),
    ],
)
def test_tensors_that_do_not_agree(expected, actual, said):
    assert said in problem(TENSOR, {"y": expected}, {"y": actual})


def test_rounding_and_axes_of_size_one_do_not_matter():
    assert not problem(TENSOR, {"y": VALUES}, {"y": (VALUES * 1.0001).reshape(2, 3, 1, 1)})


def detections(used=6):
    random = np.random.RandomState(0)
    rows = np.column_stack([random.rand(8, 4), np.arange(8) % 3 + 1, np.linspace(0.9, 0.2, 8)])
    rows[used:] = 0
    return {"rows": rows[None], "masks": random.rand(1, 8, 3, 3)}


def test_detections_match_in_any_order_and_unused_rows_are_ignored():
    actual = {name: values[:, ::-1].copy() for name, values in detections().items()}
    actual["rows"][0, :2, 4], actual["masks"][0, :2] = -1, np.nan
    assert not problem(DETECTOR, detections(), actual)


@pytest.mark.parametrize(("column", "change"), [(0, 0.01), (4, 1), (5, 0.01)])
def test_a_box_class_or_score_that_differs_is_no_match(column, change):
    actual = detections()
    actual["rows"][0, 2, column] += change
    assert "matches 5 of the model's 6" in problem(DETECTOR, detections(), actual)


def test_extra_missing_and_repeated_detections_count_against_the_engine():
    assert "has 1 that the model has not" in problem(DETECTOR, detections(), detections(8))
    assert "holds no detection" in problem(DETECTOR, detections(), detections(0))
    assert "detects nothing" in problem(DETECTOR, detections(0), detections(0))
    repeated = {name: values[:, [0] * 6 + [6, 7]] for name, values in detections().items()}
    assert "matches 1 of" in problem(DETECTOR, detections(), repeated)


def test_a_wrong_mask_fails_though_its_detection_matches():
    actual = detections()
    actual["masks"][0, 0] += 0.1
    assert "only 5 of 6" in problem(DETECTOR, detections(), actual)


def test_only_a_tie_for_the_last_place_of_a_full_list_is_excused():
    actual = detections(8)
    actual["rows"][0, 7, :4] += 0.1
    assert not problem(DETECTOR, detections(8), actual)
    actual["rows"][0, 7, 5] -= 0.05
    assert "matches 7 of" in problem(DETECTOR, detections(8), actual)


def test_samples_that_all_give_one_answer_are_called_weak():
    same = np.array([[1.0, 2], [1.01, 2]])
    assert compare(TENSOR, {"y": same}, {"y": same}, TOLERANCES["fp16"])["weak"]
    assert not compare(TENSOR, {"y": VALUES}, {"y": VALUES}, TOLERANCES["fp32"])["weak"]


def test_a_sigmoids_own_rounding_is_no_error_and_its_zeros_prove_nothing():
    sigmoid = {"outputs": [{"name": "y", "compare": {"kind": "tensor", "noise": 3e-7}}]}
    small = VALUES[:1] * 1e-5
    assert "off by" in problem(TENSOR, {"y": small}, {"y": small + 1e-7})
    assert not problem(sigmoid, {"y": small}, {"y": small + 1e-7})
    assert "off by" in problem(sigmoid, {"y": small}, {"y": small + 1e-6})
    assert "gives only zeros" in problem(sigmoid, {"y": small / 100}, {"y": small / 100})


@pytest.mark.parametrize(
    ("box", "keeps_outside", "used", "passes"),
    [
        ([1, 0.2, 1, 0.6], True, 6, True),
        ([0.1, 0, 0.4, 0], True, 8, True),  # the list is full, so the model's last row loses its place
        ([1, 0.2, 1, 0.6], False, 6, False),
        ([0.5, 0.2, 0.5, 0.6], True, 6, False),
    ],
)
def test_rows_for_boxes_outside_the_image_are_the_plugins_limit(box, keeps_outside, used, passes):
    rule = DETECTOR["outputs"][1]["compare"] | {"keeps_outside": keeps_outside}
    expected = detections(used)["rows"]
    actual = np.insert(expected, 1, [*box, 2, 0.85], axis=1)[:, :8]
    assert passes != bool(problem({"outputs": [{"name": "y", "compare": rule}]}, {"y": expected}, {"y": actual}))


def test_boxes_outside_the_image_excuse_no_broken_engine():
    rule = DETECTOR["outputs"][1]["compare"] | {"keeps_outside": True}
    expected, actual = detections(8)["rows"], detections(8)["rows"]
    actual[0, 2:, :4] = 0
    assert "matches 2 of" in problem({"outputs": [{"name": "y", "compare": rule}]}, {"y": expected}, {"y": actual})
