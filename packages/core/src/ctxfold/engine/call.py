"""Runs one call from the history to the view, and never lets a fault of ours stop it."""

import asyncio
import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ctxfold import tokens
from ctxfold.actions.context_tools import TOOLS
from ctxfold.arrival.admission import Admission
from ctxfold.dialects import Dialect, blocks, named
from ctxfold.dialects.tools import name_of
from ctxfold.engine.render import rendered
from ctxfold.engine.runtime import Runtime
from ctxfold.engine.update import LayoutUpdate
from ctxfold.errors import StoreError
from ctxfold.layout.entries import Layout, Shown
from ctxfold.layout.journal import Journal, State
from ctxfold.layout.tally import tally
from ctxfold.ledger.entry import Trace
from ctxfold.memory.injection import Recall, recall
from ctxfold.report import Output, Report, Route
from ctxfold.routing.handover import without_foreign_reasoning
from ctxfold.routing.rules import choose
from ctxfold.store.originals import REF
from ctxfold.tools.schemas import schemas
from ctxfold.transcript.transcript import Transcript
from ctxfold.view import Host, View

_MARGIN = 0.95  # providers tokenise differently, and add some tokens of their own
_LIFETIMES = {"5m": 300, "1h": 3_600}
_DAY = 86_400

_log = logging.getLogger("ctxfold")
_count = lru_cache(maxsize=64)(tokens.count)


@dataclass
class ModelCall:
    runtime: Runtime
    natives: Sequence[Any]
    dialect: Dialect[Any]
    tools: bool
    host: Host
    loop: asyncio.AbstractEventLoop | None = None

    failure: str | None = None
    route: Route | None = None
    handed_over: Sequence[Any] = ()
    """The history as the routed model may see it, with None for a message that was only reasoning."""

    def view(self) -> View:
        try:
            return self._view() if self.natives else View([], Report())
        except Exception as error:
            self._failed(error)
            messages = [native for native in self.handed_over if native is not None] or list(self.natives)
            return View(messages, Report(failed=self.failure, model=self.host.model, route=self.route))

    def _view(self) -> View:
        runtime, settings = self.runtime, self.runtime.settings
        session = runtime.session(self.natives, self.dialect)
        transcript = session.transcript
        self._choose_route(transcript)
        host, lifetime = self.host, self._cache_lifetime(transcript)
        journal = None if settings.observe else Journal(runtime.decisions, transcript, self.tools)
        before = self._resumed(journal, session.states.get(self.tools, State()))
        now = settings.clock()

        own_tools = _dumped([tool for tool in host.tools if not (self.tools and name_of(dict(tool)) in TOOLS)])
        overhead = _count(host.system) + _count(own_tools)
        added_tools = _schema_tokens(settings.remember) if self.tools else 0
        system = host.system + transcript.system_text()
        prefix = hashlib.sha256(f"{host.model}\n{own_tools}\n{system}".encode(errors="replace")).hexdigest()[:16]
        budget = settings.budget / runtime.ratio(host.model)
        advance = LayoutUpdate(
            Admission(transcript, settings, self.tools),
            limit=int(budget * _MARGIN) - overhead - added_tools,
            prefix=prefix,
            cold=prefix != before.layout.prefix or now - (before.used_at or 0) > lifetime,
            recall=lambda start, given: self._recall(transcript, start, given),
            loop=self.loop,
        )
        try:
            layout = advance.over(before.layout)
        except Exception as error:
            self._failed(error)
            layout = _with_raw_messages(before.layout, transcript)
        state = session.states[self.tools] = self._recorded(journal, before, layout, now)
        if before.used_at is None or now // _DAY != before.used_at // _DAY:
            self._keep_originals_alive(transcript, now)

        report = _report(transcript, state.layout, advance, overhead, added_tools)
        report = replace(report, over_budget=report.tokens_after > budget, failed=self.failure, model=host.model)
        trace = Trace(transcript, f"{self.tools}{own_tools}", system, lifetime, state.layout.folds)
        if settings.observe:
            return View(list(self.natives), replace(report, observed=True), _trace=trace)
        messages = rendered(state.layout, transcript, self.handed_over or self.natives, self.dialect, host)
        report = replace(report, route=self.route) if self.route else report
        opening = None if transcript.steps else (self, state)
        return View(messages, report, memory=state.layout.preamble, _opening=opening, _trace=trace)

    def _choose_route(self, transcript: Transcript) -> None:
        settings, allowed = self.runtime.settings, self.runtime.allowed
        if settings.routing and allowed and not settings.observe:
            route, since = choose(transcript, settings.routing, self.host.model, allowed)
            self.handed_over = without_foreign_reasoning(self.natives, transcript, self.dialect, since, route.model)
            self.route, self.host = route, replace(self.host, model=route.model)

    def bind(self, opening: State, reply: Sequence[Any]) -> None:
        """Record an opening's layout under its reply too, where another conversation cannot replace it."""
        session = self.runtime.session([*self.natives[: opening.layout.position], *reply], self.dialect)
        journal = Journal(self.runtime.decisions, session.transcript, self.tools)
        layout = _with_raw_messages(opening.layout, session.transcript)
        session.states[self.tools] = self._recorded(journal, opening, layout, self.runtime.settings.clock())

    def _resumed(self, journal: Journal | None, known: State) -> State:
        try:
            return journal.resume(known) if journal else known
        except StoreError as error:
            self._failed(error)
            return known

    def _recorded(self, journal: Journal | None, before: State, layout: Layout, now: float) -> State:
        try:
            if journal:
                return journal.record(before, layout, now)
        except StoreError as error:
            self._failed(error)
        return State(layout, conversation=before.conversation, used_at=now)

    def _recall(self, transcript: Transcript, start: int, given: frozenset[str]) -> Recall:
        try:
            return recall(self.runtime.memory, transcript, start, self.host.system, given)
        except Exception as error:
            self._failed(error)
            return Recall()

    def _keep_originals_alive(self, transcript: Transcript, now: float) -> None:
        texts = (exchange.result.text for step in transcript.steps for exchange in step.exchanges)
        try:
            if refs := {ref for text in texts if "ctxfold show" in text for ref in REF.findall(text)}:
                self.runtime.originals.touch(refs, now)
        except StoreError as error:
            self._failed(error)

    def _cache_lifetime(self, transcript: Transcript) -> float:
        asked = [
            value for message in transcript.messages[-8:] for value in message.breakpoints
        ] or self.host.breakpoints
        return max([self.runtime.settings.cache_ttl, *(_LIFETIMES.get(str(value.get("ttl")), 0) for value in asked)])

    def _failed(self, error: Exception) -> None:
        if self.failure is None:
            expected = isinstance(error, StoreError)
            # Any other error's message could quote the prompt, which a report must not hold.
            self.failure = str(error) if expected else type(error).__name__
            _log.warning("ctxfold carried on after a fault: %s", self.failure, exc_info=not expected)


