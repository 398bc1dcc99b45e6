"""Shortens the agent's old replies. They stay assistant messages, since they stand between the user's."""

from collections.abc import Callable, Sequence

from ctxfold.folding.sentences import gist
from ctxfold.layout.entries import Entry, ShortReply
from ctxfold.layout.tally import SHORTEST_REPLY, is_reply
from ctxfold.transcript.transcript import Step, Transcript

GIST = 500  # characters
_BRIEF = 110
_POINTER_TOKENS = 25
_SHORTEN_TO = 0.6  # of the allowance, since it rewrites the start of the prompt and should be rare


def shortened(
    transcript: Transcript, entries: Sequence[Entry], allowance: int, stays: Callable[[Step], bool]
) -> list[Entry]:
    """Within about `allowance` tokens: the oldest replies are cut to a few sentences, and then to one."""
    replies: dict[int, list[Entry]] = {}
    numbers: dict[Entry, int] = {}
    for entry in entries:
        if is_reply(entry, transcript):
            numbers[entry] = transcript.step_number(entry.index)
            replies.setdefault(numbers[entry], []).append(entry)
    sizes = {number: sum(part.size(transcript) for part in parts) for number, parts in replies.items()}
    total = sum(max(size - SHORTEST_REPLY, 0) for size in sizes.values())
    if total <= allowance:
        return list(entries)
    for length in (GIST, _BRIEF):
        for number, parts in replies.items():
            step = transcript.steps[number - 1]
            if total <= allowance * (_SHORTEN_TO if length == GIST else 1):
                break
            # A greeting has no message before it that could say that it was shortened.
            if stays(step) or step.start == transcript.prompt_end or sizes[number] <= length // 4:
                continue
            reply = _reply(transcript, step, length)
            saving = sizes[number] - reply.size(transcript)
            if saving > (0 if isinstance(parts[0], ShortReply) else _POINTER_TOKENS):
                replies[number], sizes[number], total = [reply], sizes[number] - saving, total - saving
    return [new for entry in entries for new in (replies.pop(numbers[entry], []) if entry in numbers else [entry])]


def _reply(transcript: Transcript, step: Step, length: int) -> ShortReply:
    """The message itself is kept where a provider may want its reasoning back: at the end of a tool loop."""
    message = transcript.messages[step.end - 1]
    has_reasoning = bool(message.reasoning) or message.thinking is not None
    is_simple = step.end - step.start == 1 and bool(message.text) and not (message.opaque or message.calls)
    plain = not is_simple or (has_reasoning and transcript.messages[step.start - 1].role != "tool")
    return ShortReply(
        gist(step.said, length) or "…", step.end - 1, plain, without_thinking=message.thinking is not None
    )
