"""Folds the user's own messages, and system messages between the turns, once they no longer fit."""

from collections.abc import Sequence

from ctxfold.actions.lines import one_line
from ctxfold.dialects.model import with_blocks
from ctxfold.folding.block import SummaryLine, new_notes
from ctxfold.folding.sentences import commitments, is_terse_statement, sentences
from ctxfold.layout.entries import Background, Entry, Shown
from ctxfold.layout.tally import CHOICE, HEADING_TOKENS, QUOTE, RULE, is_step_part
from ctxfold.transcript.text_protocol import looks_like_output
from ctxfold.transcript.transcript import Transcript

_PASTE = 1_000  # tokens
_MOST_QUOTES = 30
_SHORT = 300  # characters
_GIST = 200  # steps of weight


def is_fixed(entry: Shown, transcript: Transcript) -> bool:
    """The system prompt, system messages of the current turn, and items that could stand for anything."""
    message = transcript.messages[entry.index]
    is_old = entry.index >= transcript.prompt_end and transcript.step_number(entry.index) < len(transcript.steps)
    return message.role == "system" and not (is_old and message.text)


def evicted(transcript: Transcript, entries: Sequence[Entry], surplus: int, tools: bool) -> list[Entry]:
    """Free about `surplus` tokens: pastes first, then the oldest talk, then the first request. Never the newest."""
    messages = transcript.messages
    spoken = {
        at: entry
        for at, entry in enumerate(entries)
        if isinstance(entry, Shown) and not (is_fixed(entry, transcript) or is_step_part(entry, transcript))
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
        surplus -= entry.size(transcript) - entry.memory_tokens - notes.quoted_tokens(QUOTE) + HEADING_TOKENS
    return [new for at, entry in enumerate(entries) for new in replaced.get(at, [entry])]


def _quotes(transcript: Transcript, entry: Shown) -> list[SummaryLine]:
    message, step = transcript.messages[entry.index], transcript.step_number(entry.index)
    text, who = message.text, f"{'System' if message.role == 'system' else 'User'} (u{step + 1})"
    if step and looks_like_output(text):
        return [SummaryLine(f'Output (u{step + 1}) began: "{one_line(text, 160)}"', step)]
    found = commitments(text)
    if len(found) > _MOST_QUOTES:
        # In a long paste, the person's own words are at the two ends.
        rules = [one for one in found if one[1]]
        found = rules if len(rules) <= _MOST_QUOTES else rules[: _MOST_QUOTES // 2] + rules[-_MOST_QUOTES // 2 :]
    if found and len(text) <= _SHORT:
        found = [(text, any(rule for _, rule in found))]  # the rest may qualify it, or take it back
    # Among rules, those from a paste are the likeliest to be somebody else's.
    is_paste = len(found) > 3 and (entry.size(transcript) > _PASTE or message.role == "system")
    lines = [
        SummaryLine(f'{who}: "{one_line(sentence, 600)}"', step + (QUOTE if is_paste else RULE if rule else CHOICE))
        for sentence, rule in found
    ]
    if step == 0 and message.role != "system":
        whole = with_blocks(text, message.opaque)
        return [SummaryLine(f'{who}: "{one_line(whole, 600)}"', RULE * 2), *(lines if len(text) > 600 else [])]
    if not found and is_terse_statement(text[:_SHORT]):
        return [SummaryLine(f'{who}: "{one_line(text, _SHORT)}"', step + QUOTE)]
    opening = next(iter(sentences(text[:2_000])), with_blocks("", message.opaque))
    if opening and not any(sentence.startswith(opening) for sentence, _ in found):
        lines.insert(0, SummaryLine(f'{who} began: "{one_line(opening, 160)}"', step + _GIST))
    return lines
