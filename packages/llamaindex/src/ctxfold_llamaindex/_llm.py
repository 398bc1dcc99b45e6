"""The wrapper that compresses what an LLM is sent."""

import asyncio
import copy
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

from llama_index.core import Settings
from llama_index.core.agent.utils import messages_to_xml_format
from llama_index.core.base.llms import types
from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CompletionResponse
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.llms.llm import ToolSelection
from llama_index.core.tools import BaseTool
from pydantic import Field, SerializeAsAny

from ctxfold import Compressor, SettingsError, View
from ctxfold.adapter import CONTEXT_TOOLS, Host, Model, Refusals, Reply, Turn, described, in_thread, rebuilt, usage_of
from ctxfold_llamaindex import _building, _dialect
from ctxfold_llamaindex._conversation import announced, new_turn
from ctxfold_llamaindex._history import HEAD
from ctxfold_llamaindex._integrations import OLLAMA, host_for, parameters, with_caching, with_options
from ctxfold_llamaindex._marks import traced
from ctxfold_llamaindex._messages import copies
from ctxfold_llamaindex._tools import context_tools, schema_of, tool_from

_Prompt = str | Sequence[ChatMessage]

_TAG_TOKENS = 500
_INHERITED = LLM.model_fields.keys() - {"rate_limiter"}  # prompts are formatted out here, calls are limited in there


class CtxfoldLLM(FunctionCallingLLM):
    """Wraps an LLM and compresses each chat request, the tool results of the running turn included.

    Given the messages of a `CtxfoldMemory`, it works from that memory's whole history, as its tenant and user.
    """

    llm: SerializeAsAny[LLM]
    compressor: Compressor = Field(exclude=True, repr=False)

    def __init__(self, llm: LLM | None = None, compressor: Compressor | None = None, **kwargs: Any) -> None:
        llm = Settings.llm if llm is None else llm
        if isinstance(llm, CtxfoldLLM):
            compressor, llm = compressor or llm.compressor, llm.llm
        _building.check_kinds(llm=llm, compressor=compressor)
        _building.refuse_unknown(kwargs.keys() - LLM.model_fields.keys() - {"class_name"})  # pydantic would drop them
        inherited = {name: getattr(llm, name) for name in _INHERITED}
        super().__init__(llm=llm, compressor=compressor or Compressor(), **{**inherited, **kwargs})
        llm.callback_manager = self.callback_manager

    def __getattr__(self, name: str) -> Any:
        """The wrapped LLM's own fields, such as `model` and `temperature`, can be read from here."""
        llm = vars(self).get("llm")
        if llm is not None and name in type(llm).model_fields:
            return getattr(llm, name)
        return super().__getattr__(name)  # type: ignore[misc]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "callback_manager":  # the wrapped LLM emits the events, so each fires once and shows the view
            self.llm.callback_manager = value

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return type(self)(copy.deepcopy(self.llm, memo), self.compressor, **self._own_fields())

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        # LlamaIndex's own pickling would delete the compressor from this very object.
        return _unpickled, (self.llm, described(self.compressor), self._own_fields())

    @classmethod
    def class_name(cls) -> str:
        return "CtxfoldLLM"

    @property
    def metadata(self) -> types.LLMMetadata:
        return self.llm.metadata

    def tools(self) -> list[BaseTool]:
        """The context tools, for an agent with any memory."""
        return context_tools(self.compressor.for_request(parameters(self.llm, {})), host_for(self.llm))

    def chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return cast(ChatResponse, _Call(self, "chat", messages, **kwargs).send())

    async def achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return cast(ChatResponse, await _Call(self, "achat", messages, **kwargs).asend())

    def stream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> types.ChatResponseGen:
        return cast(types.ChatResponseGen, _Call(self, "stream_chat", messages, **kwargs).send())

    async def astream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> types.ChatResponseAsyncGen:
        return cast(types.ChatResponseAsyncGen, await _Call(self, "astream_chat", messages, **kwargs).asend())

    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return cast(CompletionResponse, _Call(self, "complete", prompt, formatted=formatted, **kwargs).send())

    async def acomplete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return cast(CompletionResponse, await _Call(self, "acomplete", prompt, formatted=formatted, **kwargs).asend())

    def stream_complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> types.CompletionResponseGen:
        call = _Call(self, "stream_complete", prompt, formatted=formatted, **kwargs)
        return cast(types.CompletionResponseGen, call.send())

    async def astream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> types.CompletionResponseAsyncGen:
        call = _Call(self, "astream_complete", prompt, formatted=formatted, **kwargs)
        return cast(types.CompletionResponseAsyncGen, await call.asend())

    def get_tool_calls_from_response(
        self, response: ChatResponse, error_on_no_tool_call: bool = True, **kwargs: Any
    ) -> list[ToolSelection]:
        selections = self._tool_caller().get_tool_calls_from_response(response, error_on_no_tool_call, **kwargs)
        if self.llm.class_name() == OLLAMA:  # it sends no ids, so ours can tell two calls of one tool apart
            for selection, call_id in zip(selections, _dialect.calls_by_id(response.message), strict=False):
                selection.tool_id = call_id
        return selections

    def _prepare_chat_with_tools(  # type: ignore[override]
        self,
        tools: Sequence[BaseTool],
        user_msg: str | ChatMessage | None = None,
        chat_history: list[ChatMessage] | None = None,
        tool_required: bool = False,
        **kwargs: Any,
    ) -> dict[str, Any]:
        """The inherited `*_with_tools` methods pass this to `chat`, which calls the wrapped LLM's of the same name."""
        self._tool_caller()
        said = [ChatMessage(user_msg) if isinstance(user_msg, str) else user_msg] if user_msg else []
        required = {"tool_required": True} if tool_required else {}  # older integrations do not know it
        return {"messages": [*(chat_history or ()), *said], "ctxfold_tools": tools, **required, **kwargs}

    def _own_fields(self) -> dict[str, Any]:
        return {name: value for name in _INHERITED if (value := getattr(self, name)) != getattr(self.llm, name)}

    def _tool_caller(self) -> FunctionCallingLLM:
        if not isinstance(self.llm, FunctionCallingLLM):
            raise SettingsError(f"llm: {type(self.llm).__name__} has no function calling; use it with ReActAgent")
        return self.llm


