"""Notes: their limits and identity, who may change them, what replacing means, and finding them."""

import datetime
import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from ctxfold.errors import CtxfoldError
from ctxfold.memory.block import without_injected
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.store.notes import Note, NoteRow, Notes, Shelf
from ctxfold.text.search import clipped
from ctxfold.text.terms import terms_of

LONGEST_TEXT = 4_000
LONGEST_SOURCE = 200

_BATCH = 200  # keeps each write lock short, for the requests that are waiting
_CANDIDATES = 150
_CLOSE_ALONE = 0.42
_CONTROL = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\ufeff]")
_LINE_END = re.compile("\r\n|[\r\v\f\x85\u2028\u2029]")


class NoteError(CtxfoldError, ValueError):
    """A note cannot be saved, found or changed."""


class Match(NamedTuple):
    note: Note
    terms: frozenset[str] = frozenset()
    """Those that it shares with the query."""
    evidence: float = 1
    closeness: float | None = None
    """In meaning: 0 for an unrelated text, 1 for the same one."""

    @property
    def relevant(self) -> bool:
        """Whether it is worth sending unasked."""
        if self.closeness is None:
            return self.evidence >= 1
        return self.evidence >= 2 or self.closeness >= _CLOSE_ALONE * (1 - self.evidence / 2)


@dataclass(frozen=True)
class Notebook:
    database: Database
    scope: Scope
    settings: Settings
    urgent: bool = False
    """Set while serving a request: slow work is capped."""
    shared_only: bool = False
    """Set for a reader who could be anyone: only the tenant's notes are in sight."""

    @contextmanager
    def opened(self, only: Shelf | None = None) -> Iterator[Notes]:
        """With all shelves that are in sight, or `only` one."""
        with self.database.transaction(urgent=self.urgent) as connection:
            store = Notes(self.database, connection, self.scope, str(self.settings.project or ""))
            if only:
                store.shelves = {only.number: only}
            elif self.shared_only:
                store.shelves = {number: shelf for number, shelf in store.shelves.items() if not shelf.private}
            yield store

    def today(self) -> datetime.date:
        return date_at(self.settings.clock())

    def add(self, note: Note, replaces: str | None) -> Note:
        """Someone means this note, so it comes back even if it was once replaced."""
        with self.opened() as store:
            shelf = store.claim(private=bool(self.scope.user))
            if replaces is not None:
                old = _existing(store, replaces)
                earlier = {id for row in old for id in (row.note.id, *row.note.replaces)} - {note.id}
                pinned = note.pinned or any(row.note.pinned for row in old)
                note = replace(note, pinned=pinned, replaces=tuple(sorted(earlier)))
                store.delete(row for row in old if row.shelf.number == shelf)
            for row in (row for row in store.replacing() if note.id in row.note.replaces):
                if not self._owns(row):
                    raise NoteError(f"The tenant's note {row.note.id} has replaced this one.")
                store.amend(row, replace(row.note, replaces=tuple(id for id in row.note.replaces if id != note.id)))
            known = store.put(shelf, [note], {note.text: terms_of(note.text)})
        return known[0] if known else note

    def merge(self, notes: Sequence[Note], *, private: bool = False) -> Counter[Literal["added", "known", "replaced"]]:
        """Take in notes that may be out of date: one that has been replaced here stays out."""
        with self.opened() as store:
            retired = _retired(notes, [row.note for row in store.replacing()])
        current, known = [note for note in notes if note.id not in retired], 0
        for at in range(0, len(current), _BATCH):
            batch = current[at : at + _BATCH]
            terms = {note.text: terms_of(note.text) for note in batch}  # before the lock, so that others get a turn
            with self.opened() as store:
                shelf = store.claim(private=private or bool(self.scope.user))
                store.delete(store.with_ids({id for note in batch for id in note.replaces}, shelf))
                known += len(store.put(shelf, batch, terms))
        return Counter({"added": len(current) - known, "known": known, "replaced": len(notes) - len(current)})

    def pin(self, id: str, pinned: bool) -> None:
        with self.opened() as store:
            for row in self._changeable(store, id):
                store.amend(row, replace(row.note, pinned=pinned))

    def forget(self, ids: Sequence[str], optional: Collection[str] = ()) -> None:
        """All of them or, if one is unknown and not `optional`, none."""
        with self.opened() as store:
            rows = [row for id in ids if id not in optional for row in self._changeable(store, id)]
            store.delete([*rows, *filter(self._owns, store.with_ids(optional))])

    def is_private(self, id: str) -> bool:
        with self.opened() as store:
            return all(row.shelf.private for row in store.with_ids([id]))

    def find(self, query: str, limit: int) -> list[Match]:
        """The best first. The index names candidates, and words and meaning have an equal say in their order."""
        query, wanted = clipped(query), max(_CANDIDATES, limit)
        terms = frozenset(terms_of(query))
        with self.opened() as store:
            shelves = [shelf for shelf in store.shelves.values() if shelf.size]
            if not (shelves and terms):
                return []
            ranker, rows = store.candidates(terms, wanted)
        closeness: dict[int, float] = {}
        if self.settings.embedder is not None:
            from ctxfold.memory.meaning import Texts, closest

            known = {row.number for row in rows}
            texts = [Texts(shelf.number, shelf.revision, partial(self.opened, shelf)) for shelf in shelves]
            closeness = closest(self, texts, query, wanted, known)
            with self.opened() as store:
                rows += store.with_numbers(closeness.keys() - known)
        scores = {row.number: ranker.score(row.terms) for row in rows}
        totals = blended(scores, closeness, _CLOSE_ALONE, 1)
        rows.sort(key=lambda row: (totals[row.number], row.note.date, row.number), reverse=True)
        matches: dict[str, Match] = {}
        for number, _, note, held in rows:
            if totals[number] > 0 and len(matches) < limit and note.id not in matches:
                matches[note.id] = Match(note, terms.intersection(held), ranker.evidence(held), closeness.get(number))
        return list(matches.values())

    def _changeable(self, store: Notes, id: str) -> list[NoteRow]:
        if not (own := list(filter(self._owns, _existing(store, id)))):
            raise NoteError(f"Note {id} belongs to the whole tenant: change it without naming a user.")
        return own

    def _owns(self, row: NoteRow) -> bool:
        return row.shelf.private or not self.scope.user


