"""`check` against what a real TensorRT 8.5 did with the files from NVIDIA's converter."""

import numpy as np
import pytest

from tests.backends.uff import gpu_cases
from tests.backends.uff.support import CASES, GOLDEN, Sketch, agrees, assert_same, run

RANDOM = gpu_cases.nvidias_graphs()
# TensorRT misreads a node of each. But a pool drops the row that it fails to pad, x - x is 0 in any layout, and a pool
# that sees only padding gives 0 whatever the input.
RIGHT_BY_ACCIDENT = "3093", "3121", "3169"
CONVERTED = [name for name in CASES if (GOLDEN / name / "expected.uff").exists()]
# The output of `bug_deconv_dilation` could not be checked, but it lacks the dilation.
SAME_AS = {"transposed": "wrong", "unchecked": "wrong", "abort": "refused"}
UNMENDABLE = {
    "bug_batchnorm_training", "bug_control_input", "bug_deconv_dilation", "bug_float64", "bug_half_scalar_const",
    "bug_int64_scalar_axis", "bug_split_output_index", "bug_unflatten_scope", "pack_tensors", "plugin_all_field_types",
}  # fmt: skip


@pytest.mark.parametrize("name", CONVERTED)
def test_a_golden_file_gets_tensorrts_verdict(name, check):
    best, done = CASES[name]["tensorrt_8_5"]["best"], check(GOLDEN / name / "expected.uff")
    assert SAME_AS.get(done.result["verdict"], done.result["verdict"]) == SAME_AS.get(best, best)
    assert bool(done.errors) == (best != "right")


@pytest.mark.parametrize("name", [name for name in CONVERTED if CASES[name]["tensorrt_8_5"]["best"] != "right"])
def test_a_faulty_golden_file_is_mended_or_left_alone(name, check, parser, tmp_path):
    done = check(GOLDEN / name / "expected.uff", "--fix", tmp_path / "fixed.uff")
    assert done.status == (name in UNMENDABLE) != (tmp_path / "fixed.uff").exists()
    if not done.status:
        arrays, outputs = np.load(GOLDEN / name / "io.npz"), CASES[name]["outputs"]
        found = run(parser, tmp_path / "fixed.uff", done.result["fix"]["inputs"], outputs, arrays)
        assert_same(found[0], arrays[outputs[0]])


@pytest.mark.parametrize(("seed", "graph"), RANDOM.items(), ids=RANDOM)
def test_a_random_graph_gets_tensorrts_verdict(seed, graph, check, parser, tmp_path):
    """The real parser with layers in numpy gives the verdict. Where a GPU has given one, it must be the same."""
    uff, arrays = gpu_cases.unpack(graph)
    (tmp_path / "model.uff").write_bytes(uff)
    verdicts = []
    for each in graph["runs"]:
        try:
            found = run(parser, tmp_path / "model.uff", each["registrations"], graph["outputs"], arrays)
            right = all(map(agrees, found, (arrays[name] for name in graph["outputs"])))
            verdicts.append("right" if right else "wrong")
        except KeyError:  # an output lost its name
            verdicts.append("wrong")
        except RuntimeError:
            verdicts.append("refused")
        assert SAME_AS.get(each["verdict"], each["verdict"]) in (None, verdicts[-1])
    done = check(tmp_path / "model.uff")
    if "right" in verdicts:
        assert bool(done.errors) == (seed in RIGHT_BY_ACCIDENT)
    elif not done.errors:  # by a registration that was not among those
        found = run(parser, tmp_path / "model.uff", done.result["inputs"], graph["outputs"], arrays)
        assert all(map(agrees, found, (arrays[name] for name in graph["outputs"])))


def test_a_joined_constant_is_a_warning_since_the_first_image_is_right(check, parser, tmp_path):
    sketch, x = Sketch(), np.arange(120, dtype="float32").reshape(2, 3, 4, 5)
    sketch.node("y", "Concat", sketch.placeholder(3, 4, 5, op="Input"), sketch.value(x[0] + 1), axis=1)
    done = check(sketch)
    (warning,) = (found for found in done.result["findings"] if found["severity"] == "warning")
    assert not done.errors and warning["node"] == "y" and "first image alone" in warning["cause"]
    (found,) = run(parser, tmp_path / "sketch.uff", done.result["inputs"], ["y"], {"x": x})
    assert [agrees(found[at], np.concatenate([x[at], x[0] + 1])) for at in (0, 1)] == [True, False]


def test_a_gpu_has_judged_every_random_graph():
    assert sum(all(each["verdict"] for each in graph["runs"]) for graph in RANDOM.values()) == len(RANDOM) == 120


@pytest.mark.parametrize(
    ("size", "cut", "verdict"),
    [
        (1, slice(None, None, -1), "right"),
        (5, slice(1, 2, 3), "right"),
        (5, slice(0, 2, 2), "wrong"),
        (5, slice(0, 5, 2), "refused"),
        (5, slice(3, 0, -1), "refused"),
        (5, slice(0, 9, 1), "refused"),
    ],
)
def test_the_parser_counts_a_slices_elements_as_if_its_step_were_one(size, cut, verdict, check, parser, tmp_path):
    sketch, x = Sketch(), np.arange(24 * size, dtype="float32").reshape(2, 3, size, 4)
    bounds = [0, 0, cut.start or 0, 0], [0, 0, cut.stop or 0, 0], [1, 1, cut.step, 1]
    masks = dict.fromkeys(("begin_mask", "end_mask"), 0b1111 if cut.start is None else 0b1011)
    operands = sketch.placeholder(3, size, 4, op="Input"), *(sketch.value(bound, "int32") for bound in bounds)
    sketch.node("y", "StridedSlice", *operands, shrink_axis_mask=0, **masks)
    result = check(sketch).result
    try:
        (found,) = run(parser, tmp_path / "sketch.uff", result["inputs"], ["y"], {"x": x})
        parsed = "right" if agrees(found, x[:, :, cut]) else "wrong"
    except RuntimeError:
        parsed = "refused"
    assert result["verdict"] == parsed == verdict