class _Call:
    """One model call: its prompt on the way out, and its reply and usage on the way back."""

    def __init__(self, wrapper: CtxfoldLLM, method: str, prompt: _Prompt, /, **options: Any) -> None:
        """`method` names one of the wrapped LLM's. Only the `*_with_tools` methods give the option `ctxfold_tools`."""
        self.compressor, self.llm, self.method, self.options = wrapper.compressor, wrapper.llm, method, options
        self.tools: Sequence[BaseTool] | None = options.pop("ctxfold_tools", None)
        self._prompt = prompt if isinstance(prompt, str) else traced(prompt)
        self._last: Any = None  # the response, or its newest chunk
        self._usage: Any = None
        self._refusals = Refusals()

    def send(self) -> Any:
        """The wrapped LLM's response, or its stream."""
        while True:
            call = self._prepared()
            with self._again_if_too_long():
                return self._stream(call()) if "stream" in self.method else self._recorded(call())

    async def asend(self) -> Any:
        while True:
            call = await in_thread(self._prepared)
            with self._again_if_too_long():
                sent = await call()
                return self._astream(sent) if "stream" in self.method else await asyncio.to_thread(self._recorded, sent)

    @contextmanager
    def _again_if_too_long(self) -> Iterator[None]:
        """Swallow the provider's refusal of a view as too long, if a shorter one is worth sending."""
        try:
            yield
        except Exception as error:
            if not ("chat" in self.method and self._last is None and self._refusals.should_retry(error, self._view)):
                raise

    def _stream(self, chunks: Generator[Any, None, None]) -> Generator[Any, None, None]:
        with self._again_if_too_long():  # most integrations send the request only when the first chunk is asked for
            try:
                yield from map(self._translated, chunks)
                return
            finally:
                if self._last is not None:
                    self._recorded(self._last)
        yield from self.send()

    async def _astream(self, chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        with self._again_if_too_long():
            try:
                async with aclosing(chunks):
                    async for chunk in chunks:
                        yield self._translated(chunk)
                return
            finally:
                if self._last is not None:
                    await asyncio.to_thread(self._recorded, self._last)
        async with aclosing(await self.asend()) as again:
            async for chunk in again:
                yield chunk

    def _recorded(self, response: Any) -> Any:
        """Record the whole reply, and return it as the caller is to have it."""
        translated, reply = self._translated(response), [response.message] if isinstance(response, ChatResponse) else []
        if _dialect.is_react_prompt(self._turn.host.system):
            reply = [*map(_dialect.as_react_resends, reply)]
        self._turn.receive(self._view, Reply(reply, self._usage))
        return translated

    def _translated(self, response: Any) -> Any:
        """Note the usage in a response or chunk, and turn its calls of deferred tools into ordinary calls."""
        self._last, self._usage = response, _usage_in(response) or self._usage
        if not isinstance(response, ChatResponse):
            return response
        real = self._turn.translated(response.message)
        return response if real is response.message else response.model_copy(update={"message": real})

    def _counted(self, prompt: str) -> Callable[[], Any]:
        """A bare prompt has no history to fold."""
        compressor = self.compressor.for_request(parameters(self.llm, self.options))
        compressor, known = compressor.with_settings(memory_budget=0, project=None), host_for(self.llm)
        host = Host(model=known.model, facts=Model(provider=known.facts.provider))
        self._turn: Turn = new_turn(compressor, [ChatMessage(prompt)], False, host, None)
        self._view: View = announced(self._turn.prepare())
        return partial(getattr(self.llm, self.method), prompt, **self.options)

    def _prepared(self) -> Callable[[], Any]:
        """Make the turn and its view, and return the call that sends it."""
        if isinstance(self._prompt, str):
            return self._counted(self._prompt)
        llm, (history, given) = self.llm, self._prompt  # `given` is the memory's view that stood for that history
        host, asked = host_for(llm), parameters(llm, self.options)
        if given:
            compressor, session = given.conversation.hand_over(self.compressor, host, asked), given.conversation.id
        else:
            compressor, session = self.compressor.for_request(asked), None
        host = replace(
            with_caching(host, llm, asked),
            system=history.fixed_text(),
            tools=[*map(schema_of, self.tools or ())],
            breakpoints=[point for message in history.head for point in _dialect.breakpoints_of(message)],
            # Gemini refuses a system prompt beside content that it has cached.
            memory_in="user" if getattr(llm, "cached_content", None) else "caller",
            translates_calls=not (self.options.get("tool_required") or self.options.get("tool_choice")),
            refused_limit=self._refusals.limit,
        )
        steps, has_tools = _dialect.steps_of(history.messages), _dialect.LISTED_TOOL in host.system
        turn = new_turn(compressor, [HEAD, *steps], has_tools, host, session)
        parts = _dialect.unflattened(steps[0]) if len(steps) == 1 else None
        if parts and turn.preview().report.over_budget:
            # The tags around each message take room too.
            turn = replace(turn, request=parts, host=replace(host, system=host.system + " x" * _TAG_TOKENS))
        self._turn, self._view = turn, (view := announced(turn.prepare()))

        shown = messages_to_xml_format(view.messages)[-1:] if turn.request is parts else view.messages[1:]
        shown = history.messages if view.report.observed else shown
        shown = given.history.with_user_blocks(shown) if given and history.user_blocks else shown
        head = [*map(_dialect.without_context_tools, history.head)] if view.report.held_out else history.head
        messages = copies([*turn.system_prompt(view, head, llm.metadata.system_role), *shown])
        options = with_options(llm, self.options, view.options)
        if self.tools is None:
            return partial(getattr(llm, self.method), messages, **options)
        return partial(getattr(llm, f"{self.method}_with_tools"), self._offered(), None, messages, **options)

    def _offered(self) -> list[BaseTool]:
        """The caller's tools without those that the view defers, and with any that stand in for them."""
        given = {tool.metadata.get_name(): tool for tool in self.tools or ()}
        strict, offered = bool(self.options.get("strict", getattr(self.llm, "strict", False))), list[BaseTool]()
        for schema in (tool["function"] for tool in self._view.tools if given):
            tool, is_ours = given.get(schema["name"]), schema["name"] in CONTEXT_TOOLS
            if tool and not (is_ours and strict):
                offered.append(tool)
            elif tool or not is_ours:  # the agent cannot run a context tool that it was not given
                offered.append(tool_from(self.compressor, self._turn.host, schema, strict=strict))
        return offered


def _usage_in(response: Any) -> Any:
    """The provider's own figures come first, since LlamaIndex's summary of them leaves out the cache."""
    raw = response.raw
    found = [_field(holder, name) for holder in (raw, _field(raw, "response")) for name in ("usage", "usage_metadata")]
    found += [response.additional_kwargs.get("usage"), response.additional_kwargs]
    return next((usage for usage in found if usage and usage_of(usage).input), None)


def _field(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _unpickled(llm: LLM, compressor: dict[str, Any], fields: dict[str, Any] | None = None) -> CtxfoldLLM:
    return CtxfoldLLM(llm, rebuilt(compressor), **fields or {})
