"""The places where an engine can be built."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from enginesmith.base import paths, urls
from enginesmith.base.errors import EnginesmithError, HostError, UsageError, suggest
from enginesmith.targets.base import Target

FILE = "targets.yaml"
FORMS = "local, ssh://user@host, docker://IMAGE, or a name from a targets file"


@contextmanager
def opened(
    texts: Sequence[str], home: Path = Path(), images: Mapping[str, str] | None = None
) -> Iterator[list[Target]]:
    """The targets that `--target` names, or this machine. `home` is the recipe's folder; `images` are the lock's."""
    found = [find(text, home, images) for text in dict.fromkeys(texts or ["local"])]
    if len({target.slug.lower() for target in found}) < len(found):
        raise UsageError("Two targets would share a folder for their engines. Give them different names.")
    try:
        yield found
    finally:
        for target in found:
            target.close()


def find(text: str, home: Path, images: Mapping[str, str] | None) -> Target:
    if "://" in text:
        return _make(text, {"address": text}, home, images)
    named = _named(home)
    if text in named:
        return _make(text, named[text], home, images)
    if text.lower() == "local":
        return _make("local", {"address": "local"}, home, images)
    if text in _shipped_images() or re.fullmatch(r"[\w.:-]+/[\w./-]+[:@][\w.:@-]+", text):
        return _make(text, {"address": f"docker://{text}"}, home, images)
    if ":" in text.rpartition("@")[0]:
        raise UsageError("A target takes no password. Write ssh://user@host, and let ssh ask or use a key.")
    hint = suggest(text, ["local", *named, *_shipped_images()]) or f" For a board, write ssh://{text}."
    raise UsageError(f"There is no target {text!r}. A target is {FORMS}.{hint}")


def each[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], targets: Sequence[Target]
) -> list[Result | EnginesmithError]:
    """Do `work` on every item at once. A failure is that item's result. Ctrl-C closes the `targets`."""

    def attempt(item: Item) -> Result | EnginesmithError:
        try:
            return work(item)
        except EnginesmithError as error:
            return error
        except OSError as error:
            return HostError(f"{error}. Check the free space and the permissions on this machine.")

    if len(items) < 2:
        return list(map(attempt, items))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(len(items)) as pool:
        try:
            return list(pool.map(attempt, items))
        except BaseException:
            for target in targets:
                target.close()
            raise


def _shipped_images() -> list[str]:
    return sorted(path.name for path in paths.shipped("containers").glob("tensorrt*"))


def _named(home: Path) -> dict[str, dict[str, Any]]:
    """A name in the file beside the recipe wins over one in this folder, and that over the user's own."""
    chosen = os.environ.get("ENGINESMITH_TARGETS")
    places = [folder / FILE for folder in (paths.config_dir(), Path(), home)]
    named: dict[str, dict[str, Any]] = {}
    for path in [Path(chosen).expanduser()] if chosen else filter(Path.is_file, dict.fromkeys(places)):
        from enginesmith.targets import schema

        named |= schema.read(path)
    return named


def _make(name: str, entry: dict[str, Any], home: Path, images: Mapping[str, str] | None) -> Target:
    if (url := urls.within(entry["address"])) and urls.has_secret(url.replace("#", "-")):  # a folder may have a #
        raise UsageError("A target takes no password or query. Leave it out, and use an SSH key or `docker login`.")
    scheme, _, rest = entry["address"].partition("://")
    libraries, python = entry.get("plugin_libraries", []), entry.get("python")
    if scheme.lower() == "local" and not rest:
        from enginesmith.targets.local import Local

        return Local(name, libraries, python)
    if scheme.lower() == "ssh":
        from enginesmith.targets.ssh import Ssh

        return Ssh(name, libraries, entry["address"], python, entry.get("folder"), entry.get("ssh_config"))
    if scheme.lower() == "docker" and rest:
        from enginesmith.targets.container import Container

        return Container(name, libraries, rest, python, home, images)
    raise UsageError(f"{urls.public(entry['address'])} is not a target. A target is {FORMS}.")
