"""One request of a host, from its history to the reply that it gets. Every method may wait for the store."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

from ctxfold.adapter.hidden_rounds import HiddenRounds, ServerContinuation
from ctxfold.caches import cached_property
from ctxfold.compressor import Compressor
from ctxfold.engine.budget import budget_for, model_of
from ctxfold.engine.call import ModelCall
from ctxfold.engine.context_tools import answer
from ctxfold.engine.recall.overwrites import is_a_file_out_of_view, objections_to, writes_whole_files
from ctxfold.engine.receipt import Prepared, issued
from ctxfold.engine.request import prepare_request
from ctxfold.engine.runtime import Faults, in_thread
from ctxfold.engine.toolset import for_last_round
from ctxfold.history.actions.context_tools import CALL, LOAD, TOOLS, Decompress
from ctxfold.ledger.tasks import Label, label_in
from ctxfold.providers import dialects
from ctxfold.providers.dialects import Call, Dialect, Edit, Json, WireDialect
from ctxfold.providers.dialects.base import as_json
from ctxfold.providers.dialects.model import Reply
from ctxfold.providers.dialects.tools import name_of, names_in
from ctxfold.view import Host, View

Next = Literal["again", "done", "close"]
"""Call the provider again, pass the reply on, or end it with `CLOSING` since the model gave no answer."""

CLOSING = "I reached the limit on context look-ups for one reply. Ask me to continue."

_LAST_ROUND = "\n\n[ctxfold: that was the last tool call of this turn. Answer now with what you have.]"
_NOT_PREPARED: Prepared = Prepared.nothing()


@dataclass(eq=False)
class Turn:
    """`prepare` gives what to send, and `receive` says what to do with the reply.

    Given a provider's request body, a turn answers the context tools itself, in up to `max_rounds` rounds that the
    host's history never holds. Given a framework's messages, it leaves them to the host, which calls `answer`.
    """

    compressor: Compressor
    request: Mapping[str, Any] | Sequence[Any]
    dialect: str | Dialect[Any]
    tools: bool = False
    """Whether to offer the context tools. Given messages, it is enough that they are among `Host.tools`."""
    _: KW_ONLY
    max_rounds: int = 0
    conversation_id: str | None = None
    metadata: Mapping[str, Any] | None = None
    """The request's own, which may hold `ctxfold_task` and `ctxfold_outcome`."""
    host: Host = field(default_factory=Host)
    """A body says most of this itself, so there only what is known of the model counts."""
    read_only: bool = False
    """For messages that another turn sends: the view goes on from that one's decisions, and none is recorded."""

    rounds: int = field(default=0, init=False)
    """Hidden rounds so far."""
    restored: bool = field(default=False, init=False)
    """Whether the history has gained text from the store."""
    _has_objected: bool = field(default=False, init=False)
    """Whether a hidden round was a reply whose calls the client must not get."""
    _holds_calls: bool = field(default=False, init=False)
    """Whether the reply to the latest view may become such a round, so that a stream's calls must wait for its end."""

    def __post_init__(self) -> None:
        self._dialect = dialects.named(self.dialect) if isinstance(self.dialect, str) else self.dialect
        self._history: list[Any] | None = None if isinstance(self.request, Mapping) else list(self.request)
        if not self.body and Decompress.name in map(name_of, self.host.tools):
            self.tools = True
        if (label := label_in(self.metadata)) != Label():
            self.compressor = self.compressor._with(label=label)
        self.compressor = self.compressor._for_call(self.body or self._history, self._dialect, self.conversation_id)
        self._hidden: list[Json] = []
        """The messages of the hidden rounds so far."""
        self._stored: HiddenRounds | None = None
        self._faults = Faults()
        self._prepared = _NOT_PREPARED
        self._translate: Callable[[Call], Call] | None = None

    def __deepcopy__(self, memo: object) -> "Turn":
        return self

    @cached_property
    def body(self) -> Json:
        """Empty for a list of messages."""
        return dict(self.request) if isinstance(self.request, Mapping) else {}

    @property
    def is_last_round(self) -> bool:
        """Whether the hidden rounds are used up, so that the request forbids further calls."""
        return 0 < self.rounds >= self.max_rounds

    def prepare(self) -> View:
        """What to send next. It counts as a model call."""
        self.preview()
        return self.issue()

    async def aprepare(self) -> View:
        return await in_thread(self.prepare)

    def preview(self) -> View:
        """The same, for a host that cannot know yet whether it will be sent. It counts once a reply is received."""
        if self.body:
            self._prepared = self._prepared_body()
            self._holds_calls = self._could_hold_calls()
        else:
            runtime, history = self.compressor._runtime, self._history or ()
            call = ModelCall(runtime, history, self._dialect, self.tools, self.host, self.read_only)
            self._prepared = call.prepare()
        # Checking a call against its schema takes a while, and one reply is looked at several times.
        deferral = self._prepared.deferral
        self._translate = lru_cache(deferral.for_host) if deferral else None
        return self._prepared.view

    def issue(self) -> View:
        """The latest preview, counted as a model call."""
        view = issued(self.compressor._runtime, self._prepared, self._dialect, self.conversation_id)
        return replace(view, report=replace(view.report, failed=self._faults.first)) if self._faults.first else view

    def system_prompt(self, view: View, own: Sequence[Any], role: str = "system") -> list[Any]:
        """The host's `own` system messages, with `view.memory` and `view.system_breakpoint` at their end.

        If there is none, the memory becomes a message in that `role`.
        """
        prompt, dialect = list(own), self._dialect
        if view.memory and self.host.memory_in == "caller":
            systems = [at for at, message in enumerate(prompt) if dialect.read(message).role == "system"]
            if systems:
                prompt[systems[-1]] = dialect.edit(prompt[systems[-1]], Edit(append=view.memory))
            else:
                prompt.insert(0, dialect.message(role, view.memory))
        if view.system_breakpoint and self.host.mark and prompt:
            prompt[-1:] = self.host.mark(prompt[-1], view.system_breakpoint) or prompt[-1:]
        return prompt

    def receive(self, view: View, reply: Reply) -> Next:
        """Record the provider's reply to a view, and answer the calls in it that are ours to answer."""
        reply = reply._replace(messages=[*map(self.translated, reply.messages)])
        if self.body:
            reply = reply._replace(messages=self._wire.replayable(list(reply.messages), self.body))
        if receipt := view._receipt or self.issue()._receipt:
            receipt.settle(reply)
        return self._answered(reply) if self.body else "done"

    def translated(self, message: Any) -> Any:
        """A message of the reply as the host is to have it: a call to a deferred tool becomes an ordinary call."""
        calls = self._for_host([message])
        return self._dialect.with_calls(message, calls) if calls else message

    def answer(self, name: str, arguments: object, since: Sequence[Any] = ()) -> str:
        """The answer to a context tool's call. `since` are the messages that follow this turn's, from the reply on."""
        history = [*(self._history or ()), *self._hidden, *since]
        budget, deferral = self._prepared.budget or budget_of(self.compressor, self.host), self._prepared.deferral
        catalogue = deferral.catalogue if deferral else None
        return answer(self.compressor._runtime, name, arguments, history, self._dialect, budget, catalogue)

    def objections(self, reply: Sequence[Any]) -> dict[str, str]:
        """For a host that can hold a reply back: if it would overwrite a file that the model can no longer see,
        a result for each of its calls, by id. The host adds those in place of running the calls, and asks again."""
        budget, history = self._prepared.budget, [*(self._history or ()), *self._hidden]
        with self._faults.survived():
            if self.tools and budget and not self._prepared.view.report.observed:
                return objections_to(self.compressor._runtime, self._calls(reply), history, self._dialect, budget)
        return {}

    def is_routine(self, reply: Reply) -> bool:
        """Whether `receive` would only record the usage and say "done", so that nobody need wait for it."""
        if self._hidden or self._prepared.bind or (self._stored and self._stored.may_hold_an_attempt):
            return False
        if self._may_object(reply):
            return False
        return not any(call.name in self._hidden_tools for call in self._calls(reply.messages))

    @cached_property
    def _hidden_tools(self) -> frozenset[str]:
        """The tools whose calls the host must not see."""
        if not (self.body and self.tools) or self.compressor.settings.observe:
            return frozenset()
        return frozenset({*TOOLS, *{LOAD, CALL} - names_in([*map(as_json, self.body.get("tools") or ())])})

    @property
    def _wire(self) -> WireDialect:
        if not isinstance(self._dialect, WireDialect):
            raise TypeError(f"a request body needs a provider's dialect, not {type(self._dialect).__name__}")
        return self._dialect

    def _calls(self, messages: Sequence[Any]) -> list[Call]:
        return [call for message in messages for call in self._dialect.read(message).calls]

    def _for_host(self, messages: Sequence[Any]) -> dict[str, Call]:
        if not (translate := self._translate):
            return {}
        calls = self._calls(messages)
        ids = [call.id for call in calls]  # one that repeats would give a call another's arguments
        return {call.id: real for call in calls if ids.count(call.id) == 1 and (real := translate(call)) != call}

    def _awaits_us(self, reply: Sequence[Any]) -> bool:
        """Whether a reply calls the hidden tools and no others."""
        called = {call.name for call in self._calls([*map(self.translated, reply)])}
        return bool(called) and called <= self._hidden_tools

    def _prepared_body(self) -> Prepared:
        body, wire, runtime = self.body, self._wire, self.compressor._runtime
        session = None
        if self._history is None:
            self._history = self._restored_history()
            session = self._stored.session if self._stored and not self.restored else None
        if self.restored or self._hidden:
            body = {**body, wire.history_key: [*self._history, *self._hidden]}
        prepared = prepare_request(runtime, body, wire, self.tools, self.host, session)
        if self.is_last_round:
            prepared = prepared.with_view(request=for_last_round(prepared.view.request, wire))
        if (shown_id := wire.continued_id(body)) and not prepared.view.report.observed:
            with self._faults.survived():
                if held := ServerContinuation.of(runtime, shown_id):
                    request = wire.continuing(prepared.view.request, held.response_id, held.answers)
                    return prepared.with_view(request=request)
        return prepared

    def _restored_history(self) -> list[Any]:
        own = history = self._wire.history(self.body)
        # Without tools of the client's, a provider may refuse calls in the history.
        wanted = own and self.max_rounds and self.body.get("tools") and not self.compressor.settings.observe
        if wanted and not self._wire.continues_on_server(self.body):
            with self._faults.survived():
                self._stored = HiddenRounds(
                    self.compressor._runtime, own, self._wire.name, self.body, self.conversation_id
                )
                history = self._stored.restored()
        self.restored = history is not own
        return history

    def _could_hold_calls(self) -> bool:
        """Once, where a round is left to write in. A stream's calls are delayed only if a file is at stake."""
        if self._has_objected or not (self._stored and self.tools) or self.rounds + 1 >= self.max_rounds:
            return False
        with self._faults.survived():
            if facts := self._prepared.facts:
                return not self.body.get("stream") or is_a_file_out_of_view(facts.transcript, facts.layout)
        return False

    def _may_object(self, reply: Reply) -> bool:
        """Only where results have the usual form."""
        if not self._holds_calls:
            return False
        calls = self._calls(reply.messages)
        functions = names_in([tool for tool in self.body["tools"] if tool.get("type", "function") == "function"])
        return writes_whole_files(calls) and {call.name for call in calls} <= {*functions, *self._hidden_tools}

    def _answered(self, reply: Reply) -> Next:
        if self._may_object(reply) and (objections := self.objections(reply.messages)):
            self._hidden += [*reply.messages, *self._wire.results(objections)]
            self.rounds, self._has_objected, self._holds_calls = self.rounds + 1, True, False
            return "again"
        calls = [call for call in self._calls(reply.messages) if call.name in self._hidden_tools]
        answers = {call.id: self.answer(call.name, call.arguments, reply.messages) for call in calls}
        if not self._awaits_us(reply.messages):
            self._store(reply, list(reply.messages), answers, answers)
            return "done"
        if self.rounds + 1 == self.max_rounds:
            answers[calls[-1].id] += _LAST_ROUND
        self._hidden += [*reply.messages, *self._wire.results(answers)]
        if self.rounds < self.max_rounds:
            self.rounds += 1
            return "again"
        self._store(reply, [self._wire.message("assistant", CLOSING)], {}, answers)
        return "close"

    def _store(self, last: Reply, shown: list[Json], answers: dict[str, str], awaited: dict[str, str]) -> None:
        """Store the hidden rounds for later requests. `awaited` are the answers that the provider has yet to get."""
        with self._faults.survived():
            if last.id and self._wire.is_stored(self.body) and (awaited or last.id != last.shown_id):
                ServerContinuation(last.id, awaited).keep(self.compressor._runtime, last.shown_id)
            if self._stored and self.tools and (shown or last.usage):
                is_withdrawn = self._has_objected and not self.body.get("stream")  # a stream's text has gone out
                only_last = is_withdrawn or self._wire.asks_for_structure(self.body)
                self._stored.bind(self._hidden, shown, answers, typed=only_last)


def budget_of(compressor: Compressor, host: Host) -> int:
    """The size that views are held to, for a model that has the context tools."""
    return budget_for(compressor.settings, host, model_of(host), can_fetch=True).target
