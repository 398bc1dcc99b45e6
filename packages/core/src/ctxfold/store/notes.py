"""Notes and their two indexes. A shelf holds the notes of one owner for one project, and every row hangs from one.

The term index is a plain table rather than FTS5 or tsvector: both databases then rank alike,
and how rare a word is depends on the reader's own notes, never on another tenant's.
"""

import datetime
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Boolean, ColumnElement, Connection, bindparam, case, func, literal_column, select

from ctxfold.store.database import Database, Scope
from ctxfold.store.rows import delete_by_key, table
from ctxfold.text.search import Ranker

_MOST_POSTINGS = 12_000

shelves = table(
    "shelves", "number", "tenant user_id private project size length revision", number=BigInteger, private=Boolean
)
notes = table("notes", "number", "shelf id text date source pinned replaces terms", number=BigInteger, pinned=Boolean)
postings = table("note_terms", "shelf term note")
counts = table("term_counts", "shelf term", "notes")
vectors = table("note_vectors", "note model", "vector", note=BigInteger)

_OF_READER = (shelves.c.tenant == bindparam("tenant"), shelves.c.user_id.in_([literal_column("''"), bindparam("user")]))
_ANY_SHELF = select(shelves.c.number).where(*_OF_READER)
_VISIBLE = (
    select(*shelves.c["number", "private", "size", "length", "revision"])
    .where(*_OF_READER, ~shelves.c.private | (shelves.c.user_id == bindparam("user")))
    .where(shelves.c.project.in_([literal_column("''"), bindparam("project")]))
    .order_by(shelves.c.number)
)
# Literals, so that the partial indexes apply.
_PINNED: ColumnElement[bool] = literal_column("pinned")
_REPLACING = notes.c.replaces > literal_column("''")
_UNINDEX = delete_by_key(postings)
_UNCOUNT = delete_by_key(counts).where(counts.c.notes == 0)
_INDEX = "INSERT INTO ctxfold_note_terms {rows}"
_RECOUNT = (
    "INSERT INTO ctxfold_term_counts {rows}"
    " ON CONFLICT (shelf, term) DO UPDATE SET notes = ctxfold_term_counts.notes + excluded.notes"
)
_UNNESTED = "SELECT %s, * FROM unnest(string_to_array(%s, ' '), string_to_array(%s, ' ')::bigint[])"


@dataclass(frozen=True)
class Note:
    id: str
    """Derived from the text, so it is the same in every store."""
    text: str
    date: datetime.date
    source: str
    pinned: bool = False
    replaces: tuple[str, ...] = ()
    """The ids of the notes that this one took over from."""


class Shelf(NamedTuple):
    number: int
    private: bool
    size: int
    length: int
    """How many terms its notes have in all."""
    revision: int


class NoteRow(NamedTuple):
    """A note as it is stored."""

    number: int
    shelf: Shelf
    note: Note
    terms: list[str]