def _with_raw_messages(layout: Layout, transcript: Transcript) -> Layout:
    end = len(transcript.messages)
    if layout.position == end:
        return layout
    return replace(layout, position=end, entries=(*layout.entries, *map(Shown, range(layout.position, end))))


def _dumped(tools: Sequence[Mapping[str, Any]]) -> str:
    plain = [blocks.without_breakpoint(tool) for tool in tools]
    return json.dumps(plain, ensure_ascii=False, default=str) if plain else ""


@lru_cache(maxsize=2)
def _schema_tokens(remember: bool) -> int:
    return tokens.count(_dumped(schemas(named("chat"), remember)))


def _report(transcript: Transcript, layout: Layout, advance: LayoutUpdate, overhead: int, added_tools: int) -> Report:
    sizes, preamble = tally(transcript, layout.entries), _count(layout.preamble)
    memory, added = preamble + sizes.memory, added_tools + sizes.reminders
    before, after = transcript.tokens + overhead, sizes.size + preamble + overhead + added_tools
    filtered, deduplicated = sizes.filtered, sizes.deduplicated
    return Report(
        tokens_before=before,
        tokens_after=after,
        filtered=filtered,
        deduplicated=deduplicated,
        folded=before + memory + added - filtered - deduplicated - after,
        added_tools=added,
        added_memory=memory,
        fold=advance.reason,
        summarizer_input=advance.summarizer_tokens[0],
        summarizer_output=advance.summarizer_tokens[1],
        outputs=tuple(
            Output(one.exchange.call.name, one.filter, size, size - one.filtered - one.deduplicated)
            for one in advance.admission.arrived.values()
            if one.exchange.index >= advance.start and (size := one.exchange.result.tokens)
        ),
        estimated=not tokens.is_exact(),
    )
