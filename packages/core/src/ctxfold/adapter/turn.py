"""One client request, which may take several calls to the provider. Every method may wait for the store."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from ctxfold.actions.context_tools import TOOLS
from ctxfold.adapter.hidden_rounds import HiddenRounds, ServerContinuation
from ctxfold.compressor import Compressor
from ctxfold.dialects import Json, named
from ctxfold.errors import StoreError
from ctxfold.view import View

Next = Literal["again", "done", "close"]
"""Call the provider again, end the reply, or end it with `CLOSING` since the model gave no answer."""

CLOSING = "I reached the limit on context look-ups for one reply. Ask me to continue."

_LAST_ROUND = "\n\n[ctxfold: that was the last tool call of this turn. Answer now with what you have.]"
_SMALLEST_BUDGET = 1_000

_log = logging.getLogger("ctxfold")


class Round(NamedTuple):
    """One reply of the provider, as history messages."""

    messages: list[Json]
    usage: Json | None = None
    id: str = ""
    """Where the provider can hold the history: the id that continues it, and the id that the client is given."""
    shown_id: str = ""


@dataclass
class Turn:
    compressor: Compressor
    body: Json
    dialect: str
    tools: bool = False
    max_rounds: int = 0
    conversation_id: str | None = None
    loop: asyncio.AbstractEventLoop | None = None

    rounds: int = 0
    """Hidden rounds so far."""
    restored: bool = False
    """Whether the history has gained text from the store."""
    _history: list[Any] | None = None
    _hidden: list[Json] = field(default_factory=list)
    _keeper: HiddenRounds | None = None
    _failure: str | None = None

    def __post_init__(self) -> None:
        self._wire = named(self.dialect)

    @property
    def names(self) -> frozenset[str]:
        """The tools whose calls the client must not see."""
        return frozenset(TOOLS if self.tools and not self.compressor.settings.observe else ())

    def awaits_us(self, reply: list[Json]) -> bool:
        """Whether a reply calls the context tools and no others."""
        called = {call.name for message in reply for call in self._wire.read(message).calls}
        return bool(called) and called <= self.names

    def view(self) -> View:
        """What to send next."""
        body, key = self.body, self._wire.history_key
        if self._history is None:
            self._history = self._restored_history()
        if self.restored or self._hidden:
            body = {**body, key: [*self._history, *self._hidden]}
        if self.rounds and self.rounds >= self.max_rounds:
            body = self._wire.forbidding_calls(body)
        view = self.compressor._request(body, self.dialect, self.tools, self.conversation_id, self.loop)
        if (shown_id := self._wire.continued_id(body)) and not view.report.observed:
            view = self._continued(view, shown_id)
        return replace(view, report=replace(view.report, failed=self._failure)) if self._failure else view

    def smaller_view(self, refused: View, share: float) -> View | None:
        """After the provider found a view too long: one of that share of its size, or None if nothing can go."""
        budget = min(refused.report.tokens_after, self.compressor.settings.budget) * share
        self.compressor = self.compressor.with_settings(budget=max(int(budget), _SMALLEST_BUDGET))
        view = self.view()
        return view if view.report.tokens_after < refused.report.tokens_after else None

    def view_without_thinking(self, refused: View) -> View | None:
        """After the provider refused a signature, as it does when the round that was signed over is lost."""
        wire = self._wire
        history = wire.history(refused.request)
        kept = wire.without_thinking(history)
        return replace(refused, request={**refused.request, wire.history_key: kept}) if kept != history else None

    def is_routine(self, view: View, taken: Round) -> bool:
        """Whether `take` would only record the usage and say "done", so that nobody need wait for it."""
        if self._hidden or view._opening or (self._keeper and self._keeper.may_hold_an_attempt):
            return False
        return not any(call.name in self.names for message in taken.messages for call in self._wire.read(message).calls)

    def take(self, view: View, taken: Round) -> Next:
        """Take the provider's reply to a view, and answer its calls to the context tools."""
        reply = self._wire.replayable(taken.messages, self.body)
        self.compressor.record_usage(view, taken.usage, reply=reply)
        calls = [call for message in reply for call in self._wire.read(message).calls if call.name in self.names]
        history = [*(self._history or ()), *self._hidden, *reply]
        answers = {
            call.id: self.compressor.call_tool(call.name, call.arguments, history, dialect=self.dialect)
            for call in calls
        }
        if not self.awaits_us(reply):
            self._bind(taken, reply, answers, answers)
            return "done"
        if self.rounds + 1 == self.max_rounds:
            answers[calls[-1].id] += _LAST_ROUND
        self._hidden += [*reply, *self._wire.results(answers)]
        if self.rounds < self.max_rounds:
            self.rounds += 1
            return "again"
        self._bind(taken, [self._wire.message("assistant", CLOSING)], {}, answers)
        return "close"

    def _restored_history(self) -> list[Any]:
        own = history = self._wire.history(self.body)
        # Without tools of the client's, a provider may refuse calls in the history.
        wanted = own and self.max_rounds and self.body.get("tools") and not self.compressor.settings.observe
        if wanted and not self._wire.continues_on_server(self.body):
            with self._failing_open():
                self._keeper = HiddenRounds(self.compressor._runtime, own, self.dialect)
                history = self._keeper.restored()
        self.restored = history is not own
        return history

    def _continued(self, view: View, shown_id: str) -> View:
        with self._failing_open():
            if held := ServerContinuation.of(self.compressor._runtime, shown_id):
                return replace(view, request=self._wire.continuing(view.request, held.response_id, held.answers))
        return view

    def _bind(self, last: Round, reply: list[Json], answers: dict[str, str], awaited: dict[str, str]) -> None:
        with self._failing_open():
            if last.id and self._wire.is_stored(self.body) and (awaited or last.id != last.shown_id):
                ServerContinuation(last.id, awaited).keep(self.compressor._runtime, last.shown_id)
            if self._keeper and self.tools and (reply or last.usage):
                self._keeper.bind(self._hidden, reply, answers)

    @contextmanager
    def _failing_open(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            expected = isinstance(error, StoreError)
            self._failure = str(error) if expected else type(error).__name__
            _log.warning("ctxfold carried on without its hidden rounds: %s", self._failure, exc_info=not expected)
