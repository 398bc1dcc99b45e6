"""Brings back folded text that the model is about to miss. Models seldom fetch it unprompted.

What was said joins the user's new message, as a block that the next turn drops. What tools gave must not speak as the
user, so it joins the newest result, where it costs no cache, and is stored with that result like any edit.
"""

from collections.abc import Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING

from ctxfold.caches import cached_property, replace
from ctxfold.engine.arrival.admission import Admission
from ctxfold.engine.folding.policy import room_beside_speech
from ctxfold.engine.recall.seen import SeenText, for_failed_edit, for_result, for_speech
from ctxfold.history.actions.envelope import unwrap
from ctxfold.history.actions.files import looks_like_json
from ctxfold.history.layout.entries import Entry, Frame, Layout, Recalled, Shown, Written, shows_thinking
from ctxfold.history.layout.tally import tally
from ctxfold.history.transcript.exchange import Exchange
from ctxfold.history.transcript.search import Question, question_in
from ctxfold.providers.models import Model
from ctxfold.text import signs, tokens
from ctxfold.text.markers import pointer

if TYPE_CHECKING:
    from ctxfold.engine.recall.passages import PassageSearch

_MOST = 4_000  # tokens
_MOST_TO_STAY = 800
_ENOUGH = 0.8  # of what a match deserves; with that much free, no fold is made for the rest
_NEAR_THE_END = 60  # entries
_RECENT = 4
_LONGEST_TURN = 40  # messages; later, the agent has drawn from the block what it needs
_FOR_AN_EDIT = 2_000  # tokens
_FOR_A_NAME = 800
_MOST_POINTERS = 4
_END_TOKENS = 20
_END = "[Brought back: end]"


