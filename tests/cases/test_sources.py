import pytest

from tests.cases.support import cases, check_case


@pytest.mark.parametrize("name", cases("sources"))
def test_case(cli, name, tmp_path):
    check_case(cli, name, tmp_path)
