"""Holds back a reply that would overwrite a file from memory, and gives the model the file to think again."""

from collections.abc import Sequence
from typing import Any

from ctxfold.engine.folding.copies import Piece
from ctxfold.engine.recall.seen import Passage, SeenText
from ctxfold.engine.runtime import Runtime
from ctxfold.history.actions.action import Action
from ctxfold.history.actions.changes import Change
from ctxfold.history.actions.files import is_spelling_of, same_file
from ctxfold.history.layout.entries import Entry, Layout, Shown
from ctxfold.history.layout.journal import Journal, State
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.providers.dialects import Call, Dialect
from ctxfold.text import tokens
from ctxfold.text.markers import one_line, pointer

NOT_RUN = "Error: not run, and nothing was changed."
_BYSTANDER = f"{NOT_RUN} It was held back with another call of this reply. Send it again if you still want it."
_LEAST_AT_STAKE = 60  # characters
_LONGEST = 16_000  # tokens


def writes_whole_files(calls: Sequence[Call]) -> bool:
    return any(change.old is None for call in calls for change in Action(call).changes)


def is_a_file_out_of_view(transcript: Transcript, layout: Layout) -> bool:
    """Whether a reply to this view could overwrite lines that the model has read and can no longer see."""
    seen = SeenText(transcript, layout)

    def add(known: bool, more: Sequence[Entry]) -> bool:
        is_appended = len(more) < len(layout.entries)
        start = min(entry.index if is_appended and isinstance(entry, Shown) else 0 for entry in more)
        reads = (one for one in seen.exchanges if one.index >= start and one.kind == "read" and len(one.paths) == 1)
        return known or any(seen.out_of_view(one.body_lines().bare) for one in reads)

    return transcript.index.total("file out of view", layout.entries, False, add)


def objections_to(
    runtime: Runtime, calls: Sequence[Call], natives: Sequence[Any], dialect: Dialect[Any], budget: int
) -> dict[str, str]:
    """An answer to each call of a reply to `natives`, by id, to send in place of running it. Empty if they may run."""
    if not writes_whole_files(calls) or any(call.caller for call in calls):
        return {}
    session = runtime.session(natives, dialect)
    state = Journal(runtime.decisions, session.transcript, tools=True).resume(session.states.get(True, State()))
    if state.layout.position != len(natives):
        return {}  # there is no telling what the model saw
    seen, most_tokens = SeenText(session.transcript, state.layout), min(budget // 3, _LONGEST)
    answers = {}
    for call in calls:
        whole = [change for change in Action(call).changes if change.old is None]
        if texts := [text for change in whole if (text := _objection(change, seen, most_tokens))]:
            answers[call.id] = "\n\n".join([NOT_RUN, *texts])
    return {call.id: answers.get(call.id, _BYSTANDER) for call in calls} if answers else {}


def _objection(change: Change, seen: SeenText, most_tokens: int) -> str | None:
    copy = seen.copy_of(change.path)
    if not (copy and copy.reads and is_spelling_of(copy.path, change.path)) or _was_raised(change.path, seen):
        return None
    kept, pieces = set(change.new.splitlines()), _current(copy.pieces)
    dropped = {piece: [line for line in seen.out_of_view(piece.lines) if line not in kept] for piece in pieces}
    if sum(len(line) for lines in dropped.values() for line in lines) < _LEAST_AT_STAKE:
        return None
    parts = [
        f"This would replace all of {one_line(change.path, 200)}, and drop lines of it that are no longer in view. "
        "They are below, as you last saw them. Repeat the call if you mean to drop them, or change it."
    ]
    for piece in filter(dropped.get, pieces):
        passage = Passage.of(copy, piece, 0, len(piece.lines))
        text = "\n".join(piece.lines)
        shown = tokens.head(text, max(most_tokens, 0))
        most_tokens -= tokens.count(shown)
        parts.append(f"--- {passage.place}{', which may have changed since' * passage.doubtful} ---")
        parts.append(text if shown == text else f"{shown}…\n(The rest: {pointer(piece.ref, tools=True)})")
    return "\n".join(parts)


def _current(pieces: Sequence[Piece]) -> list[Piece]:
    """The pieces that no later read covers."""

    def covers(later: Piece, piece: Piece) -> bool:
        if later.first is None or piece.first is None:
            return set(piece.lines) <= set(later.lines)
        return later.first <= piece.first and piece.first + len(piece.lines) <= later.first + len(later.lines)

    return [piece for at, piece in enumerate(pieces) if not any(covers(later, piece) for later in pieces[at + 1 :])]


def _was_raised(path: str, seen: SeenText) -> bool:
    """Whether the last write of this file was held back. The model is asked only once."""
    touching = (one for one in reversed(seen.exchanges) if any(same_file(own, path) for own in one.paths))
    last_edit = next((one for one in touching if one.kind == "edit"), None)
    return last_edit is not None and last_edit.result.text.startswith(f"{NOT_RUN}\n")
