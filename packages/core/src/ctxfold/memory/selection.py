"""Sharing the memory budget between notes and files, with a reason for every choice."""

from collections.abc import Sequence
from typing import NamedTuple

from ctxfold.memory import block
from ctxfold.memory.files import File, excerpt, squeezed
from ctxfold.memory.note import is_stated, wording
from ctxfold.memory.notebook import Notebook, distinct
from ctxfold.memory.retrieval import Match, find
from ctxfold.store.notes import Note, has_shelves
from ctxfold.text import tokens
from ctxfold.text.terms import HINT, IDENTIFIER

MOST_RELEVANT = 8
_CONSIDERED = 30
_CHANCE = 20  # fewer characters can stand in a prompt by chance
_KEY = "note:"


class Offer(NamedTuple):
    note: Note
    reason: str
    wanted: bool = True


class Choice(NamedTuple):
    key: str
    label: str
    included: bool
    reason: str


def offers(notebook: Notebook, queries: Sequence[str], given: frozenset[str] | None) -> list[Offer]:
    """Pinned notes for an opening, where `given` is None, then the matches for each query that were not given."""
    found: dict[str, Offer] = {}
    if not has_shelves(notebook.database, notebook.scope):
        return []
    if given is None:
        with notebook.opened() as store:
            found = {note.id: Offer(note, "pinned") for note in distinct(store.pinned())}
    for query in queries:
        for match in find(notebook, query, _CONSIDERED):
            if match.note.id not in found or not found[match.note.id].wanted:
                found[match.note.id] = _offer(match)
    return [offer for id, offer in found.items() if _KEY + id not in (given or ())]


def select(
    notes: Sequence[Offer], files: dict[str, File], query: str, prompt: str, budget: int
) -> tuple[list[str], list[Choice]]:
    """Files leave the notes up to half of the budget, and each side can use what the other does not need."""
    prompt, choices = squeezed(prompt), list[Choice]()
    room = budget - tokens.count(block.render(*block.NOTES.around([" "])))
    alone = {key: _size(file, excerpt(file.text, query, prompt, room)[0]) for key, file in files.items()}
    known = "\n".join([prompt, *(file.text for key, file in files.items() if alone[key] <= room // 2 // len(files))])
    lines = _note_lines(choices, notes, known, max(room - sum(alone.values()), room // 2))
    parts = _file_parts(choices, files, alone, query, prompt, room - block.size(lines))
    return [*parts, *block.NOTES.around(lines)], choices


def _note_lines(choices: list[Choice], notes: Sequence[Offer], known: str, room: int) -> list[str]:
    known = wording(known) if notes else ""
    lines, unpinned = [], 0
    for note, reason, wanted in notes:
        line = block.note_line(note)
        if wanted and len(note.text) >= _CHANCE and is_stated(note.text, known):
            wanted, reason = False, "already in the prompt"
        elif wanted and not note.pinned and unpinned == MOST_RELEVANT:
            wanted, reason = False, f"not among the best {MOST_RELEVANT}"
        elif wanted and block.size([line]) > room:
            wanted, reason = False, "over the budget"
        if wanted:
            lines.append(line)
            room, unpinned = room - block.size([line]), unpinned + (not note.pinned)
        choices.append(Choice(_KEY + note.id, note.text, wanted, reason))
    return lines


def _file_parts(
    choices: list[Choice], files: dict[str, File], sizes: dict[str, int], query: str, prompt: str, room: int
) -> list[str]:
    """Each gets an equal share; the small ones go first and pass on what they leave."""
    texts = {}
    for done, key in enumerate(sorted(files, key=sizes.__getitem__)):
        file = files[key]
        share = room // (len(files) - done)
        texts[key], reason = excerpt(file.text, query, prompt, share - _size(file, " "))
        if (size := _size(file, texts[key])) > share:  # escaping made it longer
            texts[key], reason = excerpt(file.text, query, prompt, (share - _size(file, " ")) * share // size // 2)
        room -= _size(file, texts[key])
        choices.append(Choice(key, file.name, bool(texts[key]), reason))
    return [block.file_part(file.name, texts[key]) for key, file in files.items() if texts[key]]


def _size(file: File, text: str) -> int:
    return tokens.count(block.file_part(file.name, text)) + 1 if text else 0


def _offer(match: Match) -> Offer:
    words = ", ".join(sorted(term for term in match.terms if not term.startswith((HINT, IDENTIFIER))))
    reasons = [f"shares {words}" if words else "shares no whole word"]
    if match.closeness is not None:
        reasons.append(f"closeness {match.closeness:.2f}")
    return Offer(match.note, ("" if match.relevant else "too weak: ") + "; ".join(reasons), match.relevant)
