"""Right results pass in each precision, and each way of spoiling them is caught."""

import numpy as np
import pytest

from enginesmith.contract.compare import compare
from enginesmith.contract.settings import complete

PRECISIONS = "fp32", "fp16", "int8"
NOISE = {"fp32": 1e-5, "fp16": 2e-3, "int8": 1e-2}  # an honest engine's error, as a share of the largest value
ROWS = {"kind": "detections", "label": 1, "score": 2, "box": [3, 4, 5, 6]}
PLAIN = {"kind": "tensor"}


def verdict(rules, expected, actual, precision, **tolerance):
    settings = complete(complete({"precision": precision, "tolerance": tolerance}))
    signature = {"outputs": [{"name": name, "compare": rule} for name, rule in rules.items()]}
    return compare(signature, expected, actual, settings["tolerance"], settings["stated"])


def passed(expected, actual, precision, rule=PLAIN, name="y", **tolerance):
    return verdict({name: rule}, {name: expected}, {name: actual}, precision, **tolerance)["passed"]


def normal(*shape, seed=0):
    return np.random.RandomState(seed).normal(size=shape)


def noisy(values, precision):
    return values + NOISE[precision] * np.abs(values).max() * normal(*values.shape, seed=1) / 4


def softmax(values, axis=-1):
    powers = np.exp(values - values.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def changed(values, where, new):
    values = values.copy()
    values[where] = new
    return values


def logits():
    values = normal(40, 100)
    values[np.arange(40), np.arange(40) * 7 % 100] = np.linspace(12, 4, 40)
    return values


def segments():
    """Logits for 4 maps of 48 x 48 with 4 classes: background, two large objects and a small one."""
    y, x = np.mgrid[:48, :48]
    discs = [[(14 + at, 12, 9), (32, 30 + at, 11), (6, 40 - at, 3)] for at in range(4)]
    maps = [[0 * x, *(2 * (radius - np.hypot(y - cy, x - cx)) for cy, cx, radius in each)] for each in discs]
    return np.moveaxis(np.clip(maps, -8, 8), 1, -1) + 0.1 * normal(4, 48, 48, 4)


TENSORS = {
    "scaled": lambda y: y * 1.2,
    "offset": lambda y: y + 1,
    "negated": np.negative,
    "rectified": lambda y: np.maximum(y, 0),
    "reversed": lambda y: y[:, ::-1],
    "another sample's": lambda y: np.roll(y, 1, 0),
    "input ignored": lambda y: y[[0] * len(y)],
    "one value": lambda y: changed(y, (7, 3), y[7, 3] + 1),
    "one NaN": lambda y: changed(y, (7, 3), np.nan),
    "zeros": np.zeros_like,
}
# These spoil logits, before any softmax, sigmoid or ArgMax.
CLASSES = {
    "off by one": lambda y: np.roll(y, 1, 1),
    "reversed": lambda y: y[:, ::-1],
    "negated": np.negative,
    "another sample's": lambda y: np.roll(y, 1, 0),
    "input ignored": lambda y: y[[0] * len(y)],
    "every tenth wrong": lambda y: changed(y, np.s_[::10], np.roll(y[::10], 1, 1)),
    "half the classes lost": lambda y: changed(y, np.s_[:, 50:], -9),
    "one class favoured": lambda y: changed(y, np.s_[:, 1], 9),
    "drowned in noise": lambda y: y + 4 * normal(*y.shape, seed=2),
    "uniform": np.zeros_like,
}
MAPS = {
    "shifted": lambda y: np.roll(y, 3, 2),
    "mirrored": lambda y: y[:, :, ::-1],
    "transposed": lambda y: y.swapaxes(1, 2),
    "classes swapped": lambda y: y[..., [0, 2, 1, 3]],
    "small object lost": lambda y: changed(y, np.s_[2, ..., 3], -8),
    "object invented": lambda y: changed(y, np.s_[1, 40:46, 2:8, 3], 8),
    "objects grown": lambda y: changed(y, np.s_[..., 0], -5),
    "another sample's": lambda y: np.roll(y, 2, 0),
    "half blank": lambda y: changed(y, np.s_[:, 24:, :, 1:], -8),
    "all background": lambda y: changed(y, np.s_[..., 1:], -8),
}
ENDINGS = {"softmax": softmax, "logits": np.asarray, "argmax": lambda y: y.argmax(-1)}


@pytest.mark.parametrize("precision", PRECISIONS)
def test_tensors(precision):
    right = normal(40, 64)
    assert passed(right, noisy(right, precision), precision)
    assert [name for name, spoil in TENSORS.items() if passed(right, spoil(right), precision) is not False] == []


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(("right", "spoilers"), [(logits(), CLASSES), (segments(), MAPS)], ids=["classes", "maps"])
def test_classes_and_maps(right, spoilers, ending, precision):
    def judge(found):
        return passed(ENDINGS[ending](right), ENDINGS[ending](found), precision, name=ending)

    assert judge(noisy(right, precision))
    assert [name for name, spoil in spoilers.items() if judge(spoil(right)) is not False] == []


def test_the_class_axis_of_a_map_may_come_first():
    right = np.moveaxis(softmax(segments()), -1, 1)
    outlier = changed(right, np.s_[0, :, 0, 0], [0.8, 0.2, 0, 0])
    assert passed(right, outlier, "fp16") and not passed(right, outlier, "fp32")


def test_one_outlier_fails_fp32_a_stated_tolerance_and_any_embedding_but_no_fp16_classifier():
    outlier = changed(logits(), (39, 73), 4.3)
    for ending in softmax, np.asarray:
        right, found = ending(logits()), ending(outlier)
        assert passed(right, found, "fp16")
        assert not passed(right, found, "fp32") and not passed(right, found, "fp16", tensors=0.02)
    assert not passed(logits(), outlier, "fp16", name="embedding")
    regression = normal(40, 100)
    assert not passed(regression, changed(regression, (39, 73), regression[39, 73] + 0.2), "fp16")


def test_a_tie_may_flip_but_one_sure_decision_may_not():
    right = changed(logits(), np.s_[5, :2], [15, 14.99])
    assert passed(softmax(right), softmax(changed(right, (5, 1), 15.01)), "fp16")
    assert not passed(softmax(right), softmax(changed(right, 0, right[1])), "fp16")


def test_labels_that_are_lost_count_however_many_are_rightly_absent():
    right = sigmoid(2 * logits() - 8)
    assert passed(right, sigmoid(noisy(2 * logits() - 8, "fp16")), "fp16")
    assert not passed(right, changed(right, np.s_[:2], 0), "fp16")


def test_pixels_may_round_the_other_way_below_fp32():
    right = np.random.RandomState(0).randint(0, 255, (2, 16, 16, 3)).astype("uint8")
    rule, rounded = PLAIN | {"origin": "rounding"}, right + (normal(*right.shape) > 1).astype("uint8")
    assert passed(right, rounded, "fp16", rule)
    assert not passed(right, rounded, "fp32", rule) and not passed(right, right // 2, "fp16", rule)


def test_a_fake_quantised_graph_may_be_a_step_off_here_and_there():
    rule, right = PLAIN | {"roundings": 3}, np.round(normal(9, 20) * 40) / 40
    flipped = changed(right, np.s_[2, :3], right[2, :3] + 1 / 40)
    assert passed(right, flipped, "fp32", rule)
    assert not passed(right, flipped, "fp32") and not passed(right, flipped, "fp32", rule, tensors=0.001)
    assert not passed(right, right + 1 / 40, "fp32", rule)


def detections():
    """Six images with 3 confident detections each, and 97 rows of filler."""
    random = np.random.RandomState(0)
    rows = np.zeros((6, 100, 7))
    rows[..., 1] = random.randint(1, 4, (6, 100))
    rows[..., 2] = -np.sort(-random.uniform(0.001, 0.05, (6, 100)))
    rows[:, :3, 1:3] = [[1, 0.95], [2, 0.8], [3, 0.55]]
    rows[..., 3:5] = random.uniform(0, 0.6, (6, 100, 2))
    rows[..., 5:7] = rows[..., 3:5] + random.uniform(0.05, 0.15, (6, 100, 2))
    rows[:, :3, 5:7] += 0.15
    return rows


DETECTIONS = {
    "one lost": lambda y: changed(y, (2, 2), 0),
    "all lost": lambda y: changed(y, np.s_[:, :3], 0),
    "one moved": lambda y: changed(y, np.s_[2, 0, 3::2], y[2, 0, 3::2] + 0.12),
    "one resized": lambda y: changed(y, np.s_[2, 0, 5:], y[2, 0, 5:] + 0.12),
    "one rescored": lambda y: changed(y, (2, 0, 2), 0.6),
    "one relabelled": lambda y: changed(y, (2, 0, 1), 2),
    "one invented": lambda y: changed(y, (2, 99), [0, 1, 0.9, 0.7, 0.7, 0.9, 0.9]),
    "one repeated": lambda y: changed(y, (2, 99), y[2, 0]),
    "x and y swapped": lambda y: y[..., [0, 1, 2, 4, 3, 6, 5]],
    "another image's": lambda y: np.roll(y, 1, 0),
}


@pytest.mark.parametrize("precision", PRECISIONS)
def test_detections(precision):
    right = detections()
    honest = changed(right, np.s_[..., 2:], noisy(right[..., 2:], precision))
    assert passed(right, honest[:, ::-1], precision, ROWS)
    assert [
        name for name, spoil in DETECTIONS.items() if passed(right, spoil(right), precision, ROWS) is not False
    ] == []


@pytest.mark.parametrize("precision", PRECISIONS)
def test_detections_in_separate_outputs_of_varying_size(precision):
    def parts(rows):
        kept = [image[image[:, 2] > 0.045] for image in rows]
        columns = {"boxes": np.s_[3:], "scores": 2, "classes": 1}
        return {name: [image[:, at] for image in kept] for name, at in columns.items()}

    def judge(found):
        return verdict(dict.fromkeys(right, PLAIN | {"suppressed": True}), right, found, precision)["passed"]

    right = parts(detections())
    assert judge(parts(detections()[:, ::-1]))
    assert [name for name, spoil in DETECTIONS.items() if judge(parts(spoil(detections()))) is not False] == []
    assert judge(right | {"scores": [scores[1:] for scores in right["scores"]]}) is False


def test_a_detection_at_a_threshold_may_come_or_go():
    right = changed(detections(), np.s_[:, 3:], 0)
    at_score = changed(right, (0, 3), [0, 1, 0.505, 0.7, 0.7, 0.9, 0.9])
    assert passed(at_score, right, "fp16", ROWS) and passed(right, at_score, "fp16", ROWS)
    assert not passed(at_score, right, "fp32", ROWS)
    at_overlap = changed(right, (0, 3), right[0, 0] - [0, 0, 0.1, 0, 0, 0.505 * np.ptp(right[0, 0, 3::2]), 0])
    assert passed(at_overlap, right, "fp16", ROWS) and not passed(at_overlap, right, "fp32", ROWS)


def test_a_stated_share_of_matches_holds_for_confident_detections_too():
    right = detections()
    assert passed(right, DETECTIONS["one lost"](right), "fp16", ROWS, matched=0.9)
    assert not passed(right, DETECTIONS["all lost"](right), "fp16", ROWS, matched=0.9)


MASKS = {
    "shifted": lambda y: np.roll(y, 3, 3),
    "mirrored": lambda y: y[..., ::-1],
    "transposed": lambda y: y.swapaxes(2, 3),
    "inverted": lambda y: 1 - y,
    "another detection's": lambda y: np.roll(y, 1, 1),
    "one empty": lambda y: changed(y, (2, 1), 0),
    "one full": lambda y: changed(y, (2, 1), 1),
    "one halved": lambda y: changed(y, np.s_[2, 1, 14:], 0),
    "faded": lambda y: 0.45 * y,
    "one NaN": lambda y: changed(y, (2, 1, 0, 0), np.nan),
}


@pytest.mark.parametrize("precision", PRECISIONS)
def test_masks_of_detections(precision):
    y, x = np.mgrid[:28, :28]
    shapes = np.array([[7 - np.hypot(y - 17, x - 8 - 5 * (at % 3)) for at in range(100)]] * 6)

    def judge(masks):
        rules = {"rows": ROWS, "masks": {"kind": "per_detection", "of": "rows"}}
        right = {"rows": detections(), "masks": sigmoid(shapes)}
        return verdict(rules, right, right | {"masks": masks}, precision)["passed"]

    assert judge(sigmoid(noisy(shapes, precision)))
    assert [name for name, spoil in MASKS.items() if judge(spoil(sigmoid(shapes))) is not False] == []


def test_a_comparison_that_could_not_have_failed_is_not_verified():
    constant, filler = normal(1, 8)[[0, 0, 0]], detections()[:, 3:]
    assert passed(constant, constant, "fp32") is None and passed(constant, -constant, "fp32") is False
    assert passed(filler, filler, "fp32", ROWS) is None
    assert passed(filler, changed(filler, (0, 0, 2), 0.9), "fp32", ROWS) is False
    both = {"y": normal(3, 8), "anchors": constant}
    assert verdict({"y": PLAIN, "anchors": PLAIN | {"constant": True}}, both, both, "fp32")["passed"]
    assert verdict({"y": PLAIN, "anchors": PLAIN}, both, both, "fp32")["passed"] is None


@pytest.fixture(scope="module")
def recorded(shared):
    return dict(np.load(shared / "reference" / "recorded.npz"))


@pytest.mark.parametrize(
    ("engine", "precision", "passes"),
    [("fp16", "fp16", True), ("fp16", "fp32", False), ("int8", "int8", False), ("int8_half", "int8", True)],
)
def test_recorded_resnet50_engines(recorded, engine, precision, passes):
    assert passed(recorded["resnet50_tf32"], recorded[f"resnet50_{engine}"], precision) is passes


def test_the_recorded_ssdlite_passes_in_fp16_until_a_confident_box_goes(recorded):
    right, half, rule = recorded["ssdlite_fp32"], recorded["ssdlite_fp16"], ROWS | {"keeps_outside": True}
    assert passed(right, half, "fp16", rule)
    best = np.unravel_index(half[..., 2].argmax(), half.shape[:-1])
    for lost in half[..., 2] > 0.3, best:
        assert passed(right, changed(half, lost, 0), "fp16", rule) is False
        assert passed(right, changed(right, lost, 0), "fp32", rule) is False
