"""Publishing a build's folder under a version, and getting it back."""

import re
from pathlib import Path
from typing import NamedTuple

from enginesmith.base import portable
from enginesmith.base.errors import ModelError, UsageError, suggest
from enginesmith.contract.records import JsonObject
from enginesmith.results import report
from enginesmith.results.folder import FORMAT, REPORT, Folder, listed
from enginesmith.results.manifest import Manifest
from enginesmith.sharing import schema
from enginesmith.sharing.repository import Repository, cut, encode, sha256

INDEX = "index.json"  # a web server cannot be asked for a listing
LATEST = "latest"


class Release(NamedTuple):
    digest: str
    package: JsonObject

    @property
    def manifest(self) -> Manifest:
        manifest: Manifest = self.package["manifest"]
        return manifest


def check_version(version: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,99}", version):
        raise UsageError(f"{version!r} is not a version. Use letters, digits and . _ + -, as in 1.2.0.")
    return version


def publish(repository: Repository, folder: Path, manifest: Manifest, version: str | None) -> JsonObject:
    """Upload what the manifest lists. Without a version, the start of the release's digest is one."""
    manifest = manifest | {"engines": [record for record in manifest["engines"] if "error" not in record]}
    name, digests = manifest["name"], listed(manifest)
    repository.decode(encode(manifest), "The manifest to be published", schema.Manifest)
    manifest = portable.document(manifest)  # an earlier release may have written it
    sources = {file: folder / file for file in digests}
    for path in sources.values():
        if not path.resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"{path} is a link that leads out of {folder}. Put the file itself there.")
    package = {"manifest": manifest, "contents": cut(sources, digests)}
    digest = sha256(encode(package))
    version = version or digest[:12]
    pointer = _pointer(name, version)

    def require_ours(found: str | None) -> None:
        if found not in (None, digest):
            raise UsageError(
                f"{name} {version} is in {repository.shown} already, with other content (sha256:{found}). "
                "A published version never changes: give another --version."
            )

    _require_own_index(repository)
    require_ours(earlier := repository.follow(pointer))
    sent = repository.send(package, sources, digests, f"Uploading {name} {version} to {repository.shown}")
    if not earlier:
        repository.point(pointer, digest, replace=False)
        require_ours(repository.follow(pointer))
    repository.point(_pointer(name, LATEST), digest, replace=not earlier)  # a repair makes no old version the latest
    _write_index(repository)
    return {"name": name, "version": version, "digest": f"sha256:{digest}", "files": digests, "sent": sent}


def find(repository: Repository, name: str | None, version: str | None, digest: str | None) -> Release:
    """With no name, the repository's only recipe; with no version, the one that was published last."""
    if name is not None and not schema.is_name(name):
        raise UsageError(f"{name!r} is not a recipe's name. Give the name alone, with no folder.")
    if digest is not None:
        digest = digest.lower().removeprefix("sha256:")
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise UsageError("A digest is sha256: and 64 hexadecimal digits. Give it as `publish` printed it.")
    if version or not digest:
        name, version = name or _only_recipe(repository), check_version(version or LATEST)
        if not (found := repository.follow(_pointer(name, version))):
            raise _absence(repository, name, version)
        if digest not in (None, found):
            raise ModelError(f"{name} {version} is sha256:{found}, not sha256:{digest}. Check which one you need.")
        digest = found
    release = Release(digest, repository.package(digest, schema.Release))
    if name not in (None, release.manifest["name"]):
        raise ModelError(f"sha256:{digest} is a build of {release.manifest['name']}, not {name}. Check the digest.")
    if release.manifest["format"] > FORMAT:
        raise UsageError(f"The manifest is in format {release.manifest['format']}, a newer one. Upgrade enginesmith.")
    return release


def download(repository: Repository, release: Release, manifest: Manifest, path: Path) -> None:
    """Make `path` hold the files of `manifest`, all or part of the release's. It is not touched until all are here."""
    folder = Folder(repository.store, path, ())
    folder.refuse_to_replace(manifest)

    def fetch(name: str, digest: str) -> Path:
        def make(entry: Path) -> JsonObject:
            repository.receive(release.package, digest, entry / "file", name)
            return {}

        return repository.store.stage("published", digest, make).folder / "file"

    folder.replace(manifest, {name: fetch(name, digest) for name, digest in folder.lacking(manifest).items()})
    try:
        report.write(repository.store, path, manifest)
    except (LookupError, TypeError, ValueError, AttributeError):  # only the parts that place files were checked
        (path / REPORT).unlink(missing_ok=True)


def index(repository: Repository) -> dict[str, list[str]]:
    """Each recipe's versions."""
    if not (found := repository.document(INDEX, schema.Index)):
        raise UsageError(f"Nothing is published at {repository.shown}. Give the address that `publish` was given.")
    return dict(found["recipes"])


def _require_own_index(repository: Repository) -> None:
    try:
        found = repository.document(INDEX, schema.Index)
    except ModelError:
        found = {}
    if found is not None and found.keys() != {"format", "recipes"}:
        raise UsageError(
            f"{INDEX} in {repository.shown} would be overwritten, and it is not enginesmith's list of releases. "
            "Publish to another path, such as a folder within that one, or move the file."
        )


def _write_index(repository: Repository) -> None:
    """Whatever else is kept under recipes/ is left out."""
    names, recipes = repository.remote.names, {}
    for name in names("recipes"):
        versions = [file.removesuffix(".json") for file in names(f"recipes/{name}") if file.endswith(".json")]
        if LATEST in versions:
            recipes[name] = [version for version in versions if version != LATEST]
    repository.remote.write(INDEX, encode({"recipes": recipes}))


def _pointer(name: str, version: str) -> str:
    return f"recipes/{name}/{version}.json"


def _only_recipe(repository: Repository) -> str:
    if len(names := list(index(repository))) != 1:
        raise UsageError(f"{repository.shown} holds {', '.join(names) or 'nothing'}. Name the recipe to download.")
    return names[0]


def _absence(repository: Repository, name: str, version: str) -> UsageError:
    recipes = index(repository)
    if name not in recipes:
        hint = suggest(name, recipes) or f" Choose from {', '.join(recipes)}."
        return UsageError(f"{repository.shown} has no recipe {name!r}.{hint}")
    return UsageError(f"{repository.shown} has no version {version} of {name}. Choose from {', '.join(recipes[name])}.")