class Recalling:
    """One call's recall. A `limit` is for the view's tokens, and messages from `start` on have not been sent yet."""

    def __init__(self, admission: Admission, model: Model, cold: bool) -> None:
        self._admission, self._model, self._cold = admission, model, cold
        self._transcript, self._tools = admission.transcript, admission.tools
        self._is_on = admission.settings.recall == "auto"

    def released(self, before: Layout) -> Layout:
        """Without the blocks of earlier messages, where little that is cached follows them and no thinking is bound."""
        transcript, entries = self._transcript, before.entries
        for place in range(len(entries) - 1, max(len(entries) - _NEAR_THE_END, 0), -1) if before.folded_at else ():
            if isinstance(block := entries[place], Recalled):
                cached = sum(entry.size(transcript) for entry in entries[place + 1 :])
                is_free = self._last_speech(before.position) and (self._cold or cached <= block.tokens)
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
        is_worth_a_fold = not (self._would_stay and self._tools)
        is_tight = self._room(layout, limit) < wanted * _ENOUGH
        if not (is_folding or (is_tight and is_worth_a_fold)):
            return 0
        return min(wanted, room_beside_speech(self._transcript, layout, limit))

    def added(self, layout: Layout, limit: int, start: int) -> Layout:
        """With this turn's block."""
        if not (layout.folded_at and self._is_new(start) and self._question and self._recall):
            return layout
        asked, entries = _entry_at(layout, self._question.index), layout.entries
        if asked is None or any(isinstance(entry, Recalled) for entry in entries[entries.index(asked) :]):
            return layout
        if data := self._results(layout, min(limit // 4, self._room(layout, limit))):
            layout = self._in_last_result(data, layout)
        room = min(self._recall.wanted(layout.entries, self._most(limit)), self._room(layout, limit))
        block = self._recall.block(layout, room, self._tools) if room > 0 else None
        return _with(layout, asked, asked, block) if block else layout

    def with_missed_text(self, layout: Layout, start: int, limit: int) -> Layout:
        """With the folded text that the new results point to, and references to what the user names."""
        if not self._transcript.steps:
            return layout
        step, limit = self._transcript.steps[-1], limit - tokens.count_remembered(layout.preamble)
        for exchange in step.exchanges:
            if exchange.index >= start and self._takes_text(exchange):
                layout = self._added_to(exchange, layout, limit)
        spoken = self._last_speech(max(step.end, start)) if layout.folded_at and self._is_on and self._tools else []
        return self._pointed_out(spoken[0], layout, limit) if spoken else layout

    def _added_to(self, exchange: Exchange, layout: Layout, limit: int) -> Layout:
        is_failed_edit = exchange.kind == "edit" and not exchange.confirmed
        if not (layout.folded_at or is_failed_edit) or (entry := _entry_at(layout, exchange.index)) is None:
            return layout
        seen, shown = SeenText(self._transcript, layout), dict(entry.results).get(exchange.slot, exchange.result.text)
        envelope = unwrap(shown)
        if is_failed_edit:
            passages, allowance = for_failed_edit(exchange, seen), _FOR_AN_EDIT
        elif looks_like_json(shown):  # it must stay parseable
            return layout
        else:
            asked = (for_speech(at, seen) for at in self._speech_around(exchange))
            passages, allowance = chain(*asked, for_result(exchange, envelope.body, seen)), _FOR_A_NAME
        missed = seen.missed(passages, min(allowance, self._room(layout, limit) // 2), self._tools)
        if not (texts := [text for _, text in missed]):
            return layout
        addition = "\n".join(["\n", *texts, _END])
        text = shown + addition if envelope.escaped else envelope.wrap(envelope.body + addition)
        used = tokens.count(text) - tokens.count(shown)
        results = tuple({**dict(entry.results), exchange.slot: text}.items())
        return _with(layout, entry, replace(entry, results=results, added=entry.added + used))

    def _pointed_out(self, index: int, layout: Layout, limit: int) -> Layout:
        """Add references to a user's message. The next result brings their text."""
        if not (entry := _entry_at(layout, index)) or not self._transcript.takes_text(index):
            return layout
        seen = SeenText(self._transcript, layout)
        refs = dict(islice(seen.missed(for_speech(index, seen), _FOR_A_NAME, tools=True), _MOST_POINTERS))
        note = f"[ctxfold: text that bears on this message is folded. See {pointer(' or '.join(refs), tools=True)}]"
        if not refs or tokens.count(note) >= self._room(layout, limit):
            return layout
        return _with(layout, entry, replace(entry, reminder="\n".join(filter(None, [entry.reminder, note]))))

    def _results(self, layout: Layout, room: int) -> Recalled | None:
        """What tools gave on the question's subject. A model with the context tools is told where it is instead."""
        if self._tools or self._question is None or not tally(self._transcript, layout.entries).frames:
            return None
        if self._binds(layout.entries, layout.position):
            return None
        seen, index = SeenText(self._transcript, layout), self._question.index
        missed = seen.missed(for_speech(index, seen), min(room - _END_TOKENS, _FOR_A_NAME), tools=False)
        texts = [text for _, text in missed]
        return Recalled("\n".join([*texts, _END]), index, is_data=True, joined=True) if texts else None

    def _in_last_result(self, block: Recalled, layout: Layout) -> Layout:
        entries = layout.entries
        place = next(at for at in reversed(range(len(entries))) if self._holds_data(entries[at]))
        while place + 1 < len(entries) and not isinstance(following := entries[place + 1], Frame) and following.joined:
            place += 1
        entries = (*entries[: place + 1], block, *entries[place + 1 :])
        return layout.rewritten(self._transcript, entries, drop_thinking=False)

    def _holds_data(self, entry: Entry) -> bool:
        if isinstance(entry, Written) or not (exchanges := self._transcript.exchanges_at(entry.index)):
            return False
        if isinstance(entry, Frame):
            return True
        is_closed = entry.words_only or entry.screenshots or looks_like_json(exchanges[-1].result.text)
        return not is_closed and self._takes_text(exchanges[-1])

    def _takes_text(self, exchange: Exchange) -> bool:
        if exchange.kind in ("context", "skill") or exchange.result.exact or exchange.is_users_answer:
            return False
        return self._transcript.takes_text(exchange.index) and not self._admission.is_protected(exchange)

    def _speech_around(self, exchange: Exchange) -> list[int]:
        """The user's messages just after and just before a step, if this is the step's last result."""
        steps = self._transcript.steps
        if not self._is_on or len(steps) == 1 or exchange is not steps[-1].exchanges[-1]:
            return []
        return self._last_speech(steps[-1].end) + self._last_speech(steps[-2].end, steps[-1].start)

    def _last_speech(self, start: int, end: int | None = None) -> list[int]:
        """The last of these messages that is the user's own, if there is one."""
        newest_first = reversed(range(len(self._transcript.messages))[start:end])
        return list(islice(filter(self._transcript.is_speech, newest_first), 1))

    def _room(self, layout: Layout, limit: int) -> int:
        return limit - tally(self._transcript, layout.entries).size

    def _is_new(self, start: int) -> bool:
        """Most calls of an agent have no new speech, and its question then need not be read."""
        return bool(self._last_speech(start) and self._question and self._question.index >= start)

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

        return PassageSearch(self._transcript, self._question, self._admission.settings)

    @cached_property
    def _would_stay(self) -> bool:
        """Whether many steps or bound thinking are likely to follow the block, so that it is paid for until a fold."""
        steps = self._transcript.steps[-12:]
        thinks = self._transcript.messages[steps[-1].start].thinking is not None
        return (thinks and self._model.voids_thinking) or sum(bool(step.exchanges) for step in steps) > len(steps) * 0.7

    def _most(self, limit: int) -> int:
        return min(limit // 4, _MOST_TO_STAY) if self._would_stay else min(limit // 2, _MOST)

    def _binds(self, entries: Sequence[Entry], position: int) -> bool:
        """Whether thinking among these entries, or in the messages after them, is signed over what precedes it."""
        later = map(Shown, range(position, len(self._transcript.messages)))
        return self._model.voids_thinking and shows_thinking((*entries, *later), self._transcript)


def _entry_at(layout: Layout, index: int) -> Shown | None:
    for entry in reversed(layout.entries):
        if isinstance(entry, Shown) and entry.index <= index:
            return entry if entry.index == index and not entry.words_only else None
    return None


def _with(layout: Layout, old: Entry, *new: Entry) -> Layout:
    place = layout.entries.index(old)
    return replace(layout, entries=(*layout.entries[:place], *new, *layout.entries[place + 1 :]))
