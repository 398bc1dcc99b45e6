"""What `trace=True` keeps: each text once for a user, and for each call a list of them. This is prompt text."""

import json
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, Double, MetaData, Table, Text, bindparam, func, select, text

from ctxfold.store.ledger import CallRow

_metadata = MetaData()
calls = Table(
    "ctxfold_traced_calls",
    _metadata,
    Column("id", Text, primary_key=True),
    *(Column(name, Text) for name in ("tenant", "user_id", "conversation", "body")),
    *(Column(name, Double) for name in ("at", "since")),
)
messages = Table(
    "ctxfold_traced_messages",
    _metadata,
    *(Column(name, Text, primary_key=True) for name in ("tenant", "user_id", "key")),
    Column("used_at", Double),
    Column("body", Text),
)

_KEYS_PER_QUERY = 500
_c, _m = calls.c, messages.c
_HAS = select(_c.id).where(_c.id == bindparam("of_id"))
_INSERT = calls.insert()
_UPDATE = calls.update().where(_c.id == bindparam("of_id"))
_KEEP = text(
    "INSERT INTO ctxfold_traced_messages AS old (tenant, user_id, key, used_at, body)"
    " VALUES (:tenant, :user_id, :key, :used_at, :body) ON CONFLICT (tenant, user_id, key)"
    " DO UPDATE SET used_at = excluded.used_at WHERE old.used_at < excluded.used_at"
)


class Traced(NamedTuple):
    """A conversation that has traces."""

    tenant: str
    user: str
    conversation: str
    calls: int
    last_at: float


class TraceBook:
    """The traces within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def has(self, id: str) -> bool:
        return self._connection.scalar(_HAS, {"of_id": id}) is not None

    def keep(self, line: CallRow, bodies: Mapping[str, str]) -> None:
        if bodies:
            whose = {"tenant": line.tenant, "user_id": line.user_id, "used_at": line.at}
            self._connection.execute(_KEEP, [{**whose, "key": key, "body": bodies[key]} for key in sorted(bodies)])

    def add(self, line: CallRow, since: float, body: Mapping[str, Any]) -> None:
        place = {name: getattr(line, name) for name in ("id", "tenant", "user_id", "conversation", "at")}
        self._connection.execute(_INSERT, {**place, "since": since, "body": json.dumps(body)})

    def update(self, id: str, body: Mapping[str, Any]) -> None:
        self._connection.execute(_UPDATE, {"of_id": id, "body": json.dumps(body)})

    def conversations(self, tenant: str | None, user: str | None, name: str | None, limit: int | None) -> list[Traced]:
        """The latest first. `name` is a conversation's, or the id of one of its calls."""
        place = _c.tenant, _c.user_id, _c.conversation
        tests: list[ColumnElement[bool]] = [_c.tenant == tenant] if tenant is not None else []
        tests += [_c.user_id == user] if user is not None else []
        if name is not None:
            call = self._connection.execute(select(*place).where(_c.id == name)).first()
            tests += (
                [column == value for column, value in zip(place, call, strict=True)] if call else [place[2] == name]
            )
        query = select(*place, func.count(), func.max(_c.at)).where(*tests).group_by(*place)
        return list(map(Traced._make, self._connection.execute(query.order_by(func.max(_c.at).desc()).limit(limit))))

    def calls_of(self, traced: Traced) -> list[tuple[str, float, dict[str, Any]]]:
        query = select(_c.id, _c.at, _c.body).order_by(_c.at, _c.id)
        query = query.where(
            _c.tenant == traced.tenant, _c.user_id == traced.user, _c.conversation == traced.conversation
        )
        return [(id, at, json.loads(body)) for id, at, body in self._connection.execute(query)]

    def bodies(self, traced: Traced, keys: Collection[str]) -> dict[str, str]:
        query = select(_m.key, _m.body).where(_m.tenant == traced.tenant, _m.user_id == traced.user)
        found: dict[str, str] = {}
        waiting = iter(keys)
        while some := list(islice(waiting, _KEYS_PER_QUERY)):
            found.update((key, body) for key, body in self._connection.execute(query.where(_m.key.in_(some))))
        return found
