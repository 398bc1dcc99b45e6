"""Decide whether to fold now: because it pays, or because the model asked.

`ctx_compress` only answers, with a reference to the steps. The next call finds that reference in the history and folds.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ctxfold.engine.folding.policy import Policy
from ctxfold.history.actions.context_tools import Compress, parsed
from ctxfold.history.layout.entries import Layout
from ctxfold.history.layout.tally import Tally, tally
from ctxfold.history.transcript import references
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.transcript import Step, Transcript
from ctxfold.providers.prices import CacheTerms

Reason = Literal["budget", "requested", "cold cache", "saving", "more room"]

_SUMMARY_PER_STEP = 45  # tokens
_LEAST_SAVING = 0.2  # of the view
_LEAST_TIDYING = 0.1
_FEW_TOKENS = 1_500
_GROWTH = 1.2  # of the view, between two tries at a fold that may turn out to save too little
_LEAST_GAP = 4  # steps. A small budget or large results reach any share of the view within a call or two.
_NEARLY_FREE = 0.2  # of the price of a write
_AT_RISK = 0.01  # of the bill so far
# Factors on the cost of a fold.
_AT_NEW_REQUEST = 0.4
_LOST_THINKING = 1.5

REMINDER = (
    "[ctxfold: older steps are about to be folded into a summary. To keep what you have learned, call ctx_compress "
    "with your own notes. Otherwise just carry on; do not mention this.]"
)

_STEPS = re.compile(r"\bs(\d{1,9})(?:-(\d{1,9}))?[a-z]{3}\b")
_OLD_ANSWER = re.compile(r"Steps (\d{1,9})-(\d{1,9}) are folded\. Your notes stay in view, and")  # version 0.1
_ANSWER_WITHIN = 400  # characters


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
        if layout.folded_at and len(self.transcript.steps) - layout.folded_at < _LEAST_GAP:
            return None
        room = limit - sizes.speech
        policy = self.policy.within(room, limit)
        is_small = sizes.size < policy.start
        if not self.cold and self.terms.write - self.terms.reread > self.terms.write * _NEARLY_FREE:
            return None if is_small else self._paid_fold(layout, sizes, policy)
        # The prompt is paid for in full anyway. A small view loses only what is superseded. A larger one loses more,
        # which is as dear to fetch again as after any fold, so it must save as much.
        if is_small and self._disruption() > 1:
            return None
        chosen = replace(policy, working=room, actions=room, words=room, only_tidies=True) if is_small else self.policy
        least = max(int(sizes.size * (_LEAST_TIDYING if is_small else _LEAST_SAVING)), _FEW_TOKENS)
        return Plan("cold cache" if self.cold else "saving", chosen, least, is_free=True)

    def _paid_fold(self, layout: Layout, sizes: Tally, policy: Policy) -> Plan | None:
        """The plan for a warm cache: fold once rereading the surplus has cost as much as the rewrite would. Nobody
        knows how long a conversation will go on, so this is the rule of the ski rental problem."""
        transcript, terms = self.transcript, self.terms
        last_step = sum(message.tokens for message in transcript.messages[transcript.steps[-1].start :])
        summary = min((len(transcript.steps) - transcript.step_number(sizes.noted)) * _SUMMARY_PER_STEP, policy.actions)
        recent = max(policy.recent, min(last_step, sizes.evidence))
        kept = recent + policy.latest_state + policy.excerpts_beside(sizes.said)
        saving = sizes.evidence + max(sizes.said - policy.most_words, 0) - kept - summary
        rent = saving * terms.reread * (len(transcript.steps) - layout.folded_at) / 2
        rewrite = (sizes.size - saving - sizes.opening) * (terms.write - terms.reread)
        is_due = saving >= sizes.size * _LEAST_SAVING and rent >= rewrite * policy.patience * self._disruption()
        is_worth_it = is_due and rewrite <= self._affordable(layout, sizes)
        return Plan("saving", self.policy, saving // 2) if is_worth_it else None

    def _affordable(self, layout: Layout, sizes: Tally) -> float:
        """The most that a rewrite may cost: what has been saved so far, and a small share of what has been spent. Any
        call can be the last, and the conversation must not end dearer than it would have without us."""
        terms, steps = self.terms, len(self.transcript.steps)
        shortened = sizes.filtered + sizes.deduplicated
        saved = shortened * terms.write + (shortened * steps - sizes.shortened_by_step) * terms.reread
        if layout.folded_at:
            folded = self.transcript.tokens - sizes.size - shortened
            saved += folded * terms.reread * (steps - layout.folded_at) - layout.weighed * (terms.write - terms.reread)
        return saved + _AT_RISK * self.transcript.tokens * (terms.write + terms.reread * steps / 2)

    def _disruption(self) -> float:
        """A factor on a fold's cost: lower between tasks, and higher if the model would lose its thinking."""
        transcript = self.transcript
        if transcript.is_speech(len(transcript.messages) - 1):
            return _AT_NEW_REQUEST
        thinks = transcript.messages[transcript.steps[-1].start].thinking is not None
        return _LOST_THINKING if thinks and self.voids_thinking else 1


def acceptance(transcript: Transcript, first: int, last: int) -> str:
    """The answer to `ctx_compress`, in which `requested_in` later finds the steps."""
    ref = references.of_steps(transcript, first, last)
    return f"Steps {first}-{last} are folded. Your notes stay in view. Exact text: ctx_decompress ref={ref}"


def requested_in(steps: Iterable[Step]) -> set[int]:
    return {number for step in steps for exchange in step.exchanges for number in _accepted(exchange)}


def summary_written_in(exchange: Exchange) -> str:
    arguments = parsed(Compress, exchange.call.arguments) if _accepted(exchange) else None
    return arguments.notes if isinstance(arguments, Compress) else ""


def _accepted(exchange: Exchange) -> range:
    answer = exchange.result.text[:_ANSWER_WITHIN] if exchange.call.name == Compress.name else ""
    found = _STEPS.search(answer) or _OLD_ANSWER.search(answer)
    return range(int(found[1]), min(int(found[2] or found[1]) + 1, exchange.step)) if found else range(0)