def new_note(text: str, date: datetime.date, source: str, pinned: bool = False, replaces: Iterable[str] = ()) -> Note:
    if not isinstance(text, str):
        raise NoteError(f"A note is text, not {type(text).__name__}.")
    if not (cleaned := _clean(text)).strip():
        raise NoteError("The note is empty.")
    if (own := without_injected(cleaned)) != cleaned and not (own := own.strip()):
        raise NoteError("The note holds nothing but memory that ctxfold injected.")
    if len(own) > LONGEST_TEXT:
        raise NoteError(f"The note has {len(own):,} characters and the limit is {LONGEST_TEXT:,}: split it up.")
    if not isinstance(source, str):
        raise NoteError(f"A note's source is text, not {type(source).__name__}.")
    source = " ".join(_clean(source).split())
    if not 0 < len(source) <= LONGEST_SOURCE:
        raise NoteError(f"A note's source needs 1 to {LONGEST_SOURCE} characters.")
    id = id_for(own)
    return Note(id, own, date, source, pinned, tuple(sorted(set(replaces) - {id})))


def id_for(text: str) -> str:
    return hashlib.sha256(wording(text).encode(errors="replace")).hexdigest()[:12]


def id_of(note: Note | str) -> str:
    id = note.id if isinstance(note, Note) else str(note).strip().lower()
    if not re.fullmatch("[0-9a-f]{12}", id):
        raise NoteError(f"{id[:40]!r} is not a note's id, which has 12 hexadecimal digits.")
    return id


def wording(text: str) -> str:
    """What is left when letter case, spacing and a final full stop are set aside."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".。! ")


def is_stated(text: str, known: str) -> bool:
    """Whether a prompt's wording says this itself. Inside a longer sentence, the same words may be a supposition."""
    text = wording(text)
    return text in known and bool(re.search(rf"(?:^|\n|[.!?:。>*•”)-] ?){re.escape(text)}(?![\w?])", known))


def blended(scores: dict[int, float], closeness: dict[int, float], near: float, share: float) -> dict[int, float]:
    """One figure for each text. The closest in meaning earns 1 if it is `near`, and the best score earns `share`."""
    best, nearest = max(scores.values(), default=0) or 1, max([near, *closeness.values()])
    totals = {number: max(value, 0) / nearest for number, value in closeness.items()}
    return totals | {number: totals.get(number, 0) + share * score / best for number, score in scores.items()}


def date_at(time: float) -> datetime.date:
    return datetime.datetime.fromtimestamp(time, datetime.UTC).date()


def _clean(text: str) -> str:
    """Only line ends, colour codes and control characters change: a caller gets back the text that it saved."""
    return _LINE_END.sub("\n", _CONTROL.sub("", text.encode(errors="replace").decode()))


def _retired(incoming: Sequence[Note], stored: Sequence[Note]) -> set[str]:
    """Where a change was undone, two notes replace each other: the later one stands, or else the incoming one."""
    successors = {id: note for note in incoming for id in note.replaces}
    retired = set(successors)
    for note in stored:
        rival = successors.get(note.id)
        if rival is None or (rival.id in note.replaces and note.date > rival.date):
            retired.update(note.replaces)
    return retired


def _existing(store: Notes, id: str) -> list[NoteRow]:
    if not (rows := store.with_ids([id])):
        raise NoteError(f"There is no note {id} for this tenant, user and project.")
    return rows
