"""The tasks that move a build to and from a repository."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import enginesmith
from enginesmith.tasks.command import show, task

if TYPE_CHECKING:
    from enginesmith.api.repositories import Downloaded, Published


@task(
    recipe="a recipe's path, the name of a shipped one, or a build's folder",
    url="the repository: a folder, s3://BUCKET/PATH or sftp://USER@HOST/PATH",
    version="the name to publish under, for ever (default: the start of the build's digest)",
    target="build an engine there first; may be repeated",
    unverified="publish a build even if it failed its verification or had none; `download` then says so",
)
def publish(
    recipe: str,
    url: str,
    *,
    version: str | None = None,
    weights: str | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Sequence[str] = (),
    unverified: bool = False,
    out: str | None = None,
    json: bool = False,
) -> None:
    """Upload a recipe's verified files, its engines and its manifest to a repository.

    The recipe is first built as far as `verify`. A build's folder is published as it stands, if it was verified.
    """
    call = partial(enginesmith.publish, recipe, url, version=version, target=target, unverified=unverified)
    show(partial(call, weights=weights, runner=runner, converter=converter, out=out), _describe_upload, json)


@task(
    url="the repository: a folder, s3://BUCKET/PATH, sftp://USER@HOST/PATH, or an http:// or https:// address",
    recipe="the recipe's name or file, or a digest (default: the only one there)",
    version="the version (default: the one that was published last)",
    digest="the digest that `publish` printed, which pins every byte",
    target="get only the engine that fits this machine or platform; may be repeated (default: all engines)",
    engines_only="leave out the .pb, .uff and .onnx files",
    list_="only list the recipes and their versions",
)
def download(
    url: str,
    recipe: str | None = None,
    *,
    version: str | None = None,
    digest: str | None = None,
    target: Sequence[str] = (),
    engines_only: bool = False,
    list_: bool = False,
    out: str | None = None,
    json: bool = False,
) -> None:
    """Download a published build into OUT/NAME, and check every byte. Nothing in it is run."""
    call = partial(enginesmith.download, url, recipe, version=version, digest=digest, target=target)
    show(partial(call, engines_only=engines_only, list_=list_, out=out), _describe_download, json)


def _describe_upload(result: "Published") -> Iterator[str]:
    import shlex

    name, version = result["name"], result["version"]
    yield f"Published {name} {version}: {len(result['files'])} files, {result['sent'] / 1e6:.1f} MB sent"
    yield result["digest"]
    yield f"Get it with: {shlex.join(['enginesmith', 'download', result['url'], name, '--version', version])}"
    yield from _warning(result["why_unverified"])


def _describe_download(result: "Downloaded") -> Iterator[str]:
    from enginesmith.results.folder import MANIFEST, listed

    if "recipes" in result:
        yield from (f"{name}: {', '.join(versions)}" for name, versions in result["recipes"].items())
        return
    yield from (str(result["folder"] / name) for name in (MANIFEST, *listed(result)))
    yield from (f"Every byte matches {result['digest']}", *_warning(result["why_unverified"]))


def _warning(doubt: str | None) -> list[str]:
    return [f"warning: This build is unverified. {doubt}"] if doubt else []
