"""Telling the files that enginesmith wrote, and nobody changed, from those that it must not replace.

A file that no manifest lists carries a checksum of its own content. Those of 0.3.0 and earlier have none, and are known
by their form.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from enginesmith.base import files
from enginesmith.base.errors import UsageError
from enginesmith.contract.records import JsonObject
from enginesmith.store.cache import fingerprint

CHECKSUM = "checksum"
COMMENT = b"<!-- enginesmith sha256:"
MOST_NAMED = 10


def is_free(path: Path, is_ours: Callable[[Path], bool]) -> bool:
    """Whether writing to `path` would lose nothing."""
    return not os.path.lexists(path) or (path.is_file() and (not path.stat().st_size or is_ours(path)))


def refuse(taken: Iterable[Path]) -> None:
    """Fail if there are any of these files, which are in the way."""
    if names := sorted(map(str, taken)):
        shown = ", ".join(names[:MOST_NAMED]) + f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
        them = "it" if len(names) == 1 else "them"
        raise UsageError(
            f"{shown} would be overwritten, and enginesmith did not write {them} or someone has changed {them} since. "
            f"Move or delete {them}, or choose another folder with --out."
        )


def require_free(path: Path, is_ours: Callable[[Path], bool]) -> None:
    refuse([] if is_free(path, is_ours) else [path])


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    """Write the document with a checksum of its values."""
    values = json.loads(json.dumps(document))
    values.pop(CHECKSUM, None)
    files.write_chunks(path, [json.dumps(values | {CHECKSUM: fingerprint(values)}, indent=2).encode() + b"\n"])


def read_json(path: Path) -> JsonObject:
    """The document without its checksum, or an empty one if it is missing, damaged or changed."""
    try:
        document = json.loads(files.read_text(path)) if path.is_file() else {}
    except (UsageError, ValueError, RecursionError):
        return {}
    if not isinstance(document, dict):
        return {}
    stated = document.pop(CHECKSUM, None)
    return document if stated is None or stated == fingerprint(document) else {}


def write_markup(path: Path, text: str) -> None:
    """Write HTML or SVG with a checksum in a last comment, unless the file holds just that."""
    content = _with_checksum(text.encode(errors="backslashreplace"))
    if not path.is_file() or path.read_bytes() != content:
        files.write_chunks(path, [content])


def is_our_markup(path: Path, form: bytes) -> bool:
    """`form` is a piece of text that every such file holds."""
    content = path.read_bytes()
    body, comment, _ = content.rpartition(COMMENT)
    if comment:
        return content == _with_checksum(body)
    return form in content and content.rstrip().endswith((b"</html>", b"</svg>"))


def _with_checksum(body: bytes) -> bytes:
    return b"%s%s%s -->\n" % (body, COMMENT, hashlib.sha256(body).hexdigest().encode())
