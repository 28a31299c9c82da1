"""The recipe's reference page. `python -m enginesmith.sources.schema_page` prints it, from the JSON Schema."""

import json
import re
from collections.abc import Iterator
from typing import Any

from enginesmith.base import files, paths
from enginesmith.contract.records import JsonObject

HEAD = """\
# Recipe reference

Every key of a [recipe](recipes.md). `python -m enginesmith.sources.schema_page` writes this page from
[recipe.schema.json](../recipes/recipe.schema.json).
"""
WORDS = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "mapping", "array": "list"}


def markdown() -> str:
    root = json.loads(files.read_text(paths.shipped("recipes") / "recipe.schema.json"))
    sections = {"Recipe": root}
    _collect(root, root["$defs"], sections)
    return "\n".join([HEAD, *(line for name in sections for line in _section(name, sections))])


def _collect(value: Any, definitions: JsonObject, sections: JsonObject) -> None:
    """Sections come in the order in which a reader meets them."""
    if isinstance(value, list):
        for item in value:
            _collect(item, definitions, sections)
    elif isinstance(value, dict):
        name = value.get("$ref", "").rpartition("/")[2]
        if name and name not in sections and "properties" in definitions[name]:
            sections[name] = definitions[name]
            _collect(definitions[name], definitions, sections)
        _collect([inner for key, inner in value.items() if key != "$defs"], definitions, sections)


def _section(name: str, sections: JsonObject) -> Iterator[str]:
    section = sections[name]
    yield from (f"## {name}", "")
    if "description" in section:
        yield from (section["description"], "")
    yield from ("| Key | Value | Default | Meaning |", "|---|---|---|---|")
    for key, value in section["properties"].items():
        default = "" if value.get("default") in (None, [], {}) else f"`{json.dumps(value['default'])}`"
        cells = [f"`{key}`", _kind(value), "Required" if key in section.get("required", ()) else default]
        linked = (sections.get(inner, {}).get("description") for inner in re.findall(r"\[(\w+)\]", cells[1]))
        meaning = value.get("description") or next(linked, None) or ""
        cells.append(" ".join(meaning.split()).replace("|", "\\|"))
        yield f"| {' | '.join(cells)} |"
    yield ""


def _kind(value: Any) -> str:
    if not isinstance(value, dict) or not value.keys() & {"$ref", "anyOf", "enum", "const", "type"}:
        return "anything"
    if name := value.get("$ref", "").rpartition("/")[2]:
        return "anything" if name == "JsonValue" else f"[{name}](#{name.lower()})"
    if "enum" in value or "const" in value:
        return " or ".join(f"`{choice}`" for choice in value.get("enum") or [value["const"]])
    if isinstance(value.get("type"), str):
        inner = {"array": value.get("items"), "object": value.get("additionalProperties")}.get(value["type"])
        word = str(WORDS.get(value["type"], value["type"]))
        if not inner:
            return word
        return f"{word} of ({_kind(inner)})" if " or " in _kind(inner) else f"{word} of {_kind(inner)}"
    options = value.get("anyOf") or [value | {"type": kind} for kind in value["type"]]
    return " or ".join(dict.fromkeys(_kind(option) for option in options if option.get("type") != "null"))


if __name__ == "__main__":
    print(markdown(), end="")
