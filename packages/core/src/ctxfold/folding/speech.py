"""Folds the user's own messages, once they no longer fit."""

from collections.abc import Sequence

from ctxfold.folding.block import Line, new_notes
from ctxfold.folding.sentences import commitments, sentences
from ctxfold.history.layout import Background, Entry, Shown
from ctxfold.history.lines import one_line
from ctxfold.history.tally import CHOICE, HEADING_TOKENS, RULE, is_step_part
from ctxfold.history.transcript import Transcript

_PASTE = 1_000  # tokens
_MOST_QUOTES = 30
_GIST = 200  # steps of weight


def evicted(transcript: Transcript, entries: Sequence[Entry], surplus: int, tools: bool) -> list[Entry]:
    """Free about `surplus` tokens: pastes first, then the oldest talk, then the first request. Never the newest."""
    messages = transcript.messages
    spoken = {
        at: entry
        for at, entry in enumerate(entries)
        if isinstance(entry, Shown) and messages[entry.index].role != "system" and not is_step_part(entry, transcript)
    }
    newest = next((index for index in reversed(range(len(messages))) if transcript.is_speech(index)), None)

    def turn(at: int) -> tuple[int, int]:
        entry = spoken[at]
        is_opening, is_paste = transcript.step_number(entry.index) == 0, entry.size(transcript) > _PASTE
        return 2 * is_opening + (not is_paste), at

    replaced: dict[int, list[Entry]] = {}
    for at in sorted((at for at, entry in spoken.items() if entry.index != newest), key=turn):
        if surplus <= 0:
            break
        entry = spoken[at]
        notes = new_notes(transcript, entry.index, entry.index + 1, _quotes(transcript, entry), tools)
        replaced[at] = [notes, Background(entry.memory)] if entry.memory else [notes]
        # Merging with its neighbours then saves a heading.
        surplus -= entry.size(transcript) - entry.memory_tokens - notes.quoted_tokens(CHOICE) + HEADING_TOKENS
    return [new for at, entry in enumerate(entries) for new in replaced.get(at, [entry])]


def _quotes(transcript: Transcript, entry: Shown) -> list[Line]:
    text = transcript.messages[entry.index].text
    step = transcript.step_number(entry.index)
    found = commitments(text)
    if len(found) > _MOST_QUOTES:
        # In a long paste, the person's own words are at the two ends.
        rules = [one for one in found if one[1]]
        found = rules if len(rules) <= _MOST_QUOTES else rules[: _MOST_QUOTES // 2] + rules[-_MOST_QUOTES // 2 :]
    # Among rules, those from a paste are the likeliest to be somebody else's.
    is_paste = entry.size(transcript) > _PASTE and len(found) > 3
    lines = [
        Line(f'User (u{step + 1}): "{one_line(sentence, 600)}"', step + (RULE if rule and not is_paste else CHOICE))
        for sentence, rule in found
    ]
    opening = next(iter(sentences(text[:2_000])), "")
    if step == 0:
        return [Line(f'User (u1): "{one_line(text, 600)}"', RULE * 2), *(lines if len(text) > 600 else [])]
    if opening and not any(opening == sentence for sentence, _ in found):
        lines.insert(0, Line(f'User (u{step + 1}) began: "{one_line(opening, 160)}"', step + _GIST))
    return lines
