"""Decides whether to fold now."""

from dataclasses import dataclass
from typing import Literal

from ctxfold.folding.policy import Policy
from ctxfold.layout.entries import Layout
from ctxfold.layout.tally import tally
from ctxfold.settings import Prices
from ctxfold.transcript.transcript import Transcript

Reason = Literal["budget", "requested", "cold cache", "saving"]

_NOTES_PER_STEP = 45  # tokens
_LEAST_SAVING = 0.2  # of the view
# Factors on the cost of a fold.
_AT_NEW_REQUEST = 0.4
_LOST_THINKING = 1.5


@dataclass(frozen=True)
class Forecast:
    """What a fold would do, in tokens."""

    size: int
    saving: int
    rewritten: int
    start: int


def forecast(transcript: Transcript, layout: Layout, policy: Policy, limit: int) -> Forecast:
    sizes, steps = tally(transcript, layout.entries), transcript.steps
    policy = policy.within(limit - sizes.speech)
    last_step = sum(message.tokens for message in transcript.messages[steps[-1].start :])
    notes = min((len(steps) - transcript.step_number(sizes.noted)) * _NOTES_PER_STEP, policy.deeds)
    rewritten = notes + policy.standing + policy.working + max(policy.recent, min(last_step, sizes.evidence))
    return Forecast(
        sizes.size, sizes.evidence + max(sizes.said - policy.most_words, 0) - rewritten, rewritten, policy.start
    )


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
    return "saving" if rent >= cost * _disruption(transcript) else None


def _disruption(transcript: Transcript) -> float:
    """Between tasks the model has least in hand. Within one, a fold also costs it its train of thought."""
    if transcript.is_speech(len(transcript.messages) - 1):
        return _AT_NEW_REQUEST
    return _LOST_THINKING if transcript.messages[transcript.steps[-1].start].thinking is not None else 1
