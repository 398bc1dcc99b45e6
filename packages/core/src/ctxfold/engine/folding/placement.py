"""Place a fold's summaries and excerpts in the view, without adding a message.

A run of folded steps keeps one of its own calls, the carrier. Its result says what came of it, and then holds the
summary. So what came from tools stays tool data, signatures are real, and the roles follow each other as before.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, takewhile

from ctxfold.caches import cached_property
from ctxfold.engine.folding.lines import only_announces, outcome_of, whole_of
from ctxfold.history.layout.entries import Background, Entry, Frame, Pointer, ShortReply, Shown, Summary, WorkingSet
from ctxfold.history.transcript import references
from ctxfold.history.transcript.transcript import Step, Transcript
from ctxfold.text.markers import pointer

_SMALL_CALL = 170  # tokens
_AFFORDABLE = 400

# Short replies outlive long ones, and no rule can tell every correction. Once in a view is enough.
_MAY_CORRECT = ". Shortened replies may have changed what earlier ones say"


class Placement:
    def __init__(self, transcript: Transcript, tools: bool, voids_thinking: bool) -> None:
        self._transcript = transcript
        self._tools = tools
        self._voids_thinking = voids_thinking
        self._frames = cache(self._frames_of)  # a fold adds up the same entries many times, and knows them by identity

    def step_for_summary(self, run: Sequence[Step], limit: int) -> int:
        """The step whose result is to hold the summary of a run, or 0 if every step costs too much.

        The first small read is best, since later folds can leave it where it is. Failing that, any other call will do.
        """
        transcript = self._transcript
        needed = self._needed_thinking if run[0].number in self._needed_thinking else ()
        thinking = [step for step in run if step.number in needed and can_carry(step)]
        steps = thinking or run
        reads = [step for step in steps if _only_reads(step)]
        small = chain(self._small(filter(_shows_no_state, reads)), self._small(reads), self._small(steps))
        step = next(small, None) or min(filter(can_carry, steps), key=self.cost, default=None)
        if step is None:
            return 0
        size = sum(message.tokens for message in transcript.messages[run[0].start : run[-1].end])
        is_affordable = self.cost(step) <= max(min(size // 4, limit // 8), min(_AFFORDABLE, limit // 4))
        return step.number if is_affordable or thinking or _follows_system(transcript, run[0]) else 0

    def cannot_go(self, step: Step) -> bool:
        """Whether the request would be refused without a step, which cannot stay as a carrier either."""
        if can_carry(step):
            return False
        return _follows_system(self._transcript, step) or step.number == min(self._needed_thinking, default=0)

    @cached_property
    def _needed_thinking(self) -> set[int]:
        """The running tool loop's steps that think, if others do not. Claude refuses a loop that starts without."""
        steps = () if self._voids_thinking else reversed(self._transcript.steps)
        loop = list(takewhile(lambda step: step.answers or step.unanswered, steps))
        thinking = {step.number for step in loop if any(message.thinking is not None for message in step.messages)}
        return thinking if len(thinking) < len(loop) else set()

    def step_for_excerpts(self, summary: Summary) -> int:
        """A small read after the summary's to hold the excerpts, or 0. Replacing them then keeps the summary cached.

        It follows the summary's lines on later steps, so it may neither change nor show any state.
        """
        later = self._transcript.steps[summary.carrier : self._transcript.step_number(summary.end - 1)]
        reads = (step for step in reversed(later) if _only_reads(step) and _shows_no_state(step))
        return next((step.number for step in self._small(reads)), 0)

    def cost(self, step: Step) -> int:
        """The tokens that a step takes if it stays with its results emptied."""
        return sum(frame.size(self._transcript) for frame in self._frames(step, ""))

    def with_frames(self, entries: Iterable[Entry]) -> list[Entry]:
        """Add the emptied steps that hold summaries and excerpts, and the pointers before shortened replies."""
        transcript = self._transcript
        result: list[Entry] = []
        caution = _MAY_CORRECT
        for entry in entries:
            if isinstance(entry, Summary | WorkingSet) and entry.carrier:
                result += self._frames(transcript.steps[entry.carrier - 1], entry.text)
            elif isinstance(entry, ShortReply):
                ref = references.of_steps(transcript, transcript.step_number(entry.index))
                text = f"[The next reply is shortened; {pointer(ref, self._tools)}{caution}]"
                caution = ""
                result.append(Pointer(text, joined=self._takes_text(result[-1])))
            elif isinstance(entry, Background) or (isinstance(entry, Summary) and entry.speaker == "agent"):
                joined = self._takes_text(result[-1])
                entry = entry if entry.joined == joined else replace(entry, joined=joined)
            result.append(entry)
        return result

    def _takes_text(self, entry: Entry) -> bool:
        if not isinstance(entry, Shown) or self._transcript.takes_text(entry.index):
            return not isinstance(entry, ShortReply)
        message = self._transcript.messages[entry.index]
        return message.role == "system" and bool(message.text)

    def _small(self, steps: Iterable[Step]) -> Iterator[Step]:
        """The steps cheap enough to keep. Those where the agent stated nothing come first, as they outlive
        summaries."""
        stating = []
        for step in filter(_is_neutral, steps):
            if not only_announces(step.said):
                stating.append(step)
            elif self.cost(step) <= _SMALL_CALL:
                yield step
        yield from (step for step in stating if self.cost(step) <= _SMALL_CALL)

    def _frames_of(self, step: Step, carried: str) -> list[Frame]:
        """A step with its results emptied. Each gives its outcome, unless the text that the step carries does."""
        outcomes: dict[int, tuple[str, ...]] = {}
        for one in step.exchanges:
            outcome = outcome_of(one)
            if (one.ref if one.only_reads and not one.failed else outcome) in carried:
                outcome = f"see {one.ref} below"
            outcomes[one.index] = (*outcomes.get(one.index, ()), f"[Folded; in step {one.step}: {outcome}]")
        return [
            Frame(index, self._voids_thinking and message.thinking is not None, outcomes.get(index, ()))
            for index, message in enumerate(self._transcript.messages[step.start : step.end], step.start)
            if index in outcomes or message.role == "assistant"
        ]


def can_carry(step: Step) -> bool:
    return step.is_plain and bool(step.exchanges) and step.exchanges[-1].index == step.end - 1


def _only_reads(step: Step) -> bool:
    return all(exchange.only_reads for exchange in step.exchanges)


def _shows_no_state(step: Step) -> bool:
    return all(whole_of(exchange) is None for exchange in step.exchanges)


def _is_neutral(step: Step) -> bool:
    """Whether a step can hold a summary without changing its meaning, as an error flag, a file or an old plan would."""
    results = [exchange.result for exchange in step.exchanges]
    has_blocks = any(not block.is_image for result in results for block in result.attached)
    return can_carry(step) and not (results[-1].is_error or has_blocks or any(one.plan for one in step.exchanges))


def _follows_system(transcript: Transcript, step: Step) -> bool:
    """Whether only system text precedes a step. A run that starts there has to keep an assistant message."""
    return step.start == 0 or transcript.messages[step.start - 1].role == "system"
