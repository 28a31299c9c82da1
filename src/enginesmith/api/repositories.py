"""Moving a build to and from a repository."""

import os
from pathlib import Path
from typing import TypedDict, cast

from enginesmith.api import arguments
from enginesmith.api.arguments import Many, PathLike, public
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.pipeline.stores import open_store
from enginesmith.results import evidence
from enginesmith.results.folder import MANIFEST, Folder
from enginesmith.results.manifest import Manifest
from enginesmith.sharing import releases, repository

HOW_TO_VERIFY = (
    "Make `enginesmith verify RECIPE` pass (with --samples for your own inputs; a model with plugins needs an engine, "
    "so give --target), or publish it as it is with --unverified."
)


class Published(TypedDict):
    name: str
    version: str
    digest: str
    files: dict[str, str]
    sent: int  # bytes
    url: str
    verified: bool
    why_unverified: str | None


class Downloaded(Manifest, total=False):
    """The manifest of what was downloaded. With `list_`, it has only `recipes`."""

    folder: Path
    digest: str
    verified: bool
    why_unverified: str | None
    recipes: dict[str, list[str]]  # each one's versions


@public
def publish(
    recipe: PathLike,
    url: PathLike,
    *,
    version: str | None = None,
    weights: PathLike | None = None,
    runner: str | None = None,
    converter: str | None = None,
    target: Many[str] = (),
    out: PathLike | None = None,
    unverified: bool = False,
) -> Published:
    """Upload a recipe's verified files, its engines and its manifest. `recipe` may also be a build's folder."""
    if version is not None and releases.check_version(version).lower() == releases.LATEST:
        raise UsageError(f"`{releases.LATEST}` always means the version that was published last. Give another.")
    folder, targets = arguments.path(recipe), arguments.listed(target)
    with repository.opened(os.fspath(url), open_store()) as there:
        there.require_writable()
        if (folder / MANIFEST).is_file():
            if weights or converter or targets:
                raise UsageError("--weights, --converter and --target need a recipe. Give that in place of the folder.")
            if "name" not in (manifest := Folder(there.store, folder, ()).read()):
                raise ModelError(f"{folder / MANIFEST} is damaged or was edited. Delete it, and build again.")
        else:
            from enginesmith.api.building import opened
            from enginesmith.engines import stage

            job = opened(recipe, weights, runner, converter, out)
            folder, manifest = job.folder, job.run("engine" if targets else "verify", targets, unverified)
            stage.raise_failures(job.engines)
        if (doubt := evidence.doubt(manifest)) and not unverified:
            raise ModelError(f"Nothing was published. {doubt} {HOW_TO_VERIFY}")
        sent = releases.publish(there, folder, manifest, version)
    return cast(Published, sent | {"verified": doubt is None, "why_unverified": doubt, "url": there.shown})


@public
def download(
    url: PathLike,
    recipe: PathLike | None = None,
    *,
    version: str | None = None,
    digest: str | None = None,
    target: Many[str] = (),
    engines_only: bool = False,
    list_: bool = False,
    out: PathLike | None = None,
) -> Downloaded:
    """Download a published build into OUT/NAME, and check every byte. Nothing in it is run."""
    with repository.opened(os.fspath(url), open_store()) as there:
        if list_:
            return {"recipes": releases.index(there)}
        name = os.fspath(recipe) if recipe else None
        if name and name.lower().startswith("sha256:") and not digest:
            name, digest = None, name
        elif name and Path(name).suffix.lower() in (".yaml", ".yml"):
            from enginesmith.sources import recipes

            name = recipes.load(there.store, name).name
        release = releases.find(there, name, version, digest)
        manifest = _narrowed(release.manifest, arguments.listed(target), engines_only)
        folder = arguments.path(out or "artifacts") / manifest["name"]
        releases.download(there, release, manifest, folder)
    doubt = evidence.doubt(release.manifest)
    return {
        **manifest,
        "folder": folder,
        "digest": f"sha256:{release.digest}",
        "verified": doubt is None,
        "why_unverified": doubt,
    }


def _narrowed(whole: Manifest, targets: list[str], engines_only: bool) -> Manifest:
    manifest = whole.copy()
    if targets:
        from enginesmith.sharing import engine_choice

        chosen = [engine_choice.choose(whole["engines"], name) for name in targets]
        manifest["engines"] = [record for record in whole["engines"] if record in chosen]
    if engines_only:
        if not manifest["engines"]:
            raise UsageError("This version has no engine. Download it without --engines-only.")
        manifest["artifacts"] = {}
    return manifest
