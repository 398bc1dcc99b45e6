"""The rules for changing notes: who may, what counts as a duplicate, and what replacing means."""

import datetime
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from ctxfold.memory.note import NoteError
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.store.notes import Note, NoteRow, Notes, Shelf
from ctxfold.text.terms import terms_of

Outcome = Literal["added", "known", "replaced"]

_BATCH = 200  # keeps each write lock short, for the requests that are waiting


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
    def opened(self) -> Iterator[Notes]:
        with Notes.opened(self.database, self.scope, str(self.settings.project or ""), urgent=self.urgent) as store:
            if self.shared_only:
                store.shelves = [shelf for shelf in store.shelves if not shelf.private]
            yield store

    def today(self) -> datetime.date:
        return date_at(self.settings.clock())

    def add(self, note: Note, replaces: str | None) -> Note:
        """Someone means this note, so it comes back even if it was once replaced."""
        with self.opened() as store:
            shelf = store.claim(private=bool(self.scope.user))
            if replaces is not None:
                old = _existing(store, replaces)
                earlier = {id for entry in old for id in (entry.note.id, *entry.note.replaces)} - {note.id}
                pinned = note.pinned or any(entry.note.pinned for entry in old)
                note = replace(note, pinned=pinned, replaces=tuple(sorted(earlier)))
                store.delete([entry for entry in old if entry.shelf == shelf.number])
            for entry in store.replacing():
                if note.id not in entry.note.replaces:
                    continue
                if not self._own(store, [entry]):
                    raise NoteError(f"The tenant's note {entry.note.id} has replaced this one.")
                others = tuple(id for id in entry.note.replaces if id != note.id)
                store.amend(entry, replace(entry.note, replaces=others))
            return _put(store, shelf, [note], {note.text: terms_of(note.text)})[0][0]

    def merge(self, notes: Sequence[Note], *, private: bool = False) -> Counter[Outcome]:
        """Take in notes that may be out of date: one that has been replaced here stays out."""
        outcomes: Counter[Outcome] = Counter()
        with self.opened() as store:
            retired = _retired(notes, [entry.note for entry in store.replacing()])
        current = [note for note in notes if note.id not in retired]
        outcomes["replaced"] = len(notes) - len(current)
        for at in range(0, len(current), _BATCH):
            batch = current[at : at + _BATCH]
            terms = {note.text: terms_of(note.text) for note in batch}  # before the lock, so that others get a turn
            with self.opened() as store:
                shelf = store.claim(private=private or bool(self.scope.user))
                old = store.with_ids({id for note in batch for id in note.replaces})
                store.delete([entry for entry in old if entry.shelf == shelf.number])
                outcomes.update(outcome for _, outcome in _put(store, shelf, batch, terms))
        return outcomes

    def pin(self, id: str, pinned: bool) -> None:
        with self.opened() as store:
            for entry in self._changeable(store, id):
                store.amend(entry, replace(entry.note, pinned=pinned))

    def forget(self, ids: Sequence[str], optional: Collection[str] = ()) -> None:
        """All of them or, if one is unknown and not `optional`, none."""
        with self.opened() as store:
            rows = [row for id in ids if id not in optional for row in self._changeable(store, id)]
            store.delete([*rows, *self._own(store, store.with_ids(optional))])

    def is_private(self, id: str) -> bool:
        with self.opened() as store:
            return {row.shelf for row in store.with_ids([id])} <= {one.number for one in store.shelves if one.private}

    def _changeable(self, store: Notes, id: str) -> list[NoteRow]:
        if not (own := self._own(store, _existing(store, id))):
            raise NoteError(f"Note {id} belongs to the whole tenant: change it without naming a user.")
        return own

    def _own(self, store: Notes, entries: list[NoteRow]) -> list[NoteRow]:
        own = {shelf.number for shelf in store.shelves if shelf.private or not self.scope.user}
        return [entry for entry in entries if entry.shelf in own]


def date_at(time: float) -> datetime.date:
    return datetime.datetime.fromtimestamp(time, datetime.UTC).date()


def distinct(entries: Sequence[NoteRow]) -> list[Note]:
    """One text can stand on several shelves; it is pinned if any copy is."""
    found: dict[str, Note] = {}
    for entry in entries:
        if entry.note.pinned or entry.note.id not in found:
            found[entry.note.id] = entry.note
    return list(found.values())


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
    if not (entries := store.with_ids([id])):
        raise NoteError(f"There is no note {id} for this tenant, user and project.")
    return entries


def _put(store: Notes, shelf: Shelf, notes: Sequence[Note], terms: dict[str, list[str]]) -> list[tuple[Note, Outcome]]:
    stored = {
        entry.note.id: entry for entry in store.with_ids({note.id for note in notes}) if entry.shelf == shelf.number
    }
    latest = {id: entry.note for id, entry in stored.items()}
    outcomes: list[tuple[Note, Outcome]] = []
    for note in notes:
        if known := latest.get(note.id):
            replaces = tuple(sorted({*known.replaces, *note.replaces}))
            note = replace(known, pinned=known.pinned or note.pinned, replaces=replaces)
        latest[note.id] = note
        outcomes.append((note, "known" if known else "added"))
    for id, entry in stored.items():
        if latest[id] != entry.note:
            store.amend(entry, latest[id])
    store.insert(shelf, [(note, terms[note.text]) for id, note in latest.items() if id not in stored])
    return outcomes
