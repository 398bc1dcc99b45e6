"""How much a fold keeps, for each preset."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Policy:
    """Sizes are in tokens."""

    start: int
    """No smaller view is folded to save money."""
    recent: int
    standing: int
    working: int
    notes: int
    patience: float
    """How many times over a fold must pay for its rewrite. Above 1, it allows for what the agent fetches again."""

    def within(self, room: int) -> Self:
        """Scaled down so that a fold leaves a quarter of `room` free."""
        scale = min(1.0, max(room, 0) * 0.75 / (self.recent + self.standing + self.working + self.notes))
        sizes = {name: int(getattr(self, name) * scale) for name in ("start", "recent", "standing", "working", "notes")}
        return replace(self, **sizes)


_PRESETS = {
    "balanced": Policy(start=48_000, recent=4_000, standing=7_000, working=26_000, notes=10_000, patience=8),
    "lean": Policy(start=24_000, recent=2_000, standing=4_000, working=4_000, notes=6_000, patience=10),
}
# A model that cannot fetch anything back keeps more.
_WITHOUT_TOOLS = Policy(start=0, recent=10_000, standing=4_000, working=28_000, notes=10_000, patience=1.0)


def policy_for(preset: str, tools: bool) -> Policy:
    return _PRESETS[preset] if tools else _WITHOUT_TOOLS
