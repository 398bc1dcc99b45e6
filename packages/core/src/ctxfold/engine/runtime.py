"""What a compressor's calls share: settings, a scope, the store, and caches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ctxfold.caching.experience import Experience, RouteRecord
from ctxfold.dialects import Dialect
from ctxfold.layout.sessions import Session, Sessions
from ctxfold.ledger.holdout import Arm
from ctxfold.ledger.tasks import Label
from ctxfold.memory import Memory
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.store.decisions import Decisions
from ctxfold.store.originals import Originals


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    database: Database
    retention_days: float
    """Expiry covers a whole store, so a variant with other settings may not hasten it."""
    label: Label = field(default_factory=Label)
    scope: Scope = field(default_factory=Scope)
    sessions: Sessions = field(default_factory=Sessions)
    experience: Experience = field(default_factory=Experience)
    allowed: Callable[[str], bool] | None = None
    """Which models routing may choose. None where nothing would act on its choice."""
    arm: Arm | None = None
    """Set for one conversation, where there is a control group."""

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

    def route_record(self, model: str) -> RouteRecord:
        return self.experience.of(RouteRecord, self.database, Scope(self.scope.tenant), model)
