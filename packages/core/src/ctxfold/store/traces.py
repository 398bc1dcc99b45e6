"""What `trace=True` keeps: each text once for a user, and for each call a list of them. This is prompt text."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select, text

from ctxfold.store.figures import CallRow
from ctxfold.store.rows import table

calls = table("traced_calls", "id", "tenant user_id conversation body at since")
messages = table("traced_messages", "tenant user_id key", "used_at body")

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
        call = self._connection.execute(select(*place).where(_c.id == name)).first() if name else None
        asked = [*zip(place, (tenant, user, None), strict=True), *zip(place, call or (None, None, name), strict=True)]
        tests = [column == value for column, value in asked if value is not None]
        query = select(*place, func.count(), func.max(_c.at)).where(*tests).group_by(*place)
        return list(map(Traced._make, self._connection.execute(query.order_by(func.max(_c.at).desc()).limit(limit))))

    def calls_of(self, traced: Traced) -> list[tuple[str, float, dict[str, Any]]]:
        tests = _c.tenant == traced.tenant, _c.user_id == traced.user, _c.conversation == traced.conversation
        query = select(_c.id, _c.at, _c.body).where(*tests).order_by(_c.at, _c.id)
        return [(id, at, json.loads(body)) for id, at, body in self._connection.execute(query)]

    def bodies(self, traced: Traced, keys: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Each with its key, unless it has expired."""
        query = select(_m.key, _m.body).where(_m.tenant == traced.tenant, _m.user_id == traced.user)
        for at in range(0, len(keys), _KEYS_PER_QUERY):
            some = query.where(_m.key.in_(keys[at : at + _KEYS_PER_QUERY]))
            yield from ((key, body) for key, body in self._connection.execute(some))
