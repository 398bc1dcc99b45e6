"""Folds the user's own messages, and system messages between the turns, once they no longer fit."""

from collections.abc import Sequence

from ctxfold.folding.block import lines_of, new_summary
from ctxfold.folding.quotes import PASTE, quotes_of
from ctxfold.layout.entries import Background, Entry, Shown, Summary
from ctxfold.layout.tally import QUOTE, SHORTEST_REPLY, is_step_part
from ctxfold.transcript.transcript import Transcript

_QUOTES_OF_A_PASTE = 400  # tokens


def is_fixed(entry: Shown, transcript: Transcript) -> bool:
    """The system prompt, system messages of the current turn, and items that could stand for anything."""
    message = transcript.messages[entry.index]
    is_old = entry.index >= transcript.prompt_end and transcript.step_number(entry.index) < len(transcript.steps)
    return message.must_stay or (message.role == "system" and not (is_old and message.text))


def evicted(transcript: Transcript, entries: Sequence[Entry], surplus: int, allowance: int, tools: bool) -> list[Entry]:
    """Free about `surplus` tokens: pastes first, then the oldest talk, then the first request. Never the newest.

    `allowance` is what all quotes may take once they are thinned.
    """
    messages = transcript.messages
    spoken = [
        entry
        for entry in entries
        if isinstance(entry, Shown) and not (is_fixed(entry, transcript) or is_step_part(entry, transcript))
    ]
    newest = next((index for index in reversed(range(len(messages))) if transcript.is_speech(index)), None)
    summaries = [entry for entry in entries if isinstance(entry, Summary)]
    allowance -= sum(summary.quoted_tokens(QUOTE) for summary in summaries)

    def turn(entry: Shown) -> int:
        return 2 * (transcript.step_number(entry.index) == 0) + (entry.size(transcript) <= PASTE)

    chosen: list[int] = []
    for entry in sorted((entry for entry in spoken if entry.index != newest), key=turn):
        if surplus <= 0:
            break
        chosen.append(entry.index)
        size = entry.size(transcript) - entry.memory_tokens
        quotes = max(min(size, _QUOTES_OF_A_PASTE, allowance), 0)
        # Merging with its neighbours then saves the reply between them.
        surplus, allowance = surplus - (size - quotes + min(size, SHORTEST_REPLY) // 3), allowance - quotes
    folded = set(chosen)
    whole = (entry.index for entry in spoken if entry.index not in folded and messages[entry.index].role != "system")
    lines = quotes_of(transcript, chosen, whole, (line for summary in summaries for line in lines_of(summary)))
    result: list[Entry] = []
    for one in entries:
        if isinstance(one, Shown) and one.index in folded:
            span, is_system = range(one.index, one.index + 1), messages[one.index].role == "system"
            result.append(new_summary(transcript, span, "system" if is_system else "user", lines[one.index], tools))
            result += [Background(one.memory, joined=True)] if one.memory else []
        else:
            result.append(one)
    return result
