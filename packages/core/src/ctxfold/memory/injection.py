"""What memory adds to a call, with a reason for every choice: the opening block, or what has become relevant."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctxfold.errors import StoreError
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.memory import block
from ctxfold.memory.files import CHANCE, File, instructions, squeezed
from ctxfold.memory.notebook import Match, Notebook, is_stated, wording
from ctxfold.settings import Settings
from ctxfold.store.notes import has_shelves
from ctxfold.text import tokens
from ctxfold.text.terms import HINT, IDENTIFIER

if TYPE_CHECKING:
    from ctxfold.memory.learning.archive import Archive

LEARNT = "learnt"

_NOTE_KEY = "note:"
_FOLDER_KEY = "folder:"
_PROJECT_KEY = "project:"
_PROMPT_KEY = "prompt:"
_QUERIES = 3
_CONSIDERED = 30  # notes, for each query
_MOST_RELEVANT = 8
_HOST_TAG = re.compile(r"<(system-reminder|environment_context|environment_details|user_instructions|INSTRUCTIONS)>")

_log = logging.getLogger("ctxfold")


class Choice(NamedTuple):
    key: str
    label: str
    included: bool
    reason: str


class Recall(NamedTuple):
    text: str = ""
    keys: frozenset[str] = frozenset()
    """What the conversation now has, and must not be given again."""
    choices: tuple[Choice, ...] = ()


def recall(notebook: Notebook, transcript: Transcript, start: int, system: str, given: frozenset[str]) -> Recall:
    """`transcript.messages[start:]` are new. With `start` 0 the text belongs in the system prompt."""
    settings, messages = notebook.settings, transcript.messages
    keys = frozenset(() if start else _places(settings, transcript, system))
    if not settings.memory_budget:
        return Recall(keys=keys)
    files = _new_files(settings.project, transcript, start, given) if settings.project else []
    if settings.project and start and files:
        keys = _read_by_agent(settings.project, files, transcript)
        files = [file for file in files if file.key not in keys]
    speech = [at for at in range(start, len(messages)) if transcript.is_speech(at)]
    requests = [text for at in reversed(speech[-_QUERIES:]) if (text := _request(messages[at].text))]
    if start and not (requests or files):
        return Recall(keys=keys)

    @cache
    def prompt() -> str:
        return "\n".join([system, *(one.text for at, one in enumerate(messages) if _is_prompt(transcript, at))])

    last = next((messages[at].text for at in reversed(range(len(messages))) if _is_prompt(transcript, at)), "")
    archive = archive_for(notebook, transcript, system, given) if settings.learn and (requests or not start) else None
    topic = "\n".join(requests) or _request(last)
    found = _chosen(notebook, archive, files, requests, topic, prompt, given if start else None)
    return found._replace(keys=found.keys | keys)


def opening(notebook: Notebook, prompt: str) -> Recall:
    """What a conversation that starts with this prompt would get, with `learn` on."""
    from ctxfold.memory.learning.archive import Archive

    request, project = _request(prompt), notebook.settings.project
    files = instructions(project) if project else []
    here = Archive.of(notebook, os.getcwd())  # as a coding client that was started here would name it
    archive = here if here.recent(1) or any(one.said.is_local for one in here.facts()) else Archive.of(notebook)
    return _chosen(notebook, None if notebook.shared_only else archive, files, [request], request, lambda: prompt, None)


def is_from_elsewhere(given: frozenset[str], settings: Settings, transcript: Transcript, system: str) -> bool:
    """Whether memory was chosen for another folder. A history's hash covers neither system text nor settings."""
    # A system prompt may change within a conversation, and memory must then hold still.
    named = {key.partition(":")[0] for key in given if key.partition(":")[2] and not key.startswith(_PROMPT_KEY)}
    places = (place.partition(":") for place in _places(settings, transcript, system) - given)
    return any(folder and kind in named for kind, _, folder in places)


def archive_for(notebook: Notebook, transcript: Transcript, system: str, given: frozenset[str]) -> "Archive":
    """As noted when the conversation opened: a tool call does not see the system prompt that named the project."""
    from ctxfold.memory.learning.archive import Archive
    from ctxfold.memory.learning.places import place_of

    folder, prompt = (
        next((key.removeprefix(kind) for key in given if key.startswith(kind)), "")
        for kind in (_FOLDER_KEY, _PROMPT_KEY)
    )
    place = place_of(notebook.settings, transcript, system, folder)
    return Archive(notebook, place._replace(prompt=prompt or place.prompt))


def _places(settings: Settings, transcript: Transcript, system: str) -> set[str]:
    places = {_PROJECT_KEY + os.path.abspath(settings.project)} if settings.project else set()
    if settings.learn:
        from ctxfold.memory.learning.places import place_of

        place = place_of(settings, transcript, system)
        places |= {_FOLDER_KEY + ("" if settings.project else place.project), _PROMPT_KEY + place.prompt}
    return places


def _new_files(project: Path, transcript: Transcript, start: int, given: frozenset[str]) -> list[File]:
    new = (exchange for at in range(start, len(transcript.messages)) for exchange in transcript.exchanges_at(at))
    paths = [path for exchange in new for path in exchange.paths]
    return [file for file in instructions(project, paths, own=not start) if file.key not in given]


