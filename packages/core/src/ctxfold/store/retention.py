"""Expiry of what has been idle too long."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import ColumnElement, Table, select, tuple_

from ctxfold.store import learnt, ledger, rounds, traces
from ctxfold.store.database import Database
from ctxfold.store.decisions import OPENING, decisions
from ctxfold.store.experience import experience
from ctxfold.store.originals import originals
from ctxfold.store.rows import table

_DAY = 86_400
_EXPIRY_INTERVAL = _DAY / 4
_CONVERSATIONS_PER_STEP = 20
_ROWS_PER_STEP = 200

chores = table("chores", "name", "done_at")

Steps = Iterator[Counter[str]]


def prune(database: Database, days: float, now: float) -> Counter[str]:
    """Expire now. Returns how much of each kind went."""
    return sum(_expiry(database, days, now), Counter[str]())


def when_due(database: Database, days: float, now: float) -> Steps:
    """The same in short transactions, one for each step, unless some process has done it lately."""
    with database.transaction() as connection:
        done_at = connection.scalar(select(chores.c.done_at).where(chores.c.name == "expiry"))
    if done_at is None or abs(now - done_at) >= _EXPIRY_INTERVAL:
        yield from _expiry(database, days, now)


def _expiry(database: Database, days: float, now: float) -> Steps:
    before = now - days * _DAY
    yield from _idle_conversations(database, before)
    with database.transaction() as connection:
        expired = rounds.expire(connection, before)
    yield Counter({"hidden rounds": expired})
    yield from (Counter(learnt=count) for count in learnt.expiry(database, before))
    # A conversation renews its originals once a day, so they can be that much older than it is.
    yield from _old_rows(database, "originals", originals, originals.c.used_at < before - _DAY)
    yield from _old_rows(database, "route records", experience, experience.c.used_at < before)
    yield from _old_rows(database, "ledger rows", ledger.calls, ledger.calls.c.at < before)
    yield from _old_rows(database, "traced calls", traces.calls, traces.calls.c.since < before)
    yield from _old_rows(database, "traced messages", traces.messages, traces.messages.c.used_at < before)
    with database.transaction() as connection:
        connection.execute(database.insert_new(chores), {"name": "expiry", "done_at": now})
        connection.execute(chores.update().where(chores.c.name == "expiry").values(done_at=now))


def _idle_conversations(database: Database, before: float) -> Steps:
    """A conversation's rows build on each other, so all of them stay while any is in use."""
    conversation, other = decisions.c.conversation, decisions.alias().c
    last = ""
    while True:
        page = select(conversation).where(conversation > last).distinct().order_by(conversation)
        with database.transaction() as connection:
            names = connection.scalars(page.limit(_CONVERSATIONS_PER_STEP)).all()
            if not names:
                return
            in_use = select(other.conversation).where(other.conversation.in_(names), other.used_at >= before)
            idle = decisions.delete().where(conversation.in_(names), conversation.not_in(in_use))
            gone = set(connection.scalars(idle.returning(conversation)))
        last = names[-1]
        yield Counter(conversations=sum(not name.startswith(OPENING) for name in gone))


def _old_rows(database: Database, name: str, rows: Table, is_old: ColumnElement[bool]) -> Steps:
    key = rows.primary_key.columns
    some = select(*key).where(is_old).limit(_ROWS_PER_STEP).correlate(None)
    while True:
        with database.transaction() as connection:
            count = connection.execute(rows.delete().where(is_old, tuple_(*key).in_(some))).rowcount
        yield Counter({name: count})
        if count < _ROWS_PER_STEP:
            return
