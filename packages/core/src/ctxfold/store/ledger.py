"""The ledger's tables: calls, their running totals, and tool outputs. None holds prompt text."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Executable, Table, bindparam, exists, select, text

from ctxfold.store.database import Scope
from ctxfold.store.figures import COUNTS, NAMES, CallRow
from ctxfold.store.rows import in_scope, scope_values, table

calls = table("calls", "id", " ".join(name for name in vars(CallRow()) if name != "id"))
totals = table("totals", "kind name tenant user_id day model asked_model", " ".join(NAMES))
outputs = table("outputs", "source tool filter tenant user_id day", "outputs tokens_before tokens_after largest")

_RETRY_SECONDS = 600
_c, _later, _t = calls.c, calls.alias().c, totals.c
_ROWS = select(*(_c[name] for name in vars(CallRow())))
_NAMED = _c.conversation == bindparam("of_conversation")
_LATEST = _ROWS.where(in_scope(calls)).order_by(_c.at.desc(), _c.position.desc(), _c.measured.desc()).limit(1)
_CONTINUED = exists().where(_later.conversation == _c.conversation, _later.at >= _c.at, _later.position > _c.position)
_BY_ID = _ROWS.where(_c.id == bindparam("of_id"))
_BY_KEY = _LATEST.where(_c.key == bindparam("of_key"), _c.calls > 0)
_BY_OPEN_KEY = _BY_KEY.where(_c.at > bindparam("since"), ~_CONTINUED)
_BY_NAME = _LATEST.where(_NAMED, _c.calls > 0)
_BY_KEY_AND_NAME = _BY_KEY.where(_NAMED)
_THROUGH = select(_c.conversation).where(in_scope(calls), _c.key.in_(bindparam("keys", expanding=True)))
_DEEPEST = _THROUGH.order_by(_c.position.desc(), _c.at.desc()).limit(1)
_UNANSWERED = _BY_KEY.where(_c.measured == 0, _c.at.between(bindparam("since"), bindparam("until"))).limit(10)
_INSERT = calls.insert()
_UPDATE = calls.update().where(_c.id == bindparam("of_id"))
_values = attrgetter(*NAMES)


class Ledger:
    """The ledger within one transaction. `close` brings the totals into step with the rows."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._totals: dict[tuple[str, ...], list[float]] = defaultdict(lambda: [0] * len(NAMES))
        self._outputs: dict[tuple[str, ...], list[float]] = {}

    def get(self, id: str) -> CallRow | None:
        return self._first(_BY_ID, of_id=id) if id else None

    def ending_at(self, scope: Scope, key: str, conversation: str, now: float) -> CallRow | None:
        """The call whose history has this hash. Among unnamed ones that open alike, one that nothing follows yet."""
        if conversation:
            return self._first(_BY_KEY_AND_NAME, **scope_values(scope), of_key=key, of_conversation=conversation)
        latest = self._first(_BY_OPEN_KEY, **scope_values(scope), of_key=key, since=now - _RETRY_SECONDS)
        return latest or self._first(_BY_KEY, **scope_values(scope), of_key=key)

    def latest_in(self, scope: Scope, conversation: str) -> CallRow | None:
        return self._first(_BY_NAME, **scope_values(scope), of_conversation=conversation)

    def conversation_through(self, scope: Scope, keys: Sequence[str]) -> str:
        """The conversation that shares the longest of these histories."""
        return str(self.connection.scalar(_DEEPEST, {**scope_values(scope), "keys": keys}) or "")

    def unanswered(self, scope: Scope, key: str, now: float) -> list[CallRow]:
        """Recent attempts at the same request, for which no usage came."""
        return self._rows(_UNANSWERED, **scope_values(scope), of_key=key, since=now - _RETRY_SECONDS, until=now)

    def write(self, call: CallRow, replacing: CallRow | None = None) -> None:
        row = call.dump()
        if replacing:
            self.connection.execute(_UPDATE, {**row, "of_id": row.pop("id")})
            self.count(replacing, -1)
        else:
            self.connection.execute(_INSERT, row)
        self.count(call)

    def count(self, call: CallRow, sign: int = 1) -> None:
        user, place = call.user_id, (day_of(call.at), call.model, call.asked_model)
        # "all" is not split by user, so that a report's time does not grow with their number.
        groups = [("all", "", ""), ("conversation", call.conversation, user), ("task", call.task, user)]
        groups += [("user", "", user)] if user else []
        groups += [("cause", call.cause, user)] if call.cause else []
        groups += [("key", call.api_key, user)] if call.api_key else []
        groups += [(call.arm, call.lot, user)] if call.arm else []
        for kind, name, whose in groups:
            self._count((kind, name, call.tenant, whose, *place), _values(call), sign)

    def take_out(self, tenant: str, user: str) -> None:
        """Remove a user's totals from their tenant's."""
        theirs = totals.delete().where(_t.kind == "user", _t.name == "", _t.tenant == tenant, _t.user_id == user)
        for row in self.connection.execute(theirs.returning(totals)).all():
            self._count(("all", "", tenant, "", row.day, row.model, row.asked_model), _values(row), -1)
        self.close()
        emptied = (_t[name] == 0 for name in COUNTS)
        self.connection.execute(totals.delete().where(_t.kind == "all", _t.name == "", _t.tenant == tenant, *emptied))

    def add_output(self, scope: Scope, at: float, source: str, tool: str, filter: str, before: int, after: int) -> None:
        key = source, tool, filter, scope.tenant, scope.user, day_of(at)
        count, all_before, all_after, largest = self._outputs.get(key, [0, 0, 0, 0])
        self._outputs[key] = [count + 1, all_before + before, all_after + after, max(largest, before)]

    def close(self) -> None:
        for target, changes in ((totals, self._totals), (outputs, self._outputs)):
            # Sorted, so that two workers lock rows in the same order.
            rows = sorted((*key, *sums) for key, sums in changes.items() if any(sums))
            names = target.c.keys()
            if values := [dict(zip(names, row, strict=True)) for row in rows]:
                self.connection.execute(_adding(target, self.connection.dialect.name), values)

    def _count(self, key: tuple[str, ...], amounts: Sequence[float], sign: int) -> None:
        sums = self._totals[key]
        for at, amount in enumerate(amounts):
            if amount:
                sums[at] += sign * amount

    def _rows(self, query: Executable, **values: Any) -> list[CallRow]:
        return [CallRow.load(row) for row in self.connection.execute(query, values)]

    def _first(self, query: Executable, **values: Any) -> CallRow | None:
        return next(iter(self._rows(query, **values)), None)


def day_of(at: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(at))


@cache
def _adding(target: Table, dialect: str) -> Executable:
    """An upsert that adds to a row. It is text because SQLAlchemy compiles its own upserts anew each time."""
    greatest = "max" if dialect == "sqlite" else "greatest"
    keys, names = target.primary_key.columns.keys(), target.c.keys()
    changes = (
        f"{name} = {greatest}(old.{name}, excluded.{name})"
        if name == "largest"
        else f"{name} = old.{name} + excluded.{name}"
        for name in names[len(keys) :]
    )
    return text(
        f"INSERT INTO {target.name} AS old ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        f" ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {', '.join(changes)}"
    )
