import pytest

from enginesmith.sources import schema_page


def test_the_reference_page_is_current(pytestconfig):
    """To renew it: python -m enginesmith.recipe.reference > docs/recipe-reference.md"""
    page = pytestconfig.rootpath / "docs" / "recipe-reference.md"
    if not page.parent.is_dir():
        pytest.skip("the docs are only in a checkout")
    assert page.read_text(encoding="utf-8") == schema_page.markdown()
