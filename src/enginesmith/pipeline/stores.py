"""This machine's store, with the shared cache that the environment names."""

import os

from enginesmith.store.cache import SharedCache, Store


def open_store() -> Store:
    return Store(connect=_shared_cache)


def _shared_cache(store: Store) -> SharedCache | None:
    if not (url := os.environ.get("ENGINESMITH_SHARED_CACHE")):
        return None
    from enginesmith.sharing.stage_cache import RepositoryCache

    return RepositoryCache(url, store, uploads=os.environ.get("ENGINESMITH_SHARED_CACHE_READ_ONLY", "0") in ("", "0"))
