"""A summary as a heading and weighted lines."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ctxfold.actions.lines import one_line
from ctxfold.arrival.markers import pointer
from ctxfold.layout.entries import Speaker, Summary
from ctxfold.transcript import references
from ctxfold.transcript.transcript import Transcript

# No rule can tell every correction, so the model is told that one may be missing.
_INCOMPLETE = ". Words not quoted may have changed those that are"


class SummaryLine(NamedTuple):
    """When a summary must shrink, its lightest lines go first."""

    text: str
    weight: int


def quoted(text: str, limit: int) -> str:
    """On one line, and in marks that the text cannot close. Escapes are the last resort, since they change it."""
    text = one_line(text, limit)
    if '"' not in text:
        return f'"{text}"'
    return f"«{text}»" if "»" not in text else json.dumps(text, ensure_ascii=False)


def lines_of(summary: Summary) -> list[SummaryLine]:
    return list(map(SummaryLine, summary.text.split("\n")[1:], summary.weights))


def with_lines(summary: Summary, lines: Sequence[SummaryLine]) -> Summary:
    text = "\n".join([summary.text.partition("\n")[0], *(line.text for line in lines)])
    return replace(summary, text=text, weights=tuple(line.weight for line in lines))


def new_summary(
    transcript: Transcript, span: range, speaker: Speaker, lines: Sequence[SummaryLine], tools: bool, carrier: int = 0
) -> Summary:
    """`span` holds the messages that it stands for. People's words take the place of the first of them."""
    first, last = transcript.step_number(span.start - 1) + 1, transcript.step_number(span.stop - 1)
    is_speech = speaker in ("user", "system")
    if first > last:
        what, ref = "A message", references.of_speech(transcript, last + 1)
    else:
        what = f"Steps {first}-{last}" if last > first else f"Step {first}"
        ref = references.of_steps(transcript, first, last)
        if is_speech:  # a reference to steps covers the words before each, and none after the last
            what, ref = f"{what} and the user's messages", f"{ref}, then {references.of_speech(transcript, last + 1)}"
    caution = _INCOMPLETE if is_speech and first <= last else ""
    heading = f"[{what}, folded{'. Exact text:' if tools else ';'} {pointer(ref, tools)}{caution}]"
    joined = not is_speech or transcript.messages[span.start].role == "tool"
    return with_lines(Summary(heading, span.start, span.stop, (), speaker, carrier, joined=joined), lines)
