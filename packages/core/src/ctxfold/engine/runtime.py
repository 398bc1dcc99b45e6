"""What a compressor's calls share (settings, a scope, the store and caches), and how a call survives a fault."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ctxfold.caches import cached_property, replace
from ctxfold.engine.caching.experience import Experience, RouteRecord
from ctxfold.engine.people import SharedDecisions, warn_of_no_name
from ctxfold.errors import StoreError
from ctxfold.history.layout.sessions import Session, Sessions
from ctxfold.ledger.holdout import Arm
from ctxfold.ledger.tasks import Label
from ctxfold.memory.notebook import Notebook
from ctxfold.providers.dialects import Dialect
from ctxfold.settings import Settings
from ctxfold.store import Database, Scope
from ctxfold.store.decisions import Decisions
from ctxfold.store.originals import Originals

_T = TypeVar("_T")
_log = logging.getLogger("ctxfold")

waiting_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("ctxfold_waiting_loop", default=None)
"""The event loop that waits for this thread's work. An async summarizer runs there, beside its clients."""


async def in_thread(work: Callable[..., _T], *arguments: Any, threads: Executor | None = None) -> _T:
    """`asyncio.to_thread`, for work that may fold or learn."""
    loop, context = asyncio.get_running_loop(), copy_context()
    context.run(waiting_loop.set, loop)
    return await loop.run_in_executor(threads, context.run, work, *arguments)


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
    names_a_person: bool | None = None
    """Set by a gateway, whose user may be the owner of a key that serves many, and whose tenant may be a person."""

    @property
    def is_one_person(self) -> bool:
        is_named = bool(self.scope.user.strip()) if self.names_a_person is None else self.names_a_person
        return is_named or self.settings.single_user

    def serving(self) -> "Runtime":
        """The runtime for a model's call or a tool's. Nothing is learnt unless it is known from whom."""
        settings = self.settings
        if self.is_one_person or not (settings.learn or settings.remember):
            return self
        if not settings.observe:
            warn_of_no_name(id(self.database) if settings.store == "memory" else settings.store)
        return replace(self, settings=settings.model_copy(update={"learn": False}))

    @cached_property
    def decisions(self) -> Decisions:
        return (Decisions if self.is_one_person else SharedDecisions)(self.database, self.scope)

    @cached_property
    def originals(self) -> Originals:
        return Originals(self.database, self.scope)

    @cached_property
    def notebook(self) -> Notebook:
        """What a conversation may be shown."""
        return Notebook(self.database, self.scope, self.settings, urgent=True, shared_only=not self.is_one_person)

    def session(self, natives: Sequence[Any], dialect: Dialect[Any]) -> Session:
        return self.sessions.open(self.scope, natives, dialect)

    def route_record(self, model: str) -> RouteRecord:
        return self.experience.of(RouteRecord, self.database, Scope(self.scope.tenant), model)


class Faults:
    """A fault of ours never stops a call. The first one is logged, and named in the report."""

    first: str | None = None

    @contextmanager
    def survived(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._note(error)

    def attempt(self, work: Callable[[], _T], kind: type[Exception] = Exception) -> _T | None:
        """None after a fault of that kind."""
        try:
            return work()
        except kind as error:
            self._note(error)
            return None

    def _note(self, error: Exception) -> None:
        if self.first is None:
            expected = isinstance(error, StoreError)
            # Any other error's message could quote the prompt, which a report must not hold.
            self.first = str(error) if expected else type(error).__name__
            _log.warning("ctxfold carried on after a fault: %s", self.first, exc_info=not expected)
