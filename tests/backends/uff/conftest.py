import pytest

from enginesmith.backends.uff import conversion
from enginesmith.graph.request import Request
from tests.backends.uff.support import X, run_converted


@pytest.fixture
def convert(tmp_path):
    def convert(graph, **request):
        return conversion.convert(graph.save(tmp_path / "model.pb"), tmp_path / "model.uff", Request(**request))

    return convert


@pytest.fixture
def compute(convert, parser, tmp_path):
    return lambda graph, **request: run_converted(parser, tmp_path / "model.uff", convert(graph, **request), {"x": X})
