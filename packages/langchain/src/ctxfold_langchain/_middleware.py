"""The entry points for `create_agent` and `create_deep_agent`."""

import json
import pickle
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NotRequired, TypeAlias

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook
from langgraph.managed.base import ManagedValue

from ctxfold import Compressor
from ctxfold.adapter import Host, Refusals, in_thread, reason_against_tools, run_blocking, tool_name
from ctxfold_langchain._call import OpenCall, call_behind, prepared
from ctxfold_langchain._dialect import with_unique_ids
from ctxfold_langchain._host import host_of, model_behind
from ctxfold_langchain._models import Withholding, checked, keeping_memory, others_for, redirected
from ctxfold_langchain._setup import Caller, Identity, compressor_from, warn_once
from ctxfold_langchain._tools import context_tools

Request: TypeAlias = "ModelRequest"
Response: TypeAlias = "ModelResponse"

_served: ContextVar[list[bool] | None] = ContextVar("ctxfold_served", default=None)
_stream: ContextVar["_Stream | None"] = ContextVar("ctxfold_stream", default=None)
register_configure_hook(_stream, inheritable=False)


class _Present(ManagedValue[bool]):
    @staticmethod
    def get(scratchpad: Any) -> bool:
        return True


class _State(AgentState[Any]):
    # Tells a CtxfoldCallback, which runs first, to stand back. Managed values are in no checkpoint or output.
    ctxfold_middleware: NotRequired[Annotated[bool, PrivateStateAttr, _Present]]


class CtxfoldMiddleware(AgentMiddleware[Any, Any]):
    """Sends the model a smaller view of the agent's messages, and gives it the context tools.

    `models` gives chat models for the names in the `routing` setting; by default the agent's own takes those names.
    `identity` names a run's tenant and user. Other keyword arguments are settings. `summarizer` may be a chat model.
    """

    state_schema = _State

    def __init__(
        self,
        compressor: Compressor | None = None,
        *,
        models: Mapping[str, BaseChatModel] | None = None,
        identity: Identity | None = None,
        **settings: Any,
    ) -> None:
        self.compressor = compressor_from(compressor, settings)
        self.tools = context_tools(self.compressor, identity=identity)
        self._identity = identity
        self._may_defer = True
        self._models = checked(models or {}, self.compressor.settings.routing)

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        return run_blocking(self._serve(request, partial(_at_once, handler), _at_once))

    async def awrap_model_call(self, request: Request, handler: Callable[[Request], Awaitable[Response]]) -> Response:
        return await self._serve(request, handler, in_thread)

    async def _serve(
        self, request: Request, send: Callable[[Request], Awaitable[Response]], run: Callable[..., Awaitable[Any]]
    ) -> Response:
        """Asks again with a smaller view after a refusal, and once after a reply whose calls must not run."""
        if (served := _served.get()) is not None:
            served.append(True)
        held: list[Any] = []
        refusals = Refusals()
        while True:
            sent, call, withholding = await run(self._prepared, request, refusals.limit)
            if call is None:
                return await send(sent)
            with _watched(call.figures) as stream:
                try:
                    response = await send(sent)
                except Exception as error:
                    if not stream.has_begun and refusals.should_retry(error, call.view):
                        continue
                    raise
            reply, objections = await run(self._received, call, withholding, response.result, not held)
            if not objections:
                return replace(response, result=[*held, *reply])
            held = [*reply, *objections]  # they stay in the agent's messages
            request = request.override(messages=[*request.messages, *held])

    def _prepared(
        self, request: Request, refused_limit: int | None
    ) -> tuple[Request, OpenCall | None, Withholding | None]:
        if call_behind(request.messages):
            return request, None, None
        config = ensure_config()
        caller, ours = Caller.of(self.compressor, config, self._identity), set(map(id, self.tools))
        if not caller.enabled:
            return request.override(tools=[tool for tool in request.tools if id(tool) not in ours]), None, None
        settings = caller.compressor.settings
        others = others_for(request.model, self._models, settings.routing) if settings.routing else {}
        if settings.routing:
            caller = caller._replace(compressor=caller.compressor.routed(others.__contains__))

        host = self._host(request, config, others, refused_limit)
        theirs = {id(one): tool for one, tool in zip(host.tools, request.tools, strict=True) if id(tool) not in ours}
        own = [schema for schema in host.tools if id(schema) in theirs]
        # `remember` asks for a tool in so many words, unless other middleware has taken all tools away.
        adds_tools = bool(settings.remember and request.tools) or not reason_against_tools({"tools": own}, "chat")
        host = host if adds_tools else replace(host, tools=own)
        system = [request.system_message] if request.system_message else []
        sent, call = prepared(caller, host, [*system, *request.messages], adds_tools=adds_tools)

        view, messages = call.view, list[Any](sent)
        prompt = messages.pop(0) if messages and isinstance(messages[0], SystemMessage) else None
        withholding = Withholding.between(host.tools, view.tools)
        withheld = [one for one in own if withholding and tool_name(one) in withholding.deferred]
        tools = [theirs.get(id(one)) or _bare(one) for one in [*withheld, *view.tools]]
        request = request.override(system_message=prompt, messages=messages, tools=list[Any](tools))
        if view.options:  # on the model, since middleware that falls back on another keeps the request's settings
            options = view.options | getattr(request.model, "model_kwargs", {})
            request = request.override(model=request.model.model_copy(update={"model_kwargs": options}))
        request = redirected(request, view.report.route, others) if view.report.route else request
        if view.memory and host.memory_in == "caller" and isinstance(request.model, BaseChatModel):
            request = request.override(model=keeping_memory(request.model, view.memory, messages[-1]))
        return request.override(model=withholding.on(request.model)) if withholding else request, call, withholding

    def _host(
        self, request: Request, config: RunnableConfig, others: Mapping[str, BaseChatModel], refused_limit: int | None
    ) -> Host:
        is_plain = isinstance(request.model, BaseChatModel)  # and not one whose run chooses the model
        takes_key = is_plain and request.model._llm_type == "openai-chat" and not self.compressor.settings.routing
        is_free = request.tool_choice in (None, "auto") and request.response_format is None
        model, _ = model_behind(request.model, config)  # binding the agent's tools drops other options
        host = host_of(model, request.tools, request.model_settings, others.values())
        return replace(
            host,
            system=_output_schemas(request.response_format),
            takes_options=[*host.takes_options, "prompt_cache_key"] if takes_key else host.takes_options,
            translates_calls=self._may_defer and is_free and is_plain,
            refused_limit=refused_limit,
        )

    def _received(
        self, call: OpenCall, withholding: Withholding | None, reply: list[BaseMessage], may_object: bool
    ) -> tuple[list[BaseMessage], list[ToolMessage]]:
        """The reply as the agent is to have it. If its calls must not run, also the results that say why."""
        reply = [*map(with_unique_ids, reply)] if withholding else reply
        first = next((message for message in reply if isinstance(message, AIMessage)), None)
        call.record(first)
        for message in reply:
            if isinstance(message, AIMessage) and message is not first and message.usage_metadata:
                call.count(message)
        if withholding and not withholding.took_effect:
            self._may_defer = False  # other middleware picks the tools or the model
        else:
            reply = [*map(call.turn.translated, reply)]
        answers = call.turn.objections(reply) if may_object and first and first.tool_calls and len(reply) == 1 else {}
        return reply, [ToolMessage(text, tool_call_id=call_id, status="error") for call_id, text in answers.items()]


