"""How the functions take their arguments, and how they fail."""

import errno
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from enginesmith.base import urls
from enginesmith.base.errors import EnginesmithError, HostError, UsageError
from enginesmith.graph.request import Request
from enginesmith.recipe import flags, sizes

type PathLike = str | os.PathLike[str]
type Many[Item] = Item | Sequence[Item]  # for an option that may be repeated
type Sizes = Mapping[str, Sequence[int] | str]  # by input, without the batch: [28, 28, 1] or "28x28x1"
type Flags = Mapping[str, bool | float | str]

# The parameters that take an address. Any other would take a URL for a path.
MAY_HOLD_URLS = {"url", "target"}


def public[**Parameters, Record](function: Callable[Parameters, Record]) -> Callable[Parameters, Record]:
    """Make a function raise only the documented errors for what goes wrong outside it, with no secret in them."""

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> Record:
        given = dict(zip(function.__code__.co_varnames, arguments, strict=False)) | options
        words = {name: [word for word in listed(value) if isinstance(word, str)] for name, value in given.items()}
        try:
            _refuse_urls(words)
            return function(*arguments, **options)
        except (EnginesmithError, OSError, MemoryError) as error:
            known = explained(error)
            known.args = (urls.redact(str(known), [word for each in words.values() for word in each]),)
            raise known from None if known is error else error

    return call


def explained(error: EnginesmithError | OSError | MemoryError) -> EnginesmithError:
    if isinstance(error, EnginesmithError):
        return error
    if isinstance(error, MemoryError):
        return HostError("This machine ran out of memory. Close other programs, or use a larger machine.")
    file = error.filename2 or error.filename
    cause = f"{error.strerror or error}{f': {file}' if file else ''}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return HostError(f"{cause} Free some space, or move the cache with ENGINESMITH_CACHE.")
    if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG):
        return UsageError(f"{cause} Check the path.")
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return HostError(f"{cause} Check its permissions, or choose another place.")
    return HostError(f"{cause} Run the command again; ENGINESMITH_DEBUG=1 shows where it failed.")


@contextmanager
def failing_with(result: object) -> Iterator[None]:
    """An error that is raised within carries the record that the function would have returned."""
    try:
        yield
    except EnginesmithError as error:
        error.result = result
        raise


def path(name: PathLike) -> Path:
    return Path(os.path.expanduser(name))


def optional_path(name: PathLike | None) -> Path | None:
    return path(name) if name else None


def listed(given: object) -> list[Any]:
    """The values of a parameter that takes one or many."""
    return list(given) if isinstance(given, list | tuple | range) else [given]


def request(output: Many[str] = (), input: Sizes | None = None, flag: Flags | None = None) -> Request:
    return Request(
        outputs=list(dict.fromkeys(listed(output))),
        inputs=_parsed("input", input or {}, sizes.of),
        flags=_parsed("flag", flag or {}, flags.value_of),
    )


def _parsed[Value](option: str, given: Mapping[str, object], parse: Callable[[object], Value]) -> dict[str, Value]:
    found = {}
    for name, value in given.items():
        try:
            found[name] = parse(value)
        except ValueError as error:
            raise UsageError(f"In --{option} {name}={value}, what follows `=` {error}.") from None
    return found


def _refuse_urls(words: Mapping[str, Iterable[str]]) -> None:
    for name in sorted(words.keys() - MAY_HOLD_URLS):
        for url in filter(None, map(urls.within, words[name])):
            step = "Download the file and give its path, or put the address under `url` in a recipe."
            if name == "recipe" and "url" in words:
                step = "Check the order of the arguments."
            shown = name.rstrip("_").replace("_", "-").upper()
            raise UsageError(f"{urls.public(url)} is a URL, and {shown} takes none. {step}")
