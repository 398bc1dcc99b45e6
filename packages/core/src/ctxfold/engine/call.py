"""The course of one call, from the history to the view."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic

from ctxfold.caches import replace
from ctxfold.engine.arrival.admission import Admission
from ctxfold.engine.budget import UNLIMITED, budget_for, model_of
from ctxfold.engine.caching.use import CacheUse
from ctxfold.engine.figures import provider_compacts, report_of
from ctxfold.engine.learning import Learning
from ctxfold.engine.receipt import Prepared
from ctxfold.engine.render import rendered, settled_end
from ctxfold.engine.routing import choose, without_foreign_reasoning
from ctxfold.engine.runtime import Faults, Runtime
from ctxfold.engine.toolset import Toolset
from ctxfold.engine.update import LayoutUpdate
from ctxfold.errors import StoreError
from ctxfold.forks import working
from ctxfold.history.layout.entries import Layout
from ctxfold.history.layout.journal import Journal, State
from ctxfold.history.layout.sessions import Session
from ctxfold.history.layout.tally import newest_block
from ctxfold.history.transcript.transcript import Transcript
from ctxfold.ledger.entry import CallFacts
from ctxfold.memory.injection import Recall, is_from_elsewhere, recall
from ctxfold.providers.dialects import Dialect, WireDialect, named
from ctxfold.providers.dialects.base import Native
from ctxfold.report import Report, Route
from ctxfold.text import tokens
from ctxfold.view import Host, View

_MARGIN = 0.95  # providers tokenise differently, and add some tokens of their own
_DAY = 86_400


@dataclass
class ModelCall(Generic[Native]):
    runtime: Runtime
    natives: Sequence[Native]
    dialect: Dialect[Native]
    with_tools: bool
    """Whether the caller runs the context tools."""
    host: Host
    read_only: bool = False
    """Go on from what another caller decided for this history, and record nothing."""
    session: Session | None = None
    """That of `natives`, if the caller has just opened it."""

    _faults: Faults = field(default_factory=Faults)
    _route: Route | None = None
    _handed_over: Sequence[Native | None] = ()
    """The history as the routed model may see it, with None for a message that was only reasoning."""

    @working
    def prepare(self) -> Prepared[Native]:
        """Never raises: after a fault of ours, the history goes out as it is."""
        started = time.perf_counter()
        if self.natives and (prepared := self._faults.attempt(self._prepare)):
            return replace(prepared, seconds=time.perf_counter() - started)
        messages = [native for native in self._handed_over if native is not None] or list(self.natives)
        report = Report(failed=self._faults.first, model=self.host.model, route=self._route)
        return Prepared(View(messages, report, tools=self.toolset().offered))

    def _prepare(self) -> Prepared[Native]:
        runtime, settings, attempt = self.runtime, self.runtime.settings, self._faults.attempt
        now = settings.clock()

        # Read the messages that are new, and choose the model.
        session = self.session or runtime.session(self.natives, self.dialect)
        transcript = session.transcript
        self._choose_route(transcript)
        if self.read_only:
            self.with_tools = self._was_sent_with_tools(session)
        host, model, toolset = self.host, model_of(self.host), self.toolset()
        can_fetch = toolset.can_fetch

        # Find the layout that was last sent for this history, by any process.
        journal = None if settings.observe else Journal(runtime.decisions, transcript, can_fetch)
        before = self._resumed(journal, session.states.get(can_fetch) or State())
        if transcript.steps and is_from_elsewhere(before.layout.recalled, settings, transcript, host.system):
            before = State(Layout(folds=before.layout.folds + 1), before.head)
        toolset.follow(before.layout, transcript)

        # See what room there is for messages, and whether the provider still has the last request in its cache.
        budget = budget_for(settings, host, model, can_fetch=can_fetch)
        if not can_fetch and transcript.tokens > budget.ceiling // 2 and provider_compacts(transcript):
            budget = budget_for(settings, host, replace(model, window_is_guess=True), can_fetch=False)
        system_tokens = tokens.count_remembered(host.system)
        overhead = system_tokens + toolset.sent_tokens
        system = host.system + transcript.system_text()
        prefix = hashlib.sha256(f"{host.model}\n{toolset.own_text}\n{system}".encode(errors="replace")).hexdigest()[:16]
        cache = CacheUse(runtime, transcript, self.dialect, host, model, before, prefix, now)
        ratio = cache.ratio(transcript.tokens + overhead, budget.target, can_fetch)
        limit, ceiling = (int(size / ratio * _MARGIN) - overhead - toolset.added_tokens for size in budget)

        if self.read_only:  # without the other's system prompt and tools, its cache and its room cannot be judged
            cache.cold = False
            if transcript.tokens > limit:
                before = replace(before, layout=replace(before.layout, forced_at=0, lost=0))

        # Decide how the new messages are shown, and fold if that is due.
        fitted = settings if settings.budget == budget.target else settings.model_copy(update={"budget": budget.target})
        update = LayoutUpdate(
            Admission(transcript, fitted, can_fetch, toolset.own_text),
            limit=limit,
            ceiling=ceiling,
            model=model,
            prefix=prefix,
            terms=cache.terms,
            cold=cache.cold,
            recall=partial(self._recall, transcript),
        )
        layout = attempt(partial(update.over, before.layout)) or before.layout.with_raw_messages(transcript)
        layout = attempt(partial(update.recalling.with_missed_text, layout, update.start, limit)) or layout
        if host.refused_limit and update.reason:
            layout = replace(layout, forced_at=UNLIMITED)
        layout = layout if layout is before.layout else layout.dated(transcript, update.start, now)
        layout = toolset.noted_in(layout, transcript, has_folded=bool(update.reason))

        # Store the decisions. If another writer was first, its decisions stand.
        state = replace(before, layout=layout)
        if not self.read_only:
            state = session.states[can_fetch] = self._recorded(journal, before, layout, now)
        if before.used_at is None or now // _DAY != before.used_at // _DAY:
            attempt(partial(runtime.originals.renew_mentioned, _results(transcript), now), StoreError)
        toolset.adopt(state.layout)

        # Add the view up, and write it out in the caller's own messages.
        report = report_of(transcript, state.layout, update, system_tokens, toolset)
        is_over = report.tokens_after * ratio > budget.target
        report = replace(report, over_budget=is_over, failed=self._faults.first, model=host.model, route=self._route)
        prompt = host.system, toolset.own, f"{can_fetch}{toolset.index}{toolset.own_text}", toolset.sent_tokens
        layouts = before.layout, state.layout
        origins: list[Any] | None = [] if settings.trace else None
        facts = CallFacts(transcript, self.natives, model, *prompt, cache.terms.lifetime, *layouts, origins)
        if settings.observe:
            return Prepared(View(list(self.natives), replace(report, observed=True), tools=toolset.own), facts)
        natives = self._handed_over or self.natives
        if toolset.deferral:
            natives = toolset.deferral.as_the_model_wrote(natives, state.layout, transcript, self.dialect)
        preamble = "\n\n".join(filter(None, [toolset.index, state.layout.preamble]))
        messages = rendered(state.layout, preamble, transcript, natives, self.dialect, host, origins)
        recalled = block.text if (block := newest_block(transcript, state.layout)) else ""
        view = View(messages, report, memory=preamble, tools=toolset.offered, recalled=recalled)
        with self._faults.survived():
            anchors = settled_end(state.layout, transcript, len(messages)) if model.cache == "breakpoints" else ()
            anchors = (*update.retirement.anchors(state.layout, len(messages)), *anchors)
            view = cache.asking(view, state.layout, anchors, overhead + toolset.added_tokens)
        bind = None if transcript.steps or self.read_only else partial(self._bind, state, can_fetch)
        learning = Learning(runtime, transcript, self.dialect, host.system) if settings.learn else None
        take_usage = cache.learner(state, report.tokens_after, budget.target, view.tools)
        return Prepared(view, facts, bind, budget.target, learning, take_usage, toolset.deferral)

    def toolset(self) -> Toolset:
        wire = self.dialect if isinstance(self.dialect, WireDialect) else named("chat")
        return Toolset(self.host, wire, model_of(self.host), self.runtime.settings, with_ours=self.with_tools)

    def _choose_route(self, transcript: Transcript) -> None:
        settings, allowed = self.runtime.settings, self.runtime.allowed
        if settings.routing and allowed and not settings.observe:
            route, since = choose(transcript, settings.routing, self.host.model, allowed)
            self._handed_over = without_foreign_reasoning(self.natives, transcript, self.dialect, since, route.model)
            self._route, self.host = route, replace(self.host, model=route.model)

    def _was_sent_with_tools(self, session: Session) -> bool:
        """A history has one line of decisions with the context tools and one without. The longer is in use."""
        states = session.states.copy() or {
            tools: self._resumed(Journal(self.runtime.decisions, session.transcript, tools), State())
            for tools in (self.with_tools, not self.with_tools)
        }
        return max(states, key=lambda tools: states[tools].layout.position)

    def _resumed(self, journal: Journal | None, known: State) -> State:
        return (journal and self._faults.attempt(lambda: journal.own(journal.resume(known)), StoreError)) or known

    def _recall(self, transcript: Transcript, start: int, given: frozenset[str]) -> Recall:
        notebook = self.runtime.notebook
        found = self._faults.attempt(lambda: recall(notebook, transcript, start, self.host.system, given))
        return found or Recall()

    def _recorded(self, journal: Journal | None, before: State, layout: Layout, now: float) -> State:
        state = journal and self._faults.attempt(partial(journal.record, before, layout, now), StoreError)
        return state or State(layout, conversation=before.conversation, used_at=now)

    def _bind(self, opening: State, can_fetch: bool, reply: Sequence[Any]) -> None:
        """Record an opening's layout under its reply too."""
        session = self.runtime.session([*self.natives[: opening.layout.position], *reply], self.dialect)
        journal, now = Journal(self.runtime.decisions, session.transcript, can_fetch), self.runtime.settings.clock()
        layout = opening.layout.with_raw_messages(session.transcript)
        state = self._recorded(journal, opening, layout, now)
        if state.layout is not layout:
            state = self._faults.attempt(partial(journal.reconciled, state, opening.layout, now), StoreError) or state
        session.states[can_fetch] = state


def _results(transcript: Transcript) -> Iterator[str]:
    return (result.text for step in transcript.steps for _, result, _, _ in step.answers)
