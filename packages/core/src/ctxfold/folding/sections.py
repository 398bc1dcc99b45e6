"""Tells the parts of a layout apart: the agent's steps, what people said, and our notes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeGuard

from ctxfold.arrival.markers import pointer
from ctxfold.history.layout import Background, Entry, Notes, Shown
from ctxfold.history.transcript import Transcript

HEADING_TOKENS = 24

RULE = 2_000_000_000
CHOICE = 1_000_000_000
"""Added to the weight of the user's own sentences, which go after all other notes."""


class Line(NamedTuple):
    """One line of notes. When notes must shrink, the lightest go first."""

    text: str
    weight: int


def is_step_part(entry: Entry, transcript: Transcript) -> TypeGuard[Shown]:
    if not isinstance(entry, Shown) or entry.words_only:
        return False
    role = transcript.messages[entry.index].role
    if role == "user":
        return bool(transcript.exchanges_at(entry.index))
    return role == "assistant" or (role == "tool" and transcript.step_number(entry.index) > 0)


def speech_size(transcript: Transcript, entries: Iterable[Entry]) -> int:
    """The tokens that folding steps cannot free: people's words, and the headings between them."""
    total = 0
    for entry in entries:
        if isinstance(entry, Notes):
            total += HEADING_TOKENS + entry.quoted_tokens(CHOICE)
        elif isinstance(entry, Background) or (isinstance(entry, Shown) and not is_step_part(entry, transcript)):
            total += entry.size(transcript)
    return total


def lines_of(notes: Notes) -> list[Line]:
    return list(map(Line, notes.text.split("\n")[1:], notes.weights))


def with_lines(notes: Notes, lines: Sequence[Line]) -> Notes:
    return _notes(notes.text.partition("\n")[0], notes.start, notes.end, lines)


def new_notes(transcript: Transcript, start: int, end: int, lines: Sequence[Line], tools: bool) -> Notes:
    first, last = transcript.step_number(start - 1) + 1, transcript.step_number(end - 1)
    if first > last:
        what, ref = "A message from the user", f"u{last + 1}"
    else:
        span = f"{first}-{last}" if last > first else str(first)
        what, ref = f"Step{'s' * (last > first)} {span}", f"s{span}"
    ending = f". Exact text: {pointer(ref, tools)}" if tools else f"; {pointer(ref, tools)}"
    return _notes(f"[{what}, folded{ending}]", start, end, lines)


def _notes(heading: str, start: int, end: int, lines: Sequence[Line]) -> Notes:
    text = "\n".join([heading, *(line.text for line in lines)])
    return Notes(text, start, end, tuple(line.weight for line in lines))
