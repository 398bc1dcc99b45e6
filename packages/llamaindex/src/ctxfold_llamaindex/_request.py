"""One model call of `CtxfoldLLM`: its prompt on the way out, and its usage on the way back."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CompletionResponse, LLMMetadata, MessageRole
from llama_index.core.tools import BaseTool

from ctxfold import Compressor, View
from ctxfold.adapter import CONTEXT_TOOLS, Host, Reply, Turn, usage_of
from ctxfold_llamaindex import _caching, _core, _events, _flattened, _handover, _react, _schemas
from ctxfold_llamaindex._dialect import DIALECT, appended, breakpoints_of, is_system
from ctxfold_llamaindex._history import History

Response = TypeVar("Response", ChatResponse, CompletionResponse)

# Stands in for the head, however many messages that has. It also keeps the wrapper's decisions apart from those
# of a memory, which sees neither the system prompt nor the tools.
HEAD = ChatMessage(role=MessageRole.SYSTEM)

_RECOVERY_TOOL = "ctx_decompress"
_TAG_TOKENS = 500


@dataclass
class Request:
    turn: Turn
    view: View
    messages: list[ChatMessage]
    options: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments for the wrapped LLM."""
    is_react: bool = False
    _usage: Any = None

    def __post_init__(self) -> None:
        _events.announce(self.view.report)

    def offered(self, tools: Sequence[BaseTool]) -> Sequence[BaseTool]:
        """Without those that the view leaves out, and with any that stand in for them."""
        if not tools:
            return tools
        given = {tool.metadata.get_name(): tool for tool in tools}
        wanted = [schema["function"] for schema in self.view.tools]
        kept = (one for one in wanted if one["name"] in given or one["name"] not in CONTEXT_TOOLS)
        return [given.get(one["name"]) or _schemas.tool_from(one) for one in kept]

    @classmethod
    def for_chat(
        cls,
        compressor: Compressor,
        llm: LLM,
        messages: Sequence[ChatMessage],
        tools: Sequence[BaseTool],
        options: dict[str, Any],
        loop: asyncio.AbstractEventLoop | None,
    ) -> "Request":
        model = llm.metadata
        history, ticket = _handover.traced(messages)
        if ticket:
            compressor = ticket.conversation.claim(ticket, compressor)
        host = replace(
            _caching.with_caching(_core.host_for(model), llm, options),
            system=history.fixed_text(),
            tools=[tool.metadata.to_openai_tool(skip_length_check=True) for tool in tools],
            breakpoints=[point for message in history.head for point in breakpoints_of(message)],
            memory_in="caller",
            translates_calls=not (options.get("tool_required") or options.get("tool_choice")),
        )
        names = [tool.metadata.name for tool in tools]
        can_recover = _RECOVERY_TOOL in names or _react.offers(host.system, _RECOVERY_TOOL)
        steps = _react.unpacked(history.messages)
        session_id = ticket.conversation.session_id if ticket else None
        turn = Turn(_core.labelled(compressor), [HEAD, *steps], DIALECT, can_recover, 0, session_id, loop, host)
        parts = _flattened.unflattened(steps[0]) if len(steps) == 1 else None
        if parts and turn.preview().report.over_budget:
            # The tags around each message take room too.
            turn = replace(turn, request=parts, host=replace(host, system=host.system + " x" * _TAG_TOKENS))
        view = turn.prepare()
        shown = [_flattened.flattened(view.messages)] if turn.request is parts else view.messages[1:]
        shown = history.messages if view.report.observed else shown
        if ticket:
            ticket.conversation.note_sent(ticket, steps, _caching.without_cache_points(view.messages[1:]))
            shown = history.with_aside(shown, ticket.history.messages)
        head = _with_memory(history, view.memory, model.system_role)
        if view.report.held_out:
            head = [_react.without_context_tools(message) for message in head]
        if view.system_breakpoint and host.mark and head:
            head = [*head[:-1], *(host.mark(head[-1], view.system_breakpoint) or head[-1:])]
        options = _caching.with_options(llm, options, view.options)
        return cls(turn, view, [*head, *shown], options, is_react=_react.is_prompt(host.system))

    @classmethod
    def for_completion(cls, compressor: Compressor, model: LLMMetadata, prompt: str) -> "Request":
        """A bare prompt has no history to fold, so it is only counted."""
        compressor = compressor.with_settings(memory_budget=0, project=None)
        turn = Turn(_core.labelled(compressor), [ChatMessage(prompt)], DIALECT, host=Host(model=model.model_name))
        return cls(turn, turn.prepare(), [])

    def answered(self, response: Response) -> Response:
        reply = [response.message] if isinstance(response, ChatResponse) else []
        if self.is_react:
            reply = [_react.as_resent(message) for message in reply]
        self.turn.receive(self.view, Reply(reply, _usage_in(response) or self._usage))
        return self._translated(response)

    async def aanswered(self, response: Response) -> Response:
        return await asyncio.to_thread(self.answered, response)

    def streamed(self, chunks: Generator[Response, None, None]) -> Generator[Response, None, None]:
        last = None
        try:
            for last in chunks:
                self._usage = _usage_in(last) or self._usage
                yield self._translated(last)
        finally:
            if last is not None:
                self.answered(last)

    async def astreamed(self, chunks: AsyncGenerator[Response, None]) -> AsyncGenerator[Response, None]:
        last = None
        try:
            async with aclosing(chunks):
                async for last in chunks:
                    self._usage = _usage_in(last) or self._usage
                    yield self._translated(last)
        finally:
            if last is not None:
                await self.aanswered(last)

    def _translated(self, response: Response) -> Response:
        if (
            isinstance(response, ChatResponse)
            and (real := self.turn.translated(response.message)) is not response.message
        ):
            return response.model_copy(update={"message": real})
        return response


def _with_memory(history: History, memory: str, system_role: MessageRole) -> list[ChatMessage]:
    head = history.head
    if not memory:
        return head
    if head and is_system(head[0]):
        return [head[0].model_copy(update={"blocks": appended(head[0].blocks, memory)}), *head[1:]]
    return [ChatMessage(memory, role=system_role), *head]


def _usage_in(response: ChatResponse | CompletionResponse) -> Any:
    """The provider's own figures come first, since LlamaIndex's summary of them leaves out the cache."""
    raw = response.raw
    found = [_field(holder, name) for holder in (raw, _field(raw, "response")) for name in ("usage", "usage_metadata")]
    found += [response.additional_kwargs.get("usage"), response.additional_kwargs]
    return next((usage for usage in found if usage and usage_of(usage).input), None)


def _field(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
