"""A block of notes as a heading and weighted lines."""

from collections.abc import Sequence
from typing import NamedTuple

from ctxfold.arrival.markers import pointer
from ctxfold.layout.entries import Summary
from ctxfold.transcript.transcript import Transcript


class SummaryLine(NamedTuple):
    """One line of notes. When notes must shrink, the lightest go first."""

    text: str
    weight: int


def lines_of(notes: Summary) -> list[SummaryLine]:
    return list(map(SummaryLine, notes.text.split("\n")[1:], notes.weights))


def with_lines(notes: Summary, lines: Sequence[SummaryLine]) -> Summary:
    return _notes(notes.text.partition("\n")[0], notes.start, notes.end, lines)


def new_notes(transcript: Transcript, start: int, end: int, lines: Sequence[SummaryLine], tools: bool) -> Summary:
    first, last = transcript.step_number(start - 1) + 1, transcript.step_number(end - 1)
    if first > last:
        what, ref = "A message", f"u{last + 1}"
    else:
        span = f"{first}-{last}" if last > first else str(first)
        what, ref = f"Step{'s' * (last > first)} {span}", f"s{span}"
    ending = f". Exact text: {pointer(ref, tools)}" if tools else f"; {pointer(ref, tools)}"
    return _notes(f"[{what}, folded{ending}]", start, end, lines)


def _notes(heading: str, start: int, end: int, lines: Sequence[SummaryLine]) -> Summary:
    text = "\n".join([heading, *(line.text for line in lines)])
    return Summary(text, start, end, tuple(line.weight for line in lines))
