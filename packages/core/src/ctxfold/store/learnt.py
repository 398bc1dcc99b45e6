"""What was learnt from one user's conversations: facts, records, and the ids of those that must not come back."""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Double,
    MetaData,
    Table,
    Text,
    bindparam,
    func,
    select,
)

from ctxfold.store.database import Database, Scope

Kind = Literal["fact", "record", "replaced", "forgotten"]
"""A row of the last two kinds holds no text."""

_DAY = 86_400
_EXPIRED_PER_STEP = 50
_metadata = MetaData()

learnt = Table(
    "ctxfold_learnt",
    _metadata,
    Column("number", BigInteger, primary_key=True),
    *(Column(name, Text) for name in ("tenant", "user_id", "project", "id", "kind", "source", "body", "terms")),
    Column("at", Double),
    Column("used_at", Double),
)
postings = Table(
    "ctxfold_learnt_terms",
    _metadata,
    *(Column(name, Text) for name in ("tenant", "user_id", "term")),
    Column("item", BigInteger),
)
_UNINDEX = postings.delete().where(*(column == bindparam(f"of_{column.name}") for column in postings.c))
_HOLDERS = (
    select(postings.c.item)
    .where(*(postings.c[name] == bindparam(name) for name in ("tenant", "user_id", "term")))
    .order_by(postings.c.item.desc())
    .limit(bindparam("limit"))
)


class LearntRow(NamedTuple):
    id: str
    project: str
    kind: Kind
    at: float
    source: str = ""
    body: Any = None
    terms: Sequence[str] = ()
    number: int = 0


class LearntStore:
    """Within one transaction and one user."""

    def __init__(self, database: Database, connection: Connection, scope: Scope) -> None:
        self._database = database
        self._connection = connection
        self._owner = {"tenant": scope.tenant, "user_id": scope.user}

    @classmethod
    @contextmanager
    def opened(cls, database: Database, scope: Scope, *, urgent: bool = False) -> Iterator["LearntStore"]:
        with database.transaction(urgent=urgent) as connection:
            yield cls(database, connection, scope)

    def newest(self, project: str, kind: Kind, limit: int) -> list[LearntRow]:
        query = select(learnt).filter_by(**self._owner, project=project, kind=kind)
        return self._rows(query.order_by(learnt.c.at.desc(), learnt.c.number.desc()).limit(limit))

    def all(self, project: str | None) -> list[LearntRow]:
        """Facts and records, oldest first. None stands for every project."""
        query = select(learnt).filter_by(**self._owner).where(learnt.c.kind.in_(("fact", "record")), *_in(project))
        return self._rows(query.order_by(learnt.c.at, learnt.c.number))

    def with_ids(self, project: str | None, ids: Collection[str]) -> list[LearntRow]:
        return self._rows(select(learnt).filter_by(**self._owner).where(learnt.c.id.in_(ids), *_in(project)))

    def with_numbers(self, project: str, numbers: Collection[int]) -> list[LearntRow]:
        # With the owner in the query, SQLite would scan all of the owner's rows.
        rows = self._connection.execute(select(learnt).where(learnt.c.number.in_(numbers)))
        return [_row(row) for row in rows if (row.tenant, row.user_id, row.project) == (*self._owner.values(), project)]

    def size(self, project: str, most: int) -> int:
        """How many records there are, counting no further than `most`."""
        some = select(learnt.c.number).filter_by(**self._owner, project=project, kind="record").limit(most)
        return self._connection.scalar(select(func.count()).select_from(some.subquery())) or 0

    def holders(self, project: str, term: str, limit: int) -> Sequence[int]:
        """The numbers of the newest rows that hold a term."""
        return self._connection.scalars(_HOLDERS, {**self._owner, "term": keyed(project, term), "limit": limit}).all()

    def put(self, row: LearntRow, now: float) -> None:
        """Add a row or overwrite the one with its id, unless that one was forgotten."""
        key = {**self._owner, "project": row.project, "id": row.id}
        values = {"kind": row.kind, "at": row.at, "used_at": now, "source": row.source}
        blank = {**key, **values, "body": "null", "terms": ""}
        self._connection.execute(self._database.insert_new(learnt), blank)
        old = _row(self._connection.execute(select(learnt).filter_by(**key).with_for_update()).one())
        if old.kind == "forgotten":
            return
        values |= {"body": json.dumps(row.body), "terms": " ".join(row.terms)}
        self._connection.execute(learnt.update().filter_by(number=old.number).values(values))
        _unindex(self._connection, self._owner, old, set(old.terms).difference(row.terms))
        if added := set(row.terms).difference(old.terms):
            new = [{**self._owner, "term": keyed(row.project, term), "item": old.number} for term in added]
            self._connection.execute(postings.insert(), new)

    def blank(self, row: LearntRow, kind: Kind, now: float) -> None:
        self.put(LearntRow(row.id, row.project, kind, row.at), now)

    def renew(self, project: str, now: float) -> None:
        """Facts last for as long as their user keeps coming back."""
        standing = learnt.c.kind.in_(("fact", "replaced")) & (learnt.c.used_at < now - _DAY)
        update = learnt.update().filter_by(**self._owner, project=project).where(standing)
        self._connection.execute(update.values(used_at=now))

    def _rows(self, query: Any) -> list[LearntRow]:
        return [_row(row) for row in self._connection.execute(query).all()]


def expiry(database: Database, before: float) -> Iterator[int]:
    """In short transactions, each giving how many rows went. Facts are renewed once a day, so they get one more."""
    c = learnt.c
    old = (c.kind != "forgotten") & (c.used_at < before) & ((c.kind == "record") | (c.used_at < before - _DAY))
    while True:
        with database.transaction() as connection:
            rows = connection.execute(select(learnt).where(old).limit(_EXPIRED_PER_STEP).with_for_update()).all()
            for row in rows:
                _unindex(connection, {"tenant": row.tenant, "user_id": row.user_id}, _row(row), row.terms.split())
            if not rows:
                return
            connection.execute(learnt.delete().where(c.number.in_([row.number for row in rows])))
        yield len(rows)


def _unindex(connection: Connection, owner: dict[str, str], row: LearntRow, terms: Collection[str]) -> None:
    key = {f"of_{name}": value for name, value in {**owner, "item": row.number}.items()}
    if terms:
        connection.execute(_UNINDEX, [{**key, "of_term": keyed(row.project, term)} for term in terms])


def keyed(project: str, term: str) -> str:
    """A project's whole path would be most of each posting."""
    return hashlib.sha256(project.encode(errors="replace")).hexdigest()[:8] + term


def _in(project: str | None) -> list[ColumnElement[bool]]:
    return [] if project is None else [learnt.c.project == project]


def _row(row: Any) -> LearntRow:
    number, _, _, project, id, kind, source, body, terms, at, _ = row  # by name it takes several times as long
    return LearntRow(id, project, kind, at, source, json.loads(body), terms.split(), number)
