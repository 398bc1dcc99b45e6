"""References to parts of a history: `r14kqz` is a result, `s12-31kqz` are steps, `u3kqz` is what the user said.

The number is a position, and positions shift when a host compacts its history. The letters are a check of the
text, so a reference from before is refused instead of giving something else. One without letters is taken on trust.
"""

import re

from ctxfold.history.transcript.exchange import LETTERS, check_of
from ctxfold.history.transcript.transcript import Step, Transcript

_REFERENCE = re.compile(rf"([rsu])(\d{{1,9}})(?:\.(\d{{1,4}})|-s?(\d{{1,9}}))?([{LETTERS}]{{3}})?")


def of_steps(transcript: Transcript, first: int, last: int | None = None) -> str:
    """One step, or a range of them."""
    opening = _checks(transcript.steps[first - 1])[0]
    if last is None or last == first:
        return f"s{first}{opening}"
    return f"s{first}-{last}{check_of(opening, _checks(transcript.steps[last - 1])[0])}"


def of_speech(transcript: Transcript, step: int) -> str:
    """What the user said before that step, which may be the one to come. The check covers the first message."""
    messages = transcript.messages
    spoken = (at for at in leading_to(transcript, step) if transcript.is_speech(at) or messages[at].role == "tool")
    return f"u{step}{check_of(next((messages[index].text for index in spoken if messages[index].text), ''))}"


def leading_to(transcript: Transcript, step: int) -> range:
    """The messages from the start of the step before, among which the user spoke."""
    steps = transcript.steps
    start = steps[step - 2].start if step > 1 else transcript.prompt_end
    return range(start, steps[step - 1].start if step <= len(steps) else len(transcript.messages))


def parts_of(transcript: Transcript, ref: str) -> re.Match[str] | None:
    """A reference's kind, step, result and last step. None if it is malformed, or this history has other text there."""
    found = _REFERENCE.fullmatch(ref)
    if not (found and (check := found[5])):
        return found
    kind, first, last = found[1], int(found[2]), int(found[4] or found[2])
    if not 1 <= first <= last <= len(transcript.steps) + (kind == "u"):
        return None
    if kind == "u":
        holds = of_speech(transcript, first).endswith(check)
    elif first < last:
        holds = of_steps(transcript, first, last).endswith(check)
    elif kind == "r":
        holds = any(exchange.ref == ref for exchange in transcript.steps[first - 1].exchanges)
    else:
        holds = check in _checks(transcript.steps[first - 1])
    return found if holds else None


def _checks(step: Step) -> list[str]:
    """Any of a step's calls vouches for it."""
    return [exchange.check for exchange in step.exchanges] or [check_of(step.said)]
