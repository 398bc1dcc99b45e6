"""Hidden tool rounds. A row is unowned, and can be replaced, until a later request carries its visible reply."""

import json
from collections.abc import Collection
from itertools import zip_longest
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select

from ctxfold.store.rows import ScopedRows, in_scope, table

rounds = table("rounds", "key", "tenant user_id conversation position owned used_at body")

_c = rounds.c
_AMONG = ("first", "second", "third")  # a conversation has a name for each kind of proof
_MINE = in_scope(rounds)
_NAMED = _MINE & _c.key.in_(bindparam("keys", expanding=True))
_HEADS = select(_c.key, _c.position, _c.owned).where(_MINE, _c.conversation.in_([*map(bindparam, _AMONG)]))
_BODIES = select(_c.key, _c.body).where(_NAMED)
_OWN = rounds.update().where(_NAMED).values(owned=True, used_at=bindparam("now"))
_DISCARD = rounds.delete().where(_NAMED, ~_c.owned)


class RoundHead(NamedTuple):
    """A row without its body. `position` is where the visible reply starts in the client's history."""

    key: str
    position: int
    owned: bool = False


class Rounds(ScopedRows):
    def heads(self, conversations: Collection[str]) -> list[RoundHead]:
        among = dict(zip_longest(_AMONG, conversations, fillvalue=""))
        rows = self._database.run(_HEADS, self._mine | among).rows
        return [RoundHead(key, position, bool(owned)) for key, position, owned in rows]

    def use(self, keys: Collection[str], *, claim: Collection[str], now: float) -> dict[str, Any]:
        """The bodies by key. The rows in `claim` become owned, and keep their conversation from expiring."""
        with self._database.transaction(urgent=True) as connection:
            connection.execute(_OWN, {**self._mine, "keys": list(claim), "now": now})
            rows = connection.execute(_BODIES, {**self._mine, "keys": list(keys)}).all()
        return {key: json.loads(body) for key, body in rows}

    def put(self, conversation: str, head: RoundHead, body: Any, now: float) -> None:
        """Replaces an unowned row; an owned one stays."""
        row = {**head._asdict(), **self._owner, "conversation": conversation, "used_at": now, "body": json.dumps(body)}
        with self._database.transaction(urgent=True) as connection:
            connection.execute(_DISCARD, {**self._mine, "keys": [head.key]})
            connection.execute(self._database.insert_new(rounds), row)

    def discard(self, keys: Collection[str]) -> None:
        """Removes those rows that are not owned."""
        with self._database.transaction(urgent=True) as connection:
            connection.execute(_DISCARD, {**self._mine, "keys": list(keys)})


def expire(connection: Connection, before: float) -> int:
    """Erase the rounds of conversations that were last used before a time. Returns how many."""
    idle = select(_c.conversation).group_by(_c.conversation).having(func.max(_c.used_at) < before)
    return connection.execute(rounds.delete().where(_c.conversation.in_(idle))).rowcount
