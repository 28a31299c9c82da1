"""The shared stage cache: a store's entries in a repository. Its failures cost time, and never a build."""

from pathlib import Path

from enginesmith.base import progress
from enginesmith.base.errors import EnginesmithError, ModelError
from enginesmith.base.files import files_under
from enginesmith.contract.records import JsonObject
from enginesmith.sharing import schema
from enginesmith.sharing.repository import Repository, cut, encode, opened, sha256
from enginesmith.store.cache import Entry, Store


class RepositoryCache:
    def __init__(self, url: str, store: Store, uploads: bool) -> None:
        self.url, self.store, self.uploads = url, store, uploads
        self.is_reachable = True

    def pull(self, name: str, folder: Path) -> JsonObject | None:
        """Fill the empty `folder` with the entry STAGE/KEY and return its result, or leave it empty."""
        if not self.is_reachable:
            return None
        package = None
        try:
            with opened(self.url, self.store) as repository:
                if not (digest := repository.follow(_pointer(name))):
                    return None
                package = repository.package(digest, schema.Stage)
                if package["name"] != name:
                    raise ModelError(f"{_pointer(name)} in {repository.shown} leads to another stage's result.")
                progress.say(f"Taking the {name.partition('/')[0]} stage from the shared cache")
                for file, whole in package["digests"].items():
                    repository.receive(package, whole, folder / file, file)
                return dict(package["result"])
        except EnginesmithError as error:
            # A damaged entry says nothing of the others, and the result that is made now replaces it.
            self.is_reachable = package is not None or isinstance(error, ModelError)
            progress.say(f"warning: Working without the shared cache. {error}")
            for path in files_under(folder).values():
                path.unlink()
            return None

    def push(self, name: str, entry: Entry) -> None:
        if not (self.is_reachable and self.uploads):
            return
        try:
            with opened(self.url, self.store) as repository:
                if repository.remote.is_writable:
                    upload(repository, name, entry)
        except EnginesmithError as error:
            self.uploads = False
            progress.say(f"warning: Nothing more goes to the shared cache. {error}")


def upload(repository: Repository, name: str, entry: Entry) -> int:
    """Returns how many bytes were sent."""
    sources = {file: entry.folder / file for file in entry.digests}
    package = {"name": name, "result": entry.result, "digests": entry.digests, "contents": cut(sources, entry.digests)}
    label = f"Uploading the {name.partition('/')[0]} stage to {repository.shown}"
    sent = repository.send(package, sources, entry.digests, label)
    repository.point(_pointer(name), sha256(encode(package)))
    return sent


def _pointer(name: str) -> str:
    return f"stages/{name}.json"
