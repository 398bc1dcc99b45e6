"""What a compressor's calls share: settings, a scope, the store, and caches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ctxfold.dialects import Dialect
from ctxfold.layout.sessions import Session, Sessions
from ctxfold.ledger.tasks import Label
from ctxfold.memory import Memory
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.store.decisions import Decisions
from ctxfold.store.originals import Originals

_MOST_MODELS = 1_000
_HIGHEST_RATIO = 2.0
_RATIO_STEP = 0.05
_WITHIN_MARGIN = 0.03


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    database: Database
    retention_days: float
    """Expiry covers a whole store, so a variant with other settings may not hasten it."""
    label: Label = field(default_factory=Label)
    scope: Scope = field(default_factory=Scope)
    sessions: Sessions = field(default_factory=Sessions)
    ratios: dict[tuple[str, str], float] = field(default_factory=dict)
    allowed: Callable[[str], bool] | None = None
    """Which models routing may choose. None where nothing would act on its choice."""

    @cached_property
    def decisions(self) -> Decisions:
        return Decisions(self.database, self.scope)

    @cached_property
    def originals(self) -> Originals:
        return Originals(self.database, self.scope)

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.database, self.scope, self.settings)

    def session(self, natives: Sequence[Any], dialect: Dialect[Any]) -> Session:
        return self.sessions.open(self.scope, natives, dialect)

    def ratio(self, model: str) -> float:
        """How many tokens the provider counts for each of ours, in steps, so that every worker arrives at the same."""
        measured = self.ratios.get((self.scope.tenant, model), 1.0)
        return 1 + math.ceil((measured - 1 - _WITHIN_MARGIN) / _RATIO_STEP) * _RATIO_STEP

    def calibrate(self, model: str, ours: int, theirs: int) -> None:
        # In a small request, the provider's fixed overhead would pass for a ratio.
        if ours >= self.settings.budget / 5 and theirs:
            if len(self.ratios) > _MOST_MODELS:
                self.ratios.clear()
            seen = min(max(theirs / ours, 1.0), _HIGHEST_RATIO)
            key = self.scope.tenant, model
            self.ratios[key] = max(seen, (seen + self.ratios.get(key, 1.0)) / 2)
