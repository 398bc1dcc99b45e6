"""Finds the layout that was last sent for a history, and records the next one.

A row holds either a whole layout or what one call changed in its parent's. Rows are keyed by the hash of all
the history that they cover, so forks, retries and other workers need no conversation id.

Some clients end each request with a note or passages that the next one drops. Its row is then never found again,
so a second row, the stem, holds the same layout without that tail.

A row also holds the sizes of its history and its view, so that a worker that is new to them counts only what follows.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from ctxfold.caches import replace
from ctxfold.errors import StoreError
from ctxfold.history.layout import changes
from ctxfold.history.layout.entries import Layout, Shown, Summary
from ctxfold.history.layout.tally import Tally, adopt_tally, tally
from ctxfold.history.transcript.transcript import Count, Transcript
from ctxfold.store.decisions import OPENING, Decisions, Head
from ctxfold.text import tokens

_STEM = "-stem"
_LIKELY_POSITIONS = 12  # the last call's row is mostly among so many, and a short query is faster
_POSITIONS_PER_QUERY = 64
_REPLAYED_PER_ENTRY = 3  # messages whose rows a new process reads, beyond which a whole layout is due


@dataclass(frozen=True)
class State:
    layout: Layout = field(default_factory=Layout)
    head: Head | None = None
    """Its row, or None if it is not in the store."""
    base: int = 0
    """The position of the whole layout that its row builds on."""
    conversation: str = ""
    """Groups rows that expire together. Empty until a reply tells this conversation from others that open alike."""
    used_at: float | None = None
    stem: "State | None" = None
    """The same without the history's tail, if this process stored that too."""


