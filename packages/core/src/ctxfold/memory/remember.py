"""The model's `ctx_remember`: a private note, unless it only repeats what memory told the model."""

import re
from dataclasses import replace

from ctxfold.errors import StoreError
from ctxfold.memory import Memory
from ctxfold.memory.files import Project
from ctxfold.memory.note import NoteError, new_note, wording
from ctxfold.memory.notebook import Notebook
from ctxfold.memory.retrieval import find

LONGEST_TEXT = 1_000
MOST_NOTES = 2_000

_SENTENCE_BREAK = re.compile(r"\n|(?<=[.!?])\s+|(?<=。)")
_KNOWN = "Already in memory; nothing was saved."


def remember(memory: Memory, text: str) -> str:
    """The tool's answer, whether or not the note was saved."""
    notebook = replace(memory._notebook, urgent=True)
    try:
        note = new_note(text, notebook.today(), "model")
        if len(note.text) > LONGEST_TEXT:
            return f"Not saved: state one decision, convention or fact in at most {LONGEST_TEXT:,} characters."
        if _sentences(note.text) <= _known_sentences(notebook, note.text):
            return _KNOWN
        with notebook.opened() as store:
            if sum(shelf.size for shelf in store.shelves if shelf.private) >= MOST_NOTES:
                return f"Not saved: this user has {MOST_NOTES:,} notes, which is the limit. Do not retry."
        outcome = notebook.merge([note], private=True)
    except NoteError as error:
        return f"Not saved. {error}"
    except StoreError:
        return "Not saved: memory is unavailable. Do not retry."
    if outcome["replaced"]:
        return "Not saved: a newer note has replaced this one."
    return "Saved for this user's later conversations." if outcome["added"] else _KNOWN


def _known_sentences(notebook: Notebook, text: str) -> set[str]:
    texts = [match.note.text for match in find(notebook, text, 30)]
    if notebook.settings.project:
        project = Project(notebook.settings.project)
        texts += [file.text for folder in project.own_folders() for file in project.files_in(folder).values()]
    # Files wrap their sentences over lines, and lists have one to a line.
    return {sentence for known in texts for form in (known, wording(known)) for sentence in _sentences(form)}


def _sentences(text: str) -> set[str]:
    return {plain for sentence in _SENTENCE_BREAK.split(text) if (plain := wording(sentence.lstrip("-*+ \t")))}
