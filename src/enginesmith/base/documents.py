"""Reading the YAML and JSON files that users keep, with errors that name the file, the line and the key."""

import json
import re
from pathlib import Path
from typing import Any

import pydantic
import yaml
from pydantic_core import ErrorDetails

from enginesmith.base import files
from enginesmith.base.errors import UsageError, suggest

Key = tuple[str | int, ...]

FORMAT = 1
MAX_YAML_BYTES = 256 << 10
MAX_JSON_BYTES = 16 << 20
MAX_VALUES = 100_000  # counted with aliases expanded
MAX_DEPTH = 32
MAX_ERRORS_SHOWN = 5
MERGE_TAG = "tag:yaml.org,2002:merge"


def load_yaml[Model: pydantic.BaseModel](path: Path, model: type[Model], what: str) -> Model:
    """The file at `path`, validated. It must say `format: 1`. `what` names its kind, such as "recipe"."""
    text = _read(path, what, MAX_YAML_BYTES)
    if pasted := re.search(r"^[ -]*(?:[\w.]+:)?\xa0", text, re.MULTILINE):  # as from a web page; it looks like a space
        line = text.count("\n", 0, pasted.end()) + 1
        raise UsageError(f"{path}:{line}: this line has a no-break space (U+00A0). Type a plain space in its place.")
    lines: dict[Key, int] = {}
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            raise UsageError(f"{path} is empty. A {what} starts with `format: {FORMAT}`.")
        _survey(path, root, (), lines, [MAX_VALUES])
        data = loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise UsageError(f"{path} is not YAML that a {what} can hold. Check the path and the file.") from None
    return _validate(path, data, model, what, lines)


def load_json[Model: pydantic.BaseModel](path: Path, model: type[Model], what: str, remedy: str) -> Model:
    """Like `load_yaml`, for a generated file. `remedy` says how to make it again."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise UsageError(f"{path} is damaged: it repeats a key. {remedy}")
        return found

    try:
        data = json.loads(_read(path, what, MAX_JSON_BYTES), object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}:{error.lineno}: this {what} is damaged ({error.msg}). {remedy}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path} is not a {what}. {remedy}") from None
    return _validate(path, data, model, what, {}, remedy)


class _Loader(yaml.SafeLoader):
    """Reads a date, or a checksum made only of digits, as the text that was typed."""

    def text(self, node: yaml.ScalarNode) -> str:
        return node.value

    def integer(self, node: yaml.ScalarNode) -> int | str:
        if len(node.value) >= 32 or ":" in node.value:
            return node.value
        return int(node.value) if node.value.isdecimal() else self.construct_yaml_int(node)  # 010 is ten


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.text)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.integer)


def _read(path: Path, what: str, limit: int) -> str:
    if len(files.map_file(path)) > limit:
        raise UsageError(f"{path} is larger than a {what} may be ({limit >> 10} KiB). Check the path.")
    return files.read_text(path)


def _survey(path: Path, node: yaml.Node, key: Key, lines: dict[Key, int], budget: list[int]) -> None:
    """Note the line of every key. Refuse repeated keys, and aliases that expand without bound."""
    budget[0] -= 1
    if budget[0] < 0 or len(key) > MAX_DEPTH:
        raise UsageError(f"{path}:{node.start_mark.line + 1}: nested too deeply or too often. Write it out plainly.")
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            inner = (*key, index)
            lines[inner] = item.start_mark.line + 1
            _survey(path, item, inner, lines, budget)
    elif isinstance(node, yaml.MappingNode):
        for name, value in node.value:
            line = name.start_mark.line + 1
            if not isinstance(name, yaml.ScalarNode):
                raise UsageError(f"{path}:{line}: a key must be plain text. Put quotes around it.")
            inner = (*key, name.value)
            if inner in lines and name.tag != MERGE_TAG:
                raise UsageError(f"{path}:{line}: `{name.value}` is already set on line {lines[inner]}. Keep one.")
            lines[inner] = line
            _survey(path, value, inner, lines, budget)


def _syntax_error(path: Path, text: str, error: yaml.MarkedYAMLError) -> UsageError:
    """The parser's own message quotes the line, which may hold a password."""
    mark = error.problem_mark or error.context_mark
    line = mark.line if mark else 0
    if "\t" in "".join(text.split("\n")[line : line + 1]):
        return UsageError(f"{path}:{line + 1}: YAML allows no tab here. Use spaces.")
    problem = ", ".join(filter(None, (error.context, error.problem)))
    return UsageError(f"{path}:{line + 1}: not valid YAML ({problem}). Check the indentation and the quotes.")


