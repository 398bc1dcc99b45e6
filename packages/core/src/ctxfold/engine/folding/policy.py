"""What a fold keeps: each preset's allowances, the room for results and people's words, and the steps it spares."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ctxfold.history.layout.entries import Entry, Layout, Summary
from ctxfold.history.layout.tally import tally
from ctxfold.history.transcript.transcript import Step, Transcript
from ctxfold.text.pack import pack

_FEWEST_EXCERPTS = 0.25  # of `working`
_ACTIONS_WHEN_TIGHT = 0.125  # of all that a fold keeps
_ENOUGH_ACTIONS = 3_000
_A_CHANGE = 100  # tokens for its line

# Shares of the limit.
SPEECH_FITS = 0.85
_SPEECH_WITH_ROOM = 0.75
_WHOLE_STEP = 0.7

MARKER_ONLY = 50  # tokens
_SMALLEST_PAGE = 120
_LEAST_PAGE = 2_000

_SMALL = 600  # tokens
_LOOK_BACK = 300  # steps


@dataclass(frozen=True)
class Policy:
    """What a fold keeps, in tokens."""

    start: int
    """No smaller view is folded to save money."""
    recent: int
    """For the newest steps."""
    latest_state: int
    """For small older steps that nothing has superseded."""
    working: int
    """For excerpts."""
    actions: int
    """For a summary's lines on what the agent did."""
    words: int
    """For what the agent said. More than this takes the place of excerpts."""
    patience: float
    """How many times over a fold must pay for its rewrite. Above 1, it allows for what the agent fetches again."""
    only_tidies: bool = False
    """It drops what is superseded, and nothing else."""

    @property
    def most_words(self) -> int:
        return self.words + int(self.working * (1 - _FEWEST_EXCERPTS))

    def excerpts_beside(self, words: int) -> int:
        return self.working - max(min(words, self.most_words) - self.words, 0)

    def most_actions(self, preset: Self, steps: Sequence[Step]) -> int:
        """Where `preset` had to be scaled down, lines on changes may take half of the room for excerpts.

        A read that is forgotten costs a call, but a change that is forgotten may be made twice.
        """
        needed = _A_CHANGE * sum(not one.only_reads for step in steps[-_LOOK_BACK:] for one in step.exchanges)
        return max(self.actions, min(needed, preset.actions, _ENOUGH_ACTIONS, self.actions + self.working // 2))

    def within(self, room: int, limit: int) -> Self:
        """Scale the allowances down so that a fold leaves a quarter of `limit` free, or at least half of `room`, which
        is what people's words have left of it. Otherwise folds would come ever more often as those words pile up."""
        if self.only_tidies:
            return self
        kept = ("recent", "latest_state", "working", "actions", "words")
        usable = max(room - limit / 4, room / 2, 0)
        scale = min(1.0, usable / sum(getattr(self, name) for name in kept))
        sizes: dict[str, Any] = {name: int(getattr(self, name) * scale) for name in ("start", *kept)}
        # A short result stands nowhere but in a summary's line, so excerpts give way first.
        more = max(min(self.actions, int(usable * _ACTIONS_WHEN_TIGHT), _ENOUGH_ACTIONS) - sizes["actions"], 0)
        return replace(self, **sizes | {"actions": sizes["actions"] + more, "working": sizes["working"] - more})


_PRESETS = {
    "balanced": Policy(
        start=48_000, recent=4_000, latest_state=7_000, working=30_000, actions=3_000, words=5_000, patience=3
    ),
    "lean": Policy(
        start=24_000, recent=2_000, latest_state=4_000, working=7_000, actions=2_000, words=3_000, patience=4
    ),
}
# A model that cannot fetch anything back keeps all that it may: these are only proportions, which `within` scales.
_M = 10**6
_WITHOUT_TOOLS = Policy(
    start=0, recent=40 * _M, latest_state=4 * _M, working=32 * _M, actions=8 * _M, words=16 * _M, patience=1
)


def policy_for(preset: str, tools: bool) -> Policy:
    return _PRESETS[preset] if tools else _WITHOUT_TOOLS


def page_size(transcript: Transcript, index: int, room: int) -> int:
    """The most that a result may take. A step that nearly fills the room is cut down to half of it."""
    number = transcript.step_number(index)
    sizes = sorted(exchange.result.tokens for exchange in transcript.steps[number - 1].exchanges) if number else []
    if sum(sizes) <= room * _WHOLE_STEP:
        return max(room, _SMALLEST_PAGE)
    left = room // 2
    for place, size in enumerate(sizes):
        if size > (share := left // (len(sizes) - place)):
            return max(share, min(_SMALLEST_PAGE, max(room // len(sizes) // 2, MARKER_ONLY)))
        left -= size
    return max(room // 2, _SMALLEST_PAGE)


def roomy_limit(limit: int, ceiling: int, speech: int) -> int:
    """The limit, raised towards the ceiling as far as people's words need."""
    return max(limit, min(int(speech / _SPEECH_WITH_ROOM), ceiling))


def room_beside_speech(transcript: Transcript, layout: Layout, limit: int) -> int:
    """The tokens that a fold can free without being the first to take a user's words out of view."""
    speech = tally(transcript, layout.entries).speech
    is_too_late = has_overflowed(layout.entries) or speech > limit * SPEECH_FITS
    return limit if is_too_late else max(limit - int(speech / SPEECH_FITS) - 1, 0)


def has_overflowed(entries: Sequence[Entry]) -> bool:
    """Whether whole turns have had to go, and not just a paste."""
    return any(isinstance(one, Summary) and one.speaker == "user" and one.end - one.start > 1 for one in entries)


def least_page(limit: int) -> int:
    """The tokens of the newest step that are shown even if that breaks the budget."""
    return min(limit // 6, _LEAST_PAGE)


def latest_state_steps(transcript: Transcript, sizes: Mapping[int, int], allowance: int) -> list[int]:
    """Of the steps in `sizes`, the last change to each file and the last run of each command, within an allowance.

    They say where things stand, and cost little more than their notes would.
    """
    latest: dict[str, int] = {}
    uses: Counter[str] = Counter()
    for step in transcript.steps[-_LOOK_BACK:]:
        for exchange in step.exchanges:
            if exchange.kind == "edit" and not exchange.failed:
                subjects = exchange.paths
            else:
                # Commands that differ only in the text below their first line, as commits do, are one command.
                subjects = (exchange.command.partition("\n")[0],) if exchange.kind == "run" and exchange.command else ()
            for subject in subjects:
                uses[subject] += 2 if exchange.kind == "edit" else 1
                latest[subject] = step.number
    worth: dict[int, float] = {}
    for subject, number in latest.items():
        if sizes.get(number, _SMALL + 1) <= _SMALL and uses[subject] > 1:
            worth[number] = worth.get(number, 0) + uses[subject] ** 0.5 / (len(transcript.steps) - number + 40)
    ranked = sorted(worth, key=lambda number: -worth[number] / sizes[number])
    return pack(ranked, sizes.__getitem__, lambda _: (), allowance)