class CtxfoldDeepAgentMiddleware(CtxfoldMiddleware):
    """Takes the place of a deep agent's summariser, in the agent and in the subagents that inherit middleware."""

    @property
    def name(self) -> str:
        """deepagents replaces its own middleware by name, and hands only such replacements to its subagent."""
        # A conversation that is only observed, as in a control group, still needs its summariser.
        settings = self.compressor.settings
        return "CtxfoldDeepAgentMiddleware" if settings.observe or settings.holdout else "SummarizationMiddleware"

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        with self._watching(request):
            return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        with self._watching(request):
            return await handler(request)

    @contextmanager
    def _watching(self, request: ToolCallRequest) -> Iterator[None]:
        """Subagents that the user declares inherit no middleware, which should not pass unnoticed."""
        served: list[bool] = []
        token = _served.set(served)
        try:
            yield
        finally:
            _served.reset(token)
        subagent = request.tool_call["name"] == "task" and request.tool_call["args"].get("subagent_type")
        if subagent and not served and not self.compressor.settings.observe:
            warn_once(
                f"ctxfold saw no model call of the subagent {str(subagent)[:60]!r}. "
                'Give its spec "middleware": [CtxfoldDeepAgentMiddleware()].'
            )


async def _at_once(work: Callable[..., Any], *arguments: Any) -> Any:
    return work(*arguments)


class _Stream(BaseCallbackHandler):
    """Notes whether part of an unfinished reply has been streamed, which a second attempt would repeat."""

    run_inline = ignore_chat_model = ignore_chain = True
    has_begun = False

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        piece = getattr(chunk, "message", None)
        has_more = isinstance(piece, AIMessage) and (piece.tool_calls or any(piece.additional_kwargs.values()))
        self.has_begun |= bool(token or has_more)

    def on_stream_event(self, event: Mapping[str, Any], **kwargs: Any) -> None:
        self.has_begun |= event["event"].startswith("content-block")

    def on_llm_end(self, response: Any, **kwargs: Any) -> None:
        self.has_begun = False  # other middleware may call models too


@contextmanager
def _watched(metadata: Mapping[str, object]) -> Iterator[_Stream]:
    """Add metadata to the runs that start inside the block, and listen to their streams."""
    config, stream = var_child_runnable_config.get() or {}, _Stream()
    outer = var_child_runnable_config.set({**config, "metadata": {**(config.get("metadata") or {}), **metadata}})
    outer_stream = _stream.set(stream)
    try:
        yield stream
    finally:
        _stream.reset(outer_stream)
        var_child_runnable_config.reset(outer)


def _bare(tool: Mapping[str, Any]) -> Any:
    """A copy of one of our schemas. Middleware that picks tools passes those on, and the model can make them strict."""
    return pickle.loads(pickle.dumps(tool.get("function", tool)))  # several times faster than `deepcopy`


def _output_schemas(strategy: object) -> str:
    """Structured output is sent as a tool or a schema, and takes its share of the budget."""
    specs = getattr(strategy, "schema_specs", None) or filter(None, [getattr(strategy, "schema_spec", None)])
    return "\n".join(json.dumps({"name": spec.name, "parameters": spec.json_schema}) for spec in specs)
