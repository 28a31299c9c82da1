"""Keeping this machine's paths, and the secrets in URLs, out of locks, manifests and reports."""

import os
import re
import shlex
from pathlib import PurePosixPath
from typing import Any

from enginesmith.base import urls

# The keys whose values are prose. Others may hold a node's name, which can look like a path.
TEXTS = {"error", "problem", "notes", "cause", "fix", "text"}
PATH_START = re.compile(r"(?:file://|(?<![\w/.:~*-]))/(?=[^\s/])")


def source(location: str) -> str:
    """An input's path or URL as it is recorded. Of an absolute path, only the last part is."""
    is_absolute = location.lower().startswith(("/", "~", "file:"))
    return PurePosixPath(location).name or "." if is_absolute else location


def document(value: Any, is_text: bool = False) -> Any:
    """A copy of a manifest, or of a part of one, with no absolute path."""
    if isinstance(value, str):
        return text(value) if is_text else value
    if isinstance(value, list | tuple):
        return [document(item, is_text) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: document(item, key in TEXTS) for key, item in value.items()}
    if isinstance(copy.get("source"), str) and "sha256" in copy:
        copy["source"] = source(copy["source"])
    if isinstance(copy.get("libraries"), list) and "trtexec" in copy:
        words = shlex.split(copy["trtexec"])
        for library in sorted(copy["libraries"], key=len, reverse=True):
            words = [word.replace(library, source(library)) for word in words]
        copy |= {"libraries": list(map(source, copy["libraries"])), "trtexec": shlex.join(words)}
    return copy


def text(message: str) -> str:
    """The message with each absolute path cut down to its last part."""
    message, position = urls.redact(message), 0
    while start := PATH_START.search(message, position):
        rest, position = message[start.end() :], start.end()
        parts = rest.split("/")
        depth = 0  # only the file system can tell a space in a folder's name from the end of the path
        while depth < len(parts) - 1 and os.path.isdir("/" + "/".join(parts[: depth + 1])):
            depth += 1
        if depth:
            message = message[: start.start()] + re.sub(r"^(?:[^\s/]*/)*", "", "/".join(parts[depth:]))
            position = start.start()
    return message
