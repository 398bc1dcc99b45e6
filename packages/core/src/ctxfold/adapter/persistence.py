"""What a host can keep between runs: a history, a compressor's description, and whose a tenant is."""

import hashlib
import json
import logging
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Generic

from ctxfold.caches import Cache
from ctxfold.compressor import Compressor
from ctxfold.errors import StoreError
from ctxfold.providers.dialects import Json
from ctxfold.providers.dialects.base import Native
from ctxfold.store import Database, erasure
from ctxfold.store.chats import ChatLog

_NOT_PORTABLE = {"store", "filters", "summarizer", "embedder", "on_report", "clock"}
_BYTES_PER_MESSAGE = 1_500  # besides its text

_loaded: Cache[object, tuple[int, list[Any], int]] = Cache()
"""By session, since servers make a new memory for each request: the last row read, the messages, and their size."""
_owners: Cache[tuple[Database, str, str], bool] = Cache(lifetime=60)
"""Those that were just recorded. Not for long: `forget` takes the row, and the owner may come back."""


class StoredHistory(Generic[Native]):
    """One session's messages. They never expire, and any failure is a `StoreError`.

    `dump` makes a JSON value of a message, and `load` the message of that value.
    """

    def __init__(
        self, compressor: Compressor, session_id: str, *, dump: Callable[[Native], Any], load: Callable[[Any], Native]
    ) -> None:
        self._runtime, self._session_id, self._dump, self._load = compressor._runtime, session_id, dump, load
        self._log = ChatLog(self._runtime.database, self._runtime.scope, session_id)
        self._key = weakref.ref(self._runtime.database), self._runtime.scope, session_id, load

    @property
    def place(self) -> str | None:
        """The same in every process that reaches this history. None if it does not outlive the process."""
        url, scope = self._runtime.database.url, self._runtime.scope
        if url.get_backend_name() != "sqlite":
            store = repr([url.host, url.port, url.database, url.query.get("options")])
        elif url.database:
            store = f"sqlite:///{url.database}"
        else:
            return None
        return hashlib.sha256(ascii([store, scope.tenant, scope.user, self._session_id]).encode()).hexdigest()

    def read(self) -> list[Native]:
        """A process loads each message once and shares it with later reads, so copy what you hand out."""
        last, messages, size = _loaded.get(self._key) or (0, [], 0)
        if (rows := self._log.read(last)) is None:
            _loaded.pop(self._key)
            messages, size, rows = [], 0, self._log.read()
        if rows:
            messages = messages + [self._load(value) for _, values in rows for value in json.loads(values)]
            size += sum(len(values) for _, values in rows)
            _loaded.put(self._key, (rows[-1][0], messages, size), 2 * size + _BYTES_PER_MESSAGE * len(messages))
        return list(messages)

    def append(self, messages: Sequence[Native]) -> None:
        """No other writer's messages come between these."""
        self._log.append([*map(self._dump, messages)])

    def replace(self, messages: Sequence[Native]) -> None:
        self._log.replace([*map(self._dump, messages)])


def described(compressor: Compressor) -> Json:
    """What of a compressor can go to another process as JSON: no functions, and no URL that could hold a password."""
    settings, database = compressor.settings, compressor._runtime.database
    values = settings.model_dump(mode="json", include=settings.model_fields_set - _NOT_PORTABLE)
    if settings.embedder == "local":
        values["embedder"] = "local"
    if database.is_sqlite:
        values["store"] = f"sqlite:///{database.path}" if database.path else "memory"
    return {"settings": values, "tenant": compressor.tenant, "user": compressor.user}


def rebuilt(description: Json) -> Compressor:
    return Compressor(**description["settings"]).for_tenant(description["tenant"], description["user"])


def for_caller(compressor: Compressor, tenant: str, user: str, *, is_one_person: bool) -> Compressor:
    """`for_tenant`, where a user may be the owner of a key that serves many people, or a tenant may be a person."""
    return compressor.for_tenant(tenant, user)._with(names_a_person=is_one_person)


def record_owner(compressor: Compressor, owner: str) -> None:
    """Say that the compressor's whole tenant is this person's. It may wait for the store, and never raises."""
    row = compressor._runtime.database, compressor.tenant, owner
    try:
        if not _owners.get(row):
            erasure.record_owner(*row)
            _owners.put(row, True, weight=500)
    except StoreError as error:
        logging.getLogger("ctxfold").warning("ctxfold could not record who owns a key: %s", error)
