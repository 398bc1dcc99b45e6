"""Chat histories. They are the user's data: they never expire, and every failure is raised.

A row holds the messages of one write, so another writer can never part a tool call from its results.
"""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, bindparam, case, func, select

from ctxfold.errors import SettingsError
from ctxfold.store.database import Database, Scope
from ctxfold.store.rows import table

_LONGEST_SESSION = 500  # characters; PostgreSQL limits the size of an index entry

chats = table("chats", "number", "tenant user_id session size messages", number=BigInteger)
_c = chats.c
_OWNED = [_c[column] == bindparam(column) for column in ("tenant", "user_id", "session")]
_SINCE = (
    select(_c.number, case((_c.number > bindparam("after"), _c.messages)))
    .where(*_OWNED, _c.number >= bindparam("after"))
    .order_by(_c.number)
)
_INSERT = chats.insert().values({column.name: bindparam(column.name) for column in _c if column is not _c.number})


class ChatLog:
    """The history of one session, as JSON values. A bare integer among them is the host's bookmark, not a message."""

    def __init__(self, database: Database, scope: Scope, session: str) -> None:
        if not session.strip() or len(session) > _LONGEST_SESSION or not session.isprintable():
            raise SettingsError(f"session_id: needs 1 to {_LONGEST_SESSION} printable characters")
        self._database = database
        self._owner = {"tenant": scope.tenant, "user_id": scope.user, "session": session}

    def read(self, after: int = 0) -> list[tuple[int, str]] | None:
        """The number and the JSON list of each row since row `after`. None if the history was replaced since then.

        A row never changes, its number is never used again, and a session's rows are only deleted all together.
        """
        rows = list(self._database.run(_SINCE, {**self._owner, "after": after}, urgent=False).rows)
        if after and not (rows and rows.pop(0)[0] == after):
            return None
        return rows

    def append(self, messages: Sequence[Any]) -> None:
        self._write(messages, replace=False)

    def replace(self, messages: Sequence[Any]) -> None:
        self._write(messages, replace=True)

    def _write(self, messages: Sequence[Any], replace: bool) -> None:
        size = sum(not isinstance(message, int) for message in messages)
        row = {**self._owner, "size": size, "messages": json.dumps(list(messages))}
        if self._database.is_sqlite and messages and not replace:
            self._database.run(_INSERT, row, urgent=False)
            return
        with self._database.transaction() as connection:
            if not self._database.is_sqlite:  # one writer at a time, so that rows commit in the order of their numbers
                connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(json.dumps(self._owner)))))
            if replace:
                connection.execute(chats.delete().where(*_OWNED), self._owner)
            if messages:
                connection.execute(_INSERT, row)