class Notes:
    """Within one transaction, what a user can see: the tenant's notes and their own, with and without the project."""

    def __init__(self, database: Database, connection: Connection, scope: Scope, project: str) -> None:
        self._database = database
        self._connection = connection
        self._scope = scope
        self._project = project
        self.shelves = self._visible()

    def listed(self, *, only_pinned: bool = False) -> list[Note]:
        """In the order they were saved. One text can stand on several shelves; it is pinned if any copy is."""
        found: dict[str, Note] = {}
        for row in self._current(self._where(_PINNED) if only_pinned else self._where()):
            if row.note.pinned or row.note.id not in found:
                found[row.note.id] = row.note
        return list(found.values())

    def replacing(self) -> list[NoteRow]:
        return self._where(_REPLACING)

    def with_ids(self, ids: Collection[str], shelf: int | None = None) -> list[NoteRow]:
        """On one shelf, or else on all."""
        return [row for row in self._where(notes.c.id.in_(ids)) if shelf in (None, row.shelf.number)] if ids else []

    def with_numbers(self, numbers: Collection[int]) -> list[NoteRow]:
        return self._current(list(self._rows(notes.c.number.in_(numbers)))) if numbers else []

    def candidates(self, terms: frozenset[str], limit: int) -> tuple[Ranker, list[NoteRow]]:
        """A ranker for a query's terms, and the notes in which those weigh the most; among equals, the newest."""
        query = select(counts.c.term, func.sum(counts.c.notes)).group_by(counts.c.term)
        query = query.where(counts.c.shelf.in_(self.shelves), counts.c.term.in_(terms))
        frequencies = dict(self._connection.execute(query).all())
        size, length = sum(one.size for one in self.shelves.values()), sum(one.length for one in self.shelves.values())
        ranker = Ranker(terms, frequencies, size, length)
        if not (weights := _rarest(ranker)):
            return ranker, []
        c = postings.c
        holders = select(c.note).where(c.shelf.in_(self.shelves), c.term.in_(weights)).group_by(c.note)
        heaviest = holders.order_by(func.sum(case(weights, value=c.term)).desc(), c.note.desc()).limit(limit)
        return ranker, self.with_numbers(self._connection.scalars(heaviest).all())

    def claim(self, *, private: bool) -> int:
        """The number of the shelf to write to, which is locked until the transaction ends."""
        owner = {"tenant": self._scope.tenant, "user_id": self._scope.user if private else "", "private": private}
        key = {**owner, "project": self._project}
        self._connection.execute(self._database.insert_new(shelves), {**key, "size": 0, "length": 0, "revision": 0})
        locking = shelves.update().filter_by(**key).values(revision=shelves.c.revision + 1)
        number: int = self._connection.execute(locking.returning(shelves.c.number)).scalar_one()
        self.shelves = self._visible()
        return number

    def put(self, shelf: int, given: Sequence[Note], terms: Mapping[str, list[str]]) -> list[Note]:
        """`terms` are by text. Returns those that the shelf had, which only gain a pin and ids that they replace."""
        stored = {row.note.id: row for row in self.with_ids({note.id for note in given}, shelf)}
        latest, known = {id: row.note for id, row in stored.items()}, []
        for note in given:
            if old := latest.get(note.id):
                replaces = tuple(sorted({*old.replaces, *note.replaces}))
                note = replace(old, pinned=old.pinned or note.pinned, replaces=replaces)
                known.append(note)
            latest[note.id] = note
        for id, row in stored.items():
            self.amend(row, latest.pop(id))
        if latest:
            rows = [{**_columns(one), "shelf": shelf, "terms": " ".join(terms[one.text])} for one in latest.values()]
            numbers = self._connection.execute(notes.insert().returning(notes.c.text, notes.c.number), rows).all()
            pairs = sorted({(term, number) for text, number in numbers for term in terms[text]})
            self._write_terms(_INDEX, shelf, pairs)
            self._write_terms(_RECOUNT, shelf, Counter(term for term, _ in pairs).items())
            self._resize(shelf, len(latest), sum(len(terms[one.text]) for one in latest.values()))
        return known

    def amend(self, row: NoteRow, note: Note) -> None:
        """Change anything but the text."""
        if note != row.note:
            self._connection.execute(notes.update().filter_by(number=row.number).values(_columns(note)))

    def delete(self, rows: Iterable[NoteRow]) -> None:
        execute = self._connection.execute
        for row in rows:
            shelf, terms = row.shelf.number, sorted(set(row.terms))
            self._resize(shelf, 0, 0)  # writers lock the shelf first, so they cannot deadlock over a note
            if execute(notes.delete().filter_by(number=row.number)).rowcount:
                execute(vectors.delete().filter_by(note=row.number))
                if keys := [{"shelf": shelf, "term": term, "note": row.number} for term in terms]:
                    execute(_UNINDEX, keys)
                    self._write_terms(_RECOUNT, shelf, [(term, -1) for term in terms])
                    execute(_UNCOUNT, keys)
                self._resize(shelf, -1, -len(row.terms))

    def numbers(self) -> set[int]:
        return set(self._connection.scalars(select(notes.c.number).where(notes.c.shelf.in_(self.shelves))))

    def texts(self, numbers: Collection[int]) -> dict[int, str]:
        return {row.number: row.note.text for row in self._rows(notes.c.number.in_(numbers))}

    def read_vectors(self, model: str, numbers: Collection[int]) -> dict[int, bytes]:
        query = select(vectors.c.note, vectors.c.vector).where(vectors.c.model == model, vectors.c.note.in_(numbers))
        return dict(self._connection.execute(query).all())

    def write_vectors(self, model: str, made: Mapping[int, bytes]) -> None:
        """A note that was forgotten while its vector was being made gets none."""
        if rows := [{"note": number, "model": model, "vector": made[number]} for number in self.texts(made)]:
            self._connection.execute(self._database.insert_new(vectors), rows)

    def _write_terms(self, statement: str, shelf: int, rows: Collection[tuple[str, int]]) -> None:
        """A note has dozens of terms, and PostgreSQL would run a statement for each. No term holds a space."""
        if rows and self._database.is_sqlite:
            self._connection.exec_driver_sql(statement.format(rows="VALUES (?, ?, ?)"), [(shelf, *row) for row in rows])
        elif rows:
            columns = (" ".join(map(str, column)) for column in zip(*rows, strict=True))
            self._connection.exec_driver_sql(statement.format(rows=_UNNESTED), (shelf, *columns))

    def _resize(self, shelf: int, size: int, length: int) -> None:
        c = shelves.c
        changes = {"size": c.size + size, "length": c.length + length, "revision": c.revision + 1}
        self._connection.execute(shelves.update().where(c.number == shelf).values(changes))

    def _visible(self) -> dict[int, Shelf]:
        reader = {"tenant": self._scope.tenant, "user": self._scope.user, "project": self._project}
        return {row.number: Shelf(*row) for row in self._connection.execute(_VISIBLE, reader)}

    def _current(self, rows: list[NoteRow]) -> list[NoteRow]:
        """Without those that a note on another shelf has replaced: they live on for readers who cannot see that one."""
        if len(self.shelves) < 2 or not rows:
            return rows
        query = select(notes.c.replaces).where(notes.c.shelf.in_(self.shelves), _REPLACING)
        replaced = {id for ids in self._connection.scalars(query) for id in ids.split()}
        return [row for row in rows if row.note.id not in replaced]

    def _where(self, *conditions: ColumnElement[bool]) -> list[NoteRow]:
        return sorted(self._rows(notes.c.shelf.in_(self.shelves), *conditions), key=lambda row: row.number)

    def _rows(self, *conditions: ColumnElement[bool]) -> Iterator[NoteRow]:
        rows = self._connection.execute(select(notes).where(*conditions)).all()
        for number, shelf, id, text, date, source, pinned, replaces, terms in rows:
            if shelf in self.shelves:
                note = Note(id, text, datetime.date.fromisoformat(date), source, pinned, tuple(replaces.split()))
                yield NoteRow(number, self.shelves[shelf], note, terms.split())


