"""What a `CtxfoldMemory` shares with the clones that a `Context` makes of it."""

import asyncio
import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemory

from ctxfold import Compressor, View
from ctxfold.adapter import Host, Reply, Turn, handoff
from ctxfold_llamaindex import _events, _react
from ctxfold_llamaindex._dialect import DIALECT, is_reply
from ctxfold_llamaindex._handover import Ticket, awaits_reply
from ctxfold_llamaindex._history import History

_MOST_CALLS_IN_A_RUN = 10_000


class _Sent(NamedTuple):
    """A view that `CtxfoldLLM` sent, and the history that it stood for."""

    length: int
    fingerprint: int
    messages: list[ChatMessage]


class _Latest(NamedTuple):
    """Left by session, since servers make a new memory for each request. Only ever an optimisation."""

    request: _Sent
    handed_out: _Sent


@dataclass(eq=False)
class Conversation:
    compressor: Compressor
    session_id: str
    keeper: BaseMemory
    """Holds the history."""
    host: Host
    token_limit: int | None = None
    has_own_compressor: bool = True
    expects_wrapper: bool = False
    has_tools: bool = False

    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    """What finds it again in this process."""
    wrapper: Turn | None = None
    """The latest call, if `CtxfoldLLM` made it."""
    latest: Ticket | None = None
    """The last `get`, until its reply is stored."""
    _unreported: deque[tuple[Turn, View]] = field(default_factory=lambda: deque(maxlen=_MOST_CALLS_IN_A_RUN))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def hand_out(
        self, history: History, input: str | None, reserved: int, loop: asyncio.AbstractEventLoop | None
    ) -> Ticket:
        """`reserved` is the size of a prompt that the caller will put in front."""
        history = replace(history, messages=_react.unpacked(history.messages))
        question = None if awaits_reply(history.messages) else input or None
        made, shown = None, self._already_sent(history.messages)
        if shown is None:
            made, shown = self._compressed(history, question, reserved, loop)
        ticket = Ticket(self, history, shown, question)
        if question or awaits_reply(history.messages):
            self.latest = ticket
            if made and not self.expects_wrapper:
                self._unreported.append(made)
        return ticket

    def claim(self, ticket: Ticket, wrapper: Compressor) -> Compressor:
        """`CtxfoldLLM` takes over a call. Returns the compressor to make it with."""
        ticket.claimed = True
        self._unreported.clear()
        compressor, tenant, user = self.compressor, self.compressor.tenant, self.compressor.user
        if tenant == "default":
            tenant, user = wrapper.tenant, user or wrapper.user
        if not self.has_own_compressor:
            compressor = wrapper.with_settings(budget=self.token_limit) if self.token_limit else wrapper
        return compressor.for_tenant(tenant, user)

    def note_sent(self, ticket: Ticket, turn: Turn, history: Sequence[ChatMessage], view: list[ChatMessage]) -> None:
        """Later calls of `get` build on this view instead of compressing: in this run, and once it is stored."""
        self.wrapper = turn
        latest = _Latest(_sent_for(history, view), _sent_for(ticket.history.messages, ticket.view))
        handoff.leave(self._key, latest, most=256)

    def note_stored(self, messages: Sequence[ChatMessage]) -> None:
        """A stored reply shows that a view went to a model. Unless `CtxfoldLLM` sent it, it is reported now."""
        replies = [message for message in _react.unpacked(messages) if is_reply(message)]
        if not replies:
            return
        latest, views = self.latest, list(self._unreported)[-len(replies) :]
        self.latest = None
        self._unreported.clear()
        if latest and not latest.claimed:
            self.wrapper = None
            handoff.take(_Latest, self._key)
        for (turn, _), reply in zip(views, replies, strict=False):
            view = turn.issue()
            _events.announce(view.report)
            turn.receive(view, Reply([reply]))

    @property
    def _key(self) -> tuple[str, str, str]:
        return self.compressor.tenant, self.compressor.user, self.session_id

    def _already_sent(self, messages: list[ChatMessage]) -> list[ChatMessage] | None:
        for sent in handoff.find(_Latest, self._key) or ():
            if 0 < sent.length <= len(messages) and sent.fingerprint == _fingerprint(messages[: sent.length]):
                added = messages[sent.length :]
                # More than the reply and the next question means that the history grew somewhere else.
                if sum(map(is_reply, added)) <= 2:
                    return [*sent.messages, *added]
        return None

    def _compressed(
        self, history: History, question: str | None, reserved: int, loop: asyncio.AbstractEventLoop | None
    ) -> tuple[tuple[Turn, View], list[ChatMessage]]:
        # The question decides what is recalled, and the next call finds it in the history.
        asked = [ChatMessage(question)] if question else []
        # ReActAgent drops a leading system message, so the opening memory goes in the user's role.
        host = replace(self.host, system=history.fixed_text() + " x" * reserved, memory_in="user")
        compressor = self.compressor.with_settings(summarizer=None) if self.expects_wrapper else self.compressor
        turn = Turn(
            compressor,
            [*history.messages, *asked],
            DIALECT,
            self.has_tools,
            host=host,
            conversation_id=self.session_id,
            metadata=_events.tags(),
            loop=loop,
        )
        view = turn.preview()
        if not question:
            return (turn, view), view.messages
        recalled = (view.messages[-1].content or "").removeprefix(question).strip()
        return (turn, view), view.messages[:-1] + ([DIALECT.message("user", recalled)] if recalled else [])


def _sent_for(history: Sequence[ChatMessage], view: list[ChatMessage]) -> _Sent:
    return _Sent(len(history), _fingerprint(history), view)


def _fingerprint(messages: Sequence[ChatMessage]) -> int:
    # On a reply, Bedrock's integration has a list there.
    return hash(tuple((one.role, one.content, str(one.additional_kwargs.get("tool_call_id"))) for one in messages))
