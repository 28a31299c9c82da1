"""The failures that users see. Each kind has its own exit status."""

from collections.abc import Iterable


class EnginesmithError(Exception):
    """A failure whose message names the cause and ends in the next step."""

    status = 1
    result: object = None  # the task's record, if it got as far as having one


class ModelError(EnginesmithError):
    """The model is faulty, or a result differs from what was expected."""

    status = 1


class UnsupportedByUff(ModelError):
    """The model is sound, but UFF has no form for a part of it. The message's first sentence says which."""


class UsageError(EnginesmithError):
    """The call or the recipe is wrong."""

    status = 2


class HostError(EnginesmithError):
    """The environment or a target failed."""

    status = 3


ERRORS = {kind.status: kind for kind in (ModelError, UsageError, HostError)}


def suggest(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the known names nearest to `word`, or nothing if none is near."""
    import difflib

    names = list(known)
    lowered = word.lower()
    near = [name for name in names if name.lower() == lowered]
    near = near or difflib.get_close_matches(word, names, n=3)
    near = near or [name for name in names if lowered in name.lower()][-3:]
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
