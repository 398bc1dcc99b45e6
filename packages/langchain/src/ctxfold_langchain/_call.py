"""One model call, the same at every entry point: the history goes in, a view goes out, the reply is recorded."""

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from ctxfold import Compressor, View
from ctxfold.actions.context_tools import TOOLS
from ctxfold.dialects import Edit
from ctxfold_langchain._compressors import Caller
from ctxfold_langchain._dialect import DIALECT, role_of
from ctxfold_langchain._recent import Recent
from ctxfold_langchain._target import Target, offers_context_tools

_ASKING: "Recent[Call]" = Recent(256)


@dataclass
class Call:
    compressor: Compressor
    caller: Caller
    target: Target
    messages: Sequence[BaseMessage]
    owns_system: bool = True
    """Whether we see the whole system prompt, and so can add the opening memory to it."""

    def __post_init__(self) -> None:
        self.compressor = self.target.fitted(self.caller.scoped(self.compressor))
        self.system, self.history = split_system(self.messages)

    def view(self) -> "Outgoing":
        return self._outgoing(self.compressor.compress(self.history, **self._arguments()))

    async def aview(self) -> "Outgoing":
        arguments = await asyncio.to_thread(self._arguments)
        return self._outgoing(await self.compressor.acompress(self.history, **arguments))

    def _arguments(self) -> dict[str, Any]:
        host = self.target.host(self.system)
        return {
            "tools": offers_context_tools(host),
            "conversation_id": self.caller.conversation,
            "dialect": DIALECT,
            "host": host if self.owns_system else replace(host, memory_in="user"),
        }

    def _outgoing(self, view: View) -> "Outgoing":
        system = self.system
        if view.memory and self.owns_system:
            last = DIALECT.edit(system[-1], Edit(append=view.memory)) if system else None
            system = [*system[:-1], last or SystemMessage(view.memory)]
        return Outgoing([*system, *view.messages], Receipt(self, view))


class Receipt:
    """Takes the reply to a view once, however many entry points see it."""

    def __init__(self, call: Call, view: View) -> None:
        self.route = view.report.route
        self._open = [(call, view)]

    @property
    def is_open(self) -> bool:
        return bool(self._open)

    def record(self, reply: BaseMessage | None) -> None:
        if not isinstance(reply, AIMessage):
            return
        try:
            call, view = self._open.pop()
        except IndexError:
            return
        if any(asked["name"] in TOOLS for asked in reply.tool_calls):
            _ASKING.put(_reply_key(call.caller, reply), call)
        call.compressor.record_usage(view, reply.usage_metadata, reply=[reply])


class Outgoing(list[BaseMessage]):
    """A view's messages. Their type tells a second entry point to leave them alone."""

    def __init__(self, messages: Sequence[BaseMessage], receipt: Receipt) -> None:
        super().__init__(messages)
        self.receipt = receipt
        self._length = len(messages)

    @property
    def is_unsent(self) -> bool:
        """False once a caller has gone on to use it as a history."""
        return self.receipt.is_open and len(self) == self._length

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def as_view(messages: object) -> Outgoing | None:
    """The messages, if another entry point has just compressed them."""
    return messages if isinstance(messages, Outgoing) and messages.is_unsent else None


def call_answered_by(caller: Caller, reply: AIMessage) -> Call | None:
    """The call whose reply asks for a context tool, if this process made it."""
    return _ASKING.get(_reply_key(caller, reply))


def split_system(messages: Sequence[BaseMessage]) -> tuple[list[BaseMessage], list[BaseMessage]]:
    """The system prompt stays out of the history, so that tools, which never see it, find the same conversation."""
    start = next((at for at, message in enumerate(messages) if role_of(message) != "system"), len(messages))
    return list(messages[:start]), list(messages[start:])


def last_reply(messages: Sequence[BaseMessage]) -> tuple[int, AIMessage] | None:
    found = ((at, messages[at]) for at in reversed(range(len(messages))))
    return next(((at, message) for at, message in found if isinstance(message, AIMessage)), None)


def reply_in(result: LLMResult) -> BaseMessage | None:
    first = next((generation for choices in result.generations for generation in choices), None)
    return first.message if isinstance(first, ChatGeneration) else None


def _reply_key(caller: Caller, reply: AIMessage) -> Hashable:
    return caller, reply.id, tuple(call["id"] for call in reply.tool_calls)
