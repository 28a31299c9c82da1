import pytest
from pydantic import ValidationError

from enginesmith.sources.schema import Source


def test_a_definitions_arguments_are_kept():
    source = Source.model_validate(
        {"keras": {"weights": "w.h5", "architecture": {"python": "m.py", "size": [64, 128]}}}
    )
    architecture = source.model_dump(mode="json", by_alias=True, exclude_none=True)["keras"]["architecture"]
    assert architecture.keys() == {"python", "size"}
    assert architecture["size"] == [64, 128]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({}, "exactly one of"),
        ({"frozen": {"graph": "a.pb"}, "checkpoint": {"path": "b"}}, "exactly one of"),
        ({"keras": {"weights": "w.h5"}}, "`weights` and `architecture`"),
        ({"keras": {"model": "m.h5", "architecture": {"json": "a.json"}}}, "rename `model`"),
        ({"keras": {"weights": "w.h5", "architecture": {"size": 1}}}, "either `json` or `python`"),
        ({"keras": {"weights": "w.h5", "architecture": {"json": "a.json", "size": 1}}}, "`size` beside `json`"),
    ],
)
def test_an_incomplete_or_ambiguous_source_is_refused(source, message):
    with pytest.raises(ValidationError, match=message):
        Source.model_validate(source)
