"""Decides whether to fold now."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ctxfold.caching.terms import CacheTerms
from ctxfold.folding.policy import Policy
from ctxfold.layout.entries import Layout
from ctxfold.layout.tally import Tally, tally
from ctxfold.transcript.transcript import Transcript

Reason = Literal["budget", "requested", "cold cache", "saving"]

_SUMMARY_PER_STEP = 45  # tokens
_LEAST_SAVING = 0.2  # of the view
_LEAST_TIDYING = 0.1
_FEW_TOKENS = 1_500
_GROWTH = 1.2  # of the view, between two tries at a fold that may turn out to save too little
_NEARLY_FREE = 0.2  # of the price of a write
# Factors on the cost of a fold.
_AT_NEW_REQUEST = 0.4
_LOST_THINKING = 1.5


class Plan(NamedTuple):
    reason: Reason
    policy: Policy
    least_saving: int = 1
    """The fold is dropped if it turns out to save fewer tokens."""
    is_free: bool = False
    """Rewriting the prompt costs nothing extra."""


@dataclass
class Planner:
    transcript: Transcript
    policy: Policy
    terms: CacheTerms
    cold: bool
    voids_thinking: bool

    def plan(self, layout: Layout, limit: int) -> Plan | None:
        sizes = tally(self.transcript, layout.entries)
        if sizes.evidence + sizes.said < 2 * _FEW_TOKENS or sizes.size < layout.weighed * _GROWTH:
            return None
        policy = self.policy.within(limit - sizes.speech)
        is_uncached = self.terms.write - self.terms.reread <= self.terms.write * _NEARLY_FREE
        if self.cold or is_uncached:
            return self._free(sizes, policy)
        return self._paid(layout, sizes, policy) if sizes.size >= policy.start else None

    def _free(self, sizes: Tally, policy: Policy) -> Plan | None:
        """The prompt is paid for in full anyway. A small view loses only what is superseded. A larger one loses
        more, which is no cheaper to fetch again than after any other fold, so it must save as much."""
        is_small = sizes.size < policy.start
        if is_small and self._disruption() > 1:
            return None
        chosen = replace(self.policy, working=self.policy.start, only_tidies=True) if is_small else self.policy
        least = max(int(sizes.size * (_LEAST_TIDYING if is_small else _LEAST_SAVING)), _FEW_TOKENS)
        return Plan("cold cache" if self.cold else "saving", chosen, least, is_free=True)

    def _paid(self, layout: Layout, sizes: Tally, policy: Policy) -> Plan | None:
        """Nobody knows how long a conversation will go on. So, as in renting skis, the fold is bought once
        keeping the surplus has cost as much as the rewrite would."""
        transcript, terms = self.transcript, self.terms
        last_step = sum(message.tokens for message in transcript.messages[transcript.steps[-1].start :])
        summary = min((len(transcript.steps) - transcript.step_number(sizes.noted)) * _SUMMARY_PER_STEP, policy.deeds)
        kept = policy.standing + policy.excerpts_beside(sizes.said) + max(policy.recent, min(last_step, sizes.evidence))
        saving = sizes.evidence + max(sizes.said - policy.most_words, 0) - kept - summary
        rent = saving * terms.reread * (len(transcript.steps) - layout.folded_at) / 2
        cost = (kept + summary) * (terms.write - terms.reread) * policy.patience * self._disruption()
        if saving < sizes.size * _LEAST_SAVING or rent < cost:
            return None
        return Plan("saving", self.policy, saving // 2)

    def _disruption(self) -> float:
        """Between tasks the model has least in hand. Within one, a fold may also cost it its train of thought."""
        transcript = self.transcript
        if transcript.is_speech(len(transcript.messages) - 1):
            return _AT_NEW_REQUEST
        thinks = transcript.messages[transcript.steps[-1].start].thinking is not None
        return _LOST_THINKING if thinks and self.voids_thinking else 1
