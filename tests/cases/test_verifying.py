import pytest

from tests.cases.support import cases, check_case


@pytest.mark.parametrize("name", cases("verifying"))
def test_a_right_conversion_is_called_right(cli, name, tmp_path):
    manifest = check_case(cli, name, tmp_path)
    assert manifest["verification"]["model.onnx"]["samples"] > 1
