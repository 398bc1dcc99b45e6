"""Tells the store whose a tenant is, so that erasing a person reaches it."""

import logging
import threading

from cachetools import TTLCache, cached

from ctxfold.compressor import Compressor
from ctxfold.errors import StoreError
from ctxfold.store import Database, owners

_log = logging.getLogger("ctxfold")


def record_owner(compressor: Compressor, owner: str) -> None:
    """Say that the compressor's whole tenant is this person's. It may wait for the store, and never raises."""
    try:
        _record(compressor._runtime.database, compressor._runtime.scope.tenant, owner)
    except StoreError as error:
        _log.warning("ctxfold could not record who owns a key: %s", error)


# Not for long: `forget` takes the row, and the owner may come back.
@cached(TTLCache(maxsize=10_000, ttl=60), lock=threading.Lock())
def _record(database: Database, tenant: str, owner: str) -> None:
    owners.record(database, tenant, owner)
