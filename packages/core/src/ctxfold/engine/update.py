"""Extends a layout over the messages that are new, and folds it if that is due."""

import logging
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ctxfold.caches import replace
from ctxfold.engine.arrival.admission import Admission, Retirement
from ctxfold.engine.folding.fold import FoldBuilder, memories_in
from ctxfold.engine.folding.planner import REMINDER, Plan, Planner, Reason, requested_in
from ctxfold.engine.folding.policy import least_page, page_size, policy_for, roomy_limit
from ctxfold.engine.folding.speech import is_fixed
from ctxfold.engine.folding.summarizer import summarized
from ctxfold.engine.recall import Recalling
from ctxfold.history.layout.entries import Entry, Layout, Recalled, Shown
from ctxfold.history.layout.tally import is_step_part, tally
from ctxfold.memory.injection import Recall
from ctxfold.providers.models import Model
from ctxfold.providers.prices import CacheTerms
from ctxfold.text import tokens

_MORE_ROOM = 1.25
_LEGACY_ROOM = 4  # a stored layout may lack its limit, which was then at most so many times its size

_log = logging.getLogger("ctxfold")


@dataclass
class LayoutUpdate:
    admission: Admission
    limit: int
    """Tokens for the messages and the opening memory."""
    ceiling: int
    """The same, up to the model's window or a budget that the user set. Only this can force a loss."""
    model: Model
    prefix: str
    terms: CacheTerms
    cold: bool
    recall: Callable[[int, frozenset[str]], Recall]

    start: int = 0
    reason: Reason | None = None
    summarizer_tokens: tuple[int, int] = (0, 0)

    def __post_init__(self) -> None:
        self._transcript = self.admission.transcript
        self._settings = self.admission.settings
        self._policy = policy_for(self._settings.preset, self.admission.tools)
        self._must_fold = False
        self.recalling = Recalling(self.admission, self.model, self.cold)
        self.retirement = Retirement(self.admission, self.terms, self.model)

    def over(self, before: Layout) -> Layout:
        """`before` itself if there is nothing to change."""
        transcript = self._transcript
        if not transcript.steps and before.position and self._is_outdated(before):
            before = Layout(folds=before.folds + 1)
        self.start = before.position
        is_retry, recalling = before.position == len(transcript.messages), self.recalling
        if self._has_more_room(before, is_retry):
            layout = self._unfolded(before)
        else:
            layout = before if is_retry else self._retired(self._extended(recalling.released(before)), before.position)
        size, limit = self._size(layout), self._limit(layout)
        limit = self._attainable(layout, limit) if size > limit else limit
        is_forced = size > limit or self._must_fold
        spare = recalling.room_to_make(layout, limit, before.position, is_forced)
        new_steps = transcript.steps[max(transcript.step_number(before.position) - 1, 0) :]
        requested = requested_in(step for step in new_steps if step.end > before.position)
        if requested and self.admission.tools and not self._must_fold:
            layout = replace(self._folded(layout, Plan("requested", self._policy), limit, requested), reminded=False)
        elif is_forced or spare:
            layout = self._folded(layout, Plan("budget", self._policy), limit, spare=spare)
        elif self.admission.tools and transcript.steps and not is_retry:
            layout = self._planned(layout, size, limit)
        if not self.reason:
            layout = self._without_stale_thinking(layout, before.position)
        return recalling.added(layout, min(limit, self._limit(layout)), 0 if self.reason else before.position)

    def _has_more_room(self, before: Layout, is_retry: bool) -> bool:
        """A model that can fetch what was folded gets a repeated request as it was sent."""
        forced_at = before.forced_at or (before.lost and before.weighed * _LEGACY_ROOM)
        return 0 < forced_at * _MORE_ROOM <= self.limit and not (is_retry and self.admission.tools)

    def _unfolded(self, before: Layout) -> Layout:
        """Every message is decided afresh. Memory that came with one stays, and thinking that is void goes."""
        layout = self._extended(Layout(), Recall(before.preamble, before.recalled))
        memories = memories_in(before.entries)
        entries = (
            replace(entry, memory=memories.get(entry.index, "") if self._transcript.takes_text(entry.index) else "")
            for entry in layout.entries
            if isinstance(entry, Shown)
        )
        self.reason = "more room"
        layout = replace(layout, days=before.days, tool_choice=before.tool_choice, folds=before.folds)
        return layout.rewritten(self._transcript, entries, drop_thinking=self.model.voids_thinking)

    def _retired(self, layout: Layout, sent: int) -> Layout:
        return layout if self._must_fold else self.retirement.applied(layout, 0 if self.cold else sent, self.limit // 2)

    def _is_outdated(self, opening: Layout) -> bool:
        """Every conversation that opens with these words shares the layout, and each gets today's memory."""
        if opening.position < len(self._transcript.messages):
            return True
        today = self.recall(0, frozenset())
        return today.text != opening.preamble or not today.keys <= opening.recalled

    def _limit(self, layout: Layout) -> int:
        speech, preamble = tally(self._transcript, layout.entries).speech, tokens.count_remembered(layout.preamble)
        return roomy_limit(self.limit - preamble, self.ceiling - preamble, speech)

    def _attainable(self, layout: Layout, limit: int) -> int:
        """System messages and the newest user message go whole, and so does a page of the newest result. If they
        alone break the budget, starving the rest would not mend it."""
        transcript = self._transcript
        shown = [entry for entry in layout.entries if isinstance(entry, Shown)]
        whole = [entry for entry in shown if is_fixed(entry, transcript)]
        whole += [entry for entry in shown if transcript.is_speech(entry.index)][-1:]
        size, budget = sum(entry.size(transcript) for entry in whole), self._settings.budget
        results = [exchange.result.tokens for step in transcript.steps[-1:] for exchange in step.exchanges]
        needed = size + (min(sum(results), least_page(limit)) + min(budget // 50, 200) if results else 0)
        if needed <= limit + budget // 25:  # the limit has a margin
            return max(needed, limit)
        return max(min(size + budget // 3, int((self.model.window or size + budget) * 0.9)), needed)

    def _size(self, layout: Layout) -> int:
        return tally(self._transcript, layout.entries).size

    def _planned(self, layout: Layout, size: int, limit: int) -> Layout:
        planner = Planner(self._transcript, self._policy, self.terms, self.cold, self.model.voids_thinking)
        plan = planner.plan(layout, limit)
        if plan is None:
            return layout
        reminded = None if plan.is_free else self._reminded(layout, limit - size)
        return reminded or self._folded(layout, plan, limit)

    def _extended(self, before: Layout, recalled: Recall | None = None) -> Layout:
        transcript = self._transcript
        start, end = before.position, len(transcript.messages)
        recalled = recalled or self.recall(start, before.recalled)
        preamble = before.preamble if start else recalled.text
        entries: list[Entry] = list(before.entries)
        room = self.limit - tokens.count_remembered(preamble) - tally(transcript, entries).speech
        room = max(room, self._settings.budget // 4)
        # Of a long history met for the first time, only the end can stay in view; the rest need not be filtered.
        first, size = end, 0
        while first > start and size < 2 * self._settings.budget:
            first -= 1
            size += transcript.messages[first].tokens
        self._must_fold = first > start
        entries += map(Shown, range(start, first))
        for index in range(first, end):
            visible = entries[first - start + len(before.entries) :] if self._must_fold else entries
            # A page is a loss to a model without tools, so there only a fold cuts one.
            page = page_size(transcript, index, room) if self.admission.tools else sys.maxsize
            entries.append(self.admission.admit(index, visible, page))
        keys = frozenset() if start and recalled.text else recalled.keys
        if start and recalled.text and isinstance(last := entries[-1], Shown) and transcript.takes_text(last.index):
            entries[-1], keys = replace(last, memory=recalled.text), recalled.keys
        keys |= before.recalled
        return replace(
            before, position=end, entries=tuple(entries), preamble=preamble, recalled=keys, prefix=self.prefix
        )

    def _reminded(self, layout: Layout, room: int) -> Layout | None:
        """A model that ignores the reminder is not reminded again."""
        last = layout.entries[-1]
        if layout.reminded or not is_step_part(last, self._transcript) or not self._transcript.takes_text(last.index):
            return None
        last = replace(last, reminder=REMINDER)
        return (
            replace(layout, entries=(*layout.entries[:-1], last), reminded=True)
            if last.reminder_tokens < room
            else None
        )

    def _folded(
        self, layout: Layout, plan: Plan, limit: int, requested: Collection[int] = (), spare: int = 0
    ) -> Layout:
        """`spare` tokens of the limit are left free."""
        ceiling = max(self.ceiling - tokens.count_remembered(layout.preamble), limit)
        builder = FoldBuilder(
            self.admission, plan.policy, limit - spare, ceiling - spare, self.model.voids_thinking, spare
        )
        folded = builder.fold(layout, requested)
        size, limit = self._size(folded), builder.limit
        saving = self._size(layout) - size
        if saving < plan.least_saving and not requested:
            return layout if plan.reason == "budget" else replace(layout, weighed=size + saving)
        forced_at = self.limit if plan.reason == "budget" else folded.forced_at
        self.reason, folded = plan.reason, replace(folded, weighed=size, forced_at=forced_at)
        saving -= sum(entry.tokens for entry in layout.entries if isinstance(entry, Recalled))
        if not self.admission.tools and saving > 0:
            folded = replace(folded, lost=folded.lost + saving)
            if not self._settings.observe:
                _log.warning("ctxfold left out %d tokens to fit, and the model has no tool to fetch them back", saving)
        if requested or self._settings.observe or plan.policy.only_tidies:
            return folded
        written = summarized(self.admission, layout, folded, limit - size)
        self.summarizer_tokens = written.input_tokens, written.output_tokens
        return written.layout if self._size(written.layout) <= max(limit, size) else folded

    def _without_stale_thinking(self, layout: Layout, known: int) -> Layout:
        """Only the reply to a recorded view is known to be signed over what we send. If another has thinking and
        the view differs from the history, all thinking goes."""
        transcript = self._transcript
        steps = transcript.steps[transcript.step_number(known) :] if self.model.voids_thinking else ()
        if all(message.thinking is None for step in steps for message in transcript.messages[step.start : step.end]):
            return layout
        untouched = sum(isinstance(entry, Shown) and entry.is_untouched for entry in layout.entries)
        if untouched == layout.position and not (layout.preamble or self.admission.tools):
            return layout
        return layout.rewritten(transcript, layout.entries, drop_thinking=True)
