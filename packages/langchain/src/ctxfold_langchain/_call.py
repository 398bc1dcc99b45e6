"""One model call, the same at every entry point: the history goes in, a view goes out, the reply is recorded."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from ctxfold import View
from ctxfold.adapter import Edit, Reply, Turn, handoff
from ctxfold_langchain._caller import Caller
from ctxfold_langchain._dialect import DIALECT, role_of
from ctxfold_langchain._gate import Gate
from ctxfold_langchain._target import Target


@dataclass
class OpenCall:
    """Takes the reply to a view once, however many entry points see it."""

    turn: Turn
    view: View[BaseMessage]
    is_answered: bool = False
    gate: Gate | None = None

    def record(self, reply: BaseMessage | None) -> None:
        if isinstance(reply, AIMessage) and not self.is_answered:
            self.is_answered = True
            self.turn.receive(self.view, Reply([reply], reply.usage_metadata, reply.id or ""))


def prepared(
    caller: Caller,
    target: Target,
    messages: Sequence[BaseMessage],
    loop: asyncio.AbstractEventLoop | None = None,
    *,
    owns_system: bool = True,
) -> tuple[list[BaseMessage], OpenCall]:
    """What to send. `owns_system`: we see the whole system prompt, and so can add the opening memory to it."""
    system, history = split_system(messages)
    host = target.host(system) if owns_system else replace(target.host(system), memory_in="user")
    turn = Turn(caller.compressor, history, DIALECT, target.has_context_tools(host), 0, caller.conversation, loop, host)
    call = OpenCall(turn, turn.prepare())
    if call.view.memory and owns_system:
        last = DIALECT.edit(system[-1], Edit(append=call.view.memory)) if system else None
        system = [*system[:-1], last or SystemMessage(call.view.memory)]
    if call.view.system_breakpoint and host.mark and system:
        system[-1:] = host.mark(system[-1], call.view.system_breakpoint) or system[-1:]
    sent = [*system, *call.view.messages]
    if sent:
        # Tracing copies messages but not their `additional_kwargs`, so a dict of our own identifies the view.
        sent[-1] = sent[-1].model_copy(update={"additional_kwargs": dict(sent[-1].additional_kwargs)})
        handoff.leave(id(sent[-1].additional_kwargs), call, owner=sent[-1])
    return sent, call


def call_behind(messages: object) -> OpenCall | None:
    """If another entry point has just made these messages, its call."""
    last = messages[-1] if isinstance(messages, list) and messages else None
    call = handoff.find(OpenCall, id(last.additional_kwargs)) if isinstance(last, BaseMessage) else None
    return None if call is None or call.is_answered else call


def split_system(messages: Sequence[BaseMessage]) -> tuple[list[BaseMessage], list[BaseMessage]]:
    """The system prompt stays out of the history, so that tools, which never see it, find the same conversation."""
    start = next((at for at, message in enumerate(messages) if role_of(message) != "system"), len(messages))
    return list(messages[:start]), list(messages[start:])
