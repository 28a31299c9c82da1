"""Runners: where a toolchain's workers run."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from enginesmith.base import progress
from enginesmith.base.errors import UsageError, suggest
from enginesmith.runners.base import Job, Outcome, Runner
from enginesmith.toolchains import Toolchain

__all__ = ["NAMES", "Runner", "choose"]

NAMES = ("docker", "local")


def choose(name: str | None = None, locked_images: Mapping[str, str] | None = None) -> Runner:
    """The runner with this name, or ENGINESMITH_RUNNER's. Nothing is loaded or contacted until a stage runs.

    `locked_images` gives, by toolchain, what `Runner.resolve` returned when the recipe was locked.
    """
    name = name or os.environ.get("ENGINESMITH_RUNNER") or None
    if name and name.lower() not in NAMES:
        raise UsageError(f"There is no runner {name!r}.{suggest(name, NAMES) or ' Choose docker or local.'}")
    return _Deferred(name and name.lower(), locked_images)


class _Deferred(Runner):
    """Becomes a real runner at first use. If none was asked for, that is Docker wherever an engine answers."""

    def __init__(self, asked: str | None, locked_images: Mapping[str, str] | None) -> None:
        super().__init__()
        self._asked, self._locked_images = asked, locked_images

    @cached_property
    def _runner(self) -> Runner:
        from enginesmith.runners.local import LocalRunner

        if self._asked == "local":
            return LocalRunner()
        from enginesmith.runners.docker import DockerRunner
        from enginesmith.runners.docker_client import Unreachable

        runner = DockerRunner(self._locked_images)
        runner.used = self.used
        try:
            runner.engine  # noqa: B018
        except Unreachable as error:
            if self._asked:
                raise
            progress.say(f"Runner: local. {error.cause}.")
            return LocalRunner()
        return runner

    @property
    def name(self) -> str:
        return self._asked or self._runner.name

    def execute(self, job: Job) -> Outcome:
        return self._runner.execute(job)

    def call[Result](self, function: Callable[..., Result], *arguments: Any, writes: Path) -> Result:
        return self._runner.call(function, *arguments, writes=writes)

    def resolve(self, toolchain: Toolchain) -> str | None:
        return self._runner.resolve(toolchain)

    def shell(self, toolchain: Toolchain, words: Sequence[str]) -> NoReturn:
        self._runner.shell(toolchain, words)

    def repair(self, toolchain: Toolchain) -> str:
        return self._runner.repair(toolchain)
