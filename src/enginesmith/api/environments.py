"""Toolchains and their images. A toolchain is given by its name or its folder."""

import os
from pathlib import Path
from typing import TypedDict

from enginesmith import runners, toolchains
from enginesmith.api import arguments
from enginesmith.api.arguments import PathLike, public
from enginesmith.base.errors import UsageError
from enginesmith.recipe.locks import ToolchainRecord
from enginesmith.toolchains import Toolchain, environment


class ToolchainSummary(TypedDict):
    name: str
    description: str
    folder: Path
    pins: dict[str, str]
    image: str | None
    finished: bool  # the image is the toolchain itself, not its base
    installed: bool


class Versions(TypedDict):
    name: str
    runner: str
    image: str | None
    packages: dict[str, str]


class Image(TypedDict, total=False):
    name: str
    image: str
    id: str
    base: str
    context: Path  # in place of the three above, if only the build context was written


def load(name: PathLike | None) -> Toolchain:
    return toolchains.load(os.fspath(name or toolchains.DEFAULT))


@public
def list_toolchains() -> list[ToolchainSummary]:
    """List the toolchains, with their pins and images. Docker is not contacted."""
    return [_summary(name) for name in toolchains.available()]


@public
def toolchain_versions(name: PathLike | None = None, *, runner: str | None = None) -> Versions:
    """The versions really present in a toolchain. A difference from its pins is an error."""
    toolchain, chosen = load(name), runners.choose(runner)
    found = chosen.versions(toolchain)
    return Versions(name=toolchain.name, runner=chosen.name, image=chosen.used.get(toolchain.name), packages=found)


@public
def toolchain_build(
    name: PathLike | None = None, *, push: str | None = None, again: bool = False, context: PathLike | None = None
) -> Image:
    """Build a toolchain's image from its Dockerfile, and check its versions."""
    from enginesmith.runners import images
    from enginesmith.runners.docker import DockerRunner
    from enginesmith.toolchains.context import export
    from enginesmith.toolchains.references import Reference

    toolchain = load(name)
    if context:
        export(toolchain, arguments.path(context))
        return {"name": toolchain.name, "context": arguments.path(context)}
    if toolchain.finished:
        raise UsageError(
            f"{toolchain.name} names the finished image {toolchain.finished}, so nothing is built. "
            "Use toolchain-pull, or unset ENGINESMITH_IMAGE and the toolchain's `image`."
        )
    destination = Reference.parse(push) if push else None
    runner = DockerRunner()
    image_id = runner.image(toolchain, rebuild=again)
    runner.versions(toolchain)
    if destination:
        image = str(images.push(runner.engine, image_id, destination))
    else:
        image = images.built_tag(toolchain, images.obtain(runner.engine, toolchain.source))
    return {"name": toolchain.name, "image": image, "id": image_id, "base": runner.used[toolchain.name]}


@public
def toolchain_pull(name: PathLike | None = None) -> Image:
    """Pull a toolchain's finished image, or else its base."""
    from enginesmith.runners import images
    from enginesmith.runners.docker_client import DockerClient

    toolchain = load(name)
    return {"name": toolchain.name, "image": str(images.pull(DockerClient(), toolchain.source).source)}


@public
def toolchain_lock(name: PathLike) -> ToolchainRecord:
    """Resolve a toolchain's pins, and write its hash locks."""
    from enginesmith.toolchains import locking

    locking.lock(load(name))
    return load(name).describe()


def _summary(name: str) -> ToolchainSummary:
    toolchain = load(name)
    try:
        installed = environment.installed(toolchain)
    except UsageError:  # not locked yet
        installed = False
    return ToolchainSummary(
        name=name,
        description=toolchain.settings.get("description", ""),
        folder=toolchain.folder,
        pins=toolchain.pins,
        image=str(toolchain.source) if toolchain.has_image else None,
        finished=bool(toolchain.finished),
        installed=installed,
    )
