"""Getting a toolchain's image onto an engine: digests, pulls, builds and pushes."""

import hashlib
import re
import shutil
import tarfile
import tempfile
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from enginesmith.base import paths, progress
from enginesmith.base.errors import HostError
from enginesmith.base.version import __version__
from enginesmith.runners.docker_client import OR_LOCAL, PLATFORM, DockerClient, reason
from enginesmith.runners.sdk import docker
from enginesmith.toolchains import Toolchain, context
from enginesmith.toolchains.references import Reference

REGISTRY_SECONDS = 15  # for an answer that a lock needs
GLANCE_SECONDS = 3  # for one that a build can do without


class Image(NamedTuple):
    id: str
    source: Reference  # always with its digest


def find(engine: DockerClient, reference: Reference, platform: str | None = PLATFORM) -> Image | None:
    """The image, if the engine has it."""
    # An image that never came from a registry, or came through `docker load`, is known by its id.
    for name in filter(None, (reference.exact, reference.digest)):
        details = _inspect(engine, name)
        if details and (not platform or platform.endswith(f"/{details['Architecture']}")):
            return Image(details["Id"], reference._replace(digest=reference.digest or _digests(reference, details)[0]))
    return None


def obtain(engine: DockerClient, reference: Reference, platform: str | None = PLATFORM) -> Image:
    """The image, pulled if the engine lacks it."""
    return find(engine, reference, platform) or pull(engine, reference, platform)


def pull(engine: DockerClient, reference: Reference, platform: str | None = PLATFORM) -> Image:
    with engine.explained(f"pull {reference}"), progress.transfer(f"Pulling {reference}", None) as advance:
        try:
            events = engine.api.pull(reference.exact, stream=True, decode=True, platform=platform)
            problem = _follow(events, "Downloading", advance)
        except docker.errors.APIError as error:
            problem = reason(error)
    if problem:
        raise _refusal("pull", reference, problem)
    if image := find(engine, reference, platform):
        return image
    raise HostError(f"{reference} has no image for {platform}. Name one that has.")


def push(engine: DockerClient, image_id: str, reference: Reference) -> Reference:
    """Push an image, and return its name with the digest that the registry gave it."""
    with engine.explained(f"push {reference}"), progress.transfer(f"Pushing {reference}", None) as advance:
        engine.api.tag(image_id, reference.repository, reference.tag)
        events = engine.api.push(reference.repository, reference.tag, stream=True, decode=True)
        if problem := _follow(events, "Pushing", advance):
            raise _refusal("push", reference, problem)
    return resolve(engine, reference._replace(digest=None))


def resolve(engine: DockerClient, reference: Reference) -> Reference:
    """Pin a tag to the digest that its registry gives now, or else to that of the engine's copy. Nothing is pulled."""
    if reference.digest:
        return reference
    local = _inspect(engine, reference.by_tag)
    digest, problem = _ask_registry(engine, reference, local, REGISTRY_SECONDS)
    if not digest and not local:
        raise _refusal("look up", reference, problem)
    if not digest and problem:
        progress.say(f"The registry of {reference} gave no digest, so that of the engine's copy is used.")
    return reference._replace(digest=digest or _digests(reference, local or {})[0])


def watch_tag(engine: DockerClient, locked: Reference) -> Callable[[], None]:
    """Start asking where a locked tag points. The returned function waits, and fails if the tag has moved."""
    local = _inspect(engine, locked.by_tag) if locked.tag else None
    answer: list[str | None] = []
    asking = threading.Thread(
        target=lambda: answer.append(_ask_registry(engine, locked, local, GLANCE_SECONDS)[0] if locked.tag else None),
        daemon=True,
    )
    asking.start()

    def verdict() -> None:
        asking.join()
        now = list(filter(None, answer)) or (_digests(locked, local) if local else [])
        if now and locked.digest not in now:
            raise HostError(
                f"The image {locked.by_tag} has changed: its digest is {now[0]}, and the lock has {locked.digest}. "
                "If the new image is what you want, run `enginesmith lock` on the recipe. To keep the old one, "
                "name it as REPOSITORY@DIGEST in ENGINESMITH_BASE_IMAGE, or in ENGINESMITH_IMAGE for a finished image."
            )

    return verdict


def built_tag(toolchain: Toolchain, base: Image) -> str:
    """The local name of a toolchain's image on this base. It changes with anything that the image is made from."""
    parts = [toolchain.digest, base.id, __version__ if toolchain.name == context.SLIM else ""]
    name = "-".join(["enginesmith", *re.findall(r"[a-z0-9]+(?:\.[a-z0-9]+)*", toolchain.name.lower())])
    return f"{name}:{hashlib.sha256(' '.join(parts).encode()).hexdigest()[:16]}"


def find_built(engine: DockerClient, toolchain: Toolchain, base: Image) -> str | None:
    details = _inspect(engine, built_tag(toolchain, base))
    return details["Id"] if details else None


