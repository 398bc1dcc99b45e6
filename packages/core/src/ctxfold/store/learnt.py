"""What was learnt from one user's conversations: facts, records, and the ids of those that must not come back."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import BigInteger, Connection, bindparam, func, select

from ctxfold.store.database import Database, Scope
from ctxfold.store.rows import ScopedRows, delete_by_key, table
from ctxfold.text.search import Ranker

Kind = Literal["fact", "record", "replaced", "forgotten"]
"""A row of the last two kinds holds no text."""

RECORD_TERMS = 60

_HOLDERS_PER_TERM = 100  # so that a search takes the same time however much is stored
_CANDIDATES = 25
_EXPIRED_PER_STEP = 50

learnt = table(
    "learnt",
    "number",
    "tenant user_id project id kind source body terms at used_at revision model vector",
    number=BigInteger,
)
postings = table("learnt_terms", "tenant user_id term item")
_ROWS = select(*learnt.c["id", "project", "kind", "at", "source", "body", "terms", "number", "tenant", "user_id"])
_REVISION = (
    select(func.count(), func.sum(learnt.c.number), func.sum(learnt.c.revision))
    .select_from(learnt)
    .filter_by(tenant=bindparam("tenant"), user_id=bindparam("user_id"), kind="fact")
)
_UNINDEX = delete_by_key(postings)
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


class LearntStore(ScopedRows):
    """Within one transaction and one user."""

    def __init__(self, database: Database, connection: Connection, scope: Scope, clock: Callable[[], float]) -> None:
        super().__init__(database, scope)
        self._connection = connection
        self._clock = clock

    def revision(self) -> tuple[Any, ...]:
        """Changes whenever a fact does."""
        return tuple(self._connection.execute(_REVISION, self._owner).one())

    def newest_records(self, project: str, limit: int) -> list[LearntRow]:
        query = _ROWS.filter_by(**self._owner, project=project, kind="record")
        return self._rows(query.order_by(learnt.c.at.desc(), learnt.c.number.desc()).limit(limit))

    def of_kinds(self, *kinds: Kind, projects: Collection[str] | None = None) -> list[LearntRow]:
        """Oldest first. None stands for every project."""
        query = _ROWS.filter_by(**self._owner).where(learnt.c.kind.in_(kinds))
        rows = self._rows(query if projects is None else query.where(learnt.c.project.in_(projects)))
        return sorted(rows, key=lambda row: (row.at, row.number))

    def with_ids(self, ids: Collection[str]) -> list[LearntRow]:
        """In any project."""
        return self._rows(_ROWS.filter_by(**self._owner).where(learnt.c.id.in_(ids)))

    def with_numbers(self, numbers: Collection[int]) -> list[LearntRow]:
        # With the owner in the query, SQLite would scan all of the owner's rows.
        rows = self._connection.execute(_ROWS.where(learnt.c.number.in_(numbers)))
        return [_row(row) for row in rows if (row.tenant, row.user_id) == tuple(self._owner.values())]

    def candidates(self, projects: Collection[str], terms: Sequence[str]) -> tuple[Ranker, list[LearntRow]]:
        """A ranker for a query's terms, and the records in which those weigh the most."""
        holders = {term: found for term in terms if (found := self.holders(projects, term, _HOLDERS_PER_TERM))}
        some = select(learnt.c.number).filter_by(**self._owner, kind="record").where(learnt.c.project.in_(projects))
        counted = select(func.count()).select_from(some.limit(2 * _HOLDERS_PER_TERM).subquery())
        size = self._connection.execute(counted).scalar_one() + 1
        frequencies = {term: len(numbers) for term, numbers in holders.items()}
        ranker = Ranker(frozenset(terms), frequencies, size, size * RECORD_TERMS)
        weights: defaultdict[int, float] = defaultdict(float)
        for term, numbers in holders.items():
            weight = ranker.weight(term)
            for number in numbers:
                weights[number] += weight
        best = sorted(weights, key=lambda number: (weights[number], number))[-_CANDIDATES:]
        return ranker, [row for row in self.with_numbers(best) if row.project in projects]

    def holders(self, projects: Collection[str], term: str, limit: int) -> list[int]:
        """The numbers of each project's newest records that hold a term."""
        keys = ({**self._owner, "term": keyed(project, term), "limit": limit} for project in projects)
        return [number for key in keys for number in self._connection.scalars(_HOLDERS, key)]

    def put(self, row: LearntRow) -> None:
        """Add a row or overwrite the one with its id, unless that one was forgotten."""
        key = {**self._owner, "project": row.project, "id": row.id}
        values: dict[str, Any] = {"kind": row.kind, "at": row.at, "used_at": self._clock(), "source": row.source}
        blank = {**key, **values, "body": "null", "terms": ""}
        self._connection.execute(self._database.insert_new(learnt), blank)
        old = _row(self._connection.execute(_ROWS.filter_by(**key).with_for_update()).one())
        if old.kind == "forgotten":
            return
        values |= {"body": json.dumps(row.body), "terms": " ".join(row.terms), "revision": learnt.c.revision + 1}
        values |= {} if row.kind == "fact" else {"model": None, "vector": None}
        self._connection.execute(learnt.update().filter_by(number=old.number).values(values))
        _unindex(self._connection, self._owner, old, set(old.terms).difference(row.terms))
        if added := set(row.terms).difference(old.terms):
            new = [{**self._owner, "term": keyed(row.project, term), "item": old.number} for term in added]
            self._connection.execute(postings.insert(), new)

    def numbers(self) -> set[int]:
        """Those of the facts, which alone have vectors."""
        return set(self._connection.scalars(select(learnt.c.number).filter_by(**self._owner, kind="fact")))

    def texts(self, numbers: Collection[int]) -> dict[int, str]:
        return {row.number: row.body[0] for row in self.with_numbers(numbers) if row.kind == "fact"}

    def read_vectors(self, model: str, numbers: Collection[int]) -> dict[int, bytes]:
        query = select(*learnt.c["number", "vector"]).where(learnt.c.number.in_(numbers), learnt.c.model == model)
        return dict(self._connection.execute(query).all())

    def write_vectors(self, model: str, made: Mapping[int, bytes]) -> None:
        """A fact that was forgotten while its vector was being made gets none."""
        update = learnt.update().filter_by(number=bindparam("of"), kind="fact")
        self._connection.execute(update, [{"of": number, "model": model, "vector": made[number]} for number in made])

    def _rows(self, query: Any) -> list[LearntRow]:
        return [_row(row) for row in self._connection.execute(query).all()]


