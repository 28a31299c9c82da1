"""The tasks that look after this machine's store."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from enginesmith.base.errors import ModelError, UsageError
from enginesmith.tasks.command import report, task

if TYPE_CHECKING:
    from enginesmith.store.gc import Item


@task()
def store(*, json: bool = False) -> None:
    """List what the store holds, by stage."""
    import time

    from enginesmith.store import gc as upkeep
    from enginesmith.store.cache import Store

    here = Store()
    found, lines = upkeep.items(here), []
    for stage in sorted({item.stage for item in found}):
        some = [item for item in found if item.stage == stage]
        used = time.strftime("%Y-%m-%d", time.localtime(some[-1].used))
        lines.append(f"{stage:16}{len(some):6}{sum(item.size for item in some) / 1e6:12.1f} MB   last used {used}")
    text = "\n".join([*lines, f"{here.root}: {_amount(found)}"])
    report({"folder": here.root, "entries": _records(found)}, text, json)


@task()
def store_verify(*, json: bool = False) -> None:
    """Read every byte of the store, and remove the entries that are damaged.

    The exit status is 1 if there were any.
    """
    from enginesmith.base import progress
    from enginesmith.store import gc as upkeep
    from enginesmith.store.cache import Store

    here = Store()
    found, damaged = [item for item in upkeep.items(here) if item.stage != "partial"], []
    with progress.transfer(f"Verifying {here.root}", sum(item.size for item in found)) as advance:
        for item in found:
            if not upkeep.is_sound(here, item) and upkeep.remove(item):
                damaged.append(item)
            advance(item.size)
    lines = [*(f"damaged: {item.path}" for item in damaged), f"Verified {_amount(found)}."]
    report({"verified": len(found), "damaged": _records(damaged)}, "\n".join(lines), json)
    if damaged:
        raise ModelError(f"Removed as damaged: {_amount(damaged)}. Check the disk; the next build makes them again.")


@task(
    days="remove what has not been used for this long (default: 30); 0 removes everything",
    max_gb="then remove the least recently used entries, until the rest is no larger than this",
    dry_run="only say what would be removed",
)
def store_prune(*, days: float = 30, max_gb: float | None = None, dry_run: bool = False, json: bool = False) -> None:
    """Remove old entries from the store. Results and toolchains stay."""
    from enginesmith.store import gc as upkeep
    from enginesmith.store.cache import Store

    if not (days >= 0 and (max_gb or 0) >= 0):
        raise UsageError("--days and --max-gb cannot be negative. Give 0 or more.")
    here = Store()
    chosen = upkeep.surplus(upkeep.items(here), days, None if max_gb is None else max_gb * 1e9)
    if not dry_run:
        chosen = [item for item in chosen if upkeep.remove(item)]
        upkeep.forget_digests(here, days)
    text = f"{'Would remove' if dry_run else 'Removed'} {_amount(chosen)}."
    report({"removed": _records(chosen), "dry_run": dry_run}, text, json)


@task(url="the shared cache: a folder, s3://BUCKET/PATH or sftp://USER@HOST/PATH")
def store_share(url: str, *, json: bool = False) -> None:
    """Upload the stages that this store holds to a shared cache.

    A build uploads only those that it runs.
    """
    from enginesmith.sharing import repository, stage_cache
    from enginesmith.store import gc as upkeep
    from enginesmith.store.cache import SHARED_STAGES, Store

    here, shared, sent = Store(), [], 0
    with repository.opened(url, here) as there:
        there.require_writable()
        for item in upkeep.items(here):
            if item.stage in SHARED_STAGES and (entry := here.read(item.path, here.digest)):
                sent += stage_cache.upload(there, f"{item.stage}/{item.path.name}", entry)
                shared.append(item)
    report({"shared": _records(shared), "sent": sent}, f"Shared {_amount(shared)}; {sent / 1e6:.1f} MB were new.", json)


def _amount(found: Sequence["Item"]) -> str:
    return f"{len(found)} {'entry' if len(found) == 1 else 'entries'}, {sum(item.size for item in found) / 1e6:.1f} MB"


def _records(found: Sequence["Item"]) -> list[dict[str, Any]]:
    return [{"stage": item.stage, "key": item.path.stem, "size": item.size, "used": int(item.used)} for item in found]