class Journal:
    def __init__(self, decisions: Decisions, transcript: Transcript, tools: bool) -> None:
        self._decisions = decisions
        self._transcript = transcript
        # Markers name the tools only where they exist, so each case has decisions of its own.
        self._suffix = "t" if tools else "p"

    def resume(self, known: State) -> State:
        """The newest state for the transcript. `known`, from this process, only saves reading."""
        low, high = max(known.layout.position, 1), len(self._transcript.messages)
        stride = 1
        while head := self._newest(low, high):
            if known.head and head[:2] == known.head[:2] and head.conversation == known.head.conversation:
                return replace(known, head=head, used_at=head.used_at)
            if known.head is None and head.position == known.layout.position:
                break
            if state := self._load(head, known):
                return state
            high, stride = head.position - stride, stride * 2  # a gap spoils all rows up to the next whole layout
        # A row that has gone was expired or erased, and so must what this process remembers of it.
        return self.resume(State()) if known.head else known

    def own(self, found: State) -> State:
        """A row that covers the newest reply is this call's first attempt, or an earlier conversation's that went
        the same way. If the call before has since been made with other memory, this one goes on from there."""
        steps, head = self._transcript.steps, found.head
        if not (steps and head):
            return found
        high = steps[-1].start if len(steps) > 1 else self._end_of_first_reply()
        if head.position <= high:
            return found
        earlier = self._newest(max(steps[-2:][0].start, 1), high)
        is_repeated = earlier is not None and earlier.used_at > head.used_at
        if earlier and (is_repeated or earlier.revision) and (state := self._load(earlier, State())):
            mine, theirs = state.layout, found.layout
            if mine.preamble != theirs.preamble or (is_repeated and mine.recalled != theirs.recalled):
                return State(mine, head, used_at=state.used_at)
        return found

    def reconciled(self, found: State, opening: Layout, now: float) -> State:
        """`found` is an earlier conversation's, with the same opening and the same reply. Nothing tells the two apart,
        so both go on with the memory that was last given for this opening."""
        steps, theirs = self._transcript.steps, found.layout
        head = self._decisions.newest([self._key(steps[0].start)]) if steps and steps[0].start else None
        newest = state.layout if head and (state := self._load(head, State())) else opening
        is_same = (newest.preamble, newest.recalled) == (theirs.preamble, theirs.recalled)
        return self.record(found, theirs if is_same else newest.with_raw_messages(self._transcript), now)

    def _end_of_first_reply(self) -> int:
        step, messages = self._transcript.steps[0], self._transcript.messages
        return next((at for at in range(step.start, step.end) if messages[at].role != "assistant"), step.end)

    def record(self, before: State, layout: Layout, now: float) -> State:
        """Store a layout, and return it or the one that another writer stored first."""
        key = self._key(layout.position)
        if layout is before.layout and before.head:
            self._decisions.touch(key, now)
            return replace(before, used_at=now)
        stem = None
        if self._transcript.steps and (shorter := self._stem(before, layout)):
            head, body = self._row(self._key(shorter.position) + _STEM, before, shorter, now)
            stem = State(shorter, head, body["base"], _owner(head), now) if self._decisions.add(head, body) else None
        head, body = self._row(key, before, layout, now)
        while not self._decisions.add(head, body):
            first = self._decisions.newest([key])
            if first is None:
                raise StoreError("The store refused a decision and holds none in its place")
            if state := self._load(first, before):
                return state
            head = head._replace(revision=first.revision + 1)
        return State(layout, head, body["base"], _owner(head), now, stem)

    def _row(self, key: str, before: State, layout: Layout, now: float) -> tuple[Head, dict[str, Any]]:
        revision = before.head.revision + 1 if before.head and before.head.key == key else 0
        conversation = before.conversation or (
            self._key(len(self._transcript.messages)) if self._transcript.steps else ""
        )
        is_far = layout.position - before.base > _REPLAYED_PER_ENTRY * len(layout.entries)
        may_build = before.conversation and not revision and not (is_far and layout.folds != before.layout.folds)
        if before.head and may_build and (change := changes.between(before.layout, layout)):
            body = {"parent": before.head[:2], "base": before.base, **change}
        else:
            body = {"parent": None, "base": layout.position, **changes.whole(layout)}
        body["sizes"] = self._sizes(layout)
        return Head(key, revision, conversation or OPENING + key, layout.position, now), body

    def _sizes(self, layout: Layout) -> tuple[bool, Count, list[int]]:
        transcript, end = self._transcript, layout.position
        is_open = transcript.messages[end - 1].role == "assistant"  # its step may yet become another kind
        view = [] if is_open else [*vars(tally(transcript, layout.entries)).values()]
        return tokens.is_exact(), transcript.count.plus(transcript.messages[end:], -1), view

    def _stem(self, before: State, layout: Layout) -> Layout | None:
        """Written only with a fold, or after a sign of such a client: an earlier call that left no row to follow."""
        transcript, known = self._transcript, before.layout.position
        end = transcript.tail_start()
        skipped = len(transcript.steps) - transcript.step_number(known - 1) > 1
        from_stem = before.head is not None and before.head.key.endswith(_STEM)
        if not (known < end < layout.position and (skipped or from_stem or layout.folds != before.layout.folds)):
            return None
        if any(isinstance(entry, Summary) and entry.end > end for entry in layout.entries):
            return None
        entries = tuple(entry for entry in layout.entries if not (isinstance(entry, Shown) and entry.index >= end))
        # Memory that arrives with a later call goes into its last message, which is in the tail.
        return replace(layout, position=end, entries=entries, recalled=(before.layout if known else layout).recalled)

    def _newest(self, low: int, high: int) -> Head | None:
        """The row that covers the most messages, between two positions. A stem never covers the whole history."""
        ends = [high, *range(high - _LIKELY_POSITIONS, low - 1, -_POSITIONS_PER_QUERY), low - 1]
        for end, before in pairwise(ends) if high >= low else ():
            positions = range(before + 1, end + 1)
            keys = [self._key(position) + kind for position in positions for kind in ("", _STEM)]
            if head := self._decisions.newest(keys[:-1] if end == len(self._transcript.messages) else keys):
                return head
        return None

    def _key(self, position: int) -> str:
        return self._transcript.hashes[position - 1] + self._suffix

    def _load(self, head: Head, known: State) -> State | None:
        """None if a row that it needs is missing or damaged."""
        try:
            newest = self._decisions.bodies(head.conversation, head.position, head.position)[head.key, head.revision]
            anchor = known.head if known.head and known.base == newest["base"] else None
            low = anchor.position if anchor else newest["base"]
            bodies = self._decisions.bodies(head.conversation, low, head.position - 1) if newest["parent"] else {}
            chain = [newest]
            while (parent := chain[-1]["parent"]) and not (anchor and tuple(parent) == anchor[:2]):
                if anchor and tuple(parent) not in bodies:
                    return self._load(head, State())
                chain.append(bodies.pop(tuple(parent)))
            layout = changes.applied(chain[::-1], known.layout if parent else Layout())
        except (KeyError, TypeError, ValueError):
            return None
        with suppress(KeyError, TypeError, ValueError):  # without them, everything is counted
            is_exact, count, sizes = newest["sizes"]
            if is_exact == tokens.is_exact() and self._transcript.adopt(Count(*count)) and sizes:
                adopt_tally(self._transcript, layout.entries, Tally(*sizes))
        return State(layout, head, newest["base"], _owner(head), head.used_at)


def _owner(head: Head) -> str:
    return "" if head.conversation.startswith(OPENING) else head.conversation
