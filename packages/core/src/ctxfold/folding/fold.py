"""Makes a fold: notes for old steps, then the working set, then the recent steps as they were."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ctxfold.arrival.admission import Admission
from ctxfold.folding.block import lines_of, new_notes
from ctxfold.folding.notes import notes_on
from ctxfold.folding.policy import Policy
from ctxfold.folding.speech import evicted
from ctxfold.folding.standing import standing_steps
from ctxfold.folding.tiers import merged, thinned
from ctxfold.folding.working_set import working_set
from ctxfold.layout.entries import Background, Entry, Layout, Shown, Summary, WorkingSet
from ctxfold.layout.tally import is_step_part, tally
from ctxfold.transcript.transcript import Step, Transcript

# Shares of the limit.
_SPEECH_FITS = 0.85
_SPEECH_AFTER_EVICTION = 0.5
_QUOTES = 0.3
_FULL = 0.9
_WHOLE_STEP = 0.7

_SMALLEST_PAGE = 120
_FEW_EXCERPTS = 2_000
_MOST_NEIGHBOURS = 12  # merging notes rewrites the start of the prompt, so it waits for a batch


def page_size(transcript: Transcript, index: int, room: int) -> int:
    """The most that a result may take. A step that nearly fills the room is cut down to half of it."""
    number = transcript.step_number(index)
    sizes = sorted(exchange.result.tokens for exchange in transcript.steps[number - 1].exchanges) if number else []
    if sum(sizes) <= room * _WHOLE_STEP:
        return max(room, _SMALLEST_PAGE)
    left = room // 2
    for place, size in enumerate(sizes):
        if size > (share := left // (len(sizes) - place)):
            return max(share, _SMALLEST_PAGE)
        left -= size
    return max(room // 2, _SMALLEST_PAGE)


@dataclass
class FoldBuilder:
    admission: Admission
    policy: Policy
    limit: int

    def __post_init__(self) -> None:
        self._transcript = self.admission.transcript

    def fold(self, layout: Layout, requested: Collection[int] = ()) -> Layout:
        """Fold the `requested` steps, or all but the recent ones; and more, if the limit needs it."""
        entries = [entry for entry in layout.entries if not isinstance(entry, WorkingSet)]
        last = len(self._transcript.steps)
        entries = self._fitted(self._noted(entries, requested or self._old_steps(entries)))
        if self._size(entries) > self.limit:
            entries = self._squeezed(self._noted(entries, range(last)))
        if self._size(entries) > self.limit and self._is_finished(self._transcript.steps[-1:]):
            entries = self._squeezed(self._noted(entries, [last]))
        most = self.policy.working
        if requested:  # the model wants room, and has written down what it needs
            kept = sum(entry.tokens for entry in layout.entries if isinstance(entry, WorkingSet))
            most = max(kept + (self._size(layout.entries) - kept - self._size(entries)) // 3, _FEW_EXCERPTS)
        entries = self._with_working_set(entries, most)
        return replace(layout, entries=tuple(entries), folds=layout.folds + 1, folded_at=last)

    def _size(self, entries: Sequence[Entry]) -> int:
        return tally(self._transcript, entries).size

    def _room(self, entries: Sequence[Entry]) -> int:
        return self.limit - tally(self._transcript, entries).speech

    def _is_finished(self, steps: Sequence[Step]) -> bool:
        return all(not step.unanswered for step in steps) and self._transcript.messages[-1].role != "assistant"

    def _old_steps(self, entries: Sequence[Entry]) -> set[int]:
        transcript = self._transcript
        policy = self.policy.within(max(self._room(entries), int(self.limit * (1 - _SPEECH_FITS))))
        sizes: Counter[int] = Counter()
        for entry in entries:
            if is_step_part(entry, transcript):
                sizes[transcript.step_number(entry.index)] += entry.size(transcript) + entry.deduplicated
        room = policy.recent
        while sizes and (sizes[newest := next(reversed(sizes))] <= room or newest == len(transcript.steps)):
            room -= sizes.pop(newest)
        return sizes.keys() - standing_steps(transcript, sizes, policy.standing)

    def _noted(self, entries: Sequence[Entry], numbers: Collection[int]) -> list[Entry]:
        """With notes in place of those steps. What people said between them stays where it was."""
        transcript = self._transcript
        quoted = {line.text for entry in entries if isinstance(entry, Summary) for line in lines_of(entry)}
        result: list[Entry] = []
        run: list[Step] = []
        done = 0

        def close_run() -> None:
            if run:
                lines = notes_on(transcript, run, quoted)
                result.append(new_notes(transcript, run[0].start, run[-1].end, lines, self.admission.tools))
                run.clear()

        for entry in entries:
            kept: Entry | None = entry
            if is_step_part(entry, transcript) and (number := transcript.step_number(entry.index)) in numbers:
                if number > done:
                    run.append(transcript.steps[number - 1])
                done = number
                message = transcript.messages[entry.index]
                if message.role == "tool" and (message.text.strip() or message.opaque):
                    kept = Shown(entry.index, memory=entry.memory, words_only=True)
                else:
                    kept = Background(entry.memory) if entry.memory else None
            if kept:
                close_run()
                result.append(kept)
        close_run()
        return result

    def _fitted(self, entries: list[Entry]) -> list[Entry]:
        prompt = sum(message.tokens for message in self._transcript.messages[: self._transcript.prompt_end])
        speech, limit = tally(self._transcript, entries).speech - prompt, self.limit - prompt
        if speech > limit * _SPEECH_FITS:
            entries = self._evicted(entries, speech - int(limit * _SPEECH_AFTER_EVICTION))
            entries = thinned(entries, int(limit * _QUOTES), quotes=True)
        room = self._room(entries)
        shorter = thinned(entries, self.policy.within(room).notes, quotes=False)
        neighbours = sum(isinstance(one, Summary) and isinstance(other, Summary) for one, other in pairwise(shorter))
        if shorter != entries or neighbours > _MOST_NEIGHBOURS:
            shorter = merged(self._transcript, shorter, self.admission.tools)
        return self._readmitted(shorter, room)

    def _squeezed(self, entries: list[Entry]) -> list[Entry]:
        """Give up, in turn and only while over the limit: notes, long results, people's words, memory, quotes."""
        entries = self._readmitted(thinned(entries, self.limit // 20, quotes=False), self._room(entries))
        if (surplus := self._size(entries) - self.limit) > 0:
            steps = [entry for entry in entries if is_step_part(entry, self._transcript)]
            calls = [entry for entry in steps if self._transcript.messages[entry.index].role == "assistant"]
            if self._size(calls) > self._room(entries) // 2 and self._is_finished(self._transcript.steps[-1:]):
                return entries  # a huge call goes before anybody's words do
            entries = self._evicted(entries, surplus + self.limit // 4)
        for quotes in (False, True):
            if self._size(entries) > self.limit:
                entries = [entry for entry in entries if not isinstance(entry, Background)]
                entries = merged(self._transcript, entries, self.admission.tools)
                bare = thinned(entries, 0, quotes=quotes)
                entries = thinned(entries, max(self.limit - self._size(bare), 0), quotes=quotes)
        return entries

    def _evicted(self, entries: list[Entry], surplus: int) -> list[Entry]:
        tools = self.admission.tools
        return merged(self._transcript, evicted(self._transcript, entries, surplus, tools), tools)

    def _readmitted(self, entries: Sequence[Entry], room: int) -> list[Entry]:
        """Steps that stay are decided afresh: their markers may point at folded text, and their thinking is void."""
        result: list[Entry] = []
        for entry in entries:
            if is_step_part(entry, self._transcript):
                fresh = self.admission.admit(entry.index, result, page_size(self._transcript, entry.index, room))
                thinks = self._transcript.messages[entry.index].thinking is not None
                entry = replace(fresh, memory=entry.memory, without_thinking=thinks)
            result.append(entry)
        return result

    def _with_working_set(self, entries: list[Entry], most: int) -> list[Entry]:
        transcript = self._transcript
        place = max((at for at, entry in enumerate(entries) if isinstance(entry, Summary)), default=None)
        free = int(self.limit * _FULL) - self._size(entries)
        allowance = min(self.policy.within(self._room(entries)).working, free, most)
        if place is None or allowance < 200:
            return entries
        shown = {transcript.step_number(entry.index) for entry in entries if is_step_part(entry, transcript)}
        until = max(transcript.step_number(entry.end - 1) for entry in entries if isinstance(entry, Summary))
        in_view = {line for source in self.admission.in_view(entries) for line in source.lines.bare}
        kept = working_set(
            transcript, lambda number: number not in shown, until, in_view, allowance, self.admission.is_protected
        )
        return entries if kept is None else [*entries[: place + 1], kept, *entries[place + 1 :]]
