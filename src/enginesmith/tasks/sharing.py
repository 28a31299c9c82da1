"""The tasks that move a build to and from a repository."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from enginesmith.base.errors import ModelError, UsageError
from enginesmith.tasks.command import report, task

HOW_TO_VERIFY = (
    "Make `enginesmith verify RECIPE` pass (with --samples for your own inputs; a model with plugins needs an engine, "
    "so give --target), or publish it as it is with --unverified."
)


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
    import shlex

    from enginesmith.engines import stage
    from enginesmith.pipeline.build import Build
    from enginesmith.results import evidence
    from enginesmith.results import folder as artifacts
    from enginesmith.sharing import releases, repository
    from enginesmith.store.cache import Store

    if version is not None and releases.check_version(version).lower() == releases.LATEST:
        raise UsageError(f"`{releases.LATEST}` always means the version that was published last. Give another.")
    with repository.opened(url, Store()) as there:
        there.require_writable()
        folder = Path(recipe).expanduser()
        if (folder / artifacts.MANIFEST).is_file():
            if weights or converter or target:
                raise UsageError("--weights, --converter and --target need a recipe. Give that in place of the folder.")
            if "name" not in (manifest := artifacts.Folder(there.store, folder, ()).read()):
                raise ModelError(f"{folder / artifacts.MANIFEST} is damaged or was edited. Delete it, and build again.")
        else:
            build = Build(recipe, weights, runner, converter, out)
            folder, manifest = build.folder, build.run("verify")
        if target and (unverified or all(each["passed"] is not False for each in manifest["verification"].values())):
            manifest = build.publish("engine", records := build.engines(target))
            stage.raise_failures(records)
        if (doubt := evidence.doubt(manifest)) and not unverified:
            raise ModelError(f"Nothing was published. {doubt} {HOW_TO_VERIFY}")
        result = releases.publish(there, folder, manifest, version) | _standing(doubt)
    command = shlex.join(["enginesmith", "download", there.shown, result["name"], "--version", result["version"]])
    lines = [
        f"Published {result['name']} {result['version']}: {len(result['files'])} files, "
        f"{result['sent'] / 1e6:.1f} MB sent",
        result["digest"],
        f"Get it with: {command}",
        *_warning(doubt),
    ]
    report(result | {"url": there.shown}, "\n".join(lines), json)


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
    from enginesmith.recipe import loading
    from enginesmith.results import evidence
    from enginesmith.results import folder as artifacts
    from enginesmith.sharing import releases, repository
    from enginesmith.store.cache import Store

    with repository.opened(url, Store()) as there:
        if list_:
            index = releases.index(there)
            text = "\n".join(f"{name}: {', '.join(versions)}" for name, versions in index.items())
            return report({"recipes": index}, text, json)
        if recipe and recipe.lower().startswith("sha256:") and not digest:
            recipe, digest = None, recipe
        elif recipe and Path(recipe).suffix.lower() in (".yaml", ".yml"):
            recipe = loading.load(there.store, recipe).name
        release = releases.find(there, recipe, version, digest)
        manifest = dict(release.manifest)
        if target:
            from enginesmith.sharing import engine_choice

            chosen = [engine_choice.choose(manifest["engines"], name) for name in target]
            manifest["engines"] = [record for record in manifest["engines"] if record in chosen]
        if engines_only:
            if not manifest["engines"]:
                raise UsageError("This version has no engine. Download it without --engines-only.")
            manifest["artifacts"] = {}
        folder = Path(out or "artifacts").expanduser() / manifest["name"]
        releases.download(there, release, manifest, folder)
    lines = [str(folder / name) for name in (artifacts.MANIFEST, *artifacts.listed(manifest))]
    doubt = evidence.doubt(release.manifest)
    result = manifest | {"folder": folder, "digest": f"sha256:{release.digest}"} | _standing(doubt)
    report(result, "\n".join([*lines, f"Every byte matches {result['digest']}", *_warning(doubt)]), json)


def _standing(doubt: str | None) -> dict[str, Any]:
    return {"verified": doubt is None, "why_unverified": doubt}


def _warning(doubt: str | None) -> list[str]:
    return [f"warning: This build is unverified. {doubt}"] if doubt else []
