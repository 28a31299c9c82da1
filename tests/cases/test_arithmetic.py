import pytest

from tests.cases.support import cases, check_case

WITH_UFF = "leaky_alpha_above_1", "log1p_small", "resize_bicubic"


@pytest.mark.parametrize("name", cases("arithmetic"))
def test_the_case_is_right_and_has_a_uff_only_if_that_is_exact(name, cli, tmp_path):
    manifest = check_case(cli, name, tmp_path)
    assert (tmp_path / "out" / "case" / "model.uff").exists() == (name in WITH_UFF)
    assert any("has only ONNX" in note for note in manifest["notes"]) == (name not in WITH_UFF)
