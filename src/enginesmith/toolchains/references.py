"""Image names, and the settings that replace them for mirrors and air-gapped sites."""

import os
import re
from typing import NamedTuple

from enginesmith.base.errors import UsageError

_FORM = re.compile(r"(?P<repository>[\w][\w.:/\[\]-]*?)(?::(?P<tag>\w[\w.-]*))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?")


class Reference(NamedTuple):
    repository: str
    tag: str | None
    digest: str | None

    @classmethod
    def parse(cls, text: str) -> "Reference":
        match = _FORM.fullmatch(text.strip())
        if not match or "//" in text:
            raise UsageError("An image's name is malformed. Write it as [REGISTRY/]NAME[:TAG][@sha256:DIGEST].")
        return cls(match["repository"], match["tag"] or (None if match["digest"] else "latest"), match["digest"])

    def __str__(self) -> str:
        return self.repository + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")

    @property
    def by_tag(self) -> str:
        return str(self._replace(digest=None))

    @property
    def exact(self) -> str:
        """The name to pull: by digest where one is known."""
        return str(self._replace(tag=None) if self.digest else self)

    @property
    def registry(self) -> str | None:
        first, slash, _ = self.repository.partition("/")
        return first if slash and ("." in first or ":" in first or first == "localhost") else None

    def mirrored(self) -> "Reference":
        """The same image on ENGINESMITH_REGISTRY, if that is set."""
        mirror = os.environ.get("ENGINESMITH_REGISTRY", "").strip().rstrip("/")
        if not mirror:
            return self
        path = self.repository.partition("/")[2] if self.registry else self.repository
        return Reference.parse(str(self._replace(repository=f"{mirror.rpartition('://')[2]}/{path}")))


def override(setting: str, toolchain: str) -> Reference | None:
    """The image that a setting gives this toolchain. It holds IMAGE for all, or NAME=IMAGE, separated by commas."""
    entries = (entry.rpartition("=") for entry in os.environ.get(setting, "").split(",") if entry.strip())
    images = {name.strip(): image for name, _, image in entries}
    chosen = images.get(toolchain, images.get(""))
    return Reference.parse(chosen) if chosen else None
