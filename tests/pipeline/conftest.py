import pytest


@pytest.fixture
def local(monkeypatch):
    monkeypatch.setenv("ENGINESMITH_RUNNER", "local")
