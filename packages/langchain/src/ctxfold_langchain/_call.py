"""One model call, the same at every entry point: the history goes in, a view goes out, the reply is recorded."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from ctxfold import View
from ctxfold.adapter import Host, Reply, Turn, handoff, tool_name
from ctxfold_langchain._dialect import DIALECT, role_of
from ctxfold_langchain._host import CONTINUES, with_system
from ctxfold_langchain._setup import Caller

_FOR_FOLDS = ("ctx_compress", "ctx_decompress", "ctx_status")
_NO_BUDGET = 10**12


@dataclass
class OpenCall:
    """Takes the reply to a view once, however many entry points see it."""

    caller: Caller
    turn: Turn
    view: View[BaseMessage]
    is_answered: bool = False

    @property
    def figures(self) -> dict[str, object]:
        """For the metadata of the model's run, where LangSmith and other tracers show them."""
        return {"ctxfold": self.view.report.as_metadata()}

    def record(self, reply: BaseMessage | None) -> None:
        if self.is_answered or not isinstance(reply, AIMessage):
            return
        self.is_answered = True
        self.count(reply)
        if any(call["name"].startswith("ctx_") for call in reply.tool_calls):
            if handoff.claim(key := _key_of(self.caller, reply), _Claim()):
                handoff.cache(key, self.turn)
            else:
                handoff.leave(key, _Claim(is_contested=True))

    def count(self, reply: AIMessage) -> None:
        """Also for each further round that other middleware asks for, as when Claude has paused its turn."""
        own = reply.response_metadata.get("usage")  # LangChain's summary leaves out Claude's rounds and searches
        is_claudes = isinstance(own, dict) and "cache_read_input_tokens" in own
        self.turn.receive(self.view, Reply([reply], own if is_claudes else reply.usage_metadata))


@dataclass
class _Claim:
    """On a reply whose turn is left for the tool that answers. Some servers only count their ids, so a reply that
    several calls got could be anyone's."""

    is_contested: bool = False


def turn_behind(caller: Caller, reply: BaseMessage) -> Turn | None:
    """For a context tool: the turn that got this reply, if it can only be the caller's own."""
    if not (isinstance(reply, AIMessage) and reply.id):
        return None
    key = _key_of(caller, reply)
    return handoff.find(Turn, key) if handoff.find(_Claim, key) == _Claim() else None


def _key_of(caller: Caller, reply: AIMessage) -> Hashable:
    """Another user or thread may be given the same ids."""
    calls = (call["id"] for call in reply.tool_calls)
    return caller.compressor.tenant, caller.compressor.user, caller.conversation, reply.id, *calls


def prepared(
    caller: Caller, host: Host, messages: Sequence[BaseMessage], *, adds_tools: bool = False
) -> tuple[list[BaseMessage], OpenCall]:
    """What to send."""
    system, history = split_system(messages)
    compressor = caller.compressor
    if CONTINUES in host.takes_options:  # no fold would reach the provider, and with no tool and no limit none is made
        compressor, adds_tools = compressor.with_settings(budget=_NO_BUDGET), False
        host = replace(host, tools=[tool for tool in host.tools if tool_name(tool) not in _FOR_FOLDS])
    turn = Turn(
        compressor,
        history,
        DIALECT,
        adds_tools,
        host=with_system(host, system),
        conversation_id=caller.conversation,
        metadata=caller.labels,
    )
    call = OpenCall(caller, turn, turn.prepare())
    sent = [*turn.system_prompt(call.view, system), *call.view.messages]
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


class ReplyListener(BaseCallbackHandler):
    """Hears the reply to a view, for the entry points that never meet the model."""

    def __init__(self) -> None:
        # Older versions of LangChain report no end of a cancelled run. A call lives as long as its messages.
        self._awaited: WeakValueDictionary[UUID, OpenCall] = WeakValueDictionary()

    def _await_reply(self, run_id: UUID, metadata: dict[str, Any], call: OpenCall) -> None:
        self._awaited[run_id] = call
        metadata.update(call.figures)  # the run's handlers share this dict, so those that keep it see them

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        first = next((generation for choices in response.generations for generation in choices), None)
        if (call := self._awaited.pop(run_id, None)) and isinstance(first, ChatGeneration):
            call.record(first.message)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._awaited.pop(run_id, None)
