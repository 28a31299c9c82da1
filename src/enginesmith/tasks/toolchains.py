"""Tasks for toolchains and their images."""

from pathlib import Path

from enginesmith.base.errors import UsageError
from enginesmith.tasks.command import report, task

NAME = "a toolchain's name or folder (default: tf1.14-keras2.1.3)"
SHELL = "command -v bash >/dev/null && exec bash --norc; exec sh"  # no profile may reset PATH


@task("toolchains")
def list_toolchains(*, json: bool = False) -> None:
    """List the toolchains, with their pins and images.

    Docker is not contacted.
    """
    from enginesmith import toolchains
    from enginesmith.toolchains import environment

    rows, lines = [], []
    for name in toolchains.available():
        toolchain = toolchains.load(name)
        image = str(toolchain.source) if toolchain.has_image else None
        try:
            installed = environment.installed(toolchain)
        except UsageError:  # not locked yet
            installed = False
        description = toolchain.settings.get("description", "")
        rows.append(
            {
                "name": name,
                "description": description,
                "folder": toolchain.folder,
                "pins": toolchain.pins,
                "image": image,
                "installed": installed,
            }
        )
        pins = ", ".join(f"{package} {pin}" for package, pin in toolchain.pins.items())
        origin = f"{'image' if toolchain.finished else 'built on'} {image}" if image else "no image"
        lines += [f"{name}: {description}", f"  {pins}; {origin}{'; installed locally' if installed else ''}"]
    report(rows, "\n".join(lines), json)


@task(name=NAME)
def toolchain_versions(name: str | None = None, *, runner: str | None = None, json: bool = False) -> None:
    """Report the versions really present in a toolchain, and fail if they differ from its pins."""
    from enginesmith import runners, toolchains

    toolchain, chosen = toolchains.load(name or toolchains.DEFAULT), runners.choose(runner)
    found = chosen.versions(toolchain)
    result = {
        "name": toolchain.name,
        "runner": chosen.name,
        "image": chosen.used.get(toolchain.name),
        "packages": found,
    }
    report(result, "\n".join(f"{package} {version}" for package, version in found.items()), json)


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
    from enginesmith import toolchains
    from enginesmith.runners import images
    from enginesmith.runners.docker import DockerRunner
    from enginesmith.toolchains.context import export
    from enginesmith.toolchains.references import Reference

    toolchain = toolchains.load(name or toolchains.DEFAULT)
    if context:
        export(toolchain, Path(context))
        report({"name": toolchain.name, "context": context}, context, json)
        return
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
    report({"name": toolchain.name, "image": image, "id": image_id, "base": runner.used[toolchain.name]}, image, json)


@task(name=NAME)
def toolchain_pull(name: str | None = None, *, json: bool = False) -> None:
    """Pull a toolchain's finished image, or else its base, and print the digest."""
    from enginesmith import toolchains
    from enginesmith.runners import images
    from enginesmith.runners.docker_client import DockerClient

    toolchain = toolchains.load(name or toolchains.DEFAULT)
    image = images.pull(DockerClient(), toolchain.source)
    report({"name": toolchain.name, "image": str(image.source)}, str(image.source), json)


@task(name=NAME, command="a command line to run in place of an interactive shell")
def toolchain_shell(name: str | None = None, *, command: str | None = None, runner: str | None = None) -> None:
    """Open a shell in a toolchain, in the current folder."""
    from enginesmith import runners, toolchains

    runners.choose(runner).shell(toolchains.load(name or toolchains.DEFAULT), ["/bin/sh", "-c", command or SHELL])


@task(name="a toolchain's name or folder")
def toolchain_lock(name: str, *, json: bool = False) -> None:
    """Resolve a toolchain's pins, and write its hash locks."""
    from enginesmith import toolchains
    from enginesmith.toolchains import locking

    locking.lock(toolchains.load(name))
    locked = toolchains.load(name)
    report(locked.describe(), f"Locked {len(locked.versions)} packages in {locked.folder}", json)
