"""The tasks that look after this machine's store."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import enginesmith
from enginesmith.tasks.command import show, task

if TYPE_CHECKING:
    from enginesmith.api.upkeep import StoreCheck, StoreContents, StoreEntry


@task()
def store(*, json: bool = False) -> None:
    """List what the store holds, by stage."""
    show(enginesmith.list_store, _describe_contents, json)


@task()
def store_verify(*, json: bool = False) -> None:
    """Read every byte of the store, and remove the entries that are damaged.

    The exit status is 1 if there were any.
    """
    show(enginesmith.store_verify, _describe_check, json)


@task(
    days="remove what has not been used for this long (default: 30); 0 removes everything",
    max_gb="then remove the least recently used entries, until the rest is no larger than this",
    dry_run="only say what would be removed",
)
def store_prune(*, days: float = 30, max_gb: float | None = None, dry_run: bool = False, json: bool = False) -> None:
    """Remove old entries from the store. Results and toolchains stay."""
    call = partial(enginesmith.store_prune, days=days, max_gb=max_gb, dry_run=dry_run)
    show(call, lambda result: [f"{'Would remove' if dry_run else 'Removed'} {_amount(result['removed'])}."], json)


@task(url="the shared cache: a folder, s3://BUCKET/PATH or sftp://USER@HOST/PATH")
def store_share(url: str, *, json: bool = False) -> None:
    """Upload the stages that this store holds to a shared cache.

    A build uploads only those that it runs.
    """
    show(
        partial(enginesmith.store_share, url),
        lambda result: [f"Shared {_amount(result['shared'])}; {result['sent'] / 1e6:.1f} MB were new."],
        json,
    )


def _describe_contents(result: "StoreContents") -> Iterator[str]:
    import time

    for stage in sorted({entry["stage"] for entry in result["entries"]}):
        some = [entry for entry in result["entries"] if entry["stage"] == stage]
        used = time.strftime("%Y-%m-%d", time.localtime(some[-1]["used"]))
        yield f"{stage:16}{len(some):6}{sum(entry['size'] for entry in some) / 1e6:12.1f} MB   last used {used}"
    yield f"{result['folder']}: {_amount(result['entries'])}"


def _describe_check(result: "StoreCheck") -> Iterator[str]:
    from enginesmith.api.upkeep import amount

    yield from (f"damaged: {entry['stage']}/{entry['key']}" for entry in result["damaged"])
    yield f"Verified {amount(result['verified'], result['size'])}."


def _amount(entries: Sequence["StoreEntry"]) -> str:
    from enginesmith.api.upkeep import amount

    return amount(len(entries), sum(entry["size"] for entry in entries))
