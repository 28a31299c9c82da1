"""How a build differs from its lock, in the user's terms."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

NAMES_SHOWN = 8
PINNED_LATER = "source.keras.reads."  # locks of 0.3.0 and earlier do not pin the files that a definition reads
HINTS = ("recipe", "release")  # these may explain another difference, but are no fault on their own


class Difference(NamedTuple):
    kind: str
    names: list[str]
    text: str


def compare(lock: Mapping[str, Any], now: Mapping[str, Any]) -> list[Difference]:
    """Causes first, then effects. `now` is a manifest or a lock, and what it does not hold is not compared."""
    found = [*_causes(lock, now), *_effects(lock, now)]
    return found if any(difference.kind not in HINTS for difference in found) else []


def _causes(lock: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[Difference]:
    if lock["recipe"] != now["recipe"]:
        yield Difference("recipe", [], "the recipe's settings have changed")
    if lock["enginesmith"] != now["enginesmith"]:
        yield _change("release", "enginesmith", lock["enginesmith"], now["enginesmith"])
    digests = [{key: record["sha256"] for key, record in side["inputs"].items()} for side in (lock, now)]
    for key, before, after in _changed(*digests):
        if before is None and key.startswith(PINNED_LATER):
            continue
        source = (now["inputs"].get(key) or lock["inputs"][key])["source"]
        yield _change("input", f"{key} ({source})", before, after)._replace(names=[key])
    yield from _toolchain(lock["toolchain"], now["toolchain"])
    for name, before, after in _changed(lock.get("images", {}), now["images"]):
        if before and after and before.partition("@")[2] != after.partition("@")[2]:  # a mirror's is the same image
            yield _change("image", name, before, after)
    if lock["converter"] != now["converter"]:
        yield Difference("converter", [], f"the converter was {lock['converter']}, and is {now['converter']}")


def _toolchain(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[Difference]:
    if before["name"] != after["name"]:
        yield Difference("toolchain", [after["name"]], f"the toolchain was {before['name']}, and is {after['name']}")
    versions = _changed(before["packages"], after["packages"])
    for name, old, new in versions:
        yield _change("package", name, old, new)
    repacked = sorted({name for name, *_ in _changed(before["sha256"], after["sha256"])} - {v[0] for v in versions})
    if repacked:
        yield Difference("package", repacked, f"package files changed: {_some(repacked)}")
    if before["digest"] != after["digest"] and not (versions or repacked):
        yield _change("toolchain", after["name"], before["digest"], after["digest"])


def _effects(lock: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[Difference]:
    if "nodes" in now:
        if lock["nodes"] != now["nodes"]:
            yield Difference("node", [], f"the graph had {lock['nodes']} nodes, and has {now['nodes']}")
        if lock["structure"] != now["structure"]:
            yield Difference("structure", [], "the graph's structure has changed, not only its weights")
    if "node_digests" in now:
        groups: dict[str, list[str]] = {"added": [], "removed": [], "changed": []}
        for name, before, after in _changed(lock["node_digests"], now["node_digests"]):
            groups["added" if before is None else "removed" if after is None else "changed"].append(name)
        for how, names in groups.items():
            if names:
                yield Difference("node", names, f"{len(names)} node{'s' * (len(names) > 1)} {how}: {_some(names)}")
    for name, before, after in _changed(lock["artifacts"], now["artifacts"]):
        if after:
            yield _change("output", name, before, after)


def _changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    names = dict.fromkeys([*before, *after])
    return [(name, before.get(name), after.get(name)) for name in names if before.get(name) != after.get(name)]


def _change(kind: str, name: str, before: Any, after: Any) -> Difference:
    return Difference(kind, [name], f"{kind} {name} was {before or 'absent'}, and is {after or 'absent'}")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
