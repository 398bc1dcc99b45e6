"""Decides whether to fold now."""

from dataclasses import dataclass
from typing import Literal

from ctxfold.folding.policy import Policy
from ctxfold.folding.sections import is_step_part, speech_size
from ctxfold.history.layout import Layout, Notes, WorkingSet
from ctxfold.history.transcript import Transcript
from ctxfold.settings import Prices

Reason = Literal["budget", "requested", "cold cache", "saving"]

_NOTES_PER_STEP = 45  # tokens
_LEAST_SAVING = 0.2  # of the view
_LOST_THINKING = 1.5


@dataclass(frozen=True)
class Forecast:
    """What a fold would do, in tokens."""

    size: int
    saving: int
    rewritten: int
    start: int


def forecast(transcript: Transcript, layout: Layout, size: int, policy: Policy, limit: int) -> Forecast:
    policy = policy.within(limit - speech_size(transcript, layout.entries))
    evidence = sum(
        entry.size(transcript)
        for entry in layout.entries
        if isinstance(entry, WorkingSet) or is_step_part(entry, transcript)
    )
    steps = transcript.steps
    last_step = sum(message.tokens for message in transcript.messages[steps[-1].start :]) if steps else 0
    noted = max((entry.end for entry in layout.entries if isinstance(entry, Notes)), default=0)
    notes = min((len(steps) - transcript.step_number(noted)) * _NOTES_PER_STEP, policy.notes)
    rewritten = notes + policy.standing + policy.working + max(policy.recent, min(last_step, evidence))
    return Forecast(size, evidence - rewritten, rewritten, policy.start)


def worth_folding(
    transcript: Transcript, layout: Layout, expected: Forecast, policy: Policy, prices: Prices, cold: bool
) -> Reason | None:
    """Nobody knows how long a conversation will go on. So, as in renting skis, the fold is bought once
    keeping the surplus has cost as much as the rewrite would."""
    if expected.size < expected.start or expected.saving < expected.size * _LEAST_SAVING:
        return None
    if cold:
        return "cold cache"
    calls = len(transcript.steps) - layout.folded_at
    rent = expected.saving * prices.cache_read * calls / 2
    cost = expected.rewritten * max(prices.cache_write - prices.cache_read, 0) * policy.patience
    return "saving" if rent >= cost * (_LOST_THINKING if _thinking_mid_turn(transcript) else 1) else None


def _thinking_mid_turn(transcript: Transcript) -> bool:
    """A fold here costs the model its train of thought; at the user's next message it does not."""
    last = transcript.steps[-1]
    return last.end == len(transcript.messages) and transcript.messages[last.start].thinking is not None
