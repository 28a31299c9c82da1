import pytest

from tests.tasks.conftest import run, write_graph, write_recipe  # noqa: F401


@pytest.fixture
def local(monkeypatch):
    monkeypatch.setenv("ENGINESMITH_RUNNER", "local")
