"""Makes a fold: summaries of old steps, then the working set, then the recent steps as they were."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ctxfold.engine.arrival.admission import Admission
from ctxfold.engine.folding.lines import lines_on
from ctxfold.engine.folding.placement import Placement
from ctxfold.engine.folding.policy import (
    MARKER_ONLY,
    SPEECH_FITS,
    Policy,
    has_overflowed,
    latest_state_steps,
    least_page,
    page_size,
    roomy_limit,
)
from ctxfold.engine.folding.speech import evicted, shortened, with_quotes
from ctxfold.engine.folding.summary import ACTIONS, QUOTES, WORDS, merged, new_summary, thinned, tokens_in
from ctxfold.engine.folding.working_set import working_set
from ctxfold.history.layout.entries import (
    Background,
    Entry,
    Frame,
    Layout,
    Pointer,
    Recalled,
    Shown,
    Summary,
    WorkingSet,
)
from ctxfold.history.layout.tally import Tally, is_reply, is_step_part, tally
from ctxfold.history.transcript.transcript import Step, Transcript

# Shares of the limit.
_SPEECH_AFTER_EVICTION = 0.45
_WORDS_AFTER_EVICTION = 0.35
_FILLED = 0.8  # where the model cannot fetch
_QUOTES = 0.25
_FULL = 0.9

_FEW_EXCERPTS = 2_000
_SHORTEN_TO = 0.6  # of the allowance, since it rewrites the start of the prompt and should be rare
_MOST_NEIGHBOURS = 12  # merging summaries rewrites the start of the prompt, so it waits for a batch


@dataclass
class FoldBuilder:
    """Makes one fold. It works on entries without their frames and pointers, which `Placement` adds."""

    admission: Admission
    policy: Policy
    limit: int
    ceiling: int
    """The limit gives way up to this, rather than cut the user's words."""
    voids_thinking: bool
    spare: int = 0
    """What has been taken off the limit for a recalled block. It takes no room from quotes."""

    def __post_init__(self) -> None:
        self._transcript = self.admission.transcript
        self._placement = Placement(self._transcript, self.admission.tools, self.voids_thinking)
        self._pinned: set[int] = set()

    def fold(self, layout: Layout, requested: Collection[int] = ()) -> Layout:
        """Fold the `requested` steps, or all but the recent ones; and more, if the limit needs it."""
        last = len(self._transcript.steps)
        entries, folded = _reopened(layout, self._transcript)
        shown = [self._transcript.steps[number - 1] for number in sorted(self._step_sizes(entries).keys() - folded)]
        # Without these, the request would be refused.
        fixed = {step.number for step in shown if step.must_stay or any(one.role == "system" for one in step.messages)}
        loads = (one for step in shown for one in step.exchanges if one.kind == "skill" and not one.failed)
        skills = set({(load.skills, load.call.arguments): load.step for load in loads}.values())  # the last of each
        self._pinned = fixed | skills | {step.number for step in shown if step.has_unknown}
        if self.policy.only_tidies:  # no excerpt can keep an image or a file
            self._pinned |= {one.step for step in shown for one in step.exchanges if one.result.attached}
        entries = self._fitted(self._summarised(entries, {*folded, *(requested or self._old_steps(entries))}))
        for pinned in (fixed | skills, fixed):
            if self._size(entries) > self.limit:
                self._pinned = pinned
                entries = self._squeezed(self._summarised(entries, range(last)))
        if self._size(entries) > self.limit and self._has_huge_call(entries):
            entries = self._squeezed(self._summarised(entries, [last]))
        most = self.policy.working
        if requested:  # the model wants room, and has written down what it needs
            kept = sum(entry.tokens for entry in layout.entries if isinstance(entry, WorkingSet))
            freed = tally(self._transcript, layout.entries).size - kept - self._size(entries)
            most = max(kept + freed // 3, _FEW_EXCERPTS)
        entries = self._placement.with_frames(self._with_working_set(entries, most))
        return layout.rewritten(self._transcript, entries, drop_thinking=self.voids_thinking, folded_at=last)

    def _tally(self, entries: Sequence[Entry]) -> Tally:
        return tally(self._transcript, self._placement.with_frames(entries))

    def _size(self, entries: Sequence[Entry]) -> int:
        return self._tally(entries).size

    def _room(self, entries: Sequence[Entry]) -> int:
        return self.limit - self._tally(entries).speech

    def _stays(self, step: Step) -> bool:
        return step.number in self._pinned or step.number == len(self._transcript.steps)

    def _has_huge_call(self, entries: Sequence[Entry]) -> bool:
        """Whether the last step is finished, and its calls take most of the room. No paging can mend that."""
        transcript = self._transcript
        if not transcript.steps or transcript.steps[-1].unanswered or transcript.messages[-1].role == "assistant":
            return False
        step = transcript.steps[-1]
        least = self._placement.cost(step) + len(step.exchanges) * MARKER_ONLY
        return bool(step.exchanges) and least > max(self._room(entries) // 2, self.limit // 4)

    def _step_sizes(self, entries: Sequence[Entry]) -> Counter[int]:
        transcript = self._transcript
        sizes: Counter[int] = Counter()
        for entry in entries:
            if is_step_part(entry, transcript):
                sizes[transcript.step_number(entry.index)] += entry.size(transcript) + entry.deduplicated
        return sizes

    def _old_steps(self, entries: Sequence[Entry]) -> set[int]:
        transcript = self._transcript
        policy = self.policy.within(max(self._room(entries), int(self.limit * (1 - SPEECH_FITS))), self.limit)
        sizes, room = self._step_sizes(entries), policy.recent
        while sizes and (sizes[newest := next(reversed(sizes))] <= room or newest == len(transcript.steps)):
            room -= sizes.pop(newest)
        return sizes.keys() - latest_state_steps(transcript, sizes, policy.latest_state)

    def _summarised(self, entries: Sequence[Entry], numbers: Collection[int]) -> list[Entry]:
        """Replace those steps with summaries. What was said between them, replies too, stays where it was."""
        transcript = self._transcript
        result: list[Entry] = []
        run: list[Step] = []
        memories: list[Entry] = []
        done = 0

        def close_run() -> None:
            result.extend([self._summary(run), *memories] if run else memories)
            run.clear()
            memories.clear()

        for entry in entries:
            kept: Entry | None = entry
            if is_step_part(entry, transcript) and not is_reply(entry, transcript):
                step, message = transcript.step_at(entry.index), transcript.messages[entry.index]
                if step.number in numbers and step.number not in self._pinned and not self._placement.cannot_go(step):
                    run += [step] if step.number > done else []
                    done, kept = step.number, None
                    if message.role == "tool" and (message.text.strip() or message.opaque):
                        kept = Shown(entry.index, memory=entry.memory, words_only=True, joined=True)
                    elif entry.memory:
                        memories.append(Background(entry.memory, joined=True))
            if kept:
                close_run()
                result.append(kept)
        close_run()
        return result

    def _summary(self, run: Sequence[Step]) -> Summary:
        carrier = self._placement.step_for_summary(run, self.limit)
        lines, span = lines_on(self._transcript, run, with_results=bool(carrier)), range(run[0].start, run[-1].end)
        return new_summary(self._transcript, span, "tool" if carrier else "agent", lines, self.admission.tools, carrier)

    def _fitted(self, entries: list[Entry]) -> list[Entry]:
        """Bring the user's words, the agent's words, summaries and results each within its allowance."""
        entries = self._with_speech_fitted(entries)
        sizes = self._tally(entries)
        room = self.limit - sizes.speech
        policy = self.policy.within(room, self.limit)
        free = int(self.limit * _FILLED) - sizes.size + sizes.said if self._is_plain_chat(entries) else 0
        shorter = self._with_fewer_words(entries, max(policy.most_words, free))
        most_actions = policy.most_actions(self.policy, self._transcript.steps)
        unspoken = max(policy.words - self._tally(shorter).said, 0)
        shorter = thinned(self._transcript, shorter, max(policy.actions + unspoken, most_actions), ACTIONS)
        neighbours = sum(isinstance(one, Summary) and isinstance(other, Summary) for one, other in pairwise(shorter))
        if shorter != entries or neighbours > _MOST_NEIGHBOURS:
            shorter = self._merged(shorter)
        return self._readmitted(shorter, room)

    def _is_plain_chat(self, entries: Sequence[Entry]) -> bool:
        """Whether there are neither results to keep excerpts of, nor tools to fetch folded text with."""
        return not (self.admission.tools or any(isinstance(one, Summary) and one.carrier for one in entries))

    def _with_speech_fitted(self, entries: list[Entry]) -> list[Entry]:
        sizes, is_chat = self._tally(entries), self._is_plain_chat(entries)
        self.limit = roomy_limit(self.limit, self.ceiling, sizes.speech)
        prompt = sum(message.tokens for message in self._transcript.messages[: self._transcript.prompt_end])
        limit = self.limit - prompt
        is_over = sizes.speech - prompt > limit * SPEECH_FITS or (is_chat and has_overflowed(entries))
        if self.limit != self.ceiling or not is_over:
            return entries
        share = _SPEECH_AFTER_EVICTION
        if is_chat:
            share = max(_FILLED * (sizes.speech / (sizes.speech + sizes.said)), _FILLED - _WORDS_AFTER_EVICTION)
        return self._evicted(entries, prompt + int(limit * share), limit)

    def _with_fewer_words(self, entries: list[Entry], allowance: int) -> list[Entry]:
        """Cut the agent's words to an allowance. Its lines in summaries and its replies may each have half."""
        in_replies = self._tally(entries).said - tokens_in(entries, WORDS)
        entries = thinned(self._transcript, entries, allowance - min(in_replies, allowance // 2), WORDS)
        allowance -= tokens_in(entries, WORDS)
        target = int(allowance * _SHORTEN_TO) if self.admission.tools else allowance
        return shortened(self._transcript, entries, allowance, target, self._stays)

    def _squeezed(self, entries: list[Entry]) -> list[Entry]:
        """Shrink a view that is still over the limit. In turn go: lines on actions, long results, the agent's words,
        the user's messages, memory, and quotes."""
        entries = self._readmitted(thinned(self._transcript, entries, self.limit // 20, ACTIONS), self._room(entries))
        if (surplus := self._size(entries) - self.limit) > 0:
            if self._has_huge_call(entries) and len(self._transcript.steps) in self._step_sizes(entries):
                return entries  # it goes before anybody's words do
            entries = self._with_fewer_words(entries, max(self._tally(entries).said - surplus, 0))
        self.limit = min(max(self.limit, self._size(entries)), self.ceiling)
        if (surplus := self._size(entries) - self.limit) > 0:
            speech = self._tally(entries).speech - surplus - self.limit // 5
            entries = self._evicted(entries, speech, self.limit)
        for band in (ACTIONS, WORDS, QUOTES):
            if self._size(entries) > self.limit:
                entries = self._merged([entry for entry in entries if not isinstance(entry, Background)])
                rest = self._size(thinned(self._transcript, entries, 0, band))
                entries = thinned(self._transcript, entries, max(self.limit - rest, 0), band)
        if (surplus := self._size(entries) - self.limit) > 0:
            quotes = int((tokens_in(entries, QUOTES) - surplus) * _FULL)
            entries = with_quotes(self._transcript, entries, quotes, self.admission.tools)
        if self._size(entries) > self.limit:
            end = len(self._transcript.messages)
            entries = shortened(self._transcript, entries, 0, 0, lambda step: step.end == end)
        return entries

    def _evicted(self, entries: list[Entry], speech: int, limit: int) -> list[Entry]:
        """Fold the user's messages down to about `speech` tokens, with quotes that take a share of `limit`.

        The quotes are chosen anew and may grow or shrink, so the first round counts on none.
        """
        transcript, tools, quotes = self._transcript, self.admission.tools, int((limit + self.spare) * _QUOTES)
        for slack, freed in (0, tokens_in(entries, QUOTES)), (self.limit // 20, 0), (self.limit // 10, 0):
            if (surplus := self._tally(entries).speech - speech) > slack:
                entries = self._merged(evicted(transcript, entries, max(surplus - freed, 1), tools))
                entries = with_quotes(transcript, thinned(transcript, entries, quotes * 2, QUOTES), quotes, tools)
        return entries

    def _merged(self, entries: Sequence[Entry]) -> list[Entry]:
        return merged(self._transcript, entries, self.admission.tools, self._stays)

    def _readmitted(self, entries: Sequence[Entry], room: int) -> list[Entry]:
        """Decide afresh how the remaining steps are shown, since their markers may point at text now folded."""
        result: list[Entry] = []
        for entry in entries:
            if is_step_part(entry, self._transcript):
                fresh = self.admission.admit(entry.index, result, self._page(entry, room))
                is_void = self.voids_thinking and self._transcript.messages[entry.index].thinking is not None
                entry = replace(fresh, memory=entry.memory, without_thinking=is_void)
            result.append(entry)
        return result

    def _page(self, entry: Shown, room: int) -> int:
        transcript = self._transcript
        step = transcript.step_at(entry.index)
        if step.number in self._pinned and step.number < len(transcript.steps):
            return self.limit
        least = least_page(self.limit) // max(len(step.exchanges), 1) if step is transcript.steps[-1] else 0
        # A skill counts as speech, so the room that was left for it is room too.
        skills = sum(exchange.result.tokens for exchange in step.exchanges if exchange.kind == "skill")
        return max(page_size(transcript, entry.index, room + skills), least)

    def _with_working_set(self, entries: list[Entry], most: int) -> list[Entry]:
        transcript = self._transcript
        carried = [entry for entry in entries if isinstance(entry, Summary) and entry.carrier]
        if not carried:
            return entries
        sizes, carrier = self._tally(entries), self._placement.step_for_excerpts(carried[-1])
        policy = self.policy.within(self.limit - sizes.speech, self.limit)
        free = int(self.limit * _FULL) - sizes.size - (carrier and self._placement.cost(transcript.steps[carrier - 1]))
        unused = 0 if self.admission.tools else free - int(self.limit * (_FULL - _FILLED))
        actions = min(tokens_in(entries, ACTIONS), policy.most_actions(self.policy, transcript.steps))
        taken = max(actions - policy.actions, 0)
        allowance = min(max(policy.excerpts_beside(sizes.said) - taken, unused), free, most)
        if allowance < 200:
            return entries
        text = working_set(self.admission, entries, allowance)
        place = entries.index(carried[-1]) + 1
        return [*entries[:place], WorkingSet(text, carrier, joined=True), *entries[place:]] if text else entries


def _reopened(layout: Layout, transcript: Transcript) -> tuple[Sequence[Entry], set[int]]:
    """The entries that a fold starts from, and the steps that it must fold again.

    Version 0.1 put all summaries in user messages, so those are made anew from the history.
    """
    entries = [entry for entry in layout.entries if not isinstance(entry, Frame | Pointer | WorkingSet | Recalled)]
    if not any(isinstance(entry, Summary) and entry.speaker == "mixed" for entry in entries):
        return entries, set()
    shown = {entry.index: replace(entry, words_only=False) for entry in entries if isinstance(entry, Shown)}
    memories = memories_in(entries)
    in_view = {transcript.step_number(entry.index) for entry in entries if is_step_part(entry, transcript)}
    folded = set(range(1, len(transcript.steps))) - in_view
    return [shown.get(at) or Shown(at, memory=memories.get(at, "")) for at in range(layout.position)], folded


def memories_in(entries: Sequence[Entry]) -> dict[int, str]:
    """The injected memory among these entries, by the message that takes it when folded messages are shown again."""
    memories = {entry.index: entry.memory for entry in entries if isinstance(entry, Shown) and entry.memory}
    pairs = pairwise(entries)
    return memories | {a.end - 1: b.text for a, b in pairs if isinstance(a, Summary) and isinstance(b, Background)}