def expiry(database: Database, before: float) -> Iterator[int]:
    """In short transactions, each giving how many records went. What a user said does not expire."""
    old = _ROWS.where(learnt.c.kind == "record", learnt.c.used_at < before)
    while True:
        with database.transaction() as connection:
            rows = connection.execute(old.limit(_EXPIRED_PER_STEP).with_for_update()).all()
            for row in rows:
                _unindex(connection, {"tenant": row.tenant, "user_id": row.user_id}, _row(row), row.terms.split())
            if not rows:
                return
            connection.execute(learnt.delete().where(learnt.c.number.in_([row.number for row in rows])))
        yield len(rows)


def _unindex(connection: Connection, owner: dict[str, str], row: LearntRow, terms: Collection[str]) -> None:
    if keys := [{**owner, "term": keyed(row.project, term), "item": row.number} for term in terms]:
        connection.execute(_UNINDEX, keys)


def keyed(project: str, term: str) -> str:
    """A project's whole path would be most of each posting."""
    return hashlib.sha256(project.encode(errors="replace")).hexdigest()[:8] + term


def _row(row: Any) -> LearntRow:
    id, project, kind, at, source, body, terms, number, *_ = row  # by name it takes several times as long
    return LearntRow(id, project, kind, at, source, json.loads(body), terms.split(), number)
