"""The targets file."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from enginesmith.base import documents
from enginesmith.recipe.fields import Section, Text


class Entry(Section):
    address: Text
    """local, ssh://user@host:port or docker://IMAGE."""
    python: Text | None = None
    """The Python there that has tensorrt and numpy."""
    folder: Text | None = None
    """Where a board keeps the files that it is sent."""
    ssh_config: Text | None = None
    """A file for `ssh -F`, relative to this one."""
    plugin_libraries: list[Text] = Field(default_factory=list)
    """Libraries that are on the target already."""


class Targets(Section):
    format: Literal[1]
    targets: dict[
        Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)],
        Annotated[Entry, BeforeValidator(lambda value: {"address": value} if isinstance(value, str) else value)],
    ]


def read(path: Path) -> dict[str, dict[str, Any]]:
    entries = documents.load_yaml(path, Targets, "targets file").targets
    for entry in entries.values():
        if entry.ssh_config:
            entry.ssh_config = str(path.absolute().parent / Path(entry.ssh_config).expanduser())
    return {name: entry.model_dump() for name, entry in entries.items()}