def has_shelves(database: Database, scope: Scope) -> bool:
    """Asked for every user message, and most programs have no notes."""
    return bool(database.run(_ANY_SHELF, {"tenant": scope.tenant, "user": scope.user})[0])


def erase(connection: Connection, tenant: str, user: str | None) -> int:
    """Erase the notes of a tenant, or those private to one of its users, in every project. Returns how many."""
    owned = shelves.c.tenant == tenant
    if user is not None:
        owned &= shelves.c.private & (shelves.c.user_id == user)
    connection.execute(shelves.update().where(owned).values(revision=shelves.c.revision + 1))  # waits for writers
    numbers = select(shelves.c.number).where(owned)
    theirs = select(notes.c.number).where(notes.c.shelf.in_(numbers))
    connection.execute(vectors.delete().where(vectors.c.note.in_(theirs)))
    for rows in (postings, counts, notes):
        connection.execute(rows.delete().where(rows.c.shelf.in_(numbers)))
    return sum(connection.scalars(shelves.delete().where(owned).returning(shelves.c.size)))


def _rarest(ranker: Ranker) -> dict[str, int]:
    """The terms that pick the candidates. Common ones cost the most and tell the least; they still count in scoring."""
    weights: dict[str, int] = {}
    total = 0
    for term in sorted(ranker.frequencies, key=lambda term: (-ranker.weight(term), term)):
        total += ranker.frequencies[term]
        if weights and total > _MOST_POSTINGS:
            break
        weights[term] = round(ranker.weight(term) * 1000)
    return weights


def _columns(note: Note) -> dict[str, Any]:
    return {**vars(note), "date": note.date.isoformat(), "replaces": " ".join(note.replaces)}
