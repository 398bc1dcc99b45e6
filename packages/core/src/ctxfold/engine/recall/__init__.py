"""One call's recall: the last turn's block goes, room is made for this turn's, and it joins the user's message."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ctxfold.caches import cached_property, replace
from ctxfold.engine.arrival.admission import Admission
from ctxfold.engine.folding.policy import room_beside_speech
from ctxfold.engine.recall.question import Question, question_in
from ctxfold.engine.recall.tail import in_last_result, recalled_results
from ctxfold.history.layout.entries import Entry, Layout, Recalled, Shown, shows_thinking
from ctxfold.history.layout.tally import tally
from ctxfold.providers.models import Model
from ctxfold.text import signs

if TYPE_CHECKING:
    from ctxfold.engine.recall.passages import PassageSearch

_MOST = 4_000  # tokens
_MOST_TO_STAY = 800
_ENOUGH = 0.8  # of what a match deserves; with that much free, no fold is made for the rest
_NEAR_THE_END = 60  # entries
_RECENT = 4
_LONGEST_TURN = 40  # messages; later, the agent has drawn from the block what it needs


@dataclass
class Recalling:
    admission: Admission
    model: Model
    cold: bool

    def __post_init__(self) -> None:
        self._transcript = self.admission.transcript
        self._is_on = self.admission.settings.recall == "auto"

    def released(self, before: Layout) -> Layout:
        """Without the blocks of earlier messages, where little that is cached follows them and no thinking is bound."""
        transcript, entries = self._transcript, before.entries
        has_new_turn = any(map(transcript.is_speech, range(before.position, len(transcript.messages))))
        for place in range(len(entries) - 1, max(len(entries) - _NEAR_THE_END, 0), -1) if before.folded_at else ():
            if isinstance(block := entries[place], Recalled):
                cached = sum(entry.size(transcript) for entry in entries[place + 1 :])
                is_free = has_new_turn and (self.cold or cached <= block.tokens)
                # Its message may have been a tail that the client has since dropped.
                if block.index >= before.position or (is_free and not self._binds(entries[place:], before.position)):
                    entries = (*entries[:place], *entries[place + 1 :])
        return before if entries is before.entries else replace(before, entries=entries)

    def room_to_make(self, layout: Layout, limit: int, start: int, is_folding: bool) -> int:
        """The tokens that a fold should leave free for the block. 0 if that is no reason for one."""
        if not (is_folding or (layout.folded_at and self._is_new(start))) or self._recall is None:
            return 0
        entries = layout.entries[-_RECENT:] if is_folding else layout.entries
        wanted = self._recall.wanted(entries, self._most(limit))
        if data := self._results(layout, limit // 4):
            wanted = min(wanted + data.tokens * 2, limit // 2)
        is_worth_a_fold = not (self._would_stay and self.admission.tools)
        is_tight = limit - tally(self._transcript, layout.entries).size < wanted * _ENOUGH
        if not (is_folding or (is_tight and is_worth_a_fold)):
            return 0
        return min(wanted, room_beside_speech(self._transcript, layout, limit))

    def added(self, layout: Layout, limit: int, start: int) -> Layout:
        """Only to a message from `start` on, since those before it have been sent."""
        transcript, entries = self._transcript, layout.entries
        if not (layout.folded_at and self._is_new(start)) or self._recall is None:
            return layout
        index = self._recall.question.index
        asked = next((one for one in reversed(entries) if isinstance(one, Shown) and one.index == index), None)
        if asked is None or any(isinstance(entry, Recalled) for entry in entries[entries.index(asked) :]):
            return layout
        if data := self._results(layout, min(limit // 4, limit - tally(transcript, entries).size)):
            layout = in_last_result(data, self.admission, layout)
        entries, place = layout.entries, layout.entries.index(asked)
        room = min(self._recall.wanted(entries, self._most(limit)), limit - tally(transcript, entries).size)
        block = self._recall.block(layout, room, self.admission.tools) if room > 0 else None
        return replace(layout, entries=(*entries[: place + 1], block, *entries[place + 1 :])) if block else layout

    def _is_new(self, start: int) -> bool:
        if not any(map(self._transcript.is_speech, range(len(self._transcript.messages) - 1, start - 1, -1))):
            return False  # as in most calls of an agent, whose question then need not be read
        return self._question is not None and self._question.index >= start

    def _results(self, layout: Layout, room: int) -> Recalled | None:
        """A model with the context tools is told where they are instead."""
        if self.admission.tools or self._question is None or not tally(self._transcript, layout.entries).frames:
            return None
        if self._binds(layout.entries, layout.position):
            return None
        return recalled_results(self._transcript, layout, self._question.index, room)

    @cached_property
    def _question(self) -> Question | None:
        """That of the turn under way. Of several messages in a row, the last that asks: others may be a client's."""
        transcript = self._transcript
        spoken: list[int] = []
        for index in range(len(transcript.messages) - 1, max(len(transcript.messages) - _LONGEST_TURN, -1), -1):
            step = transcript.steps[transcript.step_number(index) - 1] if transcript.steps else None
            if transcript.is_speech(index):
                spoken.append(index)
            elif step and step.start <= index < step.end and (spoken or not step.exchanges):
                break
        index = next((at for at in spoken if signs.asks(transcript.messages[at].text)), spoken[0] if spoken else 0)
        if not (self._is_on and transcript.step_number(index) and spoken and transcript.takes_text(index)):
            return None
        return question_in(transcript, index)

    @cached_property
    def _recall(self) -> "PassageSearch | None":
        if self._question is None:
            return None
        # They load NumPy, which a program without long conversations never needs.
        from ctxfold.engine.recall.passages import PassageSearch

        return PassageSearch(self._transcript, self._question, self.admission.settings)

    @cached_property
    def _would_stay(self) -> bool:
        """Whether many steps or bound thinking are likely to follow the block, so that it is paid for until a fold."""
        steps = self._transcript.steps[-12:]
        thinks = self._transcript.messages[steps[-1].start].thinking is not None
        return (thinks and self.model.voids_thinking) or sum(bool(step.exchanges) for step in steps) > len(steps) * 0.7

    def _most(self, limit: int) -> int:
        return min(limit // 4, _MOST_TO_STAY) if self._would_stay else min(limit // 2, _MOST)

    def _binds(self, entries: Sequence[Entry], position: int) -> bool:
        """Whether thinking among these entries, or in the messages after them, is signed over what precedes it."""
        later = map(Shown, range(position, len(self._transcript.messages)))
        return self.model.voids_thinking and shows_thinking((*entries, *later), self._transcript)
