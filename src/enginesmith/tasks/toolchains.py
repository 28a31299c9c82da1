"""Tasks for toolchains and their images."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import enginesmith
from enginesmith.tasks.command import show, task

if TYPE_CHECKING:
    from enginesmith.api.environments import ToolchainSummary

NAME = "a toolchain's name or folder (default: tf1.14-keras2.1.3)"
SHELL = "command -v bash >/dev/null && exec bash --norc; exec sh"  # no profile may reset PATH


@task("toolchains")
def list_toolchains(*, json: bool = False) -> None:
    """List the toolchains, with their pins and images.

    Docker is not contacted.
    """
    show(enginesmith.list_toolchains, lambda found: [line for each in found for line in _describe(each)], json)


@task(name=NAME)
def toolchain_versions(name: str | None = None, *, runner: str | None = None, json: bool = False) -> None:
    """Report the versions really present in a toolchain, and fail if they differ from its pins."""
    show(
        partial(enginesmith.toolchain_versions, name, runner=runner),
        lambda found: map(" ".join, found["packages"].items()),
        json,
    )


@task(
    name=NAME,
    push="also push the image under this name, and print it with its digest",
    again="build even if the image exists, without Docker's cache",
    context="only write the build context to this new folder, for another builder",
)
def toolchain_build(
    name: str | None = None,
    *,
    push: str | None = None,
    again: bool = False,
    context: str | None = None,
    json: bool = False,
) -> None:
    """Build a toolchain's image from its Dockerfile, and check its versions."""
    call = partial(enginesmith.toolchain_build, name, push=push, again=again, context=context)
    show(call, lambda built: [context or built["image"]], json)


@task(name=NAME)
def toolchain_pull(name: str | None = None, *, json: bool = False) -> None:
    """Pull a toolchain's finished image, or else its base, and print the digest."""
    show(partial(enginesmith.toolchain_pull, name), lambda pulled: [pulled["image"]], json)


@task(name=NAME, command="a command line to run in place of an interactive shell")
def toolchain_shell(name: str | None = None, *, command: str | None = None, runner: str | None = None) -> None:
    """Open a shell in a toolchain, in the current folder."""
    from enginesmith import runners, toolchains

    runners.choose(runner).shell(toolchains.load(name or toolchains.DEFAULT), ["/bin/sh", "-c", command or SHELL])


@task(name="a toolchain's name or folder")
def toolchain_lock(name: str, *, json: bool = False) -> None:
    """Resolve a toolchain's pins, and write its hash locks."""
    show(
        partial(enginesmith.toolchain_lock, name),
        lambda locked: [f"Locked {len(locked['packages'])} packages of {name}"],
        json,
    )


def _describe(toolchain: "ToolchainSummary") -> Iterator[str]:
    pins = ", ".join(map(" ".join, toolchain["pins"].items()))
    origin = (
        f"{'image' if toolchain['finished'] else 'built on'} {toolchain['image']}" if toolchain["image"] else "no image"
    )
    yield f"{toolchain['name']}: {toolchain['description']}"
    yield f"  {pins}; {origin}{'; installed locally' if toolchain['installed'] else ''}"
