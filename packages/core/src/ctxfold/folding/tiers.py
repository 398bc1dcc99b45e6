"""Keeps notes within an allowance, however long the conversation gets."""

from collections.abc import Sequence

from ctxfold import tokens
from ctxfold.folding.block import lines_of, new_notes, with_lines
from ctxfold.layout.entries import Entry, Summary
from ctxfold.layout.tally import QUOTE
from ctxfold.transcript.transcript import Transcript

# Thinning rewrites the oldest part of the prompt, so it goes well below the allowance and is then rare.
_THIN_TO = 0.6


def thinned(entries: Sequence[Entry], allowance: int, *, quotes: bool) -> list[Entry]:
    """Drop the lightest lines: of our own notes or, with `quotes`, of the user's quoted sentences."""
    blocks = {at: entry for at, entry in enumerate(entries) if isinstance(entry, Summary)}
    quoted = sum(block.quoted_tokens(QUOTE) for block in blocks.values())
    if (quoted if quotes else sum(block.quoted_tokens(0) for block in blocks.values()) - quoted) <= allowance:
        return list(entries)
    lines = {at: lines_of(block) for at, block in blocks.items()}
    ranked = sorted(
        (
            (line.weight, at, place, line.text)
            for at, block in lines.items()
            for place, line in enumerate(block)
            if (line.weight >= QUOTE) == quotes
        ),
        reverse=True,
    )
    room = allowance * _THIN_TO
    dropped, seen = set(), set()
    for _, at, place, text in ranked:
        if room >= 0 and text not in seen:
            room -= tokens.count(text) + 1
        if room < 0 or text in seen:
            dropped.add((at, place))
        seen.add(text)
    result = list(entries)
    for at in {at for at, _ in dropped}:
        result[at] = with_lines(
            blocks[at], [line for place, line in enumerate(lines[at]) if (at, place) not in dropped]
        )
    return result


def merged(transcript: Transcript, entries: Sequence[Entry], tools: bool) -> list[Entry]:
    """Neighbouring notes become one, under one heading."""
    result: list[Entry] = []
    run: list[Summary] = []
    for entry in [*entries, None]:
        if isinstance(entry, Summary):
            run.append(entry)
            continue
        # A heading names steps, so it cannot cover a user's message that follows the last of them.
        ends = (at + 1 for at, notes in enumerate(run) if not _ends_in_words(transcript, notes))
        whole = max(ends, default=0)
        if whole > 1:
            lines = [line for notes in run[:whole] for line in lines_of(notes)]
            run[:whole] = [new_notes(transcript, run[0].start, run[whole - 1].end, lines, tools)]
        result += run if entry is None else [*run, entry]
        run = []
    return result


def _ends_in_words(transcript: Transcript, notes: Summary) -> bool:
    return transcript.is_speech(notes.end - 1) or transcript.messages[notes.end - 1].role == "system"
