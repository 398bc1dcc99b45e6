"""The model's tools on memory: `ctx_remember`, and what `ctx_search` finds outside the conversation."""

from ctxfold.errors import StoreError
from ctxfold.history.actions.context_tools import Remember
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.memory import block
from ctxfold.memory.block import quoted, without_injected
from ctxfold.memory.files import instructions
from ctxfold.memory.learning.archive import Archive
from ctxfold.memory.learning.briefing import Profile, fact_lines, record_entry
from ctxfold.memory.learning.credentials import holds_credential
from ctxfold.memory.learning.record import id_of_record
from ctxfold.memory.learning.statements import Listener
from ctxfold.memory.notebook import NoteError, new_note, wording
from ctxfold.store.learnt import LearntRow
from ctxfold.store.notes import Note
from ctxfold.text.sentences import sentences
from ctxfold.text.terms import terms_of

LONGEST_TEXT = 1_000
MOST_NOTES = 2_000

_MOST_FOUND = 5
_SHORTEST_NAME = 4
_SAVED = "Saved for this user's later conversations."
_KNOWN = "Already in memory; nothing was saved."


def look_back(archive: Archive, query: str, transcript: Transcript, room: int) -> str:
    """The same user's statements, notes and records: at most about `room` tokens, and empty if nothing matches."""
    notebook, learns = archive.notebook, archive.notebook.settings.learn
    try:
        matches = [match for match in notebook.find(query, _MOST_FOUND) if match.evidence or match.relevant]
        facts = Profile(archive, archive.facts() if learns else []).for_message(query, str, room // 2)
        found = archive.find(query, _MOST_FOUND) if learns else []
    except StoreError:
        return "Earlier conversations cannot be searched now."
    own = id_of_record(transcript, Listener(archive.place), notebook.scope.user) if found else ""
    parts = block.FACTS.around(fact_lines(facts))
    for section, lines in (
        (block.NOTES, [block.note_line(match.note) for match in matches]),
        (block.FOUND_RECORDS, [record_entry(row) for row in found if row.id != own]),
    ):
        parts += section.around(block.fitting(lines, room - block.size([*parts, *section.around([""])])))
    return "\n".join(parts)


def remember(archive: Archive, text: str, replaces: str) -> str:
    """Save, replace or forget what is private to the user. Gives the tool's answer, whatever was changed."""
    notebook = archive.notebook
    if notebook.shared_only:
        return "Not saved: it is not known who this user is, so no notes are kept. Do not retry."
    try:
        if not (text.strip() or replaces.strip()):
            return f"Error: text is missing. Call {Remember.name} like this: {Remember.example}"
        old = _named(archive, replaces) if replaces.strip() else None
        if old and not text.strip():
            _drop(archive, old, with_records=True)
            return "Forgotten."
        return _save(archive, new_note(text, notebook.today(), "model"), old)
    except NoteError as error:
        return f"Not saved. {error}"
    except StoreError:
        return "Not saved: memory is unavailable. Do not retry."


def _save(archive: Archive, note: Note, old: Note | LearntRow | None) -> str:
    notebook = archive.notebook
    if len(note.text) > LONGEST_TEXT:
        return f"Not saved: state one decision, convention or fact in at most {LONGEST_TEXT:,} characters."
    if notebook.settings.learn and holds_credential(note.text):
        return "Not saved: it may hold a credential, and those are never kept."
    if old is None and _sentences(note.text) <= _known_sentences(archive, note.text):
        return _KNOWN
    with notebook.opened() as store:
        if old is None and sum(shelf.size for shelf in store.shelves.values() if shelf.private) >= MOST_NOTES:
            return f"Not saved: this user has {MOST_NOTES:,} notes, which is the limit. Do not retry."
    similar = [match.note for match in notebook.find(note.text, 1) if match.relevant and match.note.source == "model"]
    outcome = notebook.merge([note], private=True)
    if outcome["replaced"]:
        return "Not saved: a newer note has replaced this one."
    if old:
        if isinstance(old, LearntRow) or old.id != note.id:
            _drop(archive, old, with_records=False)
        return "Saved, in place of the old one."
    if not outcome["added"]:
        return _KNOWN
    if not similar:
        return _SAVED
    arguments = f'{{"text": (the same), "replaces": {quoted(similar[0].text[:200])}}}'
    return f"{_SAVED} If that makes an older note wrong, call again with {arguments}"


def _named(archive: Archive, words: str) -> Note | LearntRow:
    """The one note or fact that holds the words. The model may change only what is private to its user."""
    notebook, wanted = archive.notebook, wording(without_injected(words).strip(" \"'“”"))
    notes = [match.note for match in notebook.find(wanted, 30)]
    facts = archive.facts() if notebook.settings.learn else []
    texts: list[tuple[str, Note | LearntRow]] = [(wording(note.text), note) for note in notes]
    texts += [(wording(one.said.text), one.row) for one in facts]
    terms = set(terms_of(wanted))
    found = (
        [one for one in texts if one[0] == wanted]
        or [one for one in texts if len(wanted) >= _SHORTEST_NAME and wanted in one[0]]
        or [one for one in texts if len(terms) > 1 and terms <= set(terms_of(one[0]))]
    )
    if len(found) != 1:
        near = "; ".join(quoted(text[:200]) for text, _ in (found or texts[: len(notes)])[:3])
        fault = f"and {len(found)} hold those words" if found else "in a few of its own words"
        raise NoteError(f"replaces must quote one note, {fault}. {near}".strip())
    if isinstance(old := found[0][1], Note) and (old.pinned or not notebook.is_private(old.id)):
        raise NoteError("That note is pinned or shared with others, so only a person can change it.")
    return old


def _drop(archive: Archive, old: Note | LearntRow, *, with_records: bool) -> None:
    if isinstance(old, Note):
        archive.notebook.forget([old.id])
    else:
        archive.forget(archive.with_ids([old.id]), "replaced", alone=not with_records)


def _known_sentences(archive: Archive, text: str) -> set[str]:
    notebook = archive.notebook
    texts = [match.note.text for match in notebook.find(text, 30)]
    if notebook.settings.learn:
        texts += [one.said.text for one in archive.facts()]
    if notebook.settings.project:
        texts += [file.text for file in instructions(notebook.settings.project)]
    # Files wrap their sentences over lines, and lists have one to a line.
    return {sentence for known in texts for form in (known, wording(known)) for sentence in _sentences(form)}


def _sentences(text: str) -> set[str]:
    return {plain for sentence in sentences(text, eager=True) if (plain := wording(sentence.strip('*+ "')))}
