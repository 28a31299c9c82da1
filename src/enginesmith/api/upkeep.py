"""Looking after this machine's store."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from enginesmith.api.arguments import PathLike, failing_with, public
from enginesmith.base import progress
from enginesmith.base.errors import ModelError, UsageError
from enginesmith.store import gc
from enginesmith.store.cache import SHARED_STAGES, Store


class StoreEntry(TypedDict):
    stage: str
    key: str
    size: int
    used: int  # a Unix time


class StoreContents(TypedDict):
    folder: Path
    entries: list[StoreEntry]  # the least recently used first


class StoreCheck(TypedDict):
    verified: int
    size: int
    damaged: list[StoreEntry]


class Pruned(TypedDict):
    removed: list[StoreEntry]
    dry_run: bool


class Shared(TypedDict):
    shared: list[StoreEntry]
    sent: int  # bytes


@public
def list_store() -> StoreContents:
    """List what the store holds."""
    store = Store()
    return {"folder": store.root, "entries": _records(gc.items(store))}


@public
def store_verify() -> StoreCheck:
    """Read every byte of the store. Entries that are damaged are removed, and are an error."""
    store = Store()
    found, damaged = [item for item in gc.items(store) if item.stage != "partial"], []
    with progress.transfer(f"Verifying {store.root}", size := sum(item.size for item in found)) as advance:
        for item in found:
            if not gc.is_sound(store, item) and gc.remove(item):
                damaged.append(item)
            advance(item.size)
    result = StoreCheck(verified=len(found), size=size, damaged=_records(damaged))
    with failing_with(result):
        if damaged:
            removed = amount(len(damaged), sum(item.size for item in damaged))
            raise ModelError(f"Removed as damaged: {removed}. Check the disk; the next build makes them again.")
    return result


@public
def store_prune(*, days: float = 30, max_gb: float | None = None, dry_run: bool = False) -> Pruned:
    """Remove entries that have not been used for `days`, and then the oldest until the rest fits `max_gb`."""
    if not (days >= 0 and (max_gb or 0) >= 0):
        raise UsageError("--days and --max-gb cannot be negative. Give 0 or more.")
    store = Store()
    chosen = gc.surplus(gc.items(store), days, None if max_gb is None else max_gb * 1e9)
    if not dry_run:
        chosen = [item for item in chosen if gc.remove(item)]
        gc.forget_digests(store, days)
    return {"removed": _records(chosen), "dry_run": dry_run}


@public
def store_share(url: PathLike) -> Shared:
    """Upload the stages that this store holds to a shared cache."""
    from enginesmith.sharing import repository, stage_cache

    store, shared, sent = Store(), [], 0
    with repository.opened(os.fspath(url), store) as there:
        there.require_writable()
        for item in gc.items(store):
            if item.stage in SHARED_STAGES and (entry := store.read(item.path, store.digest)):
                sent += stage_cache.upload(there, f"{item.stage}/{item.path.name}", entry)
                shared.append(item)
    return {"shared": _records(shared), "sent": sent}


def amount(count: int, size: int) -> str:
    return f"{count} {'entry' if count == 1 else 'entries'}, {size / 1e6:.1f} MB"


def _records(found: Sequence[gc.Item]) -> list[StoreEntry]:
    return [StoreEntry(stage=item.stage, key=item.path.stem, size=item.size, used=int(item.used)) for item in found]
