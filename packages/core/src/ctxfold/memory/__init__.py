"""What a new conversation already knows: project files, saved notes and what was learnt."""

import datetime
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ctxfold.memory.notebook import Notebook, NoteError, date_at, id_of, new_note
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.store.notes import Note
from ctxfold.text.search import Index

if TYPE_CHECKING:
    from ctxfold.memory.learning.archive import Archive

__all__ = ["Learnt", "Memory", "Note", "NoteError"]

MOST_RESULTS = 1_000


@dataclass(frozen=True)
class Learnt:
    """A fact in the user's words, or the record of a conversation."""

    id: str
    kind: Literal["fact", "record"]
    text: str
    date: datetime.date
    source: str
    """The conversation or transcript that it came from."""
    project: str
    """Where it was said."""


class Memory:
    """The notes of one tenant, user and project: `compressor.memory`."""

    def __init__(self, database: Database, scope: Scope, settings: Settings) -> None:
        self._notebook = Notebook(database, scope, settings)
        if settings.embedder is not None:
            from ctxfold.memory.embedders import embedder_for

            embedder_for(settings, download=True)  # once in a process, so that no request waits for a model

    def add(self, text: str, *, pinned: bool = False, source: str = "api", replaces: Note | str | None = None) -> Note:
        """Save a note, or return the one that already says this. With a user in scope, it is private to them."""
        note = new_note(text, self._notebook.today(), source, pinned)
        return self._notebook.add(note, None if replaces is None else id_of(replaces))

    def search(self, query: str, limit: int = 10) -> list[Note]:
        """The best matches first. The query is plain text: it has no operators."""
        if not 0 <= limit <= MOST_RESULTS:
            raise NoteError(f"The limit must be from 0 to {MOST_RESULTS:,}.")
        return [match.note for match in self._notebook.find(query, limit)]

    def notes(self) -> list[Note]:
        """All of them, in the order they were saved."""
        with self._notebook.opened() as store:
            return store.listed()

    def pin(self, note: Note | Learnt | str, pinned: bool = True) -> None:
        """A pinned note opens every conversation, relevant or not. A learnt fact becomes such a note, and so lasts."""
        id, archive = _id(note), self._archive()
        if pinned and (facts := [one for one in archive.all_facts() if one.row.id == id]):
            note = new_note(facts[0].said.in_context, date_at(facts[0].row.at), "user", pinned=True)
            self._notebook.merge([note], private=True)
            # The note belongs to this project, so a fact that holds in others too must stay for those.
            archive.forget(
                [one.row for one in facts if one.said.is_local or not archive.place.project], "replaced", alone=True
            )
        else:
            self._notebook.pin(id, pinned)

    def learnt(self, query: str | None = None) -> list[Learnt]:
        """What `learn=True` has kept for this user that holds in this project or, with none set, in any.

        All of it, oldest first, or what matches the query, best first.
        """
        items = [Learnt(*item) for item in self._archive().listed()]
        return items if query is None else [items[at] for at in Index(one.text for one in items).search(query).best()]

    def forget(self, *notes: Note | Learnt | str) -> None:
        """All of them or, if one is unknown, none. What was learnt is not learnt again."""
        ids = [_id(note) for note in notes]
        archive = self._archive()
        learnt = archive.with_ids(ids)
        self._notebook.forget(ids, optional={row.id for row in learnt})
        archive.forget(learnt)

    def _archive(self) -> "Archive":
        from ctxfold.memory.learning.archive import Archive

        return Archive.of(self._notebook)


def _id(note: Note | Learnt | str) -> str:
    return note.id if isinstance(note, Learnt) else id_of(note)