def _validate[Model: pydantic.BaseModel](
    path: Path, data: Any, model: type[Model], what: str, lines: dict[Key, int], remedy: str = ""
) -> Model:
    if not isinstance(data, dict):
        raise UsageError(f"{path} is not a {what}. {remedy or f'A {what} starts with `format: {FORMAT}`.'}")
    if re.fullmatch("[0-9]{1,9}", str(data.get("format"))):
        data["format"] = int(data["format"])
    if isinstance(version := data.get("format"), int) and version > FORMAT:
        raise UsageError(f"{path} is in format {version}, and this release reads format {FORMAT}. Upgrade enginesmith.")
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as failure:
        errors = failure.errors(include_url=False)
    # A misspelt key also makes the right one missing, so it explains the rest.
    errors = [error for error in errors if error["type"] == "extra_forbidden"] or errors
    # Each branch of a union fails in its own way. The one that got furthest is the one that was meant.
    by_key: dict[Key, ErrorDetails] = {}
    for error in errors[:100]:
        missing = error["loc"][-1:] if error["type"] == "missing" else ()
        by_key.setdefault((*_typed_key(data, error["loc"]), *missing), error)
    outer = {key[:end] for key in by_key for end in range(len(key))}
    messages = [_describe(path, data, model, lines, error) for key, error in by_key.items() if key not in outer]
    raise UsageError(("\n".join(messages[:MAX_ERRORS_SHOWN]) + f" {remedy}").strip())


def _describe[Model: pydantic.BaseModel](
    path: Path, data: Any, model: type[Model], lines: dict[Key, int], error: ErrorDetails
) -> str:
    key = _typed_key(data, error["loc"])
    line = next((lines[key[:end]] for end in range(len(key), 0, -1) if key[:end] in lines), 1)
    place = f"{path}:{line}" if lines else str(path)
    subject = f"`{'.'.join(map(str, key))}`" if key else "the file"
    if error["type"] == "extra_forbidden":
        known = _keys_at(model, key[:-1])
        hint = suggest(str(key[-1]), known) or f" The keys here are: {', '.join(known)}."
        return f"{place}: unknown key {subject}.{hint}"
    if error["type"] == "missing":
        parent = key[:-1] if key and key[-1] == error["loc"][-1] else key
        owner = f"`{'.'.join(map(str, parent))}`" if parent else "the file"
        return f"{place}: {owner} has no `{error['loc'][-1]}`. Add it."
    if error["type"] in ("model_type", "dict_type", "model_attributes_type"):
        return f"{place}: {subject} should be a mapping of keys to values."
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{place}: {subject} {message[0].lower()}{message[1:]}{'' if message[-1] in '.?' else '.'}"


def _typed_key(data: Any, location: Key) -> Key:
    """The part of pydantic's location that is in the file. The rest labels the branches of unions."""
    key = []
    for part in location:
        in_list = isinstance(data, list) and isinstance(part, int) and part < len(data)
        if in_list or (isinstance(data, dict) and part in data):
            key.append(part)
            data = data[part]
    return tuple(key)


def _keys_at[Model: pydantic.BaseModel](model: type[Model], key: Key) -> list[str]:
    """The keys that the schema allows in the mapping at `key`."""
    root = model.model_json_schema()

    def branches(schema: Any) -> list[dict[str, Any]]:
        if not isinstance(schema, dict):
            return []
        if "$ref" in schema:
            return branches(root["$defs"][schema["$ref"].rpartition("/")[2]])
        options = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
        return [schema, *(branch for option in options for branch in branches(option))]

    found = branches(root)
    for part in key:
        inner = [
            schema.get("properties", {}).get(part) or schema.get("items") or schema.get("additionalProperties")
            for schema in found
        ]
        found = [branch for schema in inner for branch in branches(schema)]
    return list(dict.fromkeys(name for schema in found for name in schema.get("properties", ())))
