"""The size of a view, by kind of content."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeGuard

from ctxfold.layout.entries import Background, Entry, Shown, Summary, WorkingSet
from ctxfold.transcript.transcript import Transcript

HEADING_TOKENS = 24

QUOTE = 1_000_000_000
CHOICE = 1_500_000_000
RULE = 2_000_000_000
"""Added to the weight of lines that quote the user, which go after all other notes."""


@dataclass
class Tally:
    """In tokens, except for `noted`."""

    size: int = 0
    speech: int = 0
    """What folding steps cannot free: people's words, and the headings between them."""
    evidence: int = 0
    """Steps and the working set."""
    filtered: int = 0
    deduplicated: int = 0
    memory: int = 0
    reminders: int = 0
    noted: int = 0
    """The position in the history up to which there are notes."""


def tally(transcript: Transcript, entries: Sequence[Entry]) -> Tally:
    def add(known: Tally, more: Sequence[Entry]) -> Tally:
        total = replace(known)
        for entry in more:
            _count(total, entry, transcript)
        return total

    return transcript.running.total("tally", entries, Tally(), add)


def is_step_part(entry: Entry, transcript: Transcript) -> TypeGuard[Shown]:
    if not isinstance(entry, Shown) or entry.words_only:
        return False
    role = transcript.messages[entry.index].role
    if role == "user":
        return bool(transcript.exchanges_at(entry.index))
    return role == "assistant" or (role == "tool" and transcript.step_number(entry.index) > 0)


def _count(total: Tally, entry: Entry, transcript: Transcript) -> None:
    size = entry.size(transcript)
    total.size += size
    if isinstance(entry, Summary):
        total.speech += HEADING_TOKENS + entry.quoted_tokens(QUOTE)
        total.noted = max(total.noted, entry.end)
    elif isinstance(entry, WorkingSet) or is_step_part(entry, transcript):
        total.evidence += size
    else:
        total.speech += size
    if isinstance(entry, Background):
        total.memory += size
    elif isinstance(entry, Shown):
        total.filtered += entry.filtered
        total.deduplicated += entry.deduplicated
        total.memory += entry.memory_tokens
        total.reminders += entry.reminder_tokens + entry.added
