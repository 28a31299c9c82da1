"""One toolchain's folder, read and validated."""

import hashlib
import json
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginesmith.base import files
from enginesmith.base.errors import UsageError, suggest
from enginesmith.toolchains.references import Reference, override

if TYPE_CHECKING:
    from enginesmith.recipe.locks import ToolchainRecord

FORMAT = 1
DEFINITION = "toolchain.yaml"
CONDA_LOCK = "conda.lock"
CONDA_FIELDS = {"name", "version", "build", "subdir", "noarch", "file", "sha256"}
PIP_LOCK = "requirements.txt"
GLIBCS = ("2.17", "2.28")  # the first is the default, and old enough for every base image
KEYS: dict[str, type] = {
    "format": str,
    "description": str,
    "pins": dict,  # the versions that define the toolchain
    "requirements": list,  # more packages and limits, for the resolver
    "overrides": list,  # requirements that replace what a package declares
    "conda": list,  # packages that have no wheel
    "preinstalled": list,  # the pins that the base image brings, Python among them
    "glibc": str,  # the oldest that the packages must run on
    "image": str,  # a finished image to pull in place of building the Dockerfile
}


def canonical(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


class Toolchain:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self.settings = _read_settings(folder / DEFINITION)
        self.pins: dict[str, str] = {canonical(name): pin for name, pin in self.settings["pins"].items()}
        self.glibc: str = self.settings.get("glibc", GLIBCS[0])
        self.preinstalled = [canonical(name) for name in self.settings.get("preinstalled", ())]

    @cached_property
    def dockerfile(self) -> str:
        return files.read_text(self.folder / "Dockerfile") if (self.folder / "Dockerfile").is_file() else ""

    @property
    def finished(self) -> Reference | None:
        """The image to run as it is, if one is named."""
        named = self.settings.get("image")
        return override("ENGINESMITH_IMAGE", self.name) or (Reference.parse(named).mirrored() if named else None)

    @property
    def has_image(self) -> bool:
        return bool(self.dockerfile or self.finished)

    @property
    def source(self) -> Reference:
        """The image that is pulled, and pinned in locks: a finished one, or else the Dockerfile's base."""
        if finished := self.finished:
            return finished
        match = re.search(r"""^ARG\s+BASE=["']?([^\s"']+)""", self.dockerfile, re.M)
        if not match:
            raise UsageError(
                f"The toolchain {self.name} needs a Dockerfile that starts with `ARG BASE=image:tag` and "
                f"`FROM ${{BASE}}`, so that its base can be pinned. Put one in {self.folder}, or use `--runner local`."
            )
        return override("ENGINESMITH_BASE_IMAGE", self.name) or Reference.parse(match[1]).mirrored()

    @cached_property
    def conda(self) -> dict[str, Any]:
        """The lock of Python and its libraries: a channel's name, and each package's file and hash."""
        try:
            lock: dict[str, Any] = json.loads(self._read_lock(CONDA_LOCK))
            _check_format(self.folder / CONDA_LOCK, str(lock["format"]))
            if not lock["channel"] or not all(entry.keys() >= CONDA_FIELDS for entry in lock["packages"]):
                raise ValueError
            lock["python"] = next(entry["version"] for entry in lock["packages"] if entry["name"] == "python")
        except (ValueError, LookupError, TypeError, AttributeError, StopIteration):
            raise self._stale(f"{CONDA_LOCK} is damaged") from None
        return lock

    @cached_property
    def wheels(self) -> dict[str, dict[str, Any]]:
        """The lock of the Python packages: each one's version and the hashes of its wheels."""
        lines = self._read_lock(PIP_LOCK).replace("\\\n", " ")
        return {
            canonical(name): {"version": version, "sha256": re.findall(r"--hash=sha256:(\w+)", rest)}
            for name, version, rest in re.findall(r"^([\w.-]+)==(\S+)(.*)", lines, re.M)
        }

    @property
    def python(self) -> str:
        version: str = self.pins["python"] if self.preinstalled else self.conda["python"]
        return version

    @cached_property
    def versions(self) -> dict[str, str]:
        """Every version that must be present when a stage runs."""
        from enginesmith.contract.versions import unmet_pins

        locked = {"python": self.python} | {name: self.pins[name] for name in self.preinstalled}
        locked |= {name: wheel["version"] for name, wheel in self.wheels.items()}
        for name, version in unmet_pins(self.pins, locked).items():
            raise self._stale(f"it pins {name} {self.pins[name]}, but its lock has {version or 'none'}")
        return locked

    @cached_property
    def packages_digest(self) -> str:
        return _digest([self.versions, self.preinstalled or None], self._hashes())

    @cached_property
    def digest(self) -> str:
        """Changes with whatever may change a result. It is the same for both runners, and needs neither."""
        return _digest(self.packages_digest, self.dockerfile, str(self.source) if self.preinstalled else None)

    def describe(self) -> "ToolchainRecord":
        """The toolchain as locks and manifests record it."""
        return {"name": self.name, "digest": self.digest, "packages": self.versions, "sha256": self._hashes()}

    def _hashes(self) -> dict[str, Any]:
        conda = [] if self.preinstalled else self.conda["packages"]
        hashes = {f"conda:{entry['file']}": [entry["sha256"]] for entry in conda}
        return hashes | {name: wheel["sha256"] for name, wheel in self.wheels.items()}

    def _read_lock(self, name: str) -> str:
        if not (self.folder / name).is_file():
            raise self._stale(f"it has no {name}")
        return files.read_text(self.folder / name)

    def _stale(self, cause: str) -> UsageError:
        return UsageError(
            f"The toolchain {self.name} is not locked: {cause}. Run `enginesmith toolchain-lock {self.folder}`."
        )


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _read_settings(path: Path) -> dict[str, Any]:
    import yaml

    try:
        # Every scalar stays text, or the pin 3.10 would become 3.1.
        settings = yaml.load(files.read_text(path), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Correct it.") from None
    if not isinstance(settings, dict) or "format" not in settings:
        raise UsageError(f"{path} is not a toolchain's definition. Start it with `format: {FORMAT}`.")
    _check_format(path, str(settings["format"]))
    for key, value in settings.items():
        if key not in KEYS:
            raise UsageError(f"{path} has an unknown key {key!r}.{suggest(key, KEYS) or ' Remove it.'}")
        items = value.values() if isinstance(value, dict) else value
        if not isinstance(value, KEYS[key]) or not all(isinstance(item, str) for item in items):
            form: dict[type, str] = {
                str: "one line of text",
                list: "a list of packages",
                dict: "a map of packages to versions",
            }
            raise UsageError(f"In {path}, `{key}` has the wrong form. Write it as {form[KEYS[key]]}.")
    if not re.fullmatch(r"3\.\d+(\.\d+)?", settings.get("pins", {}).get("python", "")):
        raise UsageError(f"{path} pins no Python. Add `pins: {{python: 3.7}}` and the packages that you need.")
    if not {"python"} <= set(settings.get("preinstalled", ["python"])) <= set(settings["pins"]):
        raise UsageError(f"In {path}, `preinstalled` must name python, and only what is pinned. Correct it.")
    if settings.get("glibc", GLIBCS[0]) not in GLIBCS:
        raise UsageError(f"In {path}, `glibc` must be {' or '.join(GLIBCS)}. Correct it.")
    return settings


def _check_format(path: Path, found: str) -> None:
    if found != str(FORMAT):
        step = "Upgrade enginesmith." if found.isdigit() and int(found) > FORMAT else f"Write `format: {FORMAT}`."
        raise UsageError(f"{path} has format {found}, and this enginesmith reads format {FORMAT}. {step}")
