"""How much a fold keeps, for each preset."""

from dataclasses import dataclass, replace
from typing import Any, Self

_FEWEST_EXCERPTS = 0.25  # of `working`


@dataclass(frozen=True)
class Policy:
    """Sizes are in tokens."""

    start: int
    """No smaller view is folded to save money."""
    recent: int
    standing: int
    working: int
    deeds: int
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

    def tidying(self, room: int) -> Self:
        """With no allowance to cut to, since all that is still current stays."""
        return replace(self.within(room), working=room, deeds=room, words=room, only_tidies=True)

    def within(self, room: int) -> Self:
        """Scaled down so that a fold leaves a quarter of `room` free."""
        if self.only_tidies:
            return self
        kept = ("recent", "standing", "working", "deeds", "words")
        scale = min(1.0, max(room, 0) * 0.75 / sum(getattr(self, name) for name in kept))
        sizes: dict[str, Any] = {name: int(getattr(self, name) * scale) for name in ("start", *kept)}
        return replace(self, **sizes)


_PRESETS = {
    "balanced": Policy(
        start=48_000, recent=4_000, standing=7_000, working=26_000, deeds=6_000, words=5_000, patience=8
    ),
    "lean": Policy(start=24_000, recent=2_000, standing=4_000, working=4_000, deeds=4_000, words=3_000, patience=10),
}
# A model that cannot fetch anything back keeps all that it may: these are only proportions, which `within` scales.
_WITHOUT_TOOLS = Policy(
    start=0, recent=40 * 10**6, standing=4 * 10**6, working=32 * 10**6, deeds=8 * 10**6, words=16 * 10**6, patience=1
)


def policy_for(preset: str, tools: bool) -> Policy:
    return _PRESETS[preset] if tools else _WITHOUT_TOOLS