def build(engine: DockerClient, toolchain: Toolchain, base: Image, again: bool = False) -> str:
    """Build a toolchain's Dockerfile on `base`, unless that has been done, and return the image's id."""
    if not again and (image_id := find_built(engine, toolchain, base)):
        return image_id
    import filelock

    tag, home = built_tag(toolchain, base), paths.environments_dir()
    own = f"image-{tag.partition(':')[2]}"
    home.mkdir(parents=True, exist_ok=True)
    with progress.activity(f"Building the image {tag} on {base.source.by_tag}"):
        with filelock.FileLock(home / f"{own}.lock"):
            if again or not find_built(engine, toolchain, base):
                for leftover in home.glob(f"{own}.partial*"):
                    shutil.rmtree(leftover, ignore_errors=True)
                # Beside the download cache, so that files are linked rather than copied.
                with tempfile.TemporaryDirectory(prefix=f"{own}.partial", dir=home) as scratch:
                    _build(engine, toolchain, base, Path(scratch), again)
        return find_built(engine, toolchain, base) or tag


def _build(engine: DockerClient, toolchain: Toolchain, base: Image, scratch: Path, again: bool) -> None:
    context.write(toolchain, scratch)
    with tempfile.TemporaryFile(dir=scratch.parent) as archive, engine.explained(f"build {toolchain.name}"):
        with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
            tar.add(scratch, ".", filter=_readable_by_all)
        archive.seek(0)
        for event in engine.api.build(
            fileobj=archive,
            custom_context=True,
            tag=built_tag(toolchain, base),
            buildargs={"BASE": base.id},
            platform=PLATFORM,
            nocache=again,
            rm=True,
            forcerm=True,
            decode=True,
        ):
            if "error" in event:
                raise HostError(
                    f"The image of {toolchain.name} did not build on {base.source.by_tag}: {reason(event['error'])}. "
                    + (emulation_hint(engine) or f"Check the base image and {toolchain.folder / 'Dockerfile'}.")
                )
            for line in re.sub(r"\x1b\[\d+m", "", event.get("stream", "")).splitlines():
                if line.strip() and not line.startswith((" --->", "Removing", "Successfully")):
                    progress.say(f"  {line}")


def emulation_hint(engine: DockerClient) -> str:
    """What to do if an amd64 image fails to start on an engine of another kind."""
    if engine.info["Architecture"] in ("x86_64", "amd64"):
        return ""
    return (
        f"This engine is {engine.info['Architecture']} and must emulate amd64: install qemu-user-static there, "
        "or point DOCKER_HOST at an x86-64 machine."
    )


def _readable_by_all(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mode = 0o755 if entry.isdir() or entry.mode & 0o100 else 0o644  # whatever the builder's umask
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def _inspect(engine: DockerClient, name: str) -> dict[str, Any] | None:
    with engine.explained(f"look for the image {name}"):
        try:
            details: dict[str, Any] = engine.api.inspect_image(name)
        except docker.errors.NotFound:
            return None
    return details


def _digests(reference: Reference, details: dict[str, Any]) -> list[str]:
    """What an engine's image answers to: its digests in the reference's repository, then its id."""
    names = [name.split("@") for name in details.get("RepoDigests") or ()]
    return [*(digest for name, digest in names if f"/{reference.repository}".endswith(f"/{name}")), details["Id"]]


def _ask_registry(
    engine: DockerClient, reference: Reference, local: dict[str, Any] | None, seconds: float
) -> tuple[str | None, str]:
    """The digest of a tag, or why there is none."""
    if local and not reference.registry and len(_digests(reference, local)) == 1:
        return None, ""  # made on this engine: a public image of the same name would be a stranger's
    try:
        with engine.connect(seconds) as client:
            return client.inspect_distribution(reference.by_tag)["Descriptor"]["digest"], ""
    except OSError as error:  # the SDK's errors and those of requests are of this kind
        return None, reason(error)


def _follow(events: Iterable[dict[str, Any]], moving: str, advance: Callable[[int], None]) -> str | None:
    """Show a transfer's progress, and return its error if it has one."""
    done: dict[str, int] = {}
    for event in events:
        if "error" in event:
            return reason(event["error"])
        if event.get("status") == moving:
            count = event.get("progressDetail", {}).get("current", 0)
            advance(count - done.get(event["id"], 0))
            done[event["id"]] = count
    return None


def _refusal(action: str, reference: Reference, problem: str) -> HostError:
    said = problem.lower()
    if re.search("denied|unauthorized|forbidden|authentication required|no basic auth", said):
        login = f"docker login {reference.registry or ''}".strip()
        cause, step = "the registry denied access", f"Check the name, and run `{login}`"
    elif re.search("manifest unknown|not found|name unknown", said):
        cause, step = "the registry has no such image", "Check the name, or lock the recipe again if it was deleted"
    elif "no space left" in said:
        cause, step = "the engine's disk is full", "Free some space; `docker system df` shows what takes it"
    elif "toomanyrequests" in said:
        cause, step = "the registry limits its pulls", "Log in to it, or name a mirror in ENGINESMITH_REGISTRY"
    else:
        cause, step = (
            "the registry cannot be reached",
            "Check the engine's network, name a mirror in ENGINESMITH_REGISTRY",
        )
    otherwise = "" if action == "push" else f", {OR_LOCAL}"
    return HostError(f"Could not {action} {reference}: {cause} ({problem}). {step}{otherwise}.")