def _read_by_agent(project: Path, files: list[File], transcript: Transcript) -> frozenset[str]:
    names = tuple({file.path.name for file in files})
    named = (one for step in transcript.steps for one in step.exchanges if one.paths and one.paths[0].endswith(names))
    paths = {os.path.normpath(project / one.paths[0]) for one in named if one.reads_whole_file and not one.failed}
    return frozenset(file.key for file in files if str(file.path) in paths)


def _is_prompt(transcript: Transcript, index: int) -> bool:
    return transcript.messages[index].role == "system" or transcript.is_speech(index)


def _request(text: str) -> str:
    """The user's own words, without what their client or ctxfold added."""
    text = block.without_injected(text)
    kept, at = [], 0
    while (tag := _HOST_TAG.search(text, at)) and (end := text.find(f"</{tag[1]}>", tag.end())) >= 0:
        kept.append(text[at : tag.start()])
        at = end + len(tag[0]) + 1
    return "".join([*kept, text[at:]]).strip()


def _chosen(
    notebook: Notebook,
    archive: "Archive | None",
    files: list[File],
    requests: list[str],
    topic: str,
    prompt: Callable[[], str],
    given: frozenset[str] | None,
) -> Recall:
    """Share the budget out. `given` is None for an opening.

    The user's statements come first, with up to half of it. Records are sure of a quarter, and may use what is left.
    """
    budget, notes, facts, keys, records = notebook.settings.memory_budget, [], list[str](), set[str](), None
    try:
        notes = _offered(notebook, requests, given)
        if archive:
            from ctxfold.memory.learning.briefing import brief

            room = (budget - tokens.count(block.render(" "))) // (2 if notes or files else 1)
            facts, keys, records = brief(archive, "\n".join(requests), prompt, given, room)
    except StoreError as error:
        if not files:
            raise
        _log.warning("ctxfold injected no notes, and nothing that it had learnt. %s", error)
    if not (notes or files or facts or records):
        return Recall()
    taken = block.size([*facts, *(records.lines(budget // 4) if records else ())])
    parts, choices = _shared(notes, files, topic, squeezed("\n".join([prompt(), *facts])), budget - taken)
    earlier = records.lines(budget - tokens.count(block.render(*parts, *facts, " "))) if records else []
    keys.update(choice.key for choice in choices if choice.included)
    if facts or earlier:
        choices.append(Choice(LEARNT, "What was learnt", True, "what the user said, then related records"))
    return Recall(block.render(*parts, *facts, *earlier), frozenset(keys), tuple(choices))


def _offered(notebook: Notebook, queries: Sequence[str], given: frozenset[str] | None) -> list[Match]:
    """Pinned notes for an opening, where `given` is None, then the matches for each query that were not given."""
    if not has_shelves(notebook.database, notebook.scope):
        return []
    found: dict[str, Match] = {}
    if given is None:
        with notebook.opened() as store:
            found = {note.id: Match(note) for note in store.listed(only_pinned=True)}
    for match in (match for query in queries for match in notebook.find(query, _CONSIDERED)):
        if match.note.id not in found or not found[match.note.id].relevant:
            found[match.note.id] = match
    return [match for id, match in found.items() if _NOTE_KEY + id not in (given or ())]


def _shared(
    notes: Sequence[Match], files: list[File], query: str, prompt: str, budget: int
) -> tuple[list[str], list[Choice]]:
    """Files leave the notes up to half of the budget, and each side can use what the other does not need.

    Each file gets an equal share; the small ones go first and pass on what they leave.
    """
    room = budget - tokens.count(block.render(*block.NOTES.around([" "])))
    alone = {file: file.size(file.excerpt(query, prompt, room)[0]) for file in files}
    known = "\n".join([prompt, *(file.text for file in files if alone[file] <= room // 2 // len(files))])
    lines, choices = _note_lines(notes, known, max(room - sum(alone.values()), room // 2))
    room, texts = room - block.size(lines), {}
    for done, file in enumerate(sorted(files, key=alone.__getitem__)):
        texts[file], reason = file.fitted(query, prompt, room // (len(files) - done))
        room -= file.size(texts[file])
        choices.append(Choice(file.key, file.name, bool(texts[file]), reason))
    parts = [block.file_part(file.name, texts[file]) for file in files if texts[file]]
    return [*parts, *block.NOTES.around(lines)], choices


def _note_lines(matches: Sequence[Match], known: str, room: int) -> tuple[list[str], list[Choice]]:
    known = wording(known) if matches else ""
    lines, choices, unpinned = [], [], 0
    for match in matches:
        note, line, objection = match.note, block.note_line(match.note), ""
        if not match.relevant:
            objection = f"too weak: {_likeness(match)}"
        elif len(note.text) >= CHANCE and is_stated(note.text, known):
            objection = "already in the prompt"
        elif not note.pinned and unpinned == _MOST_RELEVANT:
            objection = f"not among the best {_MOST_RELEVANT}"
        elif block.size([line]) > room:
            objection = "over the budget"
        else:
            lines.append(line)
            room, unpinned = room - block.size([line]), unpinned + (not note.pinned)
        reason = objection or ("pinned" if note.pinned else _likeness(match))
        choices.append(Choice(_NOTE_KEY + note.id, note.text, not objection, reason))
    return lines, choices


def _likeness(match: Match) -> str:
    words = ", ".join(sorted(term for term in match.terms if not term.startswith((HINT, IDENTIFIER))))
    closeness = "" if match.closeness is None else f"; closeness {match.closeness:.2f}"
    return f"shares {words or 'no whole word'}{closeness}"
